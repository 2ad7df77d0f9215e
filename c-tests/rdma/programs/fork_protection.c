/* Messages continue while a forked child lives, and the child can read completed receives.
 *
 * The argument is new-kernel, old-kernel or registered-before-init. The last two make libibverbs
 * report a kernel that does not copy pinned pages at fork.
 */
#include "check.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 1 << 18, PAGE_BYTES = 4096 };

static int is_new_kernel;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return is_new_kernel ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}

static void *register_page(void)
{
    void *page = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
    struct ibv_pd *domain = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
    CHECK(ibv_reg_mr(domain, page, PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE));
    return page;
}

static void exchange_pattern(char *outgoing, char *incoming, int seed)
{
    fill_pattern(outgoing, MESSAGE_BYTES, seed);
    MPI_Sendrecv(outgoing, MESSAGE_BYTES, MPI_BYTE, 1 - world_rank, 0, incoming, MESSAGE_BYTES,
                 MPI_BYTE, 1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_PATTERN(incoming, MESSAGE_BYTES, seed);
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    is_new_kernel = !strcmp(argv[1], "new-kernel");
    if (!strcmp(argv[1], "registered-before-init")) {
        struct rlimit limit;
        getrlimit(RLIMIT_MEMLOCK, &limit);
        CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max}), 0);
        register_page();
    }
    start_test();
    char *outgoing = allocate(MESSAGE_BYTES), *incoming = allocate(MESSAGE_BYTES), token = 0;
    exchange_pattern(outgoing, incoming, 1);
    void *registered_page = register_page();
    int descriptors[2], status, is_inherited = strcmp(argv[1], "old-kernel") != 0;
    CHECK_EQ(pipe(descriptors), 0);
    pid_t child = fork();
    if (child == 0) {
        unsigned char residency;
        if ((mincore(registered_page, PAGE_BYTES, &residency) == 0) != is_inherited)
            _exit(1);
        close(descriptors[1]);
        _exit(read(descriptors[0], &token, 1) == 1 &&
                      count_pattern_bytes(incoming, MESSAGE_BYTES, 1) == MESSAGE_BYTES ? 0 : 2);
    }
    exchange_pattern(outgoing, incoming, 2);
    CHECK_EQ(write(descriptors[1], &token, 1), 1);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    return finish_test();
}

/* Blocks from MPI_Alloc_mem are private heap memory, and MPI_Free_mem accepts each exactly once.
 *
 * portable: no
 */
#include "check.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_private_after_fork(MPI_Aint size, MPI_Info info)
{
    char *block;
    int status;
    MPI_Alloc_mem(size, info, &block);
    fill_pattern(block, size, 1);
    pid_t child = fork();
    if (child == 0) {
        int is_intact = count_pattern_bytes(block, size, 1) == (size_t)size;
        fill_pattern(block, size, 2);
        _exit(!is_intact);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    CHECK_PATTERN(block, size, 1);
    CHECK_EQ(MPI_Free_mem(block), MPI_SUCCESS);
}

static long get_page_fault_count(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* A mapping for each block would cause at least one page fault in each cycle. */
static void check_pages_are_reused(MPI_Aint size)
{
    enum { CYCLE_COUNT = 2000 };
    long initial_count = get_page_fault_count();
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++) {
        char *block;
        MPI_Alloc_mem(size, MPI_INFO_NULL, &block);
        block[size / 2] = 1;
        MPI_Free_mem(block);
    }
    CHECK(get_page_fault_count() - initial_count < CYCLE_COUNT / 4);
}

static void check_many_live_blocks(void)
{
    enum { BLOCK_COUNT = 50000, COPRIME_STRIDE = 7919 };
    static int *blocks[BLOCK_COUNT];
    for (int index = 0; index < BLOCK_COUNT; index++) {
        CHECK_EQ(MPI_Alloc_mem(32 + index % 300, MPI_INFO_NULL, &blocks[index]), MPI_SUCCESS);
        *blocks[index] = index;
    }
    CHECK_CLASS(MPI_Free_mem((char *)blocks[9] + 1), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Free_mem((char *)blocks[9] + 16), MPI_ERR_BASE);
    for (int step = 0; step < BLOCK_COUNT; step++) {
        int index = step * COPRIME_STRIDE % BLOCK_COUNT;
        CHECK_EQ(*blocks[index], index);
        CHECK_EQ(MPI_Free_mem(blocks[index]), MPI_SUCCESS);
    }
    CHECK_CLASS(MPI_Free_mem(blocks[9]), MPI_ERR_BASE);
}

int main(void)
{
    MPI_Info info;
    start_test();
    set_errors_return();
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4096");
    for (MPI_Aint size = 8; size <= 2 << 20; size *= 64) {
        check_private_after_fork(size, MPI_INFO_NULL);
        check_private_after_fork(size, info);
        check_pages_are_reused(size);
    }
    MPI_Info_free(&info);
    check_many_live_blocks();
    return finish_test();
}

/* Both ranks replace the pages of a buffer that they have used, by each mechanism that Linux has,
 * and use it again. With an argument, userfaultfd is forbidden first. */
#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 256 << 10, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static void forbid_userfaultfd(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

static void exchange_buffer(void *buffer)
{
    static int seed;
    for (int sender = 0; sender < 2; sender++) {
        fill_pattern(buffer, BYTES, world_rank == sender ? ++seed : ++seed + 1000);
        if (world_rank == sender)
            MPI_Send(buffer, BYTES, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, BYTES, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, BYTES, seed);
    }
}

static char *map_pages(void *address, size_t bytes, int flags, int file)
{
    long mapped = syscall(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(mapped != -1);
    return (char *)mapped;
}

static void test_private_pages(void)
{
    char *buffer = map_pages(NULL, 2 * BYTES, PRIVATE, -1);
    exchange_buffer(buffer);
    exchange_buffer(buffer);
    CHECK_EQ(syscall(SYS_munmap, buffer, 2 * BYTES), 0);
    exchange_buffer(map_pages(buffer, 2 * BYTES, PRIVATE | MAP_FIXED, -1));
    map_pages(buffer + BYTES / 2, getpagesize(), PRIVATE | MAP_FIXED, -1);
    exchange_buffer(buffer);
    CHECK_EQ(syscall(SYS_madvise, buffer, BYTES, MADV_DONTNEED), 0);
    exchange_buffer(buffer);

    /* Only half of this has been sent, and it must still move as one mapping. */
    char *other = map_pages(NULL, 2 * BYTES, PRIVATE, -1);
    exchange_buffer(other);
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    CHECK_EQ(syscall(SYS_mremap, other, 2 * BYTES, 2 * BYTES, flags, buffer), (long)buffer);
    map_pages(other, 2 * BYTES, PRIVATE | MAP_FIXED, -1);
    exchange_buffer(buffer);
    exchange_buffer(other);

    /* The parent writes while the child still shares its pages. */
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    exchange_buffer(buffer);
    kill(child, SIGKILL);
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

static long read_pinned_kilobytes(void)
{
    char line[256];
    long kilobytes = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmPin: %ld", &kilobytes) != 1)
        continue;
    fclose(status);
    return kilobytes;
}

static void test_unpinning_outside_mpi(void)
{
    char *buffer = map_pages(NULL, BYTES, PRIVATE, -1);
    exchange_buffer(buffer);
    MPI_Barrier(MPI_COMM_WORLD);
    long kilobytes = read_pinned_kilobytes();
    CHECK_EQ(munmap(buffer, BYTES), 0);
    /* The buffer was registered for sending and for receiving. */
    while (read_pinned_kilobytes() > kilobytes - 2 * BYTES / 1024)
        usleep(10000);
}

static void test_heap(void)
{
    for (int round = 0; round < 4; round++) {
        mallopt(M_MMAP_THRESHOLD, round < 2 ? BYTES / 2 : BYTES * 8);
        void *buffer = allocate(BYTES);
        exchange_buffer(buffer);
        free(buffer);
        malloc_trim(0);
    }
}

static void test_file_and_static_pages(void)
{
    int file = memfd_create("pages", 0);
    char *buffer = map_pages(NULL, BYTES, MAP_SHARED, file);
    static char data[2 * BYTES] __attribute__((aligned(1 << 16))) = {1};
    for (int round = 0; round < 2; round++) {
        CHECK(ftruncate(file, 0) == 0 && ftruncate(file, BYTES) == 0);
        exchange_buffer(buffer);
        CHECK_EQ(madvise(data, BYTES, MADV_DONTNEED), 0);
        exchange_buffer(data);
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        forbid_userfaultfd();
    start_test();
    if (argc == 1)
        test_unpinning_outside_mpi();
    test_private_pages();
    test_heap();
    test_file_and_static_pages();
    return finish_test();
}

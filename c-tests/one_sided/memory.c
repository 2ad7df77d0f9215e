/* A window's memory is allocated on first use and released when it is freed. Neither 2 GiB nor
 * `ulimit -l` bounds it, and one that is too large is an error on all ranks.
 *
 * portable: no
 * abi: standard
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "flavors.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static const MPI_Aint MEBIBYTE = 1 << 20;

/* The memory in the job's memfd. */
static long long get_shared_bytes(void)
{
    long long bytes = -1;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int descriptor = 0; descriptor < 100; descriptor++) {
        char path[64], target[64] = "";
        struct stat status;
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && !fstat(descriptor, &status) &&
            !strcmp(target, "/memfd:ferry (deleted)") && status.st_blocks * 512 > bytes)
            bytes = status.st_blocks * 512;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(bytes >= 0);
    return bytes;
}

static void test_allocation_and_release(void)
{
    MPI_Win win;
    char *base;
    MPI_Win_allocate_shared(32 * MEBIBYTE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK(get_shared_bytes() < 4 * MEBIBYTE);
    memset(base, 1, 32 * MEBIBYTE);
    CHECK(get_shared_bytes() >= 64 * MEBIBYTE);
    MPI_Win_free(&win);
    base = allocate_shared_block(32 * MEBIBYTE);
    memset(base, 1, 32 * MEBIBYTE);
    CHECK(get_shared_bytes() >= 64 * MEBIBYTE);
    MPI_Free_mem(base);
    CHECK(get_shared_bytes() < 4 * MEBIBYTE);
}

/* Only one rank requests too much memory. */
static void check_allocation_fails(MPI_Aint size, const char *expected_text)
{
    MPI_Win win;
    char *base, text[MPI_MAX_ERROR_STRING];
    int len;
    for (int shared = 0; shared < 2; shared++) {
        int code = (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            world_rank == 1 ? size : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        CHECK_CLASS(code, MPI_ERR_NO_MEM);
        MPI_Error_string(code, text, &len);
        CHECK_THAT(strstr(text, expected_text), "the message is \"%s\"", text);
    }
}

/* Windows that each fit are refused once their sum does not, although none has been touched. */
static void test_untouched_windows_count(void)
{
    enum { MAX_WINDOW_COUNT = 128 };
    struct sysinfo system;
    sysinfo(&system);
    MPI_Aint size = (system.totalram + system.totalswap) / 100 * system.mem_unit;
    MPI_Win windows[MAX_WINDOW_COUNT];
    char *base;
    int window_count = 0, code;
    do
        code = MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                                       &windows[window_count]);
    while (code == MPI_SUCCESS && ++window_count < MAX_WINDOW_COUNT);
    CHECK_CLASS(code, MPI_ERR_NO_MEM);
    while (window_count > 0)
        MPI_Win_free(&windows[--window_count]);
}

static void test_address_space_limit(void)
{
    struct rlimit original;
    getrlimit(RLIMIT_AS, &original);
    if (world_rank == 1)
        setrlimit(RLIMIT_AS, &(struct rlimit){MEBIBYTE, original.rlim_max});
    check_allocation_fails(64 * MEBIBYTE, "ulimit -v");
    setrlimit(RLIMIT_AS, &original);
}

static void test_over_2_gib(void)
{
    MPI_Aint size = 2048 * MEBIBYTE + 4096, last = size - sizeof(long);
    MPI_Win win;
    char *base;
    if (MPI_Win_allocate(world_rank == 1 ? size : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win))
        skip_test("2 GiB of memory are not available");
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    CHECK(usage.ru_maxrss * 1024 < 512 * MEBIBYTE);
    long value = 41, one = 1, old;
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put(&value, 1, MPI_LONG, 1, last, 1, MPI_LONG, win);
        MPI_Win_flush(1, win);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, last, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        CHECK_EQ(old, 41);
    }
    MPI_Win_fence(0, win);
    if (world_rank == 1)
        CHECK_EQ(*(long *)(base + last), 42);
    MPI_Win_free(&win);
}

int main(void)
{
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}), 0);
    start_test();
    set_errors_return();
    test_allocation_and_release();
    test_untouched_windows_count();
    check_allocation_fails((MPI_Aint)1 << 46, "are available");
    check_allocation_fails(INTPTR_MAX, "are available");
    test_address_space_limit();
    test_over_2_gib();
    return finish_test();
}

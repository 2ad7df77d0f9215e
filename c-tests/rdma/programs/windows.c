/* One-sided calls through the adapter. The argument is one of:
 *
 * stopped    rank 0 accesses rank 1 while that process is stopped
 * atomics    all ranks update rank 0's words in a window with the hint acc_single_intrinsic
 * large      a window of 2 MB, which a low memlock limit leaves to messages
 * alloc-mem  repeated messages between blocks from MPI_Alloc_mem
 */
#include "check.h"

#include <signal.h>
#include <unistd.h>

enum { LONG_COUNT = 40000, ROUND_COUNT = 10 };

static long sent[LONG_COUNT], fetched[LONG_COUNT];

static MPI_Win allocate_window(long long_count, int has_hint, long **local)
{
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", has_hint ? "true" : "false");
    MPI_Win_allocate(long_count * sizeof(long), sizeof(long), info, MPI_COMM_WORLD, local, &win);
    MPI_Info_free(&info);
    memset(*local, 0, long_count * sizeof(long));
    MPI_Barrier(MPI_COMM_WORLD);
    return win;
}

static void stop_process(int pid)
{
    char path[64], state = 0;
    CHECK_EQ(kill(pid, SIGSTOP), 0);
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    while (state != 'T') {
        usleep(10000);
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}

/* Puts `count` longs into `type` at `disp` of rank 1, and gets them back. */
static void check_round_trip(MPI_Win win, int count, MPI_Aint disp, int type_count,
                             MPI_Datatype type)
{
    MPI_Request request;
    fill_pattern(sent, count * sizeof(long), count);
    MPI_Put(sent, count, MPI_LONG, 1, disp, type_count, type, win);
    MPI_Win_flush(1, win);
    MPI_Rget(fetched, count, MPI_LONG, 1, disp, type_count, type, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PATTERN(fetched, count * sizeof(long), count);
}

static void check_vector(MPI_Win win, int run_count, int run_longs, int stride)
{
    MPI_Datatype type;
    MPI_Aint disp = LONG_COUNT / 2;
    MPI_Type_vector(run_count, run_longs, stride, MPI_LONG, &type);
    MPI_Type_commit(&type);
    check_round_trip(win, run_count * run_longs, disp, 1, type);
    MPI_Get(fetched, run_longs, MPI_LONG, 1, disp + (run_count - 1) * stride, run_longs,
            MPI_LONG, win);
    MPI_Win_flush_local(1, win);
    CHECK(!memcmp(fetched, sent + (run_count - 1) * run_longs, run_longs * sizeof(long)));
    MPI_Type_free(&type);
}

static void access_stopped_rank(MPI_Win win)
{
    long five = 5, nine = 9, expected = 10, old[3];
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    check_vector(win, 5, 3, -7);
    check_vector(win, 40, 256, 300);
    MPI_Win_unlock(1, win);

    MPI_Win_lock_all(0, win);
    for (int count = 1; count < LONG_COUNT; count *= 14)
        check_round_trip(win, count, 1, count, MPI_LONG);
    MPI_Win_unlock_all(win);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    check_round_trip(win, LONG_COUNT, 1, LONG_COUNT, MPI_LONG);
    MPI_Accumulate(&five, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, win);
    MPI_Fetch_and_op(&five, &old[0], MPI_LONG, 1, 0, MPI_SUM, win);
    MPI_Compare_and_swap(&nine, &expected, &old[1], MPI_LONG, 1, 0, win);
    MPI_Fetch_and_op(NULL, &old[2], MPI_LONG, 1, 0, MPI_NO_OP, win);
    MPI_Win_unlock(1, win);
    CHECK(old[0] == 5 && old[1] == 10 && old[2] == 9);
}

static void test_stopped_target(void)
{
    long *local;
    int pid = getpid(), is_done;
    MPI_Win win = allocate_window(1 + LONG_COUNT, 0, &local);
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (world_rank == 0) {
        /* Under a budget, this closes connections. It opens the one to rank 1 last, and the other
         * ranks wait outside MPI_Barrier, which would make them connect too. */
        for (int rank = world_size - 1; rank > 0; rank--)
            MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int rank = world_size - 1; rank > 0; rank--) {
            MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
            MPI_Win_unlock(rank, win);
        }
        stop_process(pid);
        access_stopped_rank(win);
        CHECK_EQ(kill(pid, SIGCONT), 0);
        for (int rank = 1; rank < world_size; rank++)
            MPI_Send(&pid, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
        MPI_Win_unlock(world_rank, win);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(&is_done, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (world_rank == 1) {
        CHECK_EQ(local[0], 9);
        CHECK_PATTERN(local + 1, sizeof sent, LONG_COUNT);
    }
    MPI_Win_free(&win);
}

static void test_atomics(void)
{
    long *local, ones[2] = {1, 1}, old, expected;
    double half = 0.5, sum;
    MPI_Win win = allocate_window(3, 1, &local);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUND_COUNT; round++) {
        MPI_Accumulate(ones, 2, MPI_LONG, 0, 0, 2, MPI_LONG, MPI_SUM, win);
        MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, 2, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
        do {
            long desired = (expected = old) + 1;
            MPI_Compare_and_swap(&desired, &expected, &old, MPI_LONG, 0, 0, win);
            MPI_Win_flush(0, win);
        } while (old != expected);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    memcpy(&sum, &local[2], sizeof sum);
    long count = world_rank == 0 ? ROUND_COUNT * world_size : 0;
    CHECK(local[0] == 3 * count && local[1] == count && 2 * sum == count);
    MPI_Win_free(&win);
}

static void test_large_window(void)
{
    long *local;
    MPI_Win win = allocate_window(256 << 10, 0, &local);
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        check_round_trip(win, LONG_COUNT, 1, LONG_COUNT, MPI_LONG);
        MPI_Win_unlock(1, win);
    }
    MPI_Win_free(&win);
}

/* The second pair of blocks may have the first pair's addresses, and has other pages. */
static void test_alloc_mem(void)
{
    enum { BYTES = 200000 };
    for (int pair = 0; pair < 2; pair++) {
        char *outgoing, *incoming;
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &outgoing);
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &incoming);
        for (int seed = 4 * pair; seed < 4 * pair + 4; seed++) {
            fill_pattern(outgoing, BYTES, seed);
            MPI_Sendrecv(outgoing, BYTES, MPI_BYTE, 1 - world_rank, 0, incoming, BYTES, MPI_BYTE,
                         1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(incoming, BYTES, seed);
        }
        MPI_Free_mem(outgoing);
        MPI_Free_mem(incoming);
    }
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    if (!strcmp(argv[1], "stopped"))
        test_stopped_target();
    else if (!strcmp(argv[1], "atomics"))
        test_atomics();
    else if (!strcmp(argv[1], "large"))
        test_large_window();
    else
        test_alloc_mem();
    return finish_test();
}

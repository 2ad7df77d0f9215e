/* Across nodes, MPI_Win_lock_all locks another rank only when it is first accessed.
 *
 * portable: no
 * abi: standard
 * ranks: 4
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "flavors.h"

#include <unistd.h>

/* Rank 1 holds its own exclusive lock until the others have ended an epoch and begun another. */
static void test_only_accessed_ranks_are_locked(void)
{
    struct window w = open_window(ON_HEAP, 1);
    long value = -1;
    if (world_rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank != 1) {
        MPI_Win_lock_all(0, w.win);
        MPI_Get(&value, 1, MPI_LONG, 2, 0, 1, MPI_LONG, w.win);
        MPI_Win_flush(1, w.win);
        MPI_Win_flush_all(w.win);
        MPI_Win_unlock_all(w.win);
        CHECK_EQ(value, 0);
        MPI_Win_lock_all(0, w.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) {
        usleep(50000);
        *w.local = 7;
        MPI_Win_unlock(1, w.win);
    } else {
        MPI_Get(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, w.win);
        MPI_Win_unlock_all(w.win);
        CHECK_EQ(value, 7);
    }
    close_window(&w);
}

/* Ranks 0 and 1 hold their own locks, and access each other behind the exclusive requests of ranks
 * 2 and 3. In strict FIFO order that would deadlock. */
static void test_crossed_locks_pass_exclusive_waiters(void)
{
    struct window w = open_window(ON_HEAP, 1);
    long one = 1;
    if (world_rank < 2)
        MPI_Win_lock_all(0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    int target = 1 - world_rank % 2;
    if (world_rank < 2)
        usleep(50000);
    else
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
    MPI_Accumulate(&one, 1, MPI_LONG, target, 0, 1, MPI_LONG, MPI_SUM, w.win);
    if (world_rank < 2)
        MPI_Win_unlock_all(w.win);
    else
        MPI_Win_unlock(target, w.win);
    CHECK_EQ(read_final_value(&w, 0), world_rank < 2 ? 2 : 0);
    close_window(&w);
}

int main(void)
{
    start_test();
    test_only_accessed_ranks_are_locked();
    test_crossed_locks_pass_exclusive_waiters();
    return finish_test();
}

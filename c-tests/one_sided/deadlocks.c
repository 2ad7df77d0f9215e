/* Deadlock reports name locks and epochs, and a long wait that will complete is not reported.
 *
 * portable: no
 * abi: standard
 * timeout: 30
 * variant: -- locks
 *   transports: default
 *   exit: failure
 *   output: in MPI_Win_lock: waiting for an exclusive lock on rank 1 of halo, which rank 1 acquired last
 * variant: FERRY_TRANSPORTS=tcp -- locks
 *   exit: failure
 *   output: in MPI_Win_lock: waiting for an exclusive lock on rank 0 of halo
 * variant: -- epochs
 *   exit: failure
 *   output: in MPI_Win_start: waiting for rank 1 to call MPI_Win_post on halo
 *   output: in MPI_Win_wait: waiting for rank 0 to call MPI_Win_complete on halo
 * variant: -- fence
 *   exit: failure
 *   output: in MPI_Win_fence
 *   output: on halo, waiting for rank 1
 * variant: -- slow
 *   ranks: 3
 *   no-output: deadlock
 * variant: FERRY_TRANSPORTS=tcp -- slow
 *   ranks: 3
 *   no-output: deadlock
 */
#include "flavors.h"

#include <unistd.h>

static MPI_Group create_singleton_group(int rank)
{
    MPI_Group all, one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    return one;
}

/* Rank 1 waits for a lock that rank 0 holds for long, and rank 2 for rank 1's post. */
static void wait_for_slow_rank(MPI_Win win)
{
    if (world_rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        usleep(1200000);
        MPI_Win_unlock(0, win);
    } else if (world_rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Win_unlock(0, win);
        MPI_Win_post(create_singleton_group(2), 0, win);
        MPI_Win_wait(win);
    } else {
        MPI_Win_start(create_singleton_group(1), 0, win);
        MPI_Win_complete(win);
    }
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    struct window w = open_window(ON_HEAP, 1);
    MPI_Win_set_name(w.win, "halo");
    if (!strcmp(argv[1], "locks")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - world_rank, 0, w.win);
    } else if (!strcmp(argv[1], "epochs")) {
        /* Rank 0 starts on a window that rank 1 does not post on. */
        struct window other = open_window(ALLOCATED, 1);
        MPI_Win_set_name(other.win, "halo");
        if (world_rank == 0)
            MPI_Win_start(create_singleton_group(1), 0, other.win);
        MPI_Win_post(create_singleton_group(0), 0, w.win);
        MPI_Win_wait(w.win);
    } else if (!strcmp(argv[1], "fence")) {
        if (world_rank == 0)
            MPI_Win_fence(0, w.win);
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        wait_for_slow_rank(w.win);
    }
    close_window(&w);
    return finish_test();
}

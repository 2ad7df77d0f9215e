/* A target serves operations while it computes, and a rank that waits for a lock sleeps.
 *
 * portable: no
 * variant:
 * variant: FERRY_SHM_SINGLE_COPY=never
 * variant: FERRY_TRANSPORTS=tcp
 * variant: FERRY_TRANSPORTS=libfabric FERRY_LIBFABRIC_RMA=1 FERRY_STATS=1
 *   output: by RDMA
 *   no-output: operations: 0 by RDMA
 *   abi: standard
 */
#include "flavors.h"

#include <time.h>
#include <unistd.h>

enum { ELEMENT_COUNT = 200000 };

/* Rank 1 makes no call until the last put has arrived, so without progress this never ends. */
static void test_busy_target(enum flavor flavor)
{
    static long sent[ELEMENT_COUNT], fetched[ELEMENT_COUNT];
    struct window w = open_window(flavor, 1 + ELEMENT_COUNT);
    if (world_rank == 0) {
        long one = 1, old;
        fill_pattern(sent, sizeof sent, flavor);
        usleep(20000);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
        MPI_Accumulate(sent, ELEMENT_COUNT, MPI_LONG, 1, get_target_disp(&w, 1, 1), ELEMENT_COUNT,
                       MPI_LONG, MPI_BXOR, w.win);
        MPI_Win_flush(1, w.win);
        MPI_Get(fetched, ELEMENT_COUNT, MPI_LONG, 1, get_target_disp(&w, 1, 1), ELEMENT_COUNT,
                MPI_LONG, w.win);
        MPI_Win_flush(1, w.win);
        CHECK_PATTERN(fetched, sizeof fetched, flavor);
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, get_target_disp(&w, 1, 0), MPI_SUM, w.win);
        MPI_Win_unlock(1, w.win);
    } else {
        while (!__atomic_load_n(w.local, __ATOMIC_ACQUIRE))
            continue;
        CHECK_PATTERN(w.local + 1, sizeof sent, flavor);
    }
    close_window(&w);
}

static void test_lock_wait_is_idle(enum flavor flavor)
{
    /* On an emulated CPU the calls' own work takes longer, so the wait must too. */
    const double hold_seconds = 0.4 * get_slowdown();
    struct window w = open_window(flavor, 1);
    if (world_rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    clock_t start = clock();
    long value;
    if (world_rank == 0) {
        usleep(hold_seconds * 1e6);
        *w.local = 7;
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
    }
    MPI_Get(&value, 1, MPI_LONG, 0, get_target_disp(&w, 0, 0), 1, MPI_LONG, w.win);
    MPI_Win_unlock(0, w.win);
    CHECK_EQ(value, 7);
    double used = (double)(clock() - start) / CLOCKS_PER_SEC;
    CHECK_THAT(used < hold_seconds / 4, "waiting took %.3f s of processor time", used);
    close_window(&w);
}

int main(void)
{
    start_test();
    for (int flavor = 0; flavor < FLAVOR_COUNT; flavor++)
        test_busy_target(flavor);
    test_lock_wait_is_idle(ON_HEAP);
    return finish_test();
}

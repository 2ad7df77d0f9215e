/* Kernels in which rank 0 works on rank 1's part of an allocated window, flushing each operation. */
#include "kernel.h"

#include <mpi.h>

static MPI_Win window = MPI_WIN_NULL;

/* The first round, which is not timed, creates the window. */
static void open_window(void)
{
    uint64_t *local;
    if (window != MPI_WIN_NULL)
        return;
    MPI_Win_allocate(sizeof *local, sizeof *local, MPI_INFO_NULL, MPI_COMM_WORLD, &local, &window);
    *local = 0;
    MPI_Win_lock_all(0, window);
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
}

void close_window(void)
{
    if (window == MPI_WIN_NULL)
        return;
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int put_flush(int unused_size, uint64_t seed)
{
    (void)unused_size;
    open_window();
    if (rank != 0)
        return ONE_SIDED_BATCH;
    uint64_t last;
    for (uint64_t value = seed + 1; value <= seed + ONE_SIDED_BATCH; value++) {
        MPI_Put(&value, 1, MPI_UINT64_T, 1, 0, 1, MPI_UINT64_T, window);
        MPI_Win_flush(1, window);
    }
    MPI_Get(&last, 1, MPI_UINT64_T, 1, 0, 1, MPI_UINT64_T, window);
    MPI_Win_flush(1, window);
    expect(last == seed + ONE_SIDED_BATCH);
    return ONE_SIDED_BATCH;
}

int fetch_flush(int unused_size, uint64_t seed)
{
    (void)unused_size;
    open_window();
    uint64_t old, before = 0;
    for (int i = 0; i < ONE_SIDED_BATCH && rank == 0; i++, before = old) {
        MPI_Fetch_and_op(&seed, &old, MPI_UINT64_T, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        expect(i == 0 || old == before + seed);
    }
    return ONE_SIDED_BATCH;
}

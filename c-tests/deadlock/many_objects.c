/* The CPU time of a long wait is linear in the number of communicators and windows.
 *
 * portable: no
 * abi: standard
 * variant: -- communicators
 * variant: FERRY_TRANSPORTS=tcp -- windows
 */
#include "out_of_band.h"

enum { SMALL_COUNT = 3000, LARGE_COUNT = 10 * SMALL_COUNT };

static MPI_Request requests[LARGE_COUNT + 1];

static double measure_wait(int has_windows, int first, int count)
{
    int index;
    for (int i = first; i < count; i++) {
        MPI_Comm comm;
        MPI_Win window;
        requests[i] = MPI_REQUEST_NULL;
        if (has_windows) {
            MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        } else {
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
            MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[i]);
        }
    }
    sleep_ms(world_rank == 0 ? 1000 : 0);
    clock_t start = clock();
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[count]);
    MPI_Waitany(count + 1, requests, &index, MPI_STATUS_IGNORE);
    CHECK_EQ(index, count);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
    int has_windows = !strcmp(argv[argc - 1], "windows");
    start_test();
    double small = measure_wait(has_windows, 0, SMALL_COUNT);
    double large = measure_wait(has_windows, SMALL_COUNT, LARGE_COUNT);
    CHECK_THAT(large < 20 * small + 0.2, "%.3f s of CPU time, against %.3f s", large, small);
    return finish_test();
}

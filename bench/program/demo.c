/* "make demo": a short sweep of the benchmark's kernels on two ranks, as a table. */
#include "kernel.h"

#include <mpi.h>
#include <stdio.h>

static const double SAMPLE_SECONDS = 0.03;

static double microseconds(kernel *run, int size)
{
    long rounds = 1, operations;
    double seconds;
    time_rounds(run, size, ranks, &operations);
    while ((seconds = time_rounds(run, size, rounds, &operations)) < SAMPLE_SECONDS / 2)
        rounds = scale_rounds(rounds, seconds, SAMPLE_SECONDS);
    return seconds / operations * 1e6;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    start_job();
    if (ranks != 2)
        abort_job("the demo is for two ranks");
    if (rank == 0)
        printf("Two ranks. Each message is written before it is sent, and checked.\n\n"
               "   bytes  ping-pong us  stream MB/s    bcast us  allreduce us  alltoall us\n");
    for (int bytes = 8; bytes <= 2 << 20; bytes *= 8) {
        double one_way = microseconds(latency, bytes), streamed = microseconds(stream, bytes);
        double broadcast = microseconds(bcast, bytes), reduced = microseconds(allreduce, bytes);
        double transposed = microseconds(alltoall, bytes);
        if (rank == 0)
            printf("%8d %13.2f %12.0f %11.2f %13.2f %12.2f\n", bytes, one_way, bytes / streamed,
                   broadcast, reduced, transposed);
    }
    double synchronised = microseconds(barrier, 0);
    if (rank == 0)
        printf("\nA barrier takes %.2f us. Ping-pong times are one way.\n", synchronised);
    return MPI_Finalize();
}

/* How much of a transfer overlaps with computation. One rank computes between starting and waiting;
 * the other only waits, so its core is free. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 2 << 20, ROUNDS = 15, COMPUTATIONS_PER_TRANSFER = 4 };

static double out[2 * WORDS], in[2 * WORDS];
static int rank;

static void compute(long steps)
{
    volatile double value = 1;
    for (long step = 0; step < steps; step++)
        value = value * 0.5 + 1;
}

static int compare_doubles(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) * 2 - 1;
}

/* The median time of the computation on `computing_rank`, overlapped with the transfer if there is
 * one. */
static double measure_median(MPI_Datatype datatype, int computing_rank, long steps)
{
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        if (datatype != MPI_DATATYPE_NULL && rank == 0)
            MPI_Isend(out, 1, datatype, 1, 0, MPI_COMM_WORLD, &request);
        else if (datatype != MPI_DATATYPE_NULL)
            MPI_Irecv(in, 1, datatype, 0, 0, MPI_COMM_WORLD, &request);
        compute(rank == computing_rank ? steps : 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        times[round] = MPI_Wtime() - start;
    }
    qsort(times, ROUNDS, sizeof *times, compare_doubles);
    MPI_Bcast(&times[ROUNDS / 2], 1, MPI_DOUBLE, computing_rank, MPI_COMM_WORLD);
    return times[ROUNDS / 2];
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(out, 1, sizeof out);
    for (int stride = 1; stride <= 2; stride++) {
        MPI_Datatype datatype;
        MPI_Type_vector(WORDS / 8, 8, 8 * stride, MPI_DOUBLE, &datatype);
        MPI_Type_commit(&datatype);
        for (int computing_rank = 0; computing_rank < 2; computing_rank++) {
            double transfer = measure_median(datatype, computing_rank, 0), step =
                measure_median(MPI_DATATYPE_NULL, computing_rank, 100000) / 1e5;
            long steps = COMPUTATIONS_PER_TRANSFER * transfer / step;
            double exposed = measure_median(datatype, computing_rank, steps) -
                             measure_median(MPI_DATATYPE_NULL, computing_rank, steps);
            if (rank == 0)
                printf("16 MiB %-10s, the %-8s computes: %5.2f ms alone, %3.0f%% hidden\n",
                       stride == 1 ? "contiguous" : "strided", computing_rank ? "receiver" :
                           "sender",
                       transfer * 1e3, 100 * (1 - exposed / transfer));
        }
    }
    return MPI_Finalize();
}

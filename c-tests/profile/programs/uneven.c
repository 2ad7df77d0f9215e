/* Traffic whose profile is known: each rank sends the next 7 short and 3 long messages, and the
 * last rank keeps the others waiting. With an argument, rank 1 then exits without finalizing. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static double out[1 << 15], in[1 << 15];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 10; round++) {
        int count = round < 7 ? 1 : 1 << 15;
        MPI_Request request;
        MPI_Irecv(in, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
        MPI_Send(out, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 25, MPI_INT, MPI_COMM_SELF);
    MPI_Scan(out, in, 100, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
    if (rank == size - 1)
        usleep(400000);
    if (argc > 1 && rank == 1)
        return 3;
    return MPI_Finalize();
}

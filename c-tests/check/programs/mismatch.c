/* Each rank but 0 sends an int, which rank 0 receives as a float. The test expects these lines. */
#include <mpi.h>

int main(void)
{
    int rank, size, value = 0;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0)
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int source = 1; rank == 0 && source < size; source++)
        MPI_Recv(&value, 1, MPI_FLOAT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}

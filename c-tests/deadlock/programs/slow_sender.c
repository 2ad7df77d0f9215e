/* Rank 1 waits for tag 12 from rank 0, which has sent tag 11 and computes for a long time. */
#include <mpi.h>
#include <unistd.h>

int main(void)
{
    int rank, word = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Send(&word, 1, MPI_INT, 1, 11, MPI_COMM_WORLD);
        sleep(60);
    } else {
        MPI_Recv(&word, 1, MPI_INT, 0, 12, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}

/* On each of two ranks: one send, one receive and one barrier, among calls that could be built
 * from those. */
#include "message.h"

int main(void)
{
    MPI_Comm comm;
    start_test();
    int value = world_rank;
    for (int sender = 0; sender < 2; sender++)
        (world_rank == sender ? send_pattern : receive_pattern)(100, CONTIGUOUS, !world_rank, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, !world_rank, 0, !world_rank, 0, comm, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    CHECK_EQ(value, 1);
    return finish_test();
}

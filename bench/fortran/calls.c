/* The C side of calls.f90: the same calls, made from C. */
#include <mpi.h>

void from_c_(const int *row, const int *rounds)
{
    int sent = 0, received, rank;
    MPI_Request requests[2];
    switch (*row) {
    case 1:
        for (int i = *rounds; i > 0; i--)
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        break;
    case 2:
        for (int i = *rounds; i > 0; i--) {
            MPI_Send(&sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF);
            MPI_Recv(&received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        }
        break;
    case 3:
        for (int i = *rounds; i > 0; i--) {
            MPI_Irecv(&received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &requests[0]);
            MPI_Isend(&sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        break;
    case 4:
        for (int i = *rounds; i > 0; i--)
            MPI_Allreduce(&sent, &received, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF);
        break;
    }
}

/* A profiling library, which counts calls and prints the counts at the end. */
#include <mpi.h>
#include <stdio.h>

static int sends, receives, barriers;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buffer, count, type, peer, tag, comm);
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    receives++;
    return PMPI_Recv(buffer, count, type, peer, tag, comm, status);
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Finalize(void)
{
    int code = PMPI_Finalize();
    printf("%d sends, %d receives, %d barriers\n", sends, receives, barriers);
    return code;
}

#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, ranks = 1;
    MPI_Init(&argc, &argv);
    MPI_Get_library_version(version, &length);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%.5s %d\n", version, ranks);
    return MPI_Finalize();
}

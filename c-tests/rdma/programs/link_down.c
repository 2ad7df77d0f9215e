/* Rank 0 runs the command in argv[1], which takes the link down, between two exchanges. */
#include "check.h"

int main(int argc, char **argv)
{
    start_test();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        CHECK(argc == 2 && system(argv[1]) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return finish_test();
}

/* Makes the short collective call that the argument names 100 times, for FERRY_STATS to count. */
#include "check.h"

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_test();
    double local = 1, *all = allocate(world_size * sizeof local);
    MPI_Comm world = MPI_COMM_WORLD;
    for (int i = 0, root = world_size - 1; i < 100; i++) {
        if (!strcmp(argv[1], "barrier"))
            MPI_Barrier(world);
        else if (!strcmp(argv[1], "bcast"))
            MPI_Bcast(&local, 1, MPI_DOUBLE, root, world);
        else if (!strcmp(argv[1], "reduce"))
            MPI_Reduce(&local, all, 1, MPI_DOUBLE, MPI_SUM, root, world);
        else if (!strcmp(argv[1], "allreduce"))
            MPI_Allreduce(&local, all, 1, MPI_DOUBLE, MPI_SUM, world);
        else if (!strcmp(argv[1], "gather"))
            MPI_Gather(&local, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, root, world);
        else if (!strcmp(argv[1], "scatter"))
            MPI_Scatter(all, 1, MPI_DOUBLE, &local, 1, MPI_DOUBLE, root, world);
        else if (!strcmp(argv[1], "allgather"))
            MPI_Allgather(&local, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, world);
        else
            FAIL("no call '%s'", argv[1]);
    }
    return finish_test();
}

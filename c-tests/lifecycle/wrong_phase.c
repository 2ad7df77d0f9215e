/* A call before MPI_Init, a second MPI_Init and a call after MPI_Finalize are reported.
 *
 * ranks: 1
 * portable: no
 * exit: failure
 * variant: -- before
 *   output: MPI_Barrier
 *   output: MPI_Init
 * variant: -- twice
 *   output: MPI_Init
 * variant: -- after
 *   output: MPI_Barrier
 *   output: MPI_Finalize
 */
#include "check.h"

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "before"))
        MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "twice"))
        MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "after"))
        MPI_Finalize();
    MPI_Barrier(MPI_COMM_WORLD);
    FAIL("the invalid call was not detected");
}

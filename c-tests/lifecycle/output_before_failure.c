/* Complete lines reach a pipe or a file, however the job ends and whichever rank printed them.
 *
 * portable: no
 * abi: standard
 * exit: failure
 * output: before MPI_Init
 * output: printf on rank 0
 * output: printf on rank 1
 * output: puts
 * variant: -- signal
 * variant: -- abort
 * variant: -- deadlock
 * variant: -- flushed signal
 */
#include "check.h"

#include <signal.h>

int main(int argc, char **argv)
{
    int value;
    puts("before MPI_Init");
    if (argc > 2)
        fflush(stdout);
    start_test();
    printf("printf on rank %d\n", world_rank);
    puts("puts");
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1 && !strcmp(argv[argc - 1], "signal"))
        raise(SIGKILL);
    if (world_rank == 1 && !strcmp(argv[argc - 1], "abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Recv(&value, 1, MPI_INT, !world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 0;
}

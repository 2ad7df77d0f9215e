/* By default an error ends the job, with a line that names the rank, call, argument and value.
 *
 * ranks: 3
 * portable: no
 * exit: failure
 * no-output: survived
 * variant: -- default
 *   output: ferry: rank 2: MPI_Send: argument dest is 7:
 *   output: (MPI_ERR_RANK)
 * variant: -- abort
 *   output: ferry: rank 2: MPI_Send: argument dest is 7:
 * variant: -- raised
 *   output: ferry: rank 2: MPI_Comm_call_errhandler: the application raised an error: the mesh is torn
 */
#include "check.h"

int main(int argc, char **argv)
{
    int code;
    start_test();
    CHECK_EQ(argc, 2);
    if (!strcmp(argv[1], "abort"))
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
    MPI_Add_error_class(&code);
    MPI_Add_error_string(code, "the mesh is torn");
    if (world_rank == 2 && !strcmp(argv[1], "raised"))
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    else if (world_rank == 2)
        MPI_Send(&code, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("survived");
    return finish_test();
}

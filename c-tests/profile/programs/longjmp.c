/* Three calls of each function fail, and the error handler returns from none. */
#include <mpi.h>
#include <setjmp.h>

static jmp_buf recovery_point;

static void jump_to_caller(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    (void)code;
    longjmp(recovery_point, 1);
}

int main(void)
{
    MPI_Errhandler handler;
    int value = 0;
    MPI_Init(0, 0);
    MPI_Comm_create_errhandler(jump_to_caller, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    for (volatile int round = 0; round < 3; round++) {
        if (!setjmp(recovery_point)) MPI_Send(&value, 1, MPI_INT, 9, 0, MPI_COMM_WORLD);
        if (!setjmp(recovery_point)) MPI_Bcast(&value, 1, MPI_INT, 9, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}

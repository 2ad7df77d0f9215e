/* The initial error handler serves the predefined communicators, and calls outside MPI.
 *
 * portable: no
 * abi: standard
 * ranks: 1
 * variant: -initial-errhandler MPI_ERRORS_RETURN -- parent
 * variant: -initial-errhandler mpi_errors_ignore -- parent
 *   exit: 2
 *   output: mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return
 */
#include "check.h"

static void check_handler(MPI_Comm comm, MPI_Errhandler expected)
{
    MPI_Errhandler actual;
    MPI_Comm_get_errhandler(comm, &actual);
    CHECK(actual == expected);
}

static int spawn_child(char *program, char *handler_name)
{
    MPI_Info info;
    MPI_Comm child;
    MPI_Info_create(&info);
    if (*handler_name)
        MPI_Info_set(info, "mpi_initial_errhandler", handler_name);
    int code = MPI_Comm_spawn(program, (char *[]){*handler_name ? handler_name : "default", NULL}, 1,
                              info, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
    return code == MPI_SUCCESS ? MPI_Comm_disconnect(&child) : code;
}

int main(int argc, char **argv)
{
    const char *role = argv[argc - 1];
    MPI_Errhandler expected = !strcmp(role, "default")            ? MPI_ERRORS_ARE_FATAL
                              : !strcmp(role, "mpi_errors_abort") ? MPI_ERRORS_ABORT
                                                                  : MPI_ERRORS_RETURN;
    MPI_Comm parent;
    char value[64];
    int is_found;
    CHECK(expected != MPI_ERRORS_RETURN || MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS);
    start_test();
    check_handler(MPI_COMM_WORLD, expected);
    check_handler(MPI_COMM_SELF, expected);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &(int){sizeof value}, value, &is_found);
    CHECK_EQ(is_found, expected != MPI_ERRORS_ARE_FATAL);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        check_handler(parent, expected);
        MPI_Comm_disconnect(&parent);
    } else {
        CHECK_CLASS(spawn_child(argv[0], ""), MPI_SUCCESS);
        CHECK_CLASS(spawn_child(argv[0], "mpi_errors_abort"), MPI_SUCCESS);
        CHECK_CLASS(spawn_child(argv[0], "mpi_errors_return"), MPI_SUCCESS);
        CHECK_CLASS(spawn_child(argv[0], "return"), MPI_ERR_INFO_VALUE);
    }
    finish_test();
    CHECK(expected != MPI_ERRORS_RETURN || MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS);
    return 0;
}

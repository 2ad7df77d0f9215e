/* Each error reaches the right handler, and handlers are inherited and outlive their handles.
 *
 * abi: all
 * ranks: 1
 * portable: no
 */
#include "check.h"

static int call_count, last_code;
static MPI_Comm last_comm;

static void record_error(MPI_Comm *comm, int *code, ...)
{
    call_count++, last_comm = *comm, last_code = *code;
}

static void expect_one_call(MPI_Comm comm, int code)
{
    CHECK_EQ(call_count, 1);
    CHECK(last_comm == comm);
    CHECK_EQ(last_code, code);
    call_count = 0;
}

int main(void)
{
    MPI_Errhandler handler, found;
    MPI_Comm copy, part;
    int size;
    start_test();
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&found);
    CHECK(found == MPI_ERRHANDLER_NULL);

    MPI_Comm_create_errhandler(record_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_split(copy, 0, 0, &part);
    CHECK_EQ(MPI_Send(NULL, 0, MPI_INT, 5, 0, part), MPI_ERR_RANK);
    expect_one_call(part, MPI_ERR_RANK);
    CHECK_EQ(MPI_Comm_call_errhandler(copy, MPI_ERR_QUOTA), MPI_SUCCESS);
    expect_one_call(copy, MPI_ERR_QUOTA);

    /* Errors without a communicator go to MPI_COMM_WORLD until MPI_COMM_SELF has a handler. */
    MPI_Group_size(MPI_GROUP_NULL, &size);
    expect_one_call(MPI_COMM_WORLD, MPI_ERR_GROUP);
    MPI_Comm_get_errhandler(copy, &found);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, found);
    MPI_Comm_size(MPI_COMM_NULL, &size);
    expect_one_call(MPI_COMM_SELF, MPI_ERR_COMM);
    return finish_test();
}

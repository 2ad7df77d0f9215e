/* Handles round-trip through an int, and the error for an invalid handle contains its value.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"

static void check_message(int code, int expected_class, const char *expected)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, expected_class);
    MPI_Error_string(code, text, &length);
    CHECK_THAT(strstr(text, expected), "'%s' lacks '%s'", text, expected);
}

int main(void)
{
    start_test();
    set_errors_return();

    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_SELF)) == MPI_COMM_SELF);
    CHECK(MPI_Type_fromint(MPI_Type_toint(pair)) == pair);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);

    int size;
    char expected[64];
    snprintf(expected, sizeof expected, "comm is %#x", MPI_Type_toint(pair));
    check_message(MPI_Comm_size(MPI_Comm_fromint(MPI_Type_toint(pair)), &size), MPI_ERR_COMM,
                  expected);
    check_message(MPI_Type_size(MPI_Type_fromint(0x1234), &size), MPI_ERR_TYPE,
                  "datatype is 0x1234");
    check_message(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM, "comm is MPI_COMM_NULL");
    check_message(MPI_Comm_size(comm, NULL), MPI_ERR_ARG, "size is NULL");
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    check_message(MPI_Comm_size(stale, &size), MPI_ERR_COMM, "freed");

    int lengths[] = {1, -7}, displacements[] = {0, 1};
    MPI_Datatype bad;
    check_message(MPI_Type_indexed(2, lengths, displacements, MPI_INT, &bad), MPI_ERR_ARG,
                  "array_of_blocklengths[1] is -7");

    MPI_Request request = MPI_Request_fromint(0x1234);
    check_message(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "request is 0x1234");
    CHECK_EQ(MPI_Request_toint(request), 0x1234);

    MPI_Type_free(&pair);
    return finish_test();
}

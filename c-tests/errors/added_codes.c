/* An application adds error classes, codes and strings, and removes them in the opposite order.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"

static const char *get_error_string(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_EQ(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    return text;
}

int main(void)
{
    int added_class, code, other;
    CHECK_STR(get_error_string(MPI_ERR_TRUNCATE), "MPI_ERR_TRUNCATE: message truncated");
    start_test();
    set_errors_return();
    MPI_Add_error_class(&added_class);
    MPI_Add_error_code(added_class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &other);
    CHECK(added_class > MPI_ERR_LASTCODE && code != added_class);
    CHECK_EQ(get_error_class(added_class), added_class);
    CHECK_EQ(get_error_class(code), added_class);
    CHECK_EQ(get_error_class(other), MPI_ERR_IO);
    CHECK_STR(get_error_string(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "second");
    CHECK_STR(get_error_string(code), "second");

    CHECK_CLASS(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Add_error_code(code, &other), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_class(added_class), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_EQ(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQ(MPI_Remove_error_class(added_class), MPI_SUCCESS);
    CHECK_CLASS(MPI_Error_class(code, &other), MPI_ERR_ARG);
    return finish_test();
}

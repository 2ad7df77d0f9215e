/* Strings that are not UTF-8 are returned unchanged, and their limits count bytes.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"

int main(void)
{
    char latin1[MPI_MAX_OBJECT_NAME] = {0}, result[MPI_MAX_ERROR_STRING];
    int length = sizeof result, is_found, code;
    MPI_Info info;
    start_test();
    memset(latin1, 0xe9, sizeof latin1 - 1);
    MPI_Info_create(&info);
    MPI_Info_set(info, latin1, latin1);
    MPI_Info_get_nthkey(info, 0, result);
    CHECK_STR(result, latin1);
    MPI_Info_get_string(info, latin1, &length, result, &is_found);
    CHECK(is_found && length == sizeof latin1);
    CHECK_STR(result, latin1);
    MPI_Comm_set_name(MPI_COMM_WORLD, latin1);
    MPI_Comm_get_name(MPI_COMM_WORLD, result, &length);
    CHECK_EQ(length, strlen(latin1));
    CHECK_STR(result, latin1);
    MPI_Add_error_class(&code);
    MPI_Add_error_string(code, latin1);
    MPI_Error_string(code, result, &length);
    CHECK_STR(result, latin1);
    return finish_test();
}

/* Versions, the host's name, the clock, aligned memory and the ABI's sizes.
 *
 * ranks: 1
 * portable: no
 * cflags: -D_DEFAULT_SOURCE
 */
#include "check.h"
#include <unistd.h>

static int get_int_value(MPI_Info info, const char *key)
{
    char value[16];
    int capacity = sizeof value, found;
    MPI_Info_get_string(info, key, &capacity, value, &found);
    CHECK(found);
    return atoi(value);
}

int main(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING], host[256];
    int major, minor, length, logical_true = 7, logical_false = 7, is_set;
    MPI_Info info;
    void *memory;
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "Ferry") && length == (int)strlen(text));
    start_test();
    set_errors_return();

    MPI_Get_processor_name(text, &length);
    gethostname(host, sizeof host);
    CHECK_STR(text, host);
    double start = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - start >= 0.0019 && MPI_Wtick() > 0);

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(1000, info, &memory);
    CHECK_EQ((uintptr_t)memset(memory, 1, 1000) % 65536, 0);
    CHECK_EQ(MPI_Free_mem(memory), MPI_SUCCESS);
    CHECK_EQ(MPI_Alloc_mem(0, MPI_INFO_NULL, &memory), MPI_SUCCESS);
    CHECK_EQ(MPI_Free_mem(memory), MPI_SUCCESS);

    MPI_Abi_get_info(&info);
    CHECK_EQ(get_int_value(info, "mpi_count_size"), sizeof(MPI_Count));
    MPI_Abi_get_fortran_info(&info);
    MPI_Type_size(MPI_INTEGER, &length);
    CHECK((info != MPI_INFO_NULL) == IS_STANDARD_ABI);
    if (IS_STANDARD_ABI) {
        CHECK_EQ(get_int_value(info, "mpi_integer_size"), length);
        CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    }
    MPI_Abi_get_fortran_booleans(sizeof logical_true, &logical_true, &logical_false, &is_set);
    CHECK(logical_true == 1 && logical_false == 0 && is_set);
    return finish_test();
}

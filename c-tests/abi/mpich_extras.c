/* What MPICH binaries rely on beyond the standard: MPI-1's functions and the status's layout.
 *
 * ranks: 1
 * abi: mpich
 * portable: no
 */
#include "check.h"

static void test_removed_functions(void)
{
    int lengths[] = {1, 1, 1};
    MPI_Aint displacements[] = {-8, 0, 24}, result;
    MPI_Datatype types[] = {MPI_LB, MPI_INT, MPI_UB}, padded;
    MPI_Type_struct(3, lengths, displacements, types, &padded);
    MPI_Type_lb(padded, &result);
    CHECK_EQ(result, -8);
    MPI_Type_ub(padded, &result);
    CHECK_EQ(result, 24);
    MPI_Type_extent(padded, &result);
    CHECK_EQ(result, 32);
    MPI_Type_free(&padded);
    MPI_Address(lengths, &result);
    CHECK(result == (MPI_Aint)lengths);

    MPI_Errhandler handler;
    MPI_Errhandler_set(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Errhandler_get(MPI_COMM_SELF, &handler);
    CHECK_EQ(handler, MPI_ERRORS_RETURN);
}

static void test_statuses(void)
{
    const MPI_Count bytes = (5LL << 32) + 7;
    MPI_Status status = {.MPI_SOURCE = MPI_PROC_NULL, .MPI_TAG = 9}, round_tripped;
    MPI_Status_set_elements_c(&status, MPI_BYTE, bytes);
    MPI_Status_set_cancelled(&status, 1);
    CHECK_EQ(status.count_lo, 7);
    CHECK_EQ(status.count_hi_and_cancelled, 5 << 1 | 1);

    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_F08_status f08_status;
    MPI_Count count;
    MPI_Status_c2f(&status, fortran);
    CHECK_EQ(fortran[MPI_F_SOURCE], MPI_PROC_NULL);
    MPI_Status_f2f08(fortran, &f08_status);
    CHECK_EQ(f08_status.MPI_TAG, 9);
    MPI_Status_f082c(&f08_status, &round_tripped);
    MPI_Get_count_c(&round_tripped, MPI_BYTE, &count);
    CHECK_EQ(count, bytes);
    CHECK(MPI_F_STATUS_IGNORE && MPI_F_STATUS_IGNORE != MPI_F_STATUSES_IGNORE);
}

int main(void)
{
    start_test();
    test_removed_functions();
    test_statuses();

    int major, minor, length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);
    MPI_Get_library_version(version, &length);
    CHECK(strncmp(version, "Ferry", 5) == 0);
    return finish_test();
}

/* Open MPI's handles are addresses, with separate Fortran integers. An invalid one is an error.
 *
 * abi: openmpi
 * ranks: 2
 * portable: no
 * cflags: -fno-pie -no-pie
 */
#include "check.h"

#define NAMED(datatype) {datatype, #datatype}

static const struct {
    MPI_Datatype datatype;
    const char *name;
} predefined[] = {
    NAMED(MPI_BYTE), NAMED(MPI_PACKED), NAMED(MPI_CHARACTER), NAMED(MPI_LOGICAL),
    NAMED(MPI_INTEGER), NAMED(MPI_INTEGER1), NAMED(MPI_INTEGER2), NAMED(MPI_INTEGER4),
    NAMED(MPI_INTEGER8), NAMED(MPI_REAL), NAMED(MPI_REAL4), NAMED(MPI_REAL8), NAMED(MPI_REAL16),
    NAMED(MPI_DOUBLE_PRECISION), NAMED(MPI_COMPLEX), NAMED(MPI_COMPLEX8), NAMED(MPI_COMPLEX16),
    NAMED(MPI_COMPLEX32), NAMED(MPI_DOUBLE_COMPLEX), NAMED(MPI_2REAL),
    NAMED(MPI_2DOUBLE_PRECISION), NAMED(MPI_2INTEGER), NAMED(MPI_LOGICAL1), NAMED(MPI_LOGICAL2),
    NAMED(MPI_LOGICAL4), NAMED(MPI_LOGICAL8), NAMED(MPI_WCHAR), NAMED(MPI_CHAR),
    NAMED(MPI_UNSIGNED_CHAR), NAMED(MPI_SIGNED_CHAR), NAMED(MPI_SHORT), NAMED(MPI_UNSIGNED_SHORT),
    NAMED(MPI_INT), NAMED(MPI_UNSIGNED), NAMED(MPI_LONG), NAMED(MPI_UNSIGNED_LONG),
    NAMED(MPI_LONG_LONG_INT), NAMED(MPI_UNSIGNED_LONG_LONG), NAMED(MPI_FLOAT), NAMED(MPI_DOUBLE),
    NAMED(MPI_LONG_DOUBLE), NAMED(MPI_FLOAT_INT), NAMED(MPI_DOUBLE_INT),
    NAMED(MPI_LONG_DOUBLE_INT), NAMED(MPI_LONG_INT), NAMED(MPI_2INT), NAMED(MPI_SHORT_INT),
    NAMED(MPI_CXX_BOOL), NAMED(MPI_CXX_FLOAT_COMPLEX), NAMED(MPI_CXX_DOUBLE_COMPLEX),
    NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), NAMED(MPI_INT8_T), NAMED(MPI_UINT8_T), NAMED(MPI_INT16_T),
    NAMED(MPI_UINT16_T), NAMED(MPI_INT32_T), NAMED(MPI_UINT32_T), NAMED(MPI_INT64_T),
    NAMED(MPI_UINT64_T), NAMED(MPI_AINT), NAMED(MPI_OFFSET), NAMED(MPI_C_BOOL),
    NAMED(MPI_C_DOUBLE_COMPLEX), NAMED(MPI_C_LONG_DOUBLE_COMPLEX), NAMED(MPI_COUNT),
};

static void test_predefined_handles(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    for (int i = 0; i < LENGTH(predefined); i++) {
        MPI_Type_get_name(predefined[i].datatype, name, &length);
        CHECK_STR(name, predefined[i].name);
        CHECK(MPI_Type_f2c(MPI_Type_c2f(predefined[i].datatype)) == predefined[i].datatype);
    }
    MPI_Op ops[] = {MPI_OP_NULL, MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_BAND, MPI_LOR,
                    MPI_BOR, MPI_LXOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP};
    for (int i = 0; i < LENGTH(ops); i++)
        CHECK_EQ(MPI_Op_c2f(ops[i]), i);
    CHECK_EQ(MPI_Comm_c2f(MPI_COMM_WORLD), 0);
    CHECK(MPI_Comm_f2c(2) == MPI_COMM_NULL);
    CHECK(MPI_File_f2c(0) == MPI_FILE_NULL && MPI_Win_f2c(0) == MPI_WIN_NULL);
}

static void test_status_conversion(MPI_Comm comm)
{
    int numbers[3] = {0}, count;
    MPI_Status status;
    MPI_Sendrecv_replace(numbers, 3, MPI_INT, 1 - world_rank, 7, MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                         &status);
    /* Fortran's array need not be aligned like the struct. */
    _Alignas(8) MPI_Fint padded[1 + MPI_F_STATUS_SIZE];
    MPI_Status_c2f(&status, padded + 1);
    CHECK(padded[1 + MPI_F_SOURCE] == 1 - world_rank && padded[1 + MPI_F_TAG] == 7);
    memset(&status, 0, sizeof status);
    MPI_Status_f2c(padded + 1, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(count, 3);
}

int main(void)
{
    start_test();
    set_errors_return();
    test_predefined_handles();

    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    test_status_conversion(comm);

    int size;
    CHECK_CLASS(MPI_Comm_size(NULL, &size), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_size((MPI_Comm)MPI_INT, &size), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Type_size((MPI_Datatype)0x1000, &size), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_size((MPI_Datatype)comm, &size), MPI_ERR_TYPE);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
    return finish_test();
}

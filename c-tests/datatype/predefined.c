/* Predefined datatypes match C's, and can be found by their properties.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"
#include <stddef.h>

static void check_type(MPI_Datatype type, const char *name, size_t size, size_t extent)
{
    char actual_name[MPI_MAX_OBJECT_NAME];
    int length, actual_size;
    MPI_Aint lb, actual_extent;
    MPI_Type_get_name(type, actual_name, &length);
    CHECK_STR(actual_name, name);
    CHECK_EQ(length, strlen(name));
    MPI_Type_size(type, &actual_size);
    CHECK_EQ(actual_size, size);
    MPI_Type_get_extent(type, &lb, &actual_extent);
    CHECK_EQ(lb, 0);
    CHECK_EQ(actual_extent, extent);
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
}

#define BASIC(type, c) check_type(type, #type, sizeof(c), sizeof(c))
#define PAIR(type, c)                                                                              \
    check_type(type, #type, sizeof(c) + sizeof(int), sizeof(struct {                               \
                   c v;                                                                            \
                   int i;                                                                          \
               }))

static void test_named_types(void)
{
    BASIC(MPI_CHAR, char);
    BASIC(MPI_WCHAR, wchar_t);
    BASIC(MPI_UNSIGNED_LONG, unsigned long);
    BASIC(MPI_LONG_DOUBLE, long double);
    BASIC(MPI_C_BOOL, _Bool);
    BASIC(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex);
    BASIC(MPI_COUNT, MPI_Count);
    BASIC(MPI_INTEGER16, char[16]);
    BASIC(MPI_COMPLEX4, char[4]);
    BASIC(MPI_2DOUBLE_PRECISION, double[2]);
    PAIR(MPI_SHORT_INT, short);
    PAIR(MPI_2INT, int);
    PAIR(MPI_DOUBLE_INT, double);
    PAIR(MPI_LONG_DOUBLE_INT, long double);
}

static void test_lookup_by_properties(void)
{
    MPI_Datatype type, second_type;
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    CHECK(type == MPI_COMPLEX16);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &type), MPI_ERR_ARG);

    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &second_type);
    CHECK(type == second_type);
    check_type(type, "", 8, 8);
    MPI_Type_create_f90_complex(6, 37, &type);
    check_type(type, "", 8, 8);
    MPI_Type_create_f90_integer(10, &type);
    check_type(type, "", 8, 8);
    CHECK_CLASS(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &type);
    if (type != MPI_DATATYPE_NULL)
        check_type(type, "", 12, 16);
    MPI_Type_get_value_index(MPI_C_DOUBLE_COMPLEX, MPI_INT, &type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void test_names(void)
{
    char name[MPI_MAX_OBJECT_NAME], long_name[1000] = {0};
    int length;
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &length);
    CHECK_STR(name, "MPI_DATATYPE_NULL");
    MPI_Type_set_name(MPI_INT, " whole number  ");
    MPI_Type_get_name(MPI_INT, name, &length);
    CHECK_STR(name, " whole number");
    MPI_Type_set_name(MPI_INT, memset(long_name, 'x', sizeof long_name - 1));
    MPI_Type_get_name(MPI_INT, name, &length);
    CHECK_EQ(length, MPI_MAX_OBJECT_NAME - 1);
}

int main(void)
{
    start_test();
    set_errors_return();
    test_named_types();
    test_lookup_by_properties();
    test_names();
    return finish_test();
}

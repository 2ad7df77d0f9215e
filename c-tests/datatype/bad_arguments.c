/* Bad arguments to the datatype calls are errors, and a short buffer is not overrun.
 *
 * ranks: 1
 * portable: no
 * variant:
 * variant: -- fatal
 *   exit: failure
 *   output: MPI_Type_create_subarray
 *   output: array_of_starts[1] is 3
 */
#include "check.h"

static const int sizes[] = {4, 4}, twos[] = {2, 2};

static int create_subarray(int subsize, int start, int order)
{
    MPI_Datatype type;
    return MPI_Type_create_subarray(2, sizes, (int[]){2, subsize}, (int[]){0, start}, order,
                                    MPI_INT, &type);
}

static int create_darray(int size, int rank, int kind, int darg)
{
    MPI_Datatype type;
    return MPI_Type_create_darray(size, rank, 2, sizes, (int[]){kind, kind}, (int[]){darg, darg},
                                  twos, MPI_ORDER_C, MPI_INT, &type);
}

static void test_constructors(void)
{
    MPI_Datatype type, nulls[] = {MPI_INT, MPI_DATATYPE_NULL};
    MPI_Aint extreme_offsets[] = {INTPTR_MIN, INTPTR_MAX - 8};
    CHECK_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK(MPI_Type_indexed(2, (int[]){1, -1}, twos, MPI_INT, &type) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Type_indexed(2, twos, NULL, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_struct(2, twos, (MPI_Aint[]){0, 8}, nulls, &type), MPI_ERR_TYPE);

    CHECK_CLASS(MPI_Type_contiguous_c(1LL << 61, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_CLASS(MPI_Type_vector_c(3, 1, 1LL << 60, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_CLASS(MPI_Type_create_hindexed(2, twos, extreme_offsets, MPI_INT, &type),
                MPI_ERR_VALUE_TOO_LARGE);
    CHECK_CLASS(MPI_Type_create_resized(MPI_INT, extreme_offsets[1], 9, &type),
                MPI_ERR_VALUE_TOO_LARGE);

    CHECK_CLASS(create_subarray(5, 0, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_CLASS(create_subarray(2, 3, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_CLASS(create_subarray(2, 0, 9999), MPI_ERR_ARG);
    CHECK_CLASS(create_darray(5, 0, MPI_DISTRIBUTE_CYCLIC, 1), MPI_ERR_ARG);
    CHECK_CLASS(create_darray(4, 4, MPI_DISTRIBUTE_CYCLIC, 1), MPI_ERR_RANK);
    CHECK_CLASS(create_darray(4, 0, MPI_DISTRIBUTE_CYCLIC, 0), MPI_ERR_ARG);
    CHECK_CLASS(create_darray(4, 0, MPI_DISTRIBUTE_BLOCK, 1), MPI_ERR_ARG);
    CHECK_CLASS(create_darray(4, 0, 9999, 1), MPI_ERR_ARG);
}

static void test_packing_and_decoding(void)
{
    int values[4] = {1, 2, 3, 4}, position = 1;
    char packed[32] = {0};
    MPI_Comm self = MPI_COMM_SELF;
    CHECK_CLASS(MPI_Pack(values, 4, MPI_INT, packed, 16, &position, self), MPI_ERR_TRUNCATE);
    CHECK(position == 1 && packed[1] == 0);
    CHECK_CLASS(MPI_Unpack(packed, 16, &position, values, 4, MPI_INT, self), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Pack(values, 4, MPI_INT, NULL, 32, &position, self), MPI_ERR_BUFFER);
    CHECK(MPI_Pack(values, 4, MPI_INT, packed, 32, &(int){-1}, self) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Pack_external_size("native", 1, MPI_INT, &(MPI_Aint){0}),
                MPI_ERR_UNSUPPORTED_DATAREP);

    MPI_Datatype type, old;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    CHECK_CLASS(MPI_Pack(values, 1, type, packed, 32, &position, self), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_get_contents(type, 2, 0, 1, values, NULL, &old), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_get_contents(MPI_INT, 4, 0, 1, values, NULL, &old), MPI_ERR_TYPE);
    old = type;
    MPI_Type_free(&type);
    CHECK_CLASS(MPI_Type_commit(&old), MPI_ERR_TYPE);
}

int main(int argc, char **argv)
{
    start_test();
    if (argc > 1 && !strcmp(argv[1], "fatal"))
        create_subarray(2, 3, MPI_ORDER_C);
    set_errors_return();
    test_constructors();
    test_packing_and_decoding();
    return finish_test();
}

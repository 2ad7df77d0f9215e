/* A datatype returns its constructor's arguments, in the arrays of the form that was called.
 *
 * ranks: 1
 */
#include "check.h"

/* A list of values, preceded by its length. */
#define LIST(...) (long long[]){LENGTH(((long long[]){__VA_ARGS__})), __VA_ARGS__}
#define NONE (long long[]){0}

static MPI_Datatype type;

/* Checks and frees `type`, whose last old datatype is MPI_INT. */
static void check_contents(int combiner, long long *ints, long long *addresses, long long *larges)
{
    MPI_Count n_ints, n_addresses, n_larges, n_types, actual_larges[16];
    MPI_Aint actual_addresses[16];
    MPI_Datatype actual_types[2];
    int actual_ints[16], actual_combiner, a, b, c;
    MPI_Type_get_envelope_c(type, &n_ints, &n_addresses, &n_larges, &n_types, &actual_combiner);
    CHECK_EQ(actual_combiner, combiner);
    CHECK_EQ(n_ints, ints[0]);
    CHECK_EQ(n_addresses, addresses[0]);
    CHECK_EQ(n_larges, larges[0]);
    CHECK_EQ(n_types, combiner == MPI_COMBINER_STRUCT ? 2 : 1);
    MPI_Type_get_contents_c(type, n_ints, n_addresses, n_larges, n_types, actual_ints,
                            actual_addresses, actual_larges, actual_types);
    for (int i = 0; i < n_larges; i++)
        CHECK_EQ(actual_larges[i], larges[1 + i]);

    int code = MPI_Type_get_envelope(type, &a, &b, &c, &actual_combiner);
    CHECK_EQ(code != MPI_SUCCESS, n_larges > 0);
    if (n_larges == 0) {
        CHECK(a == n_ints && b == n_addresses && c == n_types);
        memset(actual_ints, 0, sizeof actual_ints);
        MPI_Type_get_contents(type, a, b, c, actual_ints, actual_addresses, actual_types);
    }
    for (int i = 0; i < n_ints; i++)
        CHECK_EQ(actual_ints[i], ints[1 + i]);
    for (int i = 0; i < n_addresses; i++)
        CHECK_EQ(actual_addresses[i], addresses[1 + i]);
    CHECK(actual_types[n_types - 1] == MPI_INT);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static const MPI_Datatype members[] = {MPI_CHAR, MPI_INT};
static const int kinds[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
static const int dargs[] = {MPI_DISTRIBUTE_DFLT_DARG, 2}, grid[] = {2, 3};
#define DISTRIBUTION kinds[0], kinds[1], dargs[0], 2, 2, 3, MPI_ORDER_C

static void test_int_forms(void)
{
    int lengths[] = {1, 2}, displacements[] = {7, -4}, sizes[] = {8, 9}, starts[] = {3, 4};
    MPI_Aint bytes[] = {40, -16};
    MPI_Type_dup(MPI_INT, &type);
    check_contents(MPI_COMBINER_DUP, NONE, NONE, NONE);
    MPI_Type_contiguous(5, MPI_INT, &type);
    check_contents(MPI_COMBINER_CONTIGUOUS, LIST(5), NONE, NONE);
    MPI_Type_vector(5, 2, -3, MPI_INT, &type);
    check_contents(MPI_COMBINER_VECTOR, LIST(5, 2, -3), NONE, NONE);
    MPI_Type_create_hvector(5, 2, -32, MPI_INT, &type);
    check_contents(MPI_COMBINER_HVECTOR, LIST(5, 2), LIST(-32), NONE);
    MPI_Type_indexed(2, lengths, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_INDEXED, LIST(2, 1, 2, 7, -4), NONE, NONE);
    MPI_Type_create_hindexed(2, lengths, bytes, MPI_INT, &type);
    check_contents(MPI_COMBINER_HINDEXED, LIST(2, 1, 2), LIST(40, -16), NONE);
    MPI_Type_create_indexed_block(2, 3, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_INDEXED_BLOCK, LIST(2, 3, 7, -4), NONE, NONE);
    MPI_Type_create_hindexed_block(2, 3, bytes, MPI_INT, &type);
    check_contents(MPI_COMBINER_HINDEXED_BLOCK, LIST(2, 3), LIST(40, -16), NONE);
    MPI_Type_create_struct(2, lengths, bytes, members, &type);
    check_contents(MPI_COMBINER_STRUCT, LIST(2, 1, 2), LIST(40, -16), NONE);
    MPI_Type_create_subarray(2, sizes, lengths, starts, MPI_ORDER_FORTRAN, MPI_INT, &type);
    check_contents(MPI_COMBINER_SUBARRAY, LIST(2, 8, 9, 1, 2, 3, 4, MPI_ORDER_FORTRAN), NONE, NONE);
    MPI_Type_create_darray(6, 4, 2, sizes, kinds, dargs, grid, MPI_ORDER_C, MPI_INT, &type);
    check_contents(MPI_COMBINER_DARRAY, LIST(6, 4, 2, 8, 9, DISTRIBUTION), NONE, NONE);
    MPI_Type_create_resized(MPI_INT, -8, 24, &type);
    check_contents(MPI_COMBINER_RESIZED, NONE, LIST(-8, 24), NONE);
}

static void test_large_count_forms(void)
{
    MPI_Count lengths[] = {1, 2}, displacements[] = {8, -4}, sizes[] = {8, 9}, starts[] = {3, 4};
    MPI_Type_contiguous_c(1LL << 33, MPI_INT, &type);
    check_contents(MPI_COMBINER_CONTIGUOUS, NONE, NONE, LIST(1LL << 33));
    MPI_Type_vector_c(5, 2, -3, MPI_INT, &type);
    check_contents(MPI_COMBINER_VECTOR, NONE, NONE, LIST(5, 2, -3));
    MPI_Type_create_hvector_c(5, 2, -32, MPI_INT, &type);
    check_contents(MPI_COMBINER_HVECTOR, NONE, NONE, LIST(5, 2, -32));
    MPI_Type_indexed_c(2, lengths, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_INDEXED, NONE, NONE, LIST(2, 1, 2, 8, -4));
    MPI_Type_create_hindexed_c(2, lengths, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_HINDEXED, NONE, NONE, LIST(2, 1, 2, 8, -4));
    MPI_Type_create_indexed_block_c(2, 3, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_INDEXED_BLOCK, NONE, NONE, LIST(2, 3, 8, -4));
    MPI_Type_create_hindexed_block_c(2, 3, displacements, MPI_INT, &type);
    check_contents(MPI_COMBINER_HINDEXED_BLOCK, NONE, NONE, LIST(2, 3, 8, -4));
    MPI_Type_create_struct_c(2, lengths, displacements, members, &type);
    check_contents(MPI_COMBINER_STRUCT, NONE, NONE, LIST(2, 1, 2, 8, -4));
    MPI_Type_create_subarray_c(2, sizes, lengths, starts, MPI_ORDER_C, MPI_INT, &type);
    check_contents(MPI_COMBINER_SUBARRAY, LIST(2, MPI_ORDER_C), NONE, LIST(8, 9, 1, 2, 3, 4));
    MPI_Type_create_darray_c(6, 4, 2, sizes, kinds, dargs, grid, MPI_ORDER_C, MPI_INT, &type);
    check_contents(MPI_COMBINER_DARRAY, LIST(6, 4, 2, DISTRIBUTION), NONE, LIST(8, 9));
    MPI_Type_create_resized_c(MPI_INT, -8, 24, &type);
    check_contents(MPI_COMBINER_RESIZED, NONE, NONE, LIST(-8, 24));
}

static void test_contents_with_freed_oldtype(void)
{
    MPI_Datatype outer;
    int count;
    MPI_Type_contiguous(5, MPI_INT, &type);
    MPI_Type_contiguous(2, type, &outer);
    MPI_Type_free(&type);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &type);
    MPI_Type_free(&outer);
    check_contents(MPI_COMBINER_CONTIGUOUS, LIST(5), NONE, NONE);
}

int main(void)
{
    start_test();
    set_errors_return();
    test_int_forms();
    test_large_count_forms();
    test_contents_with_freed_oldtype();
    return finish_test();
}

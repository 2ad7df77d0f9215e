/* MPI_MAXLOC is right for packed pairs with 6, 12 and 20 bytes of data at odd addresses, in
 * messages of many fragments.
 *
 * portable: no
 * ranks: 2 3
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 * variant: FERRY_SHM_SINGLE_COPY=never FERRY_EAGER_LIMIT=0
 */
#include "collective/forms.h"

static MPI_Datatype pair_type, packed_type;
static size_t value_bytes, pair_bytes;

static int get_value(int rank, int element) { return get_pattern_byte(rank, element) % 50; }

static void store_pair(char *pair, int value, int index)
{
    short as_short = value;
    double as_double = value;
    long double as_long_double = value;
    memset(pair, 0, value_bytes);
    if (pair_type == MPI_SHORT_INT)
        memcpy(pair, &as_short, sizeof as_short);
    else if (pair_type == MPI_DOUBLE_INT)
        memcpy(pair, &as_double, sizeof as_double);
    else
        memcpy(pair, &as_long_double, __LDBL_MANT_DIG__ == 64 ? 10 : sizeof as_long_double);
    memcpy(pair + value_bytes, &index, sizeof index);
}

/* The result over ranks 0 to rank_count - 1, from first_element on. */
static void check_result(const char *result, int first_element, int count, int rank_count)
{
    for (int i = 0; i < count; i++) {
        char expected[32];
        int best_rank = 0;
        for (int rank = 1; rank < rank_count; rank++)
            if (get_value(rank, first_element + i) > get_value(best_rank, first_element + i))
                best_rank = rank;
        store_pair(expected, get_value(best_rank, first_element + i), best_rank);
        const char *actual = result + i * pair_bytes;
        size_t compared_bytes = pair_type == MPI_SHORT_INT ? sizeof(short) : value_bytes;
        CHECK_THAT(!memcmp(actual, expected, compared_bytes) &&
                       !memcmp(actual + value_bytes, expected + value_bytes, sizeof(int)),
                   "element %d of %d, with extent %zu, is wrong", i, count, pair_bytes);
    }
}

static void test_count(int block_count)
{
    int count = block_count * world_size;
    size_t bytes = count * pair_bytes;
    char *input = (char *)allocate(bytes + 1) + 1, *output = (char *)allocate(bytes + 3) + 3;
    for (int i = 0; i < count; i++)
        store_pair(input + i * pair_bytes, get_value(world_rank, i), world_rank);
    for (form = BLOCKING; form <= NONBLOCKING; form++) {
        MPI_Comm world = MPI_COMM_WORLD;
        memset(output, 0, bytes);
        COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, input, output, count, packed_type, MPI_MAXLOC, world);
        check_result(output, 0, count, world_size);
        memset(output, 0, bytes);
        COLLECTIVE(MPI_Reduce, MPI_Ireduce, input, output, count, packed_type, MPI_MAXLOC, 1, world);
        check_result(output, 0, world_rank == 1 ? count : 0, world_size);
        COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, input, output, block_count,
                   packed_type, MPI_MAXLOC, world);
        check_result(output, world_rank * block_count, block_count, world_size);
        COLLECTIVE(MPI_Scan, MPI_Iscan, input, output, count, packed_type, MPI_MAXLOC, world);
        check_result(output, 0, count, world_rank + 1);
    }
    MPI_Exscan(input, output, count, packed_type, MPI_MAXLOC, MPI_COMM_WORLD);
    if (world_rank > 0) {
        MPI_Reduce_local(input, output, count, packed_type, MPI_MAXLOC);
        check_result(output, 0, count, world_rank + 1);
    }

    MPI_Win window;
    memcpy(output, input, bytes);
    MPI_Win_create(output, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(input, count, packed_type, 0, 0, count, packed_type, MPI_MAXLOC, window);
    MPI_Win_fence(0, window);
    check_result(output, 0, world_rank == 0 ? count : 0, world_size);
    MPI_Win_free(&window);
    free(input - 1);
    free(output - 3);
}

int main(void)
{
    start_test();
    MPI_Datatype pair_types[] = {MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
    /* With the padding before the index. */
    size_t value_sizes[] = {sizeof(int), sizeof(double), sizeof(long double)};
    for (int i = 0; i < LENGTH(pair_types); i++) {
        pair_type = pair_types[i];
        value_bytes = value_sizes[i];
        pair_bytes = value_bytes + sizeof(int);
        MPI_Type_create_resized(pair_type, 0, pair_bytes, &packed_type);
        MPI_Type_commit(&packed_type);
        for (int block_count = 3; block_count < 40000; block_count *= 22)
            test_count(block_count);
        MPI_Type_free(&packed_type);
    }
    return finish_test();
}

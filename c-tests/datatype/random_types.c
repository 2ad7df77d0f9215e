/* Random nestings of every constructor have the bounds and the data that their type maps give.
 * Other libraries differ over empty parts and negative extents.
 *
 * ranks: 1 2
 * portable: no
 */
#include "model.h"

static void check_bounds(const Model *model)
{
    MPI_Count size, lb, extent;
    MPI_Type_size_c(model->type, &size);
    CHECK_EQ(size, model->size);
    MPI_Type_get_extent_c(model->type, &lb, &extent);
    CHECK_EQ(lb, model->lb);
    CHECK_EQ(extent, model->extent);
    MPI_Type_get_true_extent_c(model->type, &lb, &extent);
    CHECK_EQ(lb, model->true_lb);
    CHECK_EQ(extent, model->true_ub - model->true_lb);
}

static void check_elements(const Model *model, uint64_t *seed)
{
    int elements = random_below(seed, 3 * model->count), bytes = 0, actual;
    for (int i = 0; i < elements; i++)
        bytes += model->entries[i % model->count].size;
    MPI_Status status = {0};
    MPI_Status_set_elements(&status, model->type, elements);
    MPI_Get_count(&status, MPI_BYTE, &actual);
    CHECK_EQ(actual, bytes);
    MPI_Get_elements(&status, model->type, &actual);
    CHECK_EQ(actual, elements);
    MPI_Get_count(&status, model->type, &actual);
    CHECK_EQ(actual, elements % model->count ? MPI_UNDEFINED : elements / model->count);
    MPI_Status_set_elements(&status, MPI_BYTE, bytes + 1);
    MPI_Get_elements(&status, model->type, &actual);
    CHECK_EQ(actual,
             model->entries[elements % model->count].size > 1 ? MPI_UNDEFINED : elements + 1);
}

/* Every rank has the same data, so what arrives from a neighbour is what was sent to one. */
static void check_data(const Model *model, int count)
{
    Model all = {0};
    add_block(&all, model, 0, count);
    compute_bounds(&all);
    size_t span = (size_t)(all.true_ub - all.true_lb), size = (size_t)all.size;
    char *memory = allocate(span), *filled = allocate(span), *expected_memory = allocate(span);
    char *used = allocate(span), *packed = allocate(size), *expected = allocate(size);
    fill_pattern(memory, span, 1);
    int overlaps = 0, position = 0;
    for (int i = 0; i < all.count; i++)
        for (int byte = 0; byte < all.entries[i].size; byte++) {
            MPI_Aint offset = all.entries[i].offset + byte - all.true_lb;
            expected[position++] = expected_memory[offset] = memory[offset];
            overlaps |= used[offset];
            used[offset] = 1;
        }

    position = 0;
    MPI_Pack(memory - all.true_lb, count, model->type, packed, (int)size, &position, MPI_COMM_SELF);
    CHECK_EQ(position, size);
    CHECK(!memcmp(packed, expected, size));
    if (!overlaps) {
        position = 0;
        MPI_Unpack(packed, (int)size, &position, filled - all.true_lb, count, model->type,
                   MPI_COMM_SELF);
        CHECK(!memcmp(filled, expected_memory, span));

        memset(filled, 0, span);
        int peer = (world_rank + 1) % world_size;
        MPI_Sendrecv(memory - all.true_lb, count, model->type, peer, 0, filled - all.true_lb, count,
                     model->type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(!memcmp(filled, expected_memory, span));

        memset(filled, 0, span);
        MPI_Aint written = 0, read = 0;
        MPI_Pack_external("external32", memory - all.true_lb, count, model->type, packed, all.size,
                          &written);
        for (int i = 0, offset = 0; i < all.count; offset += all.entries[i++].size)
            CHECK_EQ(packed[offset], expected[offset + all.entries[i].size - 1]);
        MPI_Unpack_external("external32", packed, written, &read, filled - all.true_lb, count,
                            model->type);
        CHECK(!memcmp(filled, expected_memory, span));
    }
    free(memory), free(filled), free(expected_memory), free(used), free(packed), free(expected);
    free_model(&all);
}

int main(void)
{
    start_test();
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round;
        Model model = create_random_model(&seed, 1 + round % 3);
        check_bounds(&model);
        MPI_Type_commit(&model.type);
        if (model.count > 0) {
            check_elements(&model, &seed);
            check_data(&model, 1 + random_below(&seed, round % 16 ? 4 : 1 + 20000 / model.count));
        }
        free_model(&model);
    }
    return finish_test();
}

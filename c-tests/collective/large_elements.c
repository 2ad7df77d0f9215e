/* A reduction of large elements needs scratch memory for a few of them at any number of ranks, and
 * is bitwise identical to one of small elements. Scratch memory is as aligned as the elements.
 *
 * portable: no
 * ranks: 2 3 11
 * variant:
 * variant: FERRY_SHM_SINGLE_COPY=never
 */
#include "forms.h"

#include <malloc.h>

enum { DOUBLE_COUNT = 140000, ELEMENT_BYTES = DOUBLE_COUNT * sizeof(double) };
enum call { REDUCE, ALLREDUCE, IN_PLACE, REDUCE_SCATTER, SCAN, EXSCAN, CALL_COUNT };

static size_t peak_heap_bytes;

static size_t get_heap_bytes(void)
{
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

static void add_elements(void *input, void *output, int *count, MPI_Datatype *datatype)
{
    (void)datatype;
    CHECK_EQ(((uintptr_t)input | (uintptr_t)output) % 64, 0);
    if (get_heap_bytes() > peak_heap_bytes)
        peak_heap_bytes = get_heap_bytes();
    for (long i = 0; i < (long)*count * DOUBLE_COUNT; i++)
        ((double *)output)[i] += ((double *)input)[i];
}

/* `count` items of `datatype` make one element. */
static void run_call(enum call call, double *input, double *output, int count, MPI_Datatype datatype, MPI_Op op)
{
    MPI_Comm world = MPI_COMM_WORLD;
    memcpy(output, input, 2 * ELEMENT_BYTES);
    if (call == REDUCE)
        COLLECTIVE(MPI_Reduce, MPI_Ireduce, input, output, 2 * count, datatype, op, 1, world);
    else if (call == ALLREDUCE || call == IN_PLACE)
        COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, call == IN_PLACE ? MPI_IN_PLACE : input, output,
                   2 * count, datatype, op, world);
    else if (call == REDUCE_SCATTER)
        COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, input, output, count,
                   datatype, op, world);
    else if (call == SCAN)
        COLLECTIVE(MPI_Scan, MPI_Iscan, input, output, 2 * count, datatype, op, world);
    else
        COLLECTIVE(MPI_Exscan, MPI_Iexscan, input, output, 2 * count, datatype, op, world);
}

int main(void)
{
    MPI_Datatype element_type;
    MPI_Op operation;
    start_test();
    MPI_Type_contiguous(DOUBLE_COUNT, MPI_DOUBLE, &element_type);
    MPI_Type_commit(&element_type);
    MPI_Op_create(add_elements, 0, &operation);
    double *input = aligned_alloc(64, world_size * ELEMENT_BYTES);
    double *output = aligned_alloc(64, 2 * ELEMENT_BYTES), *expected = allocate(2 * ELEMENT_BYTES);
    uint64_t seed = world_rank;
    for (int i = 0; i < world_size * DOUBLE_COUNT; i++)
        input[i] = (double)(int64_t)random_next(&seed) / (1 + i % 1000);

    for (enum call call = REDUCE; call < CALL_COUNT; call++) {
        form = call % 2 ? BLOCKING : NONBLOCKING;
        run_call(call, input, expected, DOUBLE_COUNT, MPI_DOUBLE, MPI_SUM);
        size_t initial_heap_bytes = peak_heap_bytes = get_heap_bytes();
        run_call(call, input, output, 1, element_type, operation);
        CHECK_THAT(!memcmp(output, expected, 2 * ELEMENT_BYTES), "call %d is not bitwise identical",
                   call);
        CHECK_THAT(peak_heap_bytes - initial_heap_bytes < 4 * ELEMENT_BYTES,
                   "call %d allocated %zu bytes", call, peak_heap_bytes - initial_heap_bytes);
    }
    return finish_test();
}

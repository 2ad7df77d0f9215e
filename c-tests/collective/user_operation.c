/* A user-defined sum has the bits of MPI_SUM in every reduction, although the ranks pass different
 * datatypes with one signature.
 *
 * portable: no
 * transports: default
 * abi: standard
 * variant: FERRY_COLLECTIVE_ALGORITHMS=allreduce:shared_memory FERRY_STATS=1
 *   ranks: 2 5
 *   output: allreduce:shared_memory
 * variant: FERRY_OVERSUBSCRIBED=no
 *   ranks: 35
 */
#include "check.h"

#include <math.h>

enum call { REDUCE, ALLREDUCE, SCATTER_BLOCK, SCAN, EXSCAN, CALL_COUNT };
enum { MAX_RANK_COUNT = 35, MAX_PAIR_COUNT = 7, CAPACITY = 4 * MAX_PAIR_COUNT * MAX_RANK_COUNT };

/* An element has `element_len` numbers, which are `step` apart. */
static int element_len, step;
static MPI_Datatype element_type;

static void add_elements(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    CHECK(*type == element_type);
    for (int i = 0; i < *count * element_len; i++)
        ((double *)in_out)[i * step] += ((double *)in)[i * step];
}

static void run_call(enum call call, double *from, double *to, int count, MPI_Datatype type,
                     MPI_Op op)
{
    MPI_Comm world = MPI_COMM_WORLD;
    switch (call) {
    case REDUCE: MPI_Reduce(from, to, count, type, op, world_size - 1, world); break;
    case ALLREDUCE: MPI_Allreduce(from, to, count, type, op, world); break;
    case SCATTER_BLOCK: MPI_Reduce_scatter_block(from, to, count, type, op, world); break;
    case SCAN: MPI_Scan(from, to, count, type, op, world); break;
    default: MPI_Exscan(from, to, count, type, op, world);
    }
}

int main(void)
{
    static double terms[CAPACITY], spaced_terms[CAPACITY];
    MPI_Op add_op;
    start_test();
    CHECK(world_size <= MAX_RANK_COUNT);
    MPI_Op_create(add_elements, 0, &add_op);
    element_len = 1 + world_rank % 2, step = 1 + (world_rank % 4 == 0);
    if (element_len == 2)
        MPI_Type_contiguous(2, MPI_DOUBLE, &element_type);
    else
        MPI_Type_create_resized(MPI_DOUBLE, 0, step * sizeof(double), &element_type);
    MPI_Type_commit(&element_type);
    uint64_t state = world_rank;
    for (int i = 0; i < CAPACITY / 2; i++) {
        double mantissa = (double)(int64_t)random_next(&state);
        spaced_terms[i * step] = terms[i] = ldexp(mantissa, random_below(&state, 6));
    }
    for (enum call call = 0; call < CALL_COUNT; call++)
        for (int count = 0; count <= 2 * MAX_PAIR_COUNT; count = 2 * count + 2) {
            double expected[CAPACITY] = {0}, sums[CAPACITY] = {0};
            run_call(call, terms, expected, count, MPI_DOUBLE, MPI_SUM);
            run_call(call, spaced_terms, sums, count / element_len, element_type, add_op);
            for (int i = 0; i < CAPACITY; i++)
                CHECK_THAT(sums[i] == (i % step ? 0 : expected[i / step]),
                           "call %d, count %d: index %d is %a", call, count, i, sums[i]);
        }
    MPI_Type_free(&element_type);
    MPI_Op_free(&add_op);
    return finish_test();
}

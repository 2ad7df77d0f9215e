/* Every reduction in every form, in place or not, on intra- and intercommunicators, with predefined
 * operations and with a noncommutative user operation, on dense and spaced datatypes.
 *
 * variant:
 *   ranks: 1 2 3 4 5 6 7 8 9
 * variant: FERRY_OVERSUBSCRIBED=no
 *   abi: standard
 *   ranks: 3 4 7
 * variant: FERRY_EAGER_LIMIT=0
 *   ranks: 2 5
 * variant: FERRY_TRANSPORTS=tcp
 *   abi: standard
 *   ranks: 3
 * variant: -- large-communicator
 *   abi: standard
 *   ranks: 70
 *   timeout: 600
 *   slow: yes
 */
#include "blocks.h"

enum call { REDUCE, ALLREDUCE, SCATTER_BLOCK, SCATTER, SCAN, EXSCAN, CALL_COUNT };
enum kind { SUM, MAXLOC, COMPOSE, COMPOSE_SPACED, KIND_COUNT };

struct pair {
    unsigned a, b;
};

static enum call call;
static enum kind kind;
static int base_pairs, in_place;
static MPI_Op compose_op;

/* The function x -> ax + b on the left, applied to the one on the right. */
static struct pair compose(struct pair left, struct pair right)
{
    return (struct pair){left.a * right.a, left.a * right.b + left.b};
}

static void compose_all(void *in, void *in_out, int *length, MPI_Datatype *type)
{
    CHECK(*type == layout_types[PAIRS] || *type == layout_types[SPACED_PAIRS]);
    int step = *type == layout_types[SPACED_PAIRS] ? 2 : 1;
    unsigned *left = in, *right = in_out;
    for (int i = 0; i < *length; i++, left += 2 * step, right += 2 * step) {
        struct pair result =
            compose((struct pair){left[0], left[step]}, (struct pair){right[0], right[step]});
        right[0] = result.a;
        right[step] = result.b;
    }
}

static struct pair combine(struct pair left, struct pair right)
{
    if (kind == SUM)
        return (struct pair){left.a + right.a, left.b + right.b};
    if (kind == MAXLOC)
        return left.a > right.a || (left.a == right.a && left.b < right.b) ? left : right;
    return compose(left, right);
}

/* Small values, so that MPI_MAXLOC sees ties and sums do not overflow. */
static struct pair get_operand(int rank, int index, int round)
{
    uint64_t state = ((uint64_t)index * MAX_RANK_COUNT + rank) * 2 + round,
             bits = random_next(&state);
    return (struct pair){(bits & 6) + 1, bits >> 48};
}

static void store_pair(const struct blocks *blocks, int *ints, int index, struct pair pair)
{
    ints[2 * index * blocks->step[0]] = (int)pair.a;
    ints[(2 * index + 1) * blocks->step[0]] = (int)pair.b;
}

#define RUN_REDUCTION(blocking, nonblocking, ...)                                                  \
    COLLECTIVE(blocking, nonblocking, from, to, __VA_ARGS__, comm); break

static void run_call(void *from, void *to, int *counts, int local_count, struct root root,
                     MPI_Comm comm)
{
    MPI_Op op = kind == SUM ? MPI_SUM : kind == MAXLOC ? MPI_MAXLOC : compose_op;
    MPI_Datatype type =
        (MPI_Datatype[]){MPI_INT, MPI_2INT, layout_types[PAIRS], layout_types[SPACED_PAIRS]}[kind];
    switch (call) {
    case REDUCE: RUN_REDUCTION(MPI_Reduce, MPI_Ireduce, local_count, type, op, root.argument);
    case ALLREDUCE: RUN_REDUCTION(MPI_Allreduce, MPI_Iallreduce, local_count, type, op);
    case SCATTER_BLOCK:
        RUN_REDUCTION(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, local_count, type, op);
    case SCATTER: RUN_REDUCTION(MPI_Reduce_scatter, MPI_Ireduce_scatter, counts, type, op);
    case SCAN: RUN_REDUCTION(MPI_Scan, MPI_Iscan, local_count, type, op);
    default: RUN_REDUCTION(MPI_Exscan, MPI_Iexscan, local_count, type, op);
    }
}

/* The start index of the block of `rank` in a scattered result. */
static int get_block_start(int total, int rank, int size)
{
    return call == SCATTER ? (long)total * rank * rank / size / size : total / size * rank;
}

static void check_call(const struct test_comm *test_comm, struct root root)
{
    int total = base_pairs, first = 0, local_pairs = total, counts[MAX_RANK_COUNT],
        per_pair = kind == SUM ? 2 : 1;
    if (call == SCATTER_BLOCK || call == SCATTER) {
        int unit = test_comm->size * (test_comm->is_inter ? test_comm->peers : 1);
        total = (base_pairs + unit - 1) / unit * unit;
        for (int i = 0; i < test_comm->size; i++)
            counts[i] = per_pair * (get_block_start(total, i + 1, test_comm->size) -
                                    get_block_start(total, i, test_comm->size));
        first = get_block_start(total, test_comm->rank, test_comm->size);
        local_pairs = counts[test_comm->rank] / per_pair;
    }
    int terms = call == SCAN     ? test_comm->rank + 1
                : call == EXSCAN ? test_comm->rank
                                 : test_comm->peers;
    if (call == REDUCE && !root.is_local)
        terms = 0;
    int overwrites = in_place && (call != REDUCE || root.is_local);
    struct blocks out = {.pairs = {total}}, in = {.pairs = {total}};
    lay_out_blocks(&out, 1, EVEN, kind == COMPOSE_SPACED ? SPACED_PAIRS : PAIRS);
    lay_out_blocks(&in, 1, EVEN, kind == COMPOSE_SPACED ? SPACED_PAIRS : PAIRS);

    for (int round = 0; has_next_round(round); round++) {
        clear_blocks(&out, 1 + world_rank);
        clear_blocks(&in, 101 + world_rank);
        struct blocks *source = overwrites ? &in : &out;
        for (int i = 0; i < total; i++) {
            store_pair(source, source->data, i, get_operand(world_rank, i, round));
            store_pair(source, source->expected, i, get_operand(world_rank, i, round));
        }
        for (int i = 0; terms > 0 && i < local_pairs; i++) {
            struct pair result = get_operand(test_comm->peer[0], first + i, round);
            for (int peer = 1; peer < terms; peer++)
                result = combine(result, get_operand(test_comm->peer[peer], first + i, round));
            store_pair(&in, in.expected, i, result);
        }
        run_call(overwrites ? MPI_IN_PLACE : out.data, in.data, counts, local_pairs * per_pair,
                 root, test_comm->comm);
        int mismatch = find_first_mismatch(&in);
        /* The standard leaves these undefined: the rest of the input, and rank 0 of MPI_Exscan. */
        int defined = call == EXSCAN && terms == 0 ? 0
                      : overwrites                 ? 2 * local_pairs * in.step[0]
                                                   : in.length;
        CHECK_THAT((mismatch < 0 || mismatch >= defined) && find_first_mismatch(&out) < 0,
                   "call %d, form %d, kind %d, %d pairs, in place %d, inter %d, %d peers, root %d: "
                   "wrong at %d received, %d sent",
                   call, form, kind, total, in_place, test_comm->is_inter, test_comm->peers,
                   root.world_rank, mismatch, find_first_mismatch(&out));
    }
    free_blocks(&out);
    free_blocks(&in);
}

static void check_comm(const struct test_comm *test_comm)
{
    const int sizes[] = {0, 1, 7, 700, 100000 / world_size / world_size + 9000};
    const int short_sizes[] = {0, 1, 37};
    uint64_t random = 1;
    for (call = REDUCE; call < (test_comm->is_inter ? SCAN : CALL_COUNT); call++)
        for (form = BLOCKING; form < FORM_COUNT; form++)
            for (kind = SUM; kind < KIND_COUNT; kind++)
                for (int i = 0; i < (is_short_run ? LENGTH(short_sizes) : LENGTH(sizes)); i++) {
                    if (!is_form_selected(call + kind + i))
                        continue;
                    base_pairs = is_short_run ? short_sizes[i] : sizes[i];
                    in_place = !test_comm->is_inter && random_below(&random, 2);
                    check_call(test_comm, choose_root(test_comm, random_next(&random)));
                }
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);
    start_test();
    create_layouts();
    MPI_Op_create(compose_all, 0, &compose_op);
    for_each_test_comm(check_comm);
    MPI_Op_free(&compose_op);
    return finish_test();
}

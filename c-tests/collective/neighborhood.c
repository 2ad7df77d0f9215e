/* The neighbourhood collectives in every form, on grids with open edges and with periods of one and
 * two, and on graphs with repeated edges and loops.
 *
 * ranks: 1 2 3 4 6 9
 */
#include "blocks.h"

enum call { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, CALL_COUNT };

struct neighbors {
    MPI_Comm comm;
    int in_degree, out_degree, sources[MAX_RANK_COUNT];
    /* Which of its blocks each source sends here. */
    int source_block[MAX_RANK_COUNT];
};

static enum call call;
static int base_pairs;

static int get_pair_count(int sender, int block)
{
    int is_even = call == ALLGATHER || call == ALLTOALL;
    return is_even ? base_pairs : base_pairs * ((sender + block + 4) % 3);
}

#define MOVE(blocking, nonblocking, sent, received)                                                \
    COLLECTIVE(blocking, nonblocking, out->data, sent, in->data, received, comm); break

static void run_call(struct blocks *out, struct blocks *in, MPI_Comm comm)
{
    switch (call) {
    case ALLGATHER: MOVE(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, ONE(*out), ONE(*in));
    case ALLGATHERV: MOVE(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, ONE(*out), EACH(*in));
    case ALLTOALL: MOVE(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, ONE(*out), ONE(*in));
    case ALLTOALLV: MOVE(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, EACH(*out), EACH(*in));
    default:
        MOVE(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, TYPED(*out, wide_offsets),
             TYPED(*in, wide_offsets));
    }
}

static void check_call(const struct neighbors *graph, const char *name)
{
    static uint64_t random = 1;
    static const enum placement placements[] = {EVEN, SCATTERED, EVEN, SCATTERED, MIXED};
    int has_block_per_peer = call >= ALLTOALL,
        out_blocks = has_block_per_peer ? graph->out_degree : 1;
    struct blocks out = {0}, in = {0};
    for (int i = 0; i < out_blocks; i++)
        out.pairs[i] = get_pair_count(world_rank, i);
    for (int i = 0; i < graph->in_degree; i++)
        in.pairs[i] =
            get_pair_count(graph->sources[i], has_block_per_peer * graph->source_block[i]);
    lay_out_blocks(&out, out_blocks, has_block_per_peer ? placements[call] : EVEN,
                   random_below(&random, LAYOUT_COUNT));
    lay_out_blocks(&in, graph->in_degree, placements[call], random_below(&random, LAYOUT_COUNT));

    for (int round = 0; has_next_round(round); round++) {
        clear_blocks(&in, 1 + world_rank);
        for (int i = 0; i < out_blocks; i++)
            write_block(&out, out.data, i, (world_rank * MAX_RANK_COUNT + i) * 2 + round);
        for (int i = 0; i < graph->in_degree; i++) {
            int block = has_block_per_peer * graph->source_block[i];
            if (graph->sources[i] != MPI_PROC_NULL)
                write_block(&in, in.expected, i,
                            (graph->sources[i] * MAX_RANK_COUNT + block) * 2 + round);
        }
        run_call(&out, &in, graph->comm);
        CHECK_THAT(find_first_mismatch(&in) < 0, "%s, call %d, form %d, %d pairs: wrong at %d",
                   name, call, form, base_pairs, find_first_mismatch(&in));
    }
    free_blocks(&out);
    free_blocks(&in);
}

static void check_graph(struct neighbors graph, const char *name)
{
    static const int sizes[] = {0, 3, 9000};
    for (call = ALLGATHER; call < CALL_COUNT; call++)
        for (form = BLOCKING; form < FORM_COUNT; form++)
            for (int i = 0; i < LENGTH(sizes); i++) {
                base_pairs = sizes[i];
                check_call(&graph, name);
            }
    MPI_Comm_free(&graph.comm);
}

/* A block sent in one direction is received from the opposite direction. */
static struct neighbors create_grid(int periodic)
{
    struct neighbors graph = {.in_degree = 4, .out_degree = 4, .source_block = {1, 0, 3, 2}};
    int dims[] = {0, 0};
    MPI_Dims_create(world_size, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){periodic, periodic}, 0, &graph.comm);
    MPI_Cart_shift(graph.comm, 0, 1, &graph.sources[0], &graph.sources[1]);
    MPI_Cart_shift(graph.comm, 1, 1, &graph.sources[2], &graph.sources[3]);
    return graph;
}

/* Rank 0 only sends: to rank 1 twice. Others send to the next two ranks but 0, and themselves. */
static int list_targets(int rank, int *targets)
{
    int degree = 0, steps[] = {1, rank == 0 ? 1 : 2, 0};
    for (int i = 0; i < LENGTH(steps); i++)
        if ((rank + steps[i]) % world_size != 0)
            targets[degree++] = (rank + steps[i]) % world_size;
    return degree;
}

static struct neighbors create_directed_graph(void)
{
    struct neighbors graph = {0};
    int targets[3];
    for (int source = world_size - 1; source >= 0; source--)
        for (int i = 0, degree = list_targets(source, targets); i < degree; i++)
            if (targets[i] == world_rank) {
                graph.sources[graph.in_degree] = source;
                graph.source_block[graph.in_degree++] = i;
            }
    graph.out_degree = list_targets(world_rank, targets);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, graph.in_degree, graph.sources, MPI_UNWEIGHTED,
                                   graph.out_degree, targets, MPI_UNWEIGHTED, MPI_INFO_NULL, 0,
                                   &graph.comm);
    return graph;
}

static struct neighbors create_star_graph(void)
{
    struct neighbors graph = {0};
    int ends[MAX_RANK_COUNT], edges[2 * MAX_RANK_COUNT] = {0};
    for (int rank = 0; rank < world_size; rank++) {
        ends[rank] = world_size - 1 + rank;
        if (rank > 0)
            edges[rank - 1] = rank;
    }
    MPI_Graph_create(MPI_COMM_WORLD, world_size, ends, edges, 0, &graph.comm);
    graph.in_degree = graph.out_degree = world_rank == 0 ? world_size - 1 : 1;
    if (world_rank == 0)
        memcpy(graph.sources, edges, graph.in_degree * sizeof(int));
    else
        graph.source_block[0] = world_rank - 1;
    return graph;
}

int main(void)
{
    start_test();
    create_layouts();
    check_graph(create_grid(0), "open grid");
    check_graph(create_directed_graph(), "directed graph");
    check_graph(create_star_graph(), "star");
    check_graph(create_grid(1), "periodic grid");
    return finish_test();
}

/* A ring reads back the same as a graph, and as a distributed graph with and without weights.
 *
 * abi: all
 * ranks: 4
 * cflags: -Wno-stringop-overread -Wno-stringop-overflow
 */
#include "check.h"

static int previous, next;

static void expect_kind(MPI_Comm comm, int expected)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    CHECK_EQ(kind, expected);
}

static void test_graph(void)
{
    const int index[] = {2, 4, 6, 8}, edges[] = {3, 1, 0, 2, 1, 3, 2, 0};
    int nodes, count, read_index[4], read_edges[8];
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, 4, index, edges, 0, &graph);
    expect_kind(graph, MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == 4 && count == 8);
    MPI_Graph_get(graph, 4, 8, read_index, read_edges);
    CHECK(!memcmp(read_index, index, sizeof index) && !memcmp(read_edges, edges, sizeof edges));
    MPI_Graph_neighbors_count(graph, next, &count);
    MPI_Graph_neighbors(graph, next, 2, read_edges);
    CHECK(count == 2 && read_edges[0] == world_rank && read_edges[1] == (next + 1) % 4);
    MPI_Graph_create(MPI_COMM_WORLD, 1, (int[]){0}, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, world_rank > 0);
}

/* The edge out of rank r weighs 10 + r. */
static void expect_ring(MPI_Comm ring, int has_weights)
{
    int in, out, weighted, source, destination, in_weight = -1, out_weight = -1, received;
    expect_kind(ring, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(in == 1 && out == 1 && weighted == has_weights);
    MPI_Dist_graph_neighbors(ring, 1, &source, MPI_UNWEIGHTED, 1, &destination, MPI_UNWEIGHTED);
    CHECK(source == previous && destination == next);
    if (has_weights) {
        MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &destination, &out_weight);
        CHECK(in_weight == 10 + previous && out_weight == 10 + world_rank);
    }
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, &received, 1, MPI_INT, ring);
    CHECK_EQ(received, previous);
    MPI_Comm_free(&ring);
}

static void test_dist_graph(int weighted)
{
    const int sources[] = {3, 2, 1, 0}, degrees[] = {1, 1, 1, 1}, destinations[] = {0, 3, 2, 1};
    const int weights[] = {13, 12, 11, 10}, in = 10 + previous, out = 10 + world_rank;
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, weighted ? &in : MPI_UNWEIGHTED, 1,
                                   &next, weighted ? &out : MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring);
    expect_ring(ring, weighted);
    /* One rank specifies all the edges. */
    int has_edges = world_rank == 2;
    const int *edge_weights = !weighted ? MPI_UNWEIGHTED : has_edges ? weights : MPI_WEIGHTS_EMPTY;
    MPI_Dist_graph_create(MPI_COMM_WORLD, has_edges ? 4 : 0, sources, degrees, destinations,
                          edge_weights, MPI_INFO_NULL, 0, &ring);
    expect_ring(ring, weighted);
}

int main(void)
{
    start_test();
    previous = (world_rank + 3) % 4, next = (world_rank + 1) % 4;
    test_graph();
    test_dist_graph(0);
    test_dist_graph(1);
    return finish_test();
}

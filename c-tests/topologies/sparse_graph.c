/* MPI_Dist_graph_create sends to a logarithmic number of ranks, so its shared memory stays small.
 * Each rank specifies an edge between two others.
 *
 * portable: no
 * transports: default
 * abi: standard
 * ranks: 100
 */
#include "out_of_band.h"

int main(void)
{
    MPI_Comm graph;
    start_test();
    int source = (world_rank + 37) % world_size, destination = (source + 1) % world_size;
    int degree = 1, source_weight, destination_weight;
    MPI_Barrier(MPI_COMM_WORLD);
    long growth_kilobytes = -get_status_kilobytes("RssShmem");
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &degree, &destination, &source, MPI_INFO_NULL,
                          0, &graph);
    growth_kilobytes += get_status_kilobytes("RssShmem");
    MPI_Dist_graph_neighbors(graph, 1, &source, &source_weight, 1, &destination, &destination_weight);
    CHECK_EQ(source, (world_rank + world_size - 1) % world_size);
    CHECK_EQ(destination, (world_rank + 1) % world_size);
    CHECK_EQ(source_weight, source);
    CHECK_EQ(destination_weight, world_rank);
    MPI_Allreduce(MPI_IN_PLACE, &growth_kilobytes, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_THAT(growth_kilobytes / world_size < 1024, "a rank mapped %ld kB", growth_kilobytes / world_size);
    MPI_Comm_free(&graph);
    return finish_test();
}

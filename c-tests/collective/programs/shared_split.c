/* The processor name and MPI_COMM_TYPE_SHARED follow the placement. The arguments are the hosts of
 * the ranks. */
#include "check.h"

int main(int argc, char **argv)
{
    char name[MPI_MAX_PROCESSOR_NAME], **hosts = argv + 1;
    int length, rank, size, node_rank = 0, node_size = 0;
    MPI_Comm node;
    start_test();
    CHECK_EQ(argc - 1, world_size);
    MPI_Get_processor_name(name, &length);
    CHECK_STR(name, hosts[world_rank]);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    for (int other = 0; other < world_size; other++) {
        node_size += !strcmp(hosts[other], name);
        node_rank += !strcmp(hosts[other], name) && other < world_rank;
    }
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    CHECK_EQ(rank, node_rank);
    CHECK_EQ(size, node_size);
    MPI_Barrier(node);
    MPI_Comm_free(&node);
    return finish_test();
}

/* --check compares each collective call with those of the other ranks.
 *
 * portable: no
 * abi: standard
 * cflags: -g
 * ranks: 3
 * exit: 1
 * variant: --check -- data
 *   output: rank 0, MPI_Bcast
 *   output: expects 2 x MPI_FLOAT on MPI_COMM_WORLD
 *   output: [length-mismatch]
 *   output: sends 1 x MPI_SHORT
 *   output: expects 2 x MPI_SHORT
 *   output: rank 2, MPI_Ialltoallv
 *   output: reduces 1 x MPI_UNSIGNED
 *   output: ranks 0-2, MPI_Neighbor_allgather
 *   output: expects 1 x MPI_DOUBLE on intercomm
 *   output: found 6 errors and 0 warnings
 * variant: --check -- order
 *   output: [collective-mismatch]
 *   output: rank 0, MPI_Ibarrier
 *   output: rank 2, MPI_Barrier
 * variant: --check -- vector
 *   output: [collective-mismatch]
 *   output: rank 2, MPI_Gatherv
 * variant: --check -- missing
 *   output: [collective-mismatch]
 *   output: rank 2, MPI_Finalize
 * variant: --check -- root
 *   output: [root-mismatch]
 *   output: root is 1, on MPI_COMM_WORLD
 * variant: --check -- op
 *   output: [op-mismatch]
 *   output: op is MPI_MAX, on MPI_COMM_WORLD
 * variant: --check -- synchronizing
 *   output: [deadlock]
 *   output: rank 2, MPI_Recv
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static long data[8], result[8];
static const int ones[] = {1, 1, 1}, displacements[] = {0, 1, 2};

static void pass_different_data(int is_last)
{
    MPI_Request request;
    MPI_Comm ring, group, intercomm;
    MPI_Bcast(data, 2, is_last ? MPI_FLOAT : MPI_INT, 0, WORLD);
    MPI_Gather(data, is_last ? 1 : 2, MPI_SHORT, result, 2, MPI_SHORT, 0, WORLD);
    MPI_Ialltoallv(data, ones, displacements, MPI_INT, result, ones, displacements,
                   is_last ? MPI_FLOAT : MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(data, result, 1, is_last ? MPI_UNSIGNED : MPI_INT, MPI_SUM, WORLD);

    MPI_Cart_create(WORLD, 1, &world_size, ones, 0, &ring);
    MPI_Neighbor_allgather(data, 1, MPI_INT, result, 1, MPI_FLOAT, ring);
    MPI_Comm_free(&ring);

    MPI_Comm_split(WORLD, is_last, 0, &group);
    MPI_Intercomm_create(group, 0, WORLD, is_last ? 0 : 2, 0, &intercomm);
    MPI_Comm_set_name(intercomm, "intercomm");
    int root = is_last ? 1 : world_rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(data, 1, is_last ? MPI_DOUBLE : MPI_LONG, root, intercomm);
    MPI_Comm_free(&intercomm);
    MPI_Comm_free(&group);
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    int is_last = world_rank == 2;
    MPI_Request request;
    if (!strcmp(argv[1], "data")) {
        pass_different_data(is_last);
    } else if (!strcmp(argv[1], "order")) {
        if (is_last)
            MPI_Barrier(WORLD);
        MPI_Ibarrier(WORLD, &request);
        if (!is_last)
            MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (!strcmp(argv[1], "vector")) {
        if (is_last)
            MPI_Gatherv(data, 1, MPI_INT, NULL, NULL, NULL, MPI_INT, 0, WORLD);
        else
            MPI_Gather(data, 1, MPI_INT, result, 1, MPI_INT, 0, WORLD);
    } else if (!strcmp(argv[1], "missing")) {
        if (!is_last)
            MPI_Bcast(data, 1, MPI_INT, 0, WORLD);
    } else if (!strcmp(argv[1], "root")) {
        MPI_Bcast(data, 1, MPI_INT, is_last, WORLD);
    } else if (!strcmp(argv[1], "op")) {
        MPI_Allreduce(data, result, 1, MPI_INT, is_last ? MPI_MAX : MPI_SUM, WORLD);
    } else {
        if (is_last)
            MPI_Recv(result, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(data, 1, MPI_INT, 0, WORLD);
        if (world_rank == 0)
            MPI_Send(data, 1, MPI_INT, 2, 0, WORLD);
    }
    return MPI_Finalize();
}

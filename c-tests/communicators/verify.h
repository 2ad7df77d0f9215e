/* Verifies that a communicator contains the expected processes, and delivers messages between
 * them. */
#include "check.h"

enum { MAX_RANK_COUNT = 32 };

/* The peers of comm (its remote group, if it has one) are these ranks of MPI_COMM_WORLD. */
static inline void verify_peers(MPI_Comm comm, int count, const int expected[])
{
    int is_inter, peers, gathered[MAX_RANK_COUNT], received[MAX_RANK_COUNT];
    MPI_Request requests[MAX_RANK_COUNT];
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    CHECK_EQ(peers, count);
    for (int peer = 0; peer < peers; peer++)
        MPI_Irecv(&received[peer], 1, MPI_INT, peer, 0, comm, &requests[peer]);
    for (int peer = 0; peer < peers; peer++)
        MPI_Send(&world_rank, 1, MPI_INT, peer, 0, comm);
    MPI_Allgather(&world_rank, 1, MPI_INT, gathered, 1, MPI_INT, comm);
    for (int peer = 0; peer < peers; peer++) {
        MPI_Wait(&requests[peer], MPI_STATUS_IGNORE);
        CHECK_EQ(received[peer], expected[peer]);
        CHECK_EQ(gathered[peer], expected[peer]);
    }
}

/* Lists first, first + step, ... while they are ranks of MPI_COMM_WORLD, and returns their
 * count. */
static inline int list_strided_ranks(int ranks[], int first, int step)
{
    int count = 0;
    for (int rank = first; rank >= 0 && rank < world_size; rank += step)
        ranks[count++] = rank;
    return count;
}

static inline MPI_Group create_strided_group(int first, int step)
{
    int ranks[MAX_RANK_COUNT], count = list_strided_ranks(ranks, first, step);
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

static inline void verify_strided_and_free(MPI_Comm comm, int first, int step)
{
    int ranks[MAX_RANK_COUNT], count = list_strided_ranks(ranks, first, step);
    verify_peers(comm, count, ranks);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static inline int compare_comms(MPI_Comm a, MPI_Comm b)
{
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

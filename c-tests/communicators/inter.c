/* An intercommunicator between even and odd ranks is created, duplicated, split and merged.
 *
 * ranks: 2 3 7
 */
#include "verify.h"

static int side, other_side;

static void test_merge(MPI_Comm inter, int high_side)
{
    MPI_Comm merged;
    int ranks[MAX_RANK_COUNT], low_count = list_strided_ranks(ranks, !high_side, 2);
    list_strided_ranks(ranks + low_count, high_side, 2);
    MPI_Intercomm_merge(inter, side == high_side ? 5 : 0, &merged);
    verify_peers(merged, world_size, ranks);
    MPI_Comm_free(&merged);
}

static void test_merge_with_equal_high(MPI_Comm inter)
{
    MPI_Comm merged;
    int rank, sum;
    MPI_Intercomm_merge(inter, 1, &merged);
    MPI_Comm_rank(merged, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, merged);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
    MPI_Comm_free(&merged);
}

static void test_split_and_create(MPI_Comm inter)
{
    MPI_Comm part;
    int color = world_rank / 2 % 2, first_peer = 2 * color + other_side;
    MPI_Comm_split(inter, color, 0, &part);
    if (first_peer < world_size)
        verify_strided_and_free(part, first_peer, 4);
    else
        CHECK(part == MPI_COMM_NULL);
    MPI_Comm_create(inter, create_strided_group(side, 4), &part);
    if (color == 0)
        verify_strided_and_free(part, other_side, 4);
    else
        CHECK(part == MPI_COMM_NULL);
    MPI_Comm_create(inter, side ? MPI_GROUP_EMPTY : create_strided_group(0, 2), &part);
    CHECK(part == MPI_COMM_NULL);
}

int main(void)
{
    MPI_Comm half, inter, copy;
    MPI_Group remote;
    int result;
    start_test();
    side = world_rank % 2, other_side = !side;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    /* Only the leaders need a peer communicator. The even side's leader is its last rank. */
    int last_even = (world_size - 1) / 2,
        is_leader = world_rank == 1 || world_rank == 2 * last_even;
    MPI_Intercomm_create(half, side ? 0 : last_even, is_leader ? MPI_COMM_WORLD : MPI_COMM_NULL,
                         side ? 2 * last_even : 1, 9, &inter);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Group_compare(remote, create_strided_group(other_side, 2), &result);
    CHECK_EQ(result, MPI_IDENT);
    CHECK_EQ(compare_comms(inter, half), MPI_UNEQUAL);
    MPI_Comm_dup(inter, &copy);
    CHECK_EQ(compare_comms(inter, copy), MPI_CONGRUENT);
    verify_strided_and_free(copy, other_side, 2);
    test_merge(inter, 0);
    test_merge(inter, 1);
    test_merge_with_equal_high(inter);
    test_split_and_create(inter);
    verify_strided_and_free(inter, other_side, 2);
    return finish_test();
}

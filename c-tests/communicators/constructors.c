/* Each constructor of intracommunicators gives the right members in the right order.
 *
 * ranks: 1 2 5
 */
#include "verify.h"

static void test_dup(void)
{
    MPI_Comm copy, idup_copy;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    CHECK_EQ(compare_comms(copy, copy), MPI_IDENT);
    CHECK_EQ(compare_comms(copy, MPI_COMM_WORLD), MPI_CONGRUENT);
    MPI_Comm_idup(copy, &idup_copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    verify_strided_and_free(copy, 0, 1);
    verify_strided_and_free(idup_copy, 0, 1);
}

static void test_split(void)
{
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2 * INT32_MAX, 0, &part);
    CHECK_EQ(compare_comms(part, MPI_COMM_WORLD), world_size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    verify_strided_and_free(part, world_rank % 2, 2);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &part);
    CHECK_EQ(compare_comms(part, MPI_COMM_WORLD), world_size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    verify_strided_and_free(part, world_size - 1, -1);
    for (int by_type = 0; by_type < 2; by_type++) {
        int color = !world_rank ? MPI_UNDEFINED : by_type ? MPI_COMM_TYPE_SHARED : 3;
        if (by_type)
            MPI_Comm_split_type(MPI_COMM_WORLD, color, 0, MPI_INFO_NULL, &part);
        else
            MPI_Comm_split(MPI_COMM_WORLD, color, 0, &part);
        if (world_rank)
            verify_strided_and_free(part, 1, 1);
        else
            CHECK(part == MPI_COMM_NULL);
    }
}

static void test_create_from_groups(void)
{
    MPI_Group local_group = create_strided_group(world_rank % 2, 2),
              even = create_strided_group(0, 2);
    MPI_Comm created;
    MPI_Comm_create(MPI_COMM_WORLD, local_group, &created);
    verify_strided_and_free(created, world_rank % 2, 2);
    MPI_Comm_create(MPI_COMM_WORLD, even, &created);
    CHECK_EQ(created == MPI_COMM_NULL, world_rank % 2);
    /* The two halves create different numbers of communicators, and must still agree afterwards. */
    for (int repeat = 0; repeat <= world_rank % 2; repeat++) {
        MPI_Comm_create_group(MPI_COMM_WORLD, local_group, 7, &created);
        verify_strided_and_free(created, world_rank % 2, 2);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &created);
    verify_strided_and_free(created, 0, 1);
}

static void test_free_with_pending_request(void)
{
    MPI_Comm freed, next;
    MPI_Request request;
    int received = -1;
    MPI_Comm_dup(MPI_COMM_WORLD, &freed);
    MPI_Irecv(&received, 1, MPI_INT, (world_rank + 1) % world_size, 0, freed, &request);
    MPI_Send(&world_rank, 1, MPI_INT, (world_rank + world_size - 1) % world_size, 0, freed);
    MPI_Comm_free(&freed);
    MPI_Comm_dup(MPI_COMM_WORLD, &next);
    MPI_Comm_disconnect(&next);
    CHECK(next == MPI_COMM_NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(received, (world_rank + 1) % world_size);
}

int main(void)
{
    start_test();
    test_dup();
    test_split();
    test_create_from_groups();
    test_free_with_pending_request();
    return finish_test();
}

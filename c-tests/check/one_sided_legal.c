/* --check accepts one-sided accesses to the same bytes that are atomic, or that some
 * synchronization orders.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * no-output: ferry: error
 * no-output: ferry: warning
 * variant: FERRY_CHECK=1
 * variant: FERRY_CHECK=1 FERRY_TRANSPORTS=tcp
 */
#include "check.h"

static int memory[16], values[4] = {1, 2, 3, 4}, result;
static MPI_Win window;

static void put_to(int index)
{
    MPI_Put(values, 1, MPI_INT, 1, index, 1, MPI_INT, window);
}

static void test_fence(void)
{
    MPI_Datatype every_third;
    MPI_Type_vector(4, 1, 3, MPI_INT, &every_third);
    MPI_Type_commit(&every_third);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(values, 4, MPI_INT, 1, world_rank, 1, every_third, window);
    MPI_Accumulate(values, 1, MPI_INT, 1, 12, 1, MPI_INT, MPI_SUM, window);
    MPI_Get(&result, 1, MPI_INT, 1, 13, 1, MPI_INT, window);
    /* The origin's data may be a prefix of the target's. */
    MPI_Put(values, 1, MPI_INT, 2, world_rank, 4, MPI_INT, window);
    memory[14]++;
    MPI_Win_fence(0, window);
    CHECK_EQ(memory[12], world_rank == 1 ? 3 : 0);
    memory[13] = 7;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get(&result, 1, MPI_INT, 1, 13, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQ(result, 7);
    MPI_Type_free(&every_third);
}

static void test_general_epochs(void)
{
    MPI_Group world, group;
    int target = 1;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int origin = 0; origin < 3; origin += 2) {
        MPI_Group_incl(world, 1, world_rank == target ? &origin : &target, &group);
        if (world_rank == target) {
            MPI_Win_post(group, 0, window);
            MPI_Win_wait(window);
            memory[0]++;
        } else if (world_rank == origin) {
            MPI_Win_start(group, 0, window);
            put_to(0);
            MPI_Win_complete(window);
        }
        MPI_Group_free(&group);
    }
    MPI_Group_free(&world);
}

static void test_exclusive_lock(void)
{
    MPI_Win_lock(world_rank == 0 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, 0, window);
    put_to(0);
    MPI_Win_flush(1, window);
    MPI_Get(&result, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_unlock(1, window);
}

/* A local completion of a get orders it before a put, and frees its buffer. */
static void test_local_completion(void)
{
    MPI_Request request;
    MPI_Get(&result, 1, MPI_INT, 1, world_rank, 1, MPI_INT, window);
    MPI_Win_flush_local(1, window);
    MPI_Rget(&result, 1, MPI_INT, 1, world_rank, 1, MPI_INT, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    result++;
    MPI_Rput(&result, 1, MPI_INT, 1, world_rank, 1, MPI_INT, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    result++;
}

static void test_order_by_message(void)
{
    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1)
        memory[4] += 5;
    else
        put_to(4);
    MPI_Win_flush(1, window);
    if (world_rank < 2)
        MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, MPI_COMM_WORLD);
}

static void test_order_by_flag(void)
{
    if (world_rank == 0) {
        put_to(5);
        MPI_Win_flush(1, window);
        MPI_Accumulate(values, 1, MPI_INT, 1, 15, 1, MPI_INT, MPI_REPLACE, window);
    } else if (world_rank == 2) {
        for (result = 0; result != 1; MPI_Win_flush(1, window))
            MPI_Fetch_and_op(NULL, &result, MPI_INT, 1, 15, MPI_NO_OP, window);
        put_to(5);
        put_to(15);
    }
}

static void test_order_by_other_communicator(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int rank = 0; rank < 3; rank++) {
        if (rank == world_rank)
            put_to(6);
        MPI_Win_flush(1, window);
        MPI_Barrier(copy);
    }
    MPI_Comm_free(&copy);
}

int main(void)
{
    void (*const passive_tests[])(void) = {test_local_completion, test_order_by_message,
                                           test_order_by_flag, test_order_by_other_communicator};
    start_test();
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    test_fence();
    test_general_epochs();
    MPI_Barrier(MPI_COMM_WORLD);
    test_exclusive_lock();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 4; i++) {
        MPI_Win_lock_all(0, window);
        passive_tests[i]();
        MPI_Win_unlock_all(window);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&window);
    return finish_test();
}

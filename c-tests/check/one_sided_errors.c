/* --check finds conflicting one-sided accesses and wrong synchronization. Each case uses its own
 * bytes of the window, by which its finding is recognized.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * exit: 1
 * no-output: CHECK FAILED
 * variant: FERRY_CHECK=1 -- conflicts
 *   output: [rma-conflict]
 *   output: writes bytes 0 to 3 of rank 1
 *   output: reads bytes 0 to 7 of rank 1
 *   output: writes bytes 8 to 11 of rank 1
 *   output: applies MPI_SUM on 1 x MPI_INT to bytes 16 to 19 of rank 1
 *   output: applies MPI_MAX on 1 x MPI_INT to bytes 16 to 19 of rank 1
 *   output: applies MPI_SUM on 1 x MPI_FLOAT to bytes 20 to 23 of rank 1
 *   output: writes bytes 24 to 27 of rank 1
 *   output: writes bytes 28 to 31 of rank 1
 *   output: writes bytes 32 to 35 of rank 1
 *   output: reads bytes 36 to 39 of rank 1
 *   output: own store to byte 40
 *   output: warning: puts of equal data conflict
 *   output: --check found 8 errors and 1 warning
 * variant: FERRY_CHECK=1 -- origin
 *   output: finds other data in that buffer
 *   output: finds other data than the target's
 *   output: [buffer-overlap]
 *   output: --check found 3 errors and 0 warnings
 * variant: FERRY_CHECK=1 -- synchronization
 *   output: has 1 x MPI_INT at origin_addr, and 1 x MPI_FLOAT at rank 1
 *   output: asserts MPI_MODE_NOPRECEDE on window
 *   output: asserts MPI_MODE_NOPUT for that epoch
 *   output: asserts MPI_MODE_NOSUCCEED on window number 1, so all ranks must
 *   output: [rma-request-without-lock]
 *   output: under a lock, in the same epoch
 *   output: lacks MPI_MODE_NOCHECK
 *   output: is never completed
 *   output: --check found 7 errors and 2 warnings
 */
#include "check.h"

static int memory[16], values[4] = {1, 2, 3, 4};
static MPI_Win window;

static void put_to(int index)
{
    MPI_Put(&values[world_rank], 1, MPI_INT, 1, index, 1, MPI_INT, window);
}

/* Ranks 0 and 2 put to `index` of rank 1. */
static void run_general_epoch(int index, int start_assertion)
{
    MPI_Group world, group;
    int target = 1;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (world_rank == target) {
        MPI_Group_excl(world, 1, &target, &group);
        MPI_Win_post(group, 0, window);
        MPI_Win_wait(window);
    } else {
        MPI_Group_incl(world, 1, &target, &group);
        MPI_Win_start(group, start_assertion, window);
        MPI_Put(&values[world_rank], 1, MPI_INT, target, index, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void make_active_conflicts(void)
{
    int results[3];
    float real = 1;
    MPI_Win_fence(0, window);
    if (world_rank == 0) {
        put_to(0);
        for (int i = 0; i < 2; i++)
            MPI_Put(values, 1, MPI_INT, 1, 2, 1, MPI_INT, window);
        MPI_Accumulate(values, 1, MPI_INT, 1, 4, 1, MPI_INT, MPI_SUM, window);
        MPI_Accumulate(values, 1, MPI_INT, 1, 5, 1, MPI_INT, MPI_SUM, window);
        MPI_Get(&results[2], 1, MPI_INT, 1, 10, 1, MPI_INT, window);
    } else if (world_rank == 2) {
        MPI_Get(results, 2, MPI_INT, 1, 0, 2, MPI_INT, window);
        MPI_Accumulate(values, 1, MPI_INT, 1, 4, 1, MPI_INT, MPI_MAX, window);
        MPI_Accumulate(&real, 1, MPI_FLOAT, 1, 5, 1, MPI_FLOAT, MPI_SUM, window);
    } else {
        memory[10] = 0x01010101;
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    run_general_epoch(6, 0);
}

static void make_passive_conflicts(void)
{
    int result;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    if (world_rank != 1)
        MPI_Put(values, 1, MPI_INT, 1, 7, 1, MPI_INT, window);
    MPI_Win_flush_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    /* Neither a barrier nor a local flush completes a put. */
    if (world_rank == 0)
        put_to(8);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 2) {
        put_to(8);
        put_to(9);
        MPI_Win_flush_local(1, window);
        MPI_Get(&result, 1, MPI_INT, 1, 9, 1, MPI_INT, window);
    }
    MPI_Win_unlock_all(window);
}

static void misuse_origin_buffers(void)
{
    int results[2];
    MPI_Win_fence(0, window);
    if (world_rank == 0) {
        put_to(0);
        values[0]++;
        MPI_Get(&results[0], 1, MPI_INT, 1, 1, 1, MPI_INT, window);
        results[0] = 5;
        MPI_Get(&results[1], 1, MPI_INT, 1, 2, 1, MPI_INT, window);
        MPI_Put(&results[1], 1, MPI_INT, 2, 0, 1, MPI_INT, window);
    }
    MPI_Win_fence(0, window);
}

static void synchronize_incorrectly(void)
{
    MPI_Request request;
    MPI_Win_fence(MPI_MODE_NOPUT, window);
    if (world_rank == 0)
        MPI_Put(values, 1, MPI_INT, 1, 0, 1, MPI_FLOAT, window);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (world_rank == 0) {
        MPI_Rput(values, 1, MPI_INT, 1, 1, 1, MPI_INT, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (world_rank == 2) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        put_to(2);
        MPI_Win_unlock(1, window);
    }
    MPI_Win_fence(world_rank == 0 ? MPI_MODE_NOSUCCEED : 0, window);
    run_general_epoch(3 + world_rank, world_rank == 0 ? MPI_MODE_NOCHECK : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        put_to(6);
    }
}

int main(int argc, char **argv)
{
    start_test();
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (!strcmp(argv[argc - 1], "conflicts")) {
        make_active_conflicts();
        make_passive_conflicts();
        MPI_Win_free(&window);
    } else if (!strcmp(argv[argc - 1], "origin")) {
        misuse_origin_buffers();
        MPI_Win_free(&window);
    } else {
        synchronize_incorrectly();
    }
    return finish_test();
}

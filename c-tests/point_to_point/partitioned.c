/* Partitioned messages match in the order of their _init calls, apart from ordinary ones, with any
 * two partition counts, and partitions arrive one by one from any thread.
 *
 * portable: no
 * cflags: -pthread
 * variant:
 * variant: FERRY_EAGER_LIMIT=0 FERRY_TRANSPORTS=tcp
 * variant: -- missing-pready
 *   exit: failure
 *   output: MPI_Pready on every partition
 */
#include "check.h"
#include <pthread.h>

enum { BYTES = 12 * 50000, TAG = 7 };
static MPI_Request shared;

static MPI_Request init_partitioned(void *buffer, int sent, int received, int bytes)
{
    MPI_Request request;
    if (world_rank == 0)
        MPI_Psend_init(buffer, sent, bytes / sent, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(buffer, received, bytes / received, MPI_BYTE, 0, TAG, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
    return request;
}

static int has_arrived(MPI_Request request, int partition)
{
    int flag;
    MPI_Parrived(request, partition, &flag);
    return flag;
}

static void *mark_ready(void *partition)
{
    CHECK_EQ(MPI_Pready((int)(intptr_t)partition, shared), MPI_SUCCESS);
    return NULL;
}

/* Two of four parts cover the first of three, and half of the second. */
static void test_arrival(char *buffer)
{
    shared = init_partitioned(buffer, 4, 3, BYTES);
    for (int round = 0; round < 3; round++) {
        fill_pattern(buffer, BYTES, world_rank ? 99 : round);
        MPI_Start(&shared);
        if (world_rank == 0) {
            MPI_Pready_list(2, (int[]){1, 0}, shared);
            MPI_Barrier(MPI_COMM_WORLD);
            pthread_t threads[2];
            for (intptr_t i = 0; i < 2; i++)
                pthread_create(&threads[i], NULL, mark_ready, (void *)(i + 2));
            MPI_Wait(&shared, MPI_STATUS_IGNORE);
            for (int i = 0; i < 2; i++)
                pthread_join(threads[i], NULL);
        } else {
            while (!has_arrived(shared, 0)) {
            }
            CHECK_PATTERN(buffer, BYTES / 3, round);
            CHECK(!has_arrived(shared, 1));
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Status status;
            int count;
            MPI_Wait(&shared, &status);
            MPI_Get_count(&status, MPI_BYTE, &count);
            CHECK(count == BYTES && status.MPI_SOURCE == 0 && status.MPI_TAG == TAG);
            CHECK_PATTERN(buffer, BYTES, round);
            CHECK(has_arrived(shared, 2));
        }
    }
    MPI_Request_free(&shared);
}

static void test_matching_order(void)
{
    int values[3] = {0, 0, 0};
    MPI_Request requests[] = {init_partitioned(&values[0], 2, 1, sizeof(int)),
                              init_partitioned(&values[1], 1, 4, sizeof(int))};
    if (world_rank == 0) {
        memcpy(values, (int[]){1, 2, 3}, sizeof values);
        for (int i = 1; i >= 0; i--) {
            MPI_Start(&requests[i]);
            MPI_Pready_range(0, 1 - i, requests[i]);
        }
        MPI_Send(&values[2], 1, MPI_INT, 1, TAG, MPI_COMM_WORLD);
    } else {
        MPI_Recv(&values[2], 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Startall(2, requests);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[i]);
    }
    CHECK(values[0] == 1 && values[1] == 2 && values[2] == 3);
}

static void test_errors(char *buffer)
{
    set_errors_return();
    MPI_Request request = init_partitioned(buffer, 2, 2, world_rank ? 8 : 16);
    CHECK_CLASS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    MPI_Start(&request);
    CHECK_CLASS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    if (world_rank == 0) {
        CHECK_CLASS(MPI_Pready(2, request), MPI_ERR_ARG);
        CHECK_CLASS(MPI_Pready_range(0, 1, request), MPI_SUCCESS);
        CHECK_CLASS(MPI_Pready(1, request), MPI_ERR_ARG);
    }
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), world_rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    int provided;
    char *buffer = allocate(BYTES);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    if (!strcmp(argv[argc - 1], "missing-pready")) {
        shared = init_partitioned(buffer, 2, 2, BYTES);
        MPI_Start(&shared);
        MPI_Wait(&shared, MPI_STATUS_IGNORE);
        FAIL("a send ended with no partition ready");
    }
    test_arrival(buffer);
    test_matching_order();
    test_errors(buffer);
    return finish_test();
}

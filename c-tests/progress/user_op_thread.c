/* A user's operation runs on the thread that started the reduction or that waits for it, with that
 * thread's stack and thread-local state. If neither enters MPI, another thread still advances it.
 *
 * portable: no
 * cflags: -pthread
 * ranks: 2 3
 */
#include "out_of_band.h"

#include <pthread.h>
#include <stdatomic.h>

static _Thread_local int may_run_operation;
static atomic_int is_polling;
static MPI_Op operation;
static MPI_Request request;
/* Long enough for two rounds, so that every rank depends on rank 0's call of the operation. */
enum { COUNT = 20000 };
static int addends[COUNT] = {1}, sums[COUNT];

static void add_with_large_stack(void *input, void *output, int *count, MPI_Datatype *datatype)
{
    volatile char stack_array[3 << 20];
    (void)datatype;
    CHECK(may_run_operation);
    for (size_t i = sizeof stack_array; i > 0; i -= 4096)
        stack_array[i - 1] = 1;
    for (int i = 0; i < *count; i++)
        ((int *)output)[i] += ((int *)input)[i];
}

static void *poll_progress(void *unused)
{
    for (int flag; is_polling; sleep_ms(1))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    return unused;
}

static void *wait_for_request(void *unused)
{
    may_run_operation = 1;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return unused;
}

static void *enter_barrier(void *unused)
{
    may_run_operation = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    return unused;
}

/* Rank 0 starts first, so that its step is left for later. */
static void start_reduction(void)
{
    sums[0] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    sleep_ms(world_rank == 0 ? 0 : 30);
    MPI_Iallreduce(addends, sums, COUNT, MPI_INT, operation, MPI_COMM_WORLD, &request);
}

static pthread_t start_thread(void *(*body)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    CHECK_EQ(pthread_create(&thread, &attributes, body, NULL), 0);
    return thread;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    MPI_Op_create(add_with_large_stack, 1, &operation);
    may_run_operation = 1;

    for (int has_poller = 0; has_poller < 2; has_poller++) {
        is_polling = has_poller;
        pthread_t poller = start_thread(poll_progress);
        start_reduction();
        sleep_ms(world_rank == 0 ? 150 : 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(sums[0], world_size);
        is_polling = 0;
        pthread_join(poller, NULL);
    }

    start_reduction();
    pthread_join(start_thread(wait_for_request), NULL);
    CHECK_EQ(sums[0], world_size);

    /* The other ranks enter the barrier only after their reductions have completed. */
    start_reduction();
    if (world_rank != 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(start_thread(enter_barrier), NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sums[0], world_size);
    MPI_Op_free(&operation);
    return finish_test();
}

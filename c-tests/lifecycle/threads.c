/* Under MPI_THREAD_MULTIPLE, threads send, receive, probe, reduce and create communicators
 * concurrently, and a blocked thread delays no other.
 *
 * ranks: 1 2 3
 */
#include "message.h"
#include "out_of_band.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREAD_COUNT = 4, ROUND_COUNT = 150, RELEASE_TAG = 100, POOL_TAG };

static MPI_Comm thread_comms[THREAD_COUNT];
static atomic_int receive_counts[THREAD_COUNT * ROUND_COUNT];
static int next, previous;

static void *wait_for_release(void *unused)
{
    receive_pattern(100000, STRIDED, world_rank, RELEASE_TAG);
    return unused;
}

static void exchange_message(int thread, int bytes, enum shape shape, int round)
{
    struct message out = create_filled_message(bytes, shape, round + thread),
                   in = create_empty_message(bytes, !shape);
    MPI_Request request;
    (round % 3 ? MPI_Isend : MPI_Issend)(BUFFER(out), next, thread, MPI_COMM_WORLD, &request);
    MPI_Recv(BUFFER(in), previous, thread, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(in, bytes, round + thread);
    free_message(out);
    free_message(in);
}

/* All threads receive with one tag, and each token must reach exactly one of them. */
static void exchange_token(int token)
{
    MPI_Request request;
    MPI_Message message;
    int received;
    MPI_Isend(&token, 1, MPI_INT, next, POOL_TAG, MPI_COMM_WORLD, &request);
    MPI_Mprobe(MPI_ANY_SOURCE, POOL_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&received, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    receive_counts[received]++;
}

static void reduce_on_new_comm(int thread, int count)
{
    MPI_Comm comm;
    int *values = allocate(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = thread + i;
    MPI_Comm_dup(thread_comms[thread], &comm);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    for (int i = 0; i < count; i++)
        CHECK_EQ(values[i], (thread + i) * world_size);
    free(values);
}

static void *run_worker(void *number)
{
    int thread = (int)(intptr_t)number;
    uint64_t random = thread;
    for (int round = 0; round < ROUND_COUNT; round++) {
        int bytes = random_below(&random, 1 << random_below(&random, 19));
        exchange_message(thread, bytes, random_below(&random, 2), round);
        exchange_token(thread * ROUND_COUNT + round);
        if (round % 10 == 0)
            reduce_on_new_comm(thread, 1 + bytes / 4);
    }
    return NULL;
}

int main(void)
{
    int provided;
    pthread_t blocked, workers[THREAD_COUNT];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;

    CHECK_EQ(pthread_create(&blocked, NULL, wait_for_release, NULL), 0);
    sleep_ms(20);
    for (intptr_t thread = 0; thread < THREAD_COUNT; thread++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &thread_comms[thread]);
        CHECK_EQ(pthread_create(&workers[thread], NULL, run_worker, (void *)thread), 0);
    }
    for (int thread = 0; thread < THREAD_COUNT; thread++) {
        pthread_join(workers[thread], NULL);
        MPI_Comm_free(&thread_comms[thread]);
    }
    for (int token = 0; token < THREAD_COUNT * ROUND_COUNT; token++)
        CHECK_EQ(receive_counts[token], 1);

    /* By now the blocked thread is asleep, and only this process can wake it. */
    sleep_ms(20);
    send_pattern(100000, CONTIGUOUS, world_rank, RELEASE_TAG);
    pthread_join(blocked, NULL);
    return finish_test();
}

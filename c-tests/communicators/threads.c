/* Threads create communicators concurrently: from their own parents, and from one parent by tag.
 *
 * ranks: 2 3
 * cflags: -pthread
 */
#include "verify.h"
#include <pthread.h>

enum { THREAD_COUNT = 4, ROUND_COUNT = 30 };

static MPI_Comm parents[THREAD_COUNT];

static void *create_comms(void *argument)
{
    int thread = (int)(intptr_t)argument;
    MPI_Group world_group = create_strided_group(0, 1);
    MPI_Comm created;
    for (int round = 0; round < ROUND_COUNT; round++) {
        int local = thread * ROUND_COUNT + round, sum;
        if (round % 3 == 0)
            MPI_Comm_dup(parents[thread], &created);
        else if (round % 3 == 1)
            MPI_Comm_split(parents[thread], 0, 0, &created);
        else
            MPI_Comm_create_group(MPI_COMM_WORLD, world_group, thread, &created);
        MPI_Allreduce(&local, &sum, 1, MPI_INT, MPI_SUM, created);
        CHECK_EQ(sum, local * world_size);
        verify_strided_and_free(created, 0, 1);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREAD_COUNT];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREAD_COUNT; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREAD_COUNT; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, create_comms, (void *)i), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    return finish_test();
}

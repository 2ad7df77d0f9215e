/* Kernels in which several threads of each rank call MPI at once. Even ranks send to odd ones. */
#include "cores.h"
#include "kernel.h"

#include <mpi.h>
#include <pthread.h>

enum { MAX_THREAD_COUNT = 8, WINDOW = 256, WINDOWS = 20 };

struct thread_state {
    pthread_t thread;
    MPI_Comm communicator;
    int tag, bytes;
    uint64_t seed;
};

static void *send_windows(void *argument)
{
    const struct thread_state *thread_state = argument;
    MPI_Request requests[WINDOW];
    MPI_Comm communicator = thread_state->communicator;
    int bytes = thread_state->bytes, tag = thread_state->tag, is_sender = rank % 2 == 0;
    int peer = rank ^ 1;
    char *buffer =
        (is_sender ? send_buffer : receive_buffer) + tag * (BUFFER_BYTES / MAX_THREAD_COUNT);
    for (uint64_t seed = thread_state->seed; seed < thread_state->seed + WINDOWS; seed++) {
        for (int i = 0; i < WINDOW && is_sender; i++) {
            write_message(buffer + i * bytes, bytes, seed + i);
            MPI_Isend(buffer + i * bytes, bytes, MPI_BYTE, peer, tag, communicator, &requests[i]);
        }
        for (int i = 0; i < WINDOW && !is_sender; i++)
            MPI_Irecv(buffer + i * bytes, bytes, MPI_BYTE, peer, tag, communicator, &requests[i]);
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW && !is_sender; i++)
            read_message(buffer + i * bytes, bytes, seed + i);
        if (is_sender)
            MPI_Recv(NULL, 0, MPI_BYTE, peer, tag, communicator, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, peer, tag, communicator);
    }
    return NULL;
}

/* On a full node each thread has its own CPU and communicator. The size is a multiple of 8. */
static int run_threads(int thread_count, int bytes, uint64_t seed)
{
    static MPI_Comm duplicates[MAX_THREAD_COUNT];
    static int duplicate_count;
    if (is_full_node && duplicate_count < thread_count) {
        cpu_set_t affinity = get_cpu_as_set(rank * thread_count);
        set_affinity(&affinity);
        while (duplicate_count < thread_count)
            MPI_Comm_dup(MPI_COMM_WORLD, &duplicates[duplicate_count++]);
    }
    struct thread_state states[MAX_THREAD_COUNT];
    /* The calling thread's CPU is the first thread's, so that thread starts last. */
    for (int i = thread_count - 1; i >= 0; i--) {
        states[i] = (struct thread_state){.tag = i, .bytes = bytes, .seed = seed};
        states[i].communicator = is_full_node ? duplicates[i] : MPI_COMM_WORLD;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (is_full_node) {
            cpu_set_t affinity = get_cpu_as_set(rank * thread_count + i);
            pthread_attr_setaffinity_np(&attributes, sizeof affinity, &affinity);
        }
        if (pthread_create(&states[i].thread, &attributes, send_windows, &states[i]))
            abort_job("cannot start a thread");
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < thread_count; i++)
        pthread_join(states[i].thread, NULL);
    return thread_count * WINDOWS * WINDOW;
}

int threaded_rate(int bytes, uint64_t seed)
{
    return run_threads(2, bytes, seed);
}

int four_thread_rate(int bytes, uint64_t seed)
{
    return run_threads(4, bytes, seed);
}

int eight_thread_rate(int bytes, uint64_t seed)
{
    return run_threads(8, bytes, seed);
}

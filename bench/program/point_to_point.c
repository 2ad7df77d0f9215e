/* Kernels of contiguous messages. All but the ring are for two ranks. */
#include "kernel.h"

#include <mpi.h>

enum { MAX_REQUEST_COUNT = 1 << 13, LARGE_PRIME = 7919 };

static MPI_Request requests[MAX_REQUEST_COUNT];

static void signal_from(int sender)
{
    if (rank == sender)
        MPI_Send(NULL, 0, MPI_BYTE, !rank, MAX_REQUEST_COUNT, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, !rank, MAX_REQUEST_COUNT, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* An operation is one way of a round trip. */
int latency(int bytes, uint64_t seed)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            write_message(send_buffer, bytes, seed);
            MPI_Send(send_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(receive_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            read_message(receive_buffer, bytes, seed);
        }
    }
    return 2;
}

/* A window of messages in flight, each with a buffer of its own, and then a reply. */
static int send_window(int bytes, int window, uint64_t seed)
{
    size_t stride = (bytes + 7) & ~7;
    for (int i = 0; i < window; i++) {
        if (rank == 0) {
            write_message(send_buffer + i * stride, bytes, seed + i);
            MPI_Isend(send_buffer + i * stride, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                      &requests[i]);
        } else {
            MPI_Irecv(receive_buffer + i * stride, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                      &requests[i]);
        }
    }
    MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; rank == 1 && i < window; i++)
        read_message(receive_buffer + i * stride, bytes, seed + i);
    signal_from(1);
    return window;
}

int stream(int bytes, uint64_t seed)
{
    return send_window(bytes, get_stream_window(bytes), seed);
}

int rate(int bytes, uint64_t seed)
{
    return send_window(bytes, RATE_WINDOW, seed);
}

int ssend_exchange(int bytes, uint64_t seed)
{
    MPI_Irecv(receive_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, requests);
    write_message(send_buffer, bytes, seed + rank);
    MPI_Ssend(send_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    read_message(receive_buffer, bytes, seed + !rank);
    return 1;
}

int exchange(int bytes, uint64_t seed)
{
    MPI_Irecv(receive_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[0]);
    write_message(send_buffer, bytes, seed + rank);
    MPI_Isend(send_buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    read_message(receive_buffer, bytes, seed + !rank);
    return 1;
}

/* Every rank passes a message to the next. */
int ring(int bytes, uint64_t seed)
{
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    write_message(send_buffer, bytes, seed + rank);
    MPI_Sendrecv(send_buffer, bytes, MPI_BYTE, next, 0, receive_buffer, bytes, MPI_BYTE, previous,
                 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    read_message(receive_buffer, bytes, seed + previous);
    return 1;
}

/* `first_rank` posts one word for each tag; then the other matches them in a scattered order. */
static int match_scattered(int depth, int first_rank, uint64_t seed)
{
    if (rank != first_rank)
        signal_from(first_rank);
    for (int i = 0; i < depth; i++) {
        int tag = rank == first_rank ? i : i * LARGE_PRIME % depth;
        if (rank == 0) {
            write_message(send_buffer + tag * 8, 8, seed + tag);
            MPI_Isend(send_buffer + tag * 8, 8, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(receive_buffer + tag * 8, 8, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &requests[i]);
        }
    }
    if (rank == first_rank)
        signal_from(first_rank);
    MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
    if (rank == 1)
        read_message(receive_buffer, depth * 8, seed);
    signal_from(1);
    return depth;
}

int match_posted(int depth, uint64_t seed)
{
    return match_scattered(depth, 1, seed);
}

int match_unexpected(int depth, uint64_t seed)
{
    return match_scattered(depth, 0, seed);
}

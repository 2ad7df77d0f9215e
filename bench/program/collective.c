/* Kernels of collective calls, for any number of ranks. */
#include "kernel.h"

#include <mpi.h>

int barrier(int unused_size, uint64_t unused_seed)
{
    (void)unused_size, (void)unused_seed;
    MPI_Barrier(MPI_COMM_WORLD);
    return 1;
}

int allreduce(int bytes, uint64_t seed)
{
    write_terms(bytes / 8, seed);
    MPI_Allreduce(send_buffer, receive_buffer, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    read_sums(bytes / 8, seed);
    return 1;
}

int iallreduce(int bytes, uint64_t seed)
{
    MPI_Request request;
    write_terms(bytes / 8, seed);
    MPI_Iallreduce(send_buffer, receive_buffer, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                   &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    read_sums(bytes / 8, seed);
    return 1;
}

int reduce(int bytes, uint64_t seed)
{
    int root = seed % ranks;
    write_terms(bytes / 8, seed);
    MPI_Reduce(send_buffer, receive_buffer, bytes / 8, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
    if (rank == root)
        read_sums(bytes / 8, seed);
    return 1;
}

/* The size is that of each rank's result. */
int reduce_scatter(int bytes, uint64_t seed)
{
    int count = bytes / 8;
    write_terms(count * ranks, seed);
    MPI_Reduce_scatter_block(send_buffer, receive_buffer, count, MPI_DOUBLE, MPI_SUM,
                             MPI_COMM_WORLD);
    read_sums(count, seed + rank * count);
    return 1;
}

/* The root moves on each round, so that one broadcast cannot hide behind the last. */
int bcast(int bytes, uint64_t seed)
{
    int root = seed % ranks;
    if (rank == root)
        write_message(send_buffer, bytes, seed);
    MPI_Bcast(rank == root ? send_buffer : receive_buffer, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    if (rank != root)
        read_message(receive_buffer, bytes, seed);
    return 1;
}

/* The size is that of the block for each rank, a multiple of 8. */
int alltoall(int bytes, uint64_t seed)
{
    for (int peer = 0; peer < ranks; peer++)
        write_message(send_buffer + peer * bytes, bytes, seed + rank * ranks + peer);
    MPI_Alltoall(send_buffer, bytes, MPI_BYTE, receive_buffer, bytes, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; peer++)
        read_message(receive_buffer + peer * bytes, bytes, seed + peer * ranks + rank);
    return 1;
}

int allgather(int bytes, uint64_t seed)
{
    write_message(send_buffer, bytes, seed + rank * (bytes / 8));
    MPI_Allgather(send_buffer, bytes, MPI_BYTE, receive_buffer, bytes, MPI_BYTE, MPI_COMM_WORLD);
    read_message(receive_buffer, (size_t)ranks * bytes, seed);
    return 1;
}

/* From 0 to 4 times `mean_bytes`, which is a multiple of 32. */
static int get_uneven_bytes(int mean_bytes, unsigned source, unsigned destination)
{
    static const int quarters[] = {0, 0, 1, 1, 2, 4, 8, 16};
    unsigned hash = (source * 40503 + destination + 1) * 2654435761u;
    return mean_bytes / 4 * quarters[hash >> 29];
}

int alltoallv(int mean_bytes, uint64_t seed)
{
    int send_counts[ranks], send_offsets[ranks], receive_counts[ranks], receive_offsets[ranks];
    for (int peer = 0, sent = 0, received = 0; peer < ranks; peer++) {
        send_offsets[peer] = sent;
        receive_offsets[peer] = received;
        sent += send_counts[peer] = get_uneven_bytes(mean_bytes, rank, peer);
        received += receive_counts[peer] = get_uneven_bytes(mean_bytes, peer, rank);
        write_message(send_buffer + send_offsets[peer], send_counts[peer],
                      seed + rank * ranks + peer);
    }
    MPI_Alltoallv(send_buffer, send_counts, send_offsets, MPI_BYTE, receive_buffer, receive_counts,
                  receive_offsets, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; peer++)
        read_message(receive_buffer + receive_offsets[peer], receive_counts[peer],
                     seed + peer * ranks + rank);
    return 1;
}

/* Creates and frees a communicator in reverse order. */
int split(int unused_size, uint64_t unused_seed)
{
    (void)unused_size, (void)unused_seed;
    MPI_Comm reversed;
    int new_rank;
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, &reversed);
    MPI_Comm_rank(reversed, &new_rank);
    expect(new_rank == ranks - 1 - rank);
    MPI_Comm_free(&reversed);
    return 1;
}

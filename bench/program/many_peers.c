/* Point-to-point kernels for any number of ranks. Sizes are multiples of 8. */
#include "kernel.h"

#include <mpi.h>

enum { DIMENSION_COUNT = 3, NEIGHBOUR_COUNT = 6, TASKS_PER_WORKER = 8 };

/* The neighbours in a periodic grid. Directions 2d and 2d + 1 are opposite. */
static const int *get_neighbours(void)
{
    static int neighbours[NEIGHBOUR_COUNT], extents[DIMENSION_COUNT];
    if (extents[0])
        return neighbours;
    MPI_Dims_create(ranks, DIMENSION_COUNT, extents);
    for (int axis = DIMENSION_COUNT - 1, stride = 1; axis >= 0; stride *= extents[axis--]) {
        int extent = extents[axis], coordinate = rank / stride % extent;
        neighbours[2 * axis] = rank + ((coordinate + extent - 1) % extent - coordinate) * stride;
        neighbours[2 * axis + 1] = rank + ((coordinate + 1) % extent - coordinate) * stride;
    }
    return neighbours;
}

int halo_exchange(int bytes, uint64_t seed)
{
    const int *neighbours = get_neighbours();
    MPI_Request requests[2 * NEIGHBOUR_COUNT];
    for (int i = 0; i < NEIGHBOUR_COUNT; i++)
        MPI_Irecv(receive_buffer + i * bytes, bytes, MPI_BYTE, neighbours[i], i ^ 1, MPI_COMM_WORLD,
                  &requests[i]);
    for (int i = 0; i < NEIGHBOUR_COUNT; i++) {
        write_message(send_buffer + i * bytes, bytes, seed + rank * NEIGHBOUR_COUNT + i);
        MPI_Isend(send_buffer + i * bytes, bytes, MPI_BYTE, neighbours[i], i, MPI_COMM_WORLD,
                  &requests[NEIGHBOUR_COUNT + i]);
    }
    MPI_Waitall(2 * NEIGHBOUR_COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < NEIGHBOUR_COUNT; i++)
        read_message(receive_buffer + i * bytes, bytes,
                     seed + neighbours[i] * NEIGHBOUR_COUNT + (i ^ 1));
    return 1;
}

/* Each rank posts a receive from every other, and then sends to each in turn. */
int ssend_to_all(int bytes, uint64_t seed)
{
    MPI_Request requests[ranks];
    for (int step = 1; step < ranks; step++)
        MPI_Irecv(receive_buffer + step * bytes, bytes, MPI_BYTE, (rank + ranks - step) % ranks, 0,
                  MPI_COMM_WORLD, &requests[step - 1]);
    for (int step = 1; step < ranks; step++) {
        write_message(send_buffer + step * bytes, bytes, seed + rank * ranks + step);
        MPI_Ssend(send_buffer + step * bytes, bytes, MPI_BYTE, (rank + step) % ranks, 0,
                  MPI_COMM_WORLD);
    }
    MPI_Waitall(ranks - 1, requests, MPI_STATUSES_IGNORE);
    for (int step = 1; step < ranks; step++)
        read_message(receive_buffer + step * bytes, bytes,
                     seed + (rank + ranks - step) % ranks * ranks + step);
    MPI_Barrier(MPI_COMM_WORLD);
    return 1;
}

/* The tag is the task's index. From `task_count` on, it tells the worker to stop. */
static void send_task(int worker, int task, int task_count, int bytes, uint64_t seed)
{
    if (task >= task_count)
        bytes = 0;
    write_message(send_buffer, bytes, seed + task);
    MPI_Send(send_buffer, bytes, MPI_BYTE, worker, task, MPI_COMM_WORLD);
}

/* Rank 0 gives the next task to whichever worker returns a result. An operation is one task. */
int manage_workers(int bytes, uint64_t seed)
{
    int task_count = TASKS_PER_WORKER * (ranks - 1), next_task = 0;
    MPI_Status status;
    if (rank == 0) {
        for (int worker = 1; worker < ranks; worker++)
            send_task(worker, next_task++, task_count, bytes, seed);
        for (int i = 0; i < task_count; i++) {
            MPI_Recv(receive_buffer, bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                     &status);
            read_message(receive_buffer, bytes, ~seed + status.MPI_TAG);
            send_task(status.MPI_SOURCE, next_task++, task_count, bytes, seed);
        }
        return task_count;
    }
    for (;;) {
        MPI_Recv(receive_buffer, bytes, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG >= task_count)
            return task_count;
        read_message(receive_buffer, bytes, seed + status.MPI_TAG);
        send_task(0, status.MPI_TAG, task_count, bytes, ~seed);
    }
}

/* --check has no finding for usage that resembles an error, but is legal.
 *
 * portable: no
 * ranks: 3
 * output: found 0 errors and 0 warnings
 * variant: --check
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static int data[64], result[64];

static void send_to_next(int count, MPI_Datatype type, int receive_count, MPI_Datatype receive_type)
{
    MPI_Sendrecv(data, count, type, (world_rank + 1) % 3, 0, result, receive_count, receive_type,
                 (world_rank + 2) % 3, 0, WORLD, MPI_STATUS_IGNORE);
}

static void match_signatures(void)
{
    MPI_Datatype record, two_records;
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &record);
    MPI_Type_contiguous(2, record, &two_records);
    MPI_Type_commit(&record);
    MPI_Type_commit(&two_records);
    send_to_next(3, record, 2, two_records);
    send_to_next(1, MPI_INT, 1, two_records);
    send_to_next(1, MPI_2INT, 2, MPI_INT);
    send_to_next(0, MPI_FLOAT, 1, MPI_INT);
    send_to_next(16, MPI_PACKED, 1, record);
    send_to_next(1, record, 20, MPI_PACKED);
    MPI_Allgather(data, 2, record, result, 1, two_records, WORLD);
    MPI_Bcast(data, world_rank ? 16 : 1, world_rank ? MPI_PACKED : record, 0, WORLD);
    MPI_Bcast(data, 0, world_rank ? MPI_INT : record, 0, WORLD);
    MPI_Type_free(&record);
    MPI_Type_free(&two_records);
}

static void share_memory(void)
{
    MPI_Datatype column, reversed_column;
    MPI_Request requests[4];
    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_vector(4, 1, -4, MPI_INT, &reversed_column);
    MPI_Type_commit(&column);
    MPI_Type_commit(&reversed_column);
    MPI_Irecv(data, 1, column, world_rank, 0, WORLD, &requests[0]);
    MPI_Irecv(data + 13, 1, reversed_column, world_rank, 0, WORLD, &requests[1]);
    MPI_Isend(data + 2, 1, column, world_rank, 0, WORLD, &requests[2]);
    MPI_Isend(data + 2, 1, column, world_rank, 0, WORLD, &requests[3]);
    data[3]++;
    MPI_Sendrecv(data, 4, MPI_INT, MPI_PROC_NULL, 0, data, 4, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);

    MPI_Sendrecv_replace(data, 4, MPI_INT, world_rank, 0, world_rank, 0, WORLD, statuses);
    MPI_Reduce(world_rank ? data : MPI_IN_PLACE, data, 4, MPI_INT, MPI_SUM, 0, WORLD);

    MPI_Isend(data, 1, MPI_INT, world_rank, 0, WORLD, requests);
    MPI_Recv(result, 1, MPI_INT, world_rank, 0, WORLD, statuses);
    for (int is_done = 0; !is_done;)
        MPI_Request_get_status(requests[0], &is_done, statuses);
    data[0]++;
    MPI_Wait(requests, statuses);
    MPI_Type_free(&column);
    MPI_Type_free(&reversed_column);
}

static void replace_cancelled_receive(void)
{
    MPI_Request request;
    MPI_Irecv(result + 8, 1, MPI_FLOAT, (world_rank + 2) % 3, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Barrier(WORLD);
    send_to_next(1, MPI_INT, 1, MPI_INT);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each message is sent only after the previous one was received, so no receive has a choice. */
static void order_wildcard_receives(void)
{
    if (world_rank == 0) {
        MPI_Recv(result, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(data, 0, MPI_INT, 2, 2, WORLD);
        MPI_Recv(result, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    } else {
        if (world_rank == 2)
            MPI_Recv(result, 0, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(data, 1, MPI_INT, 0, 1, WORLD);
    }
    MPI_Barrier(WORLD);
    if (world_rank == 0)
        MPI_Recv(result, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1)
        MPI_Send(data, 1, MPI_INT, 0, 1, WORLD);
}

int main(void)
{
    start_test();
    match_signatures();
    share_memory();
    replace_cancelled_receive();
    order_wildcard_receives();
    return finish_test();
}

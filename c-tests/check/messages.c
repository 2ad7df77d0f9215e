/* --check compares the type signature of each message with its receive, in every form.
 *
 * portable: no
 * cflags: -g
 * exit: 1
 * output: sends 4 x MPI_INT with tag 1
 * output: receives 4 x MPI_FLOAT on MPI_COMM_WORLD
 * output: sends 1 x {1 x MPI_INT, 1 x MPI_DOUBLE} with tag 2
 * output: receives 1 x {1 x MPI_DOUBLE, 1 x MPI_INT}
 * output: rank 0, MPI_Send_init
 * output: rank 1, MPI_Recv_init
 * output: rank 1, MPI_Mrecv
 * output: ranks 0-1, MPI_Sendrecv
 * output: sends 1 x MPI_SHORT with tag 6
 * output: receives 1 x MPI_UNSIGNED on intercomm
 * output: do not match, which is not portable
 * output: [length-mismatch]
 * output: [early-ready-send]
 * output: [message-not-received]
 * output: sends 1 x MPI_CHAR with tag 10
 * output: found 10 errors and 3 warnings
 * variant: --check
 * variant: FERRY_TRANSPORTS=tcp --check
 */
#include "check.h"

static double data[8], other_data[8];

static void exchange_structs(void)
{
    MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_INT}, pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, types + world_rank, &pair);
    MPI_Type_commit(&pair);
    if (world_rank == 0)
        MPI_Ssend(data, 1, pair, 1, 2, MPI_COMM_WORLD);
    else
        MPI_Recv(data, 1, pair, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&pair);
}

static void exchange_persistently(void)
{
    MPI_Request request;
    if (world_rank == 0)
        MPI_Send_init(data, 1, MPI_LONG, 1, 3, MPI_COMM_WORLD, &request);
    else
        MPI_Recv_init(data, 1, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, &request);
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

static void exchange_over_intercomm(void)
{
    MPI_Comm comm;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - world_rank, 0, &comm);
    MPI_Comm_set_name(comm, "intercomm");
    if (world_rank == 0)
        MPI_Send(data, 1, MPI_INT, 0, 7, comm);
    else
        MPI_Recv(data, 1, MPI_UNSIGNED, 0, 7, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

int main(void)
{
    start_test();
    set_errors_return();
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[2];
    MPI_Message message;
    int peer = 1 - world_rank;
    if (world_rank == 0) {
        MPI_Send(data, 4, MPI_INT, 1, 1, world);
        MPI_Send(data, 1, MPI_INT, 1, 4, world);
        MPI_Send(data, 1, MPI_SHORT, 1, 6, world);
        MPI_Send(data, 1, MPI_INT, 1, 6, world);
        MPI_Send(data, 2, MPI_LONG, 1, 11, world);
        MPI_Send(data, 2, MPI_DOUBLE, 1, 12, world);
        MPI_Send(data, 3, MPI_INT, 1, 8, world);
        MPI_Rsend(data, 1, MPI_INT, 1, 9, world);
        MPI_Isend(data, 1, MPI_CHAR, 1, 10, world, requests);
        MPI_Request_free(requests);
    } else {
        MPI_Recv(data, 4, MPI_FLOAT, 0, 1, world, MPI_STATUS_IGNORE);
        MPI_Mprobe(0, 4, world, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(data, 4, MPI_SHORT, &message, MPI_STATUS_IGNORE);
        /* Only the first is wrong, although the second completes first. */
        MPI_Irecv(data, 1, MPI_INT, 0, 6, world, &requests[0]);
        MPI_Irecv(other_data, 1, MPI_INT, 0, 6, world, &requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Recv(data, 3, MPI_INT64_T, 0, 11, world, MPI_STATUS_IGNORE);
        MPI_Recv(data, 16, MPI_BYTE, 0, 12, world, MPI_STATUS_IGNORE);
        CHECK_CLASS(MPI_Recv(data, 2, MPI_INT, 0, 8, world, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        MPI_Probe(0, 9, world, MPI_STATUS_IGNORE);
        MPI_Recv(data, 1, MPI_INT, 0, 9, world, MPI_STATUS_IGNORE);
    }
    MPI_Sendrecv(data, 1, MPI_INT, peer, 5, other_data, 1, MPI_FLOAT, peer, 5, world,
                 MPI_STATUS_IGNORE);
    exchange_persistently();
    exchange_over_intercomm();
    exchange_structs();
    return finish_test();
}

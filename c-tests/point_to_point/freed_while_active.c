/* A transfer outlives its request, its datatype and its communicator. */
#include "message.h"

static void test_transfer(int bytes, int frees_request)
{
    struct message message = create_empty_message(bytes, STRIDED);
    MPI_Request request;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_dup(message.type, &type);
    if (world_rank == 0) {
        write_payload(message, bytes);
        MPI_Isend(message.data, 1, type, 1, 0, comm, &request);
        if (frees_request)
            MPI_Request_free(&request);
    } else {
        MPI_Recv_init(message.data, 1, type, 0, 0, comm, &request);
    }
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    /* New objects may reuse the slots of the freed ones. */
    MPI_Type_contiguous(3, MPI_INT, &type);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);

    if (world_rank == 1)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == 1)
        MPI_Request_free(&request);
    MPI_Barrier(comm);
    CHECK_PAYLOAD(message, bytes, bytes);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    free_message(message);
}

int main(void)
{
    start_test();
    for (int i = 0; i < LENGTH(message_sizes); i++) {
        test_transfer(message_sizes[i], 0);
        test_transfer(message_sizes[i], 1);
    }
    return finish_test();
}

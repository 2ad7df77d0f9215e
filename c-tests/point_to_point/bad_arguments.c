/* An invalid argument returns its error class, and the report names the rank, the call, the
 * argument and its value.
 *
 * portable: no
 * variant:
 * variant: -- fatal
 *   exit: failure
 *   output: rank 1
 *   output: MPI_Send
 *   output: dest
 *   output: 77
 */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Datatype uncommitted;
    MPI_Status status;
    int value = 0, other;
    start_test();
    if (!strcmp(argv[argc - 1], "fatal") && world_rank == 1)
        MPI_Send(&value, 1, MPI_INT, 77, 0, world);
    set_errors_return();
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);

    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, world_size, 0, world), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Send(&value, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send(NULL, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(&value, 1, uncommitted, 0, 0, world), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, -77, 0, world, &status), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, 0, -77, world, &status), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Probe(world_size, 0, world, &status), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Irecv(&value, 1, MPI_INT, 0, 0, world, NULL), MPI_ERR_ARG);
    CHECK(MPI_Mrecv(&value, 1, MPI_INT, &message, &status) != MPI_SUCCESS);

    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    MPI_Recv_init(&value, 1, MPI_INT, world_rank, 0, world, &request);
    MPI_Start(&request);
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);

    CHECK_CLASS(MPI_Bcast(&value, 1, MPI_INT, world_size, world), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Allreduce(&value, &other, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(&value, &other, 1, MPI_FLOAT, MPI_BAND, world), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(&value, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);

    /* None of that was sent or posted, and the communicator still works. */
    MPI_Barrier(world);
    MPI_Send(&(int){42}, 1, MPI_INT, world_rank, 0, world);
    MPI_Wait(&request, &status);
    CHECK_EQ(value, 42);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &other, &status);
    CHECK(!other);
    MPI_Request_free(&request);
    MPI_Type_free(&uncommitted);
    return finish_test();
}

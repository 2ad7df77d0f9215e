/* Every call with MPI_PROC_NULL completes at once and moves nothing.
 *
 * ranks: 1
 */
#include "message.h"

static MPI_Status status;
static int value = 42;

#define CHECK_EMPTY_RECEIVE(call)                                                                  \
    do {                                                                                           \
        memset(&status, 0x55, sizeof status);                                                      \
        call;                                                                                      \
        CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);                                       \
        CHECK_EQ(value, 42);                                                                       \
    } while (0)

int main(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Message message;
    int found;
    start_test();
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Rsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Issend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
    CHECK(is_complete(request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &status);
    CHECK(!found);

    CHECK_EMPTY_RECEIVE(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, comm, &status));
    CHECK_EMPTY_RECEIVE(MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 3, comm, &status));
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, comm, &request);
    CHECK_EMPTY_RECEIVE(MPI_Wait(&request, &status));
    CHECK_EMPTY_RECEIVE(MPI_Probe(MPI_PROC_NULL, 3, comm, &status));
    CHECK_EMPTY_RECEIVE(MPI_Iprobe(MPI_PROC_NULL, 3, comm, &found, &status));
    CHECK(found);

    CHECK_EMPTY_RECEIVE(MPI_Mprobe(MPI_PROC_NULL, 3, comm, &message, &status));
    CHECK(message == MPI_MESSAGE_NO_PROC);
    CHECK_EMPTY_RECEIVE(MPI_Mrecv(&value, 1, MPI_INT, &message, &status));
    CHECK(message == MPI_MESSAGE_NULL);
    CHECK_EMPTY_RECEIVE(MPI_Improbe(MPI_PROC_NULL, 3, comm, &found, &message, &status));
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Imrecv(&value, 1, MPI_INT, &message, &request);
    CHECK_EMPTY_RECEIVE(MPI_Wait(&request, &status));

    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 3, comm, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        CHECK_EMPTY_RECEIVE(MPI_Wait(&request, &status));
    }
    MPI_Request_free(&request);
    return finish_test();
}

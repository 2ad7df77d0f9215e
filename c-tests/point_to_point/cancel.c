/* A cancelled receive matches nothing; a cancel that comes too late loses nothing; a send is either
 * cancelled or delivered, never both.
 *
 * abi: all
 * ranks: 1 2
 */
#include "message.h"

static int next, previous;

static int cancel_and_wait(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancel_receives(int bytes)
{
    struct message out = create_filled_message(bytes, CONTIGUOUS, 1);
    struct message spare = create_empty_message(bytes, CONTIGUOUS),
                   in = create_empty_message(bytes, STRIDED);
    MPI_Request exact, wildcard, persistent, send;
    MPI_Irecv(BUFFER(spare), previous, 1, MPI_COMM_WORLD, &exact);
    MPI_Irecv(BUFFER(spare), MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    MPI_Recv_init(BUFFER(in), previous, 1, MPI_COMM_WORLD, &persistent);
    MPI_Start(&persistent);
    CHECK(cancel_and_wait(&wildcard) && wildcard == MPI_REQUEST_NULL);
    CHECK(cancel_and_wait(&persistent) && persistent != MPI_REQUEST_NULL);
    MPI_Start(&persistent);
    CHECK(cancel_and_wait(&exact));

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Issend(BUFFER(out), next, 1, MPI_COMM_WORLD, &send);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!cancel_and_wait(&persistent));
    CHECK_PAYLOAD(in, bytes, 1);
    CHECK_PAYLOAD(spare, 0, 0);
    MPI_Request_free(&persistent);
    free_message(out);
    free_message(spare);
    free_message(in);
}

/* The receiver learns the outcome while the sender may still be waiting for it. */
static void cancel_send(int bytes, __typeof__(MPI_Isend) *start)
{
    struct message out = create_filled_message(bytes, CONTIGUOUS, 2),
                   in = create_empty_message(bytes, CONTIGUOUS);
    MPI_Request send, receive;
    MPI_Status status;
    int send_cancelled, peer_cancelled;
    start(BUFFER(out), next, 2, MPI_COMM_WORLD, &send);
    MPI_Cancel(&send);
    MPI_Irecv(BUFFER(in), previous, 2, MPI_COMM_WORLD, &receive);
    MPI_Wait(&send, &status);
    MPI_Test_cancelled(&status, &send_cancelled);
    MPI_Sendrecv(&send_cancelled, 1, MPI_INT, next, 3, &peer_cancelled, 1, MPI_INT, previous, 3,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (peer_cancelled)
        CHECK(cancel_and_wait(&receive));
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(in, peer_cancelled ? 0 : bytes, 2);
    MPI_Barrier(MPI_COMM_WORLD);
    free_message(out);
    free_message(in);
}

int main(void)
{
    start_test();
    next = previous = world_size - 1 - world_rank;
    for (int i = 0; i < LENGTH(message_sizes); i++) {
        cancel_receives(message_sizes[i]);
        cancel_send(message_sizes[i], MPI_Isend);
        cancel_send(message_sizes[i], MPI_Issend);
    }
    return finish_test();
}

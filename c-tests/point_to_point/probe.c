/* A probe reports the message that a receive would get; a matched probe also dequeues it.
 *
 * abi: all
 * ranks: 1 2
 */
#include "message.h"

static void run_probe(int polls, int source, int tag, MPI_Message *matched, MPI_Status *status)
{
    for (int found = !polls; !found;) {
        if (matched)
            MPI_Improbe(source, tag, MPI_COMM_WORLD, &found, matched, status);
        else
            MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, status);
    }
    if (!polls && matched)
        MPI_Mprobe(source, tag, MPI_COMM_WORLD, matched, status);
    else if (!polls)
        MPI_Probe(source, tag, MPI_COMM_WORLD, status);
}

/* Three messages are in flight, with the tags 7, 8 and 7, each a byte longer than the last. */
static void probe_and_receive_three(int bytes, int polls)
{
    struct message in = create_empty_message(bytes + 2, polls);
    MPI_Message first, none;
    MPI_Request request;
    MPI_Status status;
    int found;
    run_probe(polls, 0, 8, NULL, &status);
    CHECK_STATUS(status, 0, 8, bytes + 1);
    for (int repeat = 0; repeat < 2; repeat++) {
        run_probe(polls, MPI_ANY_SOURCE, MPI_ANY_TAG, NULL, &status);
        CHECK_STATUS(status, 0, 7, bytes);
    }
    MPI_Iprobe(0, 9, MPI_COMM_WORLD, &found, &status);
    CHECK(!found);
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, &none, &status);
    CHECK(!found);

    run_probe(polls, MPI_ANY_SOURCE, 7, &first, &status);
    CHECK_STATUS(status, 0, 7, bytes);
    run_probe(polls, 0, MPI_ANY_TAG, NULL, &status);
    CHECK_STATUS(status, 0, 8, bytes + 1);
    receive_pattern(bytes + 2, CONTIGUOUS, 0, 7);
    receive_pattern(bytes + 1, CONTIGUOUS, 0, 8);

    if (polls) {
        MPI_Imrecv(BUFFER(in), &first, &request);
        MPI_Wait(&request, &status);
    } else {
        MPI_Mrecv(BUFFER(in), &first, &status);
    }
    CHECK(first == MPI_MESSAGE_NULL);
    CHECK_STATUS(status, 0, 7, bytes);
    CHECK_PAYLOAD(in, bytes, 7);
    free_message(in);
}

int main(void)
{
    start_test();
    for (int i = 0; i < 2 * LENGTH(message_sizes); i++) {
        int bytes = message_sizes[i / 2], sent = world_rank == 0 ? 3 : 0;
        struct message out[3];
        MPI_Request requests[3];
        for (int j = 0; j < sent; j++) {
            out[j] = create_filled_message(bytes + j, CONTIGUOUS, 7 + j % 2);
            (i % 3 ? MPI_Isend : MPI_Issend)(BUFFER(out[j]), world_size - 1, 7 + j % 2,
                                             MPI_COMM_WORLD, &requests[j]);
        }
        if (world_rank == world_size - 1)
            probe_and_receive_three(bytes, i % 2);
        for (int j = 0; j < sent; j++) {
            MPI_Wait(&requests[j], MPI_STATUS_IGNORE);
            free_message(out[j]);
        }
    }
    return finish_test();
}

/* The four send-and-receive calls shift data along a line of ranks with MPI_PROC_NULL at its ends,
 * and round a ring.
 *
 * ranks: 1 2 3
 */
#include "message.h"

enum call { SENDRECV, ISENDRECV, REPLACE, IREPLACE };

static void test_shift(enum call call, int bytes, enum shape shape, int to, int from)
{
    struct message out = create_filled_message(bytes, shape, world_rank),
                   in = create_empty_message(bytes, !shape);
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Status status;
    if (call == SENDRECV)
        MPI_Sendrecv(BUFFER(out), to, 5, BUFFER(in), from, 5, comm, &status);
    else if (call == REPLACE)
        MPI_Sendrecv_replace(BUFFER(out), to, 5, from, MPI_ANY_TAG, comm, &status);
    else if (call == ISENDRECV)
        MPI_Isendrecv(BUFFER(out), to, 5, BUFFER(in), from, MPI_ANY_TAG, comm, &request);
    else
        MPI_Isendrecv_replace(BUFFER(out), to, 5, from, 5, comm, &request);
    if (call == ISENDRECV || call == IREPLACE)
        MPI_Wait(&request, &status);

    if (from == MPI_PROC_NULL) {
        CHECK_PAYLOAD(out, bytes, world_rank);
        CHECK_PAYLOAD(in, 0, 0);
        CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    } else {
        CHECK_PAYLOAD(call >= REPLACE ? out : in, bytes, from);
        CHECK_STATUS(status, from, 5, bytes);
    }
    free_message(out);
    free_message(in);
}

int main(void)
{
    start_test();
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (enum call call = SENDRECV; call <= IREPLACE; call++)
        for (int i = 0; i < LENGTH(message_sizes); i++) {
            test_shift(call, message_sizes[i], CONTIGUOUS, next, previous);
            test_shift(call, message_sizes[i], STRIDED, next, previous);
            test_shift(call, message_sizes[i], i % 2, next ? next : MPI_PROC_NULL,
                       world_rank ? previous : MPI_PROC_NULL);
        }
    return finish_test();
}

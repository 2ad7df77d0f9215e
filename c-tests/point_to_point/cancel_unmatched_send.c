/* A send that waits for a receive that never comes can be cancelled, and then cannot be received.
 *
 * ranks: 1 2
 * portable: no
 */
#include "message.h"

int main(void)
{
    start_test();
    int peer = world_size - 1 - world_rank, cancelled, found;
    for (int i = 0; i < LENGTH(message_sizes); i++) {
        struct message out = create_filled_message(message_sizes[i], CONTIGUOUS, 0);
        MPI_Request request;
        MPI_Status status;
        MPI_Issend(BUFFER(out), peer, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iprobe(peer, 0, MPI_COMM_WORLD, &found, &status);
        CHECK(!found);
        MPI_Barrier(MPI_COMM_WORLD);
        free_message(out);
    }
    return finish_test();
}

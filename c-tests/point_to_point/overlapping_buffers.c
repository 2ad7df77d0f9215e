/* Many receives into one buffer, and sends from one, as the OSU benchmarks post them. */
#include "message.h"

enum { WINDOW = 64 };

int main(void)
{
    start_test();
    for (int i = 0; i < LENGTH(message_sizes); i++) {
        struct message out = create_filled_message(message_sizes[i], CONTIGUOUS, world_rank);
        struct message in = create_empty_message(message_sizes[i], CONTIGUOUS);
        MPI_Request requests[2 * WINDOW];
        for (int j = 0; j < WINDOW; j++)
            MPI_Isend(BUFFER(out), !world_rank, 0, MPI_COMM_WORLD, &requests[j]);
        for (int j = 0; j < WINDOW; j++)
            MPI_Irecv(BUFFER(in), !world_rank, 0, MPI_COMM_WORLD, &requests[WINDOW + j]);
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        CHECK_PAYLOAD(in, message_sizes[i], !world_rank);
        free_message(out);
        free_message(in);
    }
    return finish_test();
}

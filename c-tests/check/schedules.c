/* --check finds applications that depend on buffering, or on the order in which messages arrive.
 *
 * portable: no
 * abi: standard
 * cflags: -g
 * ranks: 3
 * variant: --check -- ring
 *   exit: 1
 *   output: [relies-on-buffering]
 *   output: MPI_Send at
 *   no-output: [deadlock]
 * variant: --check -- empty
 *   output: warning: the application deadlocks unless MPI buffers a send
 * variant: --check -- tag
 *   exit: 1
 *   output: [deadlock]
 *   output: waits for tag 1, and holds an unmatched message with tag 0
 *   no-output: [relies-on-buffering]
 * variant: --check -- unstarted
 *   exit: 1
 *   output: [deadlock]
 *   output: [request-not-started]
 * variant: --check -- race
 *   output: [message-race]
 *   output: which could have matched instead
 *   output: found 0 errors and 1 warning
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    int value = -1;
    if (!strcmp(argv[1], "race")) {
        for (int sender = 1; sender < world_size; sender++)
            if (world_rank == 0)
                MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
            else if (world_rank == sender)
                MPI_Send(&world_rank, 1, MPI_INT, 0, 0, WORLD);
    } else if (!strcmp(argv[1], "unstarted")) {
        MPI_Request request;
        MPI_Send_init(&world_rank, 1, MPI_INT, world_rank, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        int source = (world_rank + world_size - 1) % world_size, tag = !strcmp(argv[1], "tag");
        int count = strcmp(argv[1], "empty") ? 1 : 0;
        MPI_Send(&world_rank, count, MPI_INT, (world_rank + 1) % world_size, 0, WORLD);
        MPI_Recv(&value, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, count ? source : -1);
    }
    return finish_test();
}

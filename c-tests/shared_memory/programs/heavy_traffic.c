/* Every rank sends 4 MB to every rank before it receives any. With an argument, each then writes
 * its process id to a file and waits to be killed. */
#include "message.h"
#include "out_of_band.h"

enum { BYTES = 4 << 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    load_world_info();
    struct message out = create_filled_message(BYTES, CONTIGUOUS, world_rank);
    MPI_Request requests[world_size];
    for (int peer = 0; peer < world_size; peer++)
        MPI_Isend(BUFFER(out), peer, world_rank, MPI_COMM_WORLD, &requests[peer]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int peer = 0; peer < world_size; peer++)
        receive_pattern(BYTES, CONTIGUOUS, peer, peer);
    MPI_Waitall(world_size, requests, MPI_STATUSES_IGNORE);
    if (argc > 1) {
        dprintf(open(argv[1], O_WRONLY | O_APPEND), "%d\n", getpid());
        pause();
    }
    return finish_test();
}

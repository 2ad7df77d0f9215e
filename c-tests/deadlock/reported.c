/* Each kind of deadlock ends the job with a report that names its cause.
 *
 * portable: no
 * abi: standard
 * cflags: -g -pthread
 * timeout: 30
 * exit: failure
 * output: deadlock:
 * variant: -- tag
 *   output: rank 1 waits for tag 12, and holds an unmatched message with tag 11
 *   output: in MPI_Recv: receiving from rank 0, tag 12, on MPI_COMM_WORLD
 *   output: reported.c:
 * variant: FERRY_TRANSPORTS=tcp -- tag
 *   output: rank 1 waits for tag 12, and holds an unmatched message with tag 11
 * variant: -- cycle
 *   ranks: 3
 *   output: 0 -> 1 -> 2 -> 0
 * variant: -- cycle 40
 *   ranks: 40
 *   output: ranks 0-39 on
 * variant: -- cycle threads
 *   output: 0 -> 1 -> 0
 * variant: -- partial
 *   ranks: 3
 *   output: 2 of 3 ranks
 * variant: -- itself
 *   ranks: alone
 *   output: rank 0 waits for itself
 * variant: -- finalized
 *   output: rank 0 waits for rank 1, which is already in MPI_Finalize
 * variant: -- any
 *   ranks: 3
 *   output: in MPI_Waitany: receiving from any source, any tag
 * variant: -- probe
 *   output: holds an unmatched message with tag 5 on MPI_COMM_WORLD
 * variant: -- collectives
 *   output: called MPI_Barrier
 *   output: called MPI_Allreduce with MPI_SUM
 * variant: -- roots
 *   output: rank 0 called MPI_Bcast with root 1, but rank 1 called MPI_Bcast with root 0
 * variant: -- operations
 *   output: MPI_Allreduce with MPI_MAX
 * variant: -- nonblocking
 *   output: in MPI_Wait: in MPI_Barrier on MPI_COMM_WORLD, waiting for rank 1
 * variant: -- synchronous
 *   output: in MPI_Ssend: sending to rank 1
 * variant: FERRY_STRICT_SENDS=1 -- unsafe
 *   output: in MPI_Send: sending to rank 1
 * variant: FERRY_RESCUE_CAP=1M -- unsafe
 *   output: raise FERRY_RESCUE_CAP
 */
#include "check.h"

#include <unistd.h>

static char large[4 << 20];

int main(int argc, char **argv)
{
    int rank, size, provided, word = 0, sum;
    MPI_Comm world = MPI_COMM_WORLD, copy;
    MPI_Request requests[2];
    MPI_Init_thread(NULL, NULL, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    MPI_Comm_dup(world, &copy);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("tag") && rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 11, world);
    else if (IS("tag"))
        MPI_Recv(&word, 1, MPI_INT, 0, 12, world, MPI_STATUS_IGNORE);
    else if (IS("cycle") || IS("itself") || (IS("finalized") && rank == 0))
        MPI_Recv(&word, 1, MPI_INT, (rank + 1) % size, 0, world, MPI_STATUS_IGNORE);
    else if (IS("partial") && rank == 0)
        sleep(100);
    else if (IS("partial"))
        MPI_Recv(&word, 1, MPI_INT, 3 - rank, 0, world, MPI_STATUS_IGNORE);
    else if (IS("any") && rank == 0) {
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &requests[0]);
        MPI_Irecv(&sum, 1, MPI_INT, 1, 0, copy, &requests[1]);
        MPI_Waitany(2, requests, &provided, MPI_STATUS_IGNORE);
    } else if (IS("probe")) {
        MPI_Send(&word, 1, MPI_INT, !rank, 5, world);
        MPI_Probe(!rank, 5, copy, MPI_STATUS_IGNORE);
    } else if (IS("collectives") && rank == 0)
        MPI_Barrier(world);
    else if (IS("collectives") || IS("operations"))
        MPI_Allreduce(&word, &sum, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, world);
    else if (IS("roots"))
        MPI_Bcast(&word, 1, MPI_INT, !rank, world);
    else if (IS("nonblocking") && rank == 0) {
        MPI_Ibarrier(world, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    } else if (IS("synchronous"))
        MPI_Ssend(&word, 1, MPI_INT, !rank, 0, world);
    else if (IS("unsafe")) {
        MPI_Send(large, getenv("FERRY_STRICT_SENDS") ? 1 : sizeof large, MPI_BYTE, !rank, 0, world);
        MPI_Recv(large, sizeof large, MPI_BYTE, !rank, 0, world, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}

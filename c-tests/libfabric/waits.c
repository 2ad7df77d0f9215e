/* A long wait sleeps, and ends in a report if it cannot complete.
 *
 * portable: no
 * abi: standard
 * variant: FERRY_TRANSPORTS=libfabric -- idle
 * variant: FERRY_TRANSPORTS=libfabric -- deadlock
 *   exit: failure
 *   output: deadlock
 *   output: MPI_Recv
 * variant: FERRY_TRANSPORTS=libfabric -- die
 *   exit: failure
 *   output: SIGKILL
 *   no-output: provider
 * variant: FERRY_TRANSPORTS=libfabric FERRY_BACKGROUND_PROGRESS=0 -- hang-up
 *   exit: failure
 *   output: libfabric's provider tcp
 *   output: between rank
 */
#include "tcp/sockets.h"

#include <signal.h>

enum { IDLE_MILLISECONDS = 600 };

/* More than the sockets buffer. */
static char message[64 << 20];

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_test();
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "idle")) {
        clock_t start = clock();
        if (world_rank == 1)
            sleep_ms(IDLE_MILLISECONDS);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK((clock() - start) * 1000 / CLOCKS_PER_SEC < IDLE_MILLISECONDS / 4);
        return finish_test();
    }
    if (!strcmp(argv[1], "hang-up")) {
        if (world_rank == 0) {
            for (;;)
                MPI_Send(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Request request;
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
        for (int descriptor = 3; descriptor < MAX_DESCRIPTOR_COUNT; descriptor++)
            if (get_socket_kind(descriptor) == CONNECTED)
                shutdown(descriptor, SHUT_RDWR);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        FAIL("a receive completed over a broken connection");
    }
    if (!strcmp(argv[1], "die") && world_rank == 1)
        raise(SIGKILL);
    MPI_Recv(NULL, 0, MPI_INT, 1 - world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    FAIL("a receive completed without a send");
}

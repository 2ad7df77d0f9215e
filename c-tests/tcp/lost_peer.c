/* A broken connection ends the job with both ranks named, unless the launcher knows the cause.
 *
 * portable: no
 * abi: standard
 * exit: failure
 * variant: FERRY_TRANSPORTS=tcp -- hang-up
 *   output: rank 0 on
 *   output: lost its TCP connection to rank 1 on
 * variant: FERRY_TRANSPORTS=tcp -- stop-listening
 *   output: rank 0 on
 *   output: cannot reach rank 1 on
 *   output: Connection refused
 * variant: FERRY_TRANSPORTS=tcp -- die
 *   output: SIGKILL
 *   no-output: TCP
 */
#include "sockets.h"

#include <signal.h>

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    enum socket_kind target_kind = strcmp(argv[1], "stop-listening") ? CONNECTED : LISTENING;
    start_test();
    if (target_kind == CONNECTED)
        MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        wait_and_clear_flag("broken");
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        FAIL("a send to a lost rank completed");
    }
    for (int descriptor = 3; descriptor < MAX_DESCRIPTOR_COUNT; descriptor++)
        if (get_socket_kind(descriptor) == target_kind)
            shutdown(descriptor, SHUT_RDWR);
    set_flag("broken");
    if (!strcmp(argv[1], "die"))
        raise(SIGKILL);
    sleep_ms(30000);
    FAIL("the job has not ended");
}

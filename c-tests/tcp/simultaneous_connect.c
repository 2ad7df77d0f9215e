/* No connection is made before it is needed. When all ranks then connect to each other
 * simultaneously, while none is in MPI to accept, the sends return, their order is preserved, and
 * each pair keeps one socket.
 *
 * portable: no
 * abi: standard
 * ranks: 2 7
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "sockets.h"

enum { MESSAGE_COUNT = 10 };

/* A barrier outside MPI. */
static void wait_at_file_barrier(const char *phase)
{
    char flag[64];
    sprintf(flag, "%s %d", phase, world_rank);
    set_flag(flag);
    for (int rank = 0; rank < world_size; rank++)
        for (sprintf(flag, "%s %d", phase, rank); !is_flag_set(flag);)
            sleep_ms(1);
}

int main(void)
{
    start_test();
    CHECK_EQ(count_sockets(CONNECTED), 0);
    wait_at_file_barrier("started");
    for (int message = 0; message < MESSAGE_COUNT; message++)
        for (int rank = 0; rank < world_size; rank++)
            MPI_Send(&message, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    wait_at_file_barrier("sent");
    for (int rank = 0; rank < world_size; rank++)
        for (int message = 0, received; message < MESSAGE_COUNT; message++) {
            MPI_Recv(&received, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(received, message);
        }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int found; count_sockets(CONNECTED) != world_size - 1;)
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return finish_test();
}

/* Workers that wait for any source are queried by the deadlock detector, which opens no mesh.
 *
 * portable: no
 * abi: standard
 * ranks: 41
 * slow: yes
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "sockets.h"

enum { MAX_WORKER_CONNECTIONS = 12 };

int main(void)
{
    start_test();
    if (world_rank == 0) {
        /* The detector starts after 1.2 s. */
        sleep_ms(5000);
        for (int worker = 1; worker < world_size; worker++)
            MPI_Send(NULL, 0, MPI_INT, worker, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    int count = world_rank == 0 ? 0 : count_sockets(CONNECTED), max_count;
    MPI_Allreduce(&count, &max_count, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    CHECK_THAT(max_count <= MAX_WORKER_CONNECTIONS, "a worker has %d connections", max_count);
    return finish_test();
}

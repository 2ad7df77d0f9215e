/* Random correct programs with long pauses cause no deadlock report, however the cores are shared.
 *
 * portable: no
 * abi: standard
 * ranks: 7
 * no-output: deadlock:
 * variant: -- 1
 * variant: FERRY_TRANSPORTS=tcp -- 2
 */
#include "check.h"

#include <unistd.h>

enum { STEPS = 400, PAUSES = 4, MAX_MESSAGE_BYTES = 200000 };

static char buffer[MAX_MESSAGE_BYTES];

/* All ranks draw the same steps, and each does its part of them in that order. */
int main(int argc, char **argv)
{
    unsigned seed = argc > 1 ? atoi(argv[1]) : 0;
    start_test();
    for (int step = 0; step < STEPS; step++) {
        int from = rand_r(&seed) % world_size, kind = rand_r(&seed) % 20, sum;
        int to = (from + 1 + rand_r(&seed) % (world_size - 1)) % world_size;
        int bytes = rand_r(&seed) % 2 ? 1 : MAX_MESSAGE_BYTES;
        if (step % (STEPS / PAUSES) == 0 && world_rank == from)
            usleep(600000);
        if (kind == 0) {
            MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            CHECK_EQ(sum, step * world_size);
        } else if (world_rank == from) {
            buffer[bytes - 1] = (char)step;
            (kind % 2 ? MPI_Ssend : MPI_Send)(buffer, bytes, MPI_BYTE, to, step, MPI_COMM_WORLD);
        } else if (world_rank == to) {
            int source = kind % 3 ? from : MPI_ANY_SOURCE;
            MPI_Recv(buffer, bytes, MPI_BYTE, source, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(buffer[bytes - 1], (char)step);
        }
    }
    return finish_test();
}

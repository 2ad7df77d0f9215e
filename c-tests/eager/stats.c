/* FERRY_STATS counts messages and bytes by transport and protocol, and is off by default.
 * MPI_Finalize sends one message of one byte of its own.
 *
 * portable: no
 * transports: default
 * variant: FERRY_STATS=1 FERRY_EAGER_LIMIT=1000 FERRY_SHM_SINGLE_COPY=always
 *   output: rank 0: shm eager sent: 4 messages, 3001 bytes
 *   output: rank 0: shm rendezvous sent: 2 messages, 2000000 bytes
 *   output: rank 1: shm single-copy received: 2 messages, 2000000 bytes
 *   output: rank 1: self eager sent: 1 messages, 77 bytes
 * variant: FERRY_STATS=1 FERRY_SHM_SINGLE_COPY=never
 *   output: rank 0: shm rendezvous sent: 2 messages
 *   no-output: single-copy
 * variant:
 *   no-output: messages
 */
#include "message.h"

int main(void)
{
    static const int sizes[] = {1000, 1000000, 1000, 1000000, 1000};
    start_test();
    for (int i = 0; i < LENGTH(sizes); i++)
        (world_rank == 0 ? send_pattern : receive_pattern)(sizes[i], CONTIGUOUS, !world_rank, i);
    send_pattern(77, CONTIGUOUS, world_rank, 0);
    receive_pattern(77, CONTIGUOUS, world_rank, 0);
    return finish_test();
}

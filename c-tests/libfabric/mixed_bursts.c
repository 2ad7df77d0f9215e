/* Bursts of nonblocking sends of all lengths, to several ranks, keep their order and their bytes. A
 * buffer may be overwritten as soon as its send has completed.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * variant: FERRY_TRANSPORTS=libfabric
 */
#include "check.h"

enum { ROUND_COUNT = 24, MESSAGE_COUNT = 48, MAX_BYTES = 100000 };

static char buffers[MESSAGE_COUNT][MAX_BYTES];

int main(void)
{
    uint64_t random = 1;
    start_test();
    for (int round = 0; round < ROUND_COUNT; round++) {
        int sender = round % world_size, max_bytes = MAX_BYTES >> (round / world_size % 4 * 3);
        int lengths[MESSAGE_COUNT], receivers[MESSAGE_COUNT], is_blocking[MESSAGE_COUNT];
        MPI_Request requests[MESSAGE_COUNT];
        MPI_Status status;
        for (int tag = 0; tag < MESSAGE_COUNT; tag++) {
            lengths[tag] = random_below(&random, max_bytes);
            receivers[tag] = (sender + 1 + random_below(&random, world_size - 1)) % world_size;
            is_blocking[tag] = random_below(&random, 16) == 0;
            requests[tag] = MPI_REQUEST_NULL;
            if (world_rank == sender)
                fill_pattern(buffers[tag], lengths[tag], round + tag);
            if (world_rank == receivers[tag])
                MPI_Irecv(buffers[tag], MAX_BYTES, MPI_CHAR, sender, MPI_ANY_TAG, MPI_COMM_WORLD,
                          &requests[tag]);
        }
        for (int tag = 0; world_rank == sender && tag < MESSAGE_COUNT; tag++) {
            if (is_blocking[tag])
                MPI_Send(buffers[tag], lengths[tag], MPI_CHAR, receivers[tag], tag, MPI_COMM_WORLD);
            else
                MPI_Isend(buffers[tag], lengths[tag], MPI_CHAR, receivers[tag], tag, MPI_COMM_WORLD,
                          &requests[tag]);
        }
        for (int tag = 0; tag < MESSAGE_COUNT; tag++) {
            MPI_Wait(&requests[tag], &status);
            if (world_rank == receivers[tag]) {
                int length;
                MPI_Get_count(&status, MPI_CHAR, &length);
                CHECK_EQ(status.MPI_TAG, tag);
                CHECK_EQ(length, lengths[tag]);
                CHECK_PATTERN(buffers[tag], length, round + tag);
            }
            memset(buffers[tag], 0, lengths[tag]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return finish_test();
}

/* Ranks that all send 7 MB before receiving finish, round after round, with one warning.
 *
 * portable: no
 * abi: standard
 * ranks: 1 2 5
 * output: deadlocks unless MPI buffers
 * output: in MPI_Send
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 *   ranks: 2
 */
#include "check.h"

enum { WORD_COUNT = 7 << 18, ROUND_COUNT = 30 };

static int out[WORD_COUNT], in[WORD_COUNT];

int main(void)
{
    start_test();
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (int round = 0; round < ROUND_COUNT; round++) {
        for (int i = 0; i < WORD_COUNT; i++)
            out[i] = i + round + world_rank;
        MPI_Send(out, WORD_COUNT, MPI_INT, next, 0, MPI_COMM_WORLD);
        memset(out, 0, sizeof out);
        MPI_Recv(in, WORD_COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        int mismatch_count = 0;
        for (int i = 0; i < WORD_COUNT; i++)
            mismatch_count += in[i] != i + round + previous;
        CHECK_EQ(mismatch_count, 0);
    }
    return finish_test();
}

/* Messages of every size class pass around a ring intact.
 *
 * ranks: alone 1 2 5
 * variant:
 * variant: FERRY_SHM_SINGLE_COPY=always
 *   ranks: 2 3
 * variant: FERRY_SHM_SINGLE_COPY=never
 *   ranks: 2 3
 * variant: FERRY_EAGER_LIMIT=0
 *   ranks: 1 3
 * variant: FERRY_EAGER_LIMIT=1GiB
 *   ranks: 1 3
 */
#include "check.h"

enum { MAX_MESSAGE_BYTES = (4 << 20) + 1 };

static char *sent, *received;

static void exchange_in_ring(int bytes, int misalignment)
{
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    char *out = sent + misalignment, *in = received + misalignment * 3;
    MPI_Status status;
    int count;
    fill_pattern(out, bytes, bytes + world_rank);
    in[bytes] = 42;
    MPI_Sendrecv(out, bytes, MPI_BYTE, next, bytes, in, MAX_MESSAGE_BYTES, MPI_BYTE, previous,
                 MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQ(count, bytes);
    CHECK_EQ(status.MPI_SOURCE, previous);
    CHECK_EQ(status.MPI_TAG, bytes);
    CHECK_PATTERN(in, bytes, bytes + previous);
    CHECK_EQ(in[bytes], 42);
}

int main(void)
{
    start_test();
    sent = allocate(MAX_MESSAGE_BYTES + 64);
    received = allocate(MAX_MESSAGE_BYTES + 64);
    for (int bytes = 0; bytes < 300; bytes++)
        exchange_in_ring(bytes, bytes % 7);
    for (int power = 512; power < MAX_MESSAGE_BYTES; power *= 2)
        for (int step = -1; step <= 1; step++)
            exchange_in_ring(power + step, step + 1);
    return finish_test();
}

/* Cancelling a send takes constant time among many with one envelope. A search would time out.
 *
 * portable: no
 * ranks: 1 2
 */
#include "check.h"

enum { SEND_COUNT = 300000, KEPT_INTERVAL = 1000 };

int main(void)
{
    static MPI_Request requests[SEND_COUNT];
    static int values[SEND_COUNT];
    start_test();
    if (world_rank == 0) {
        for (int i = 0; i < SEND_COUNT; i++) {
            values[i] = i;
            MPI_Issend(&values[i], 1, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD, &requests[i]);
        }
        for (int i = SEND_COUNT - 1; i >= 0; i--)
            if (i % KEPT_INTERVAL)
                MPI_Cancel(&requests[i]);
        for (int i = 0; i < SEND_COUNT; i++) {
            MPI_Status status;
            int is_cancelled;
            if (i % KEPT_INTERVAL == 0)
                continue;
            MPI_Wait(&requests[i], &status);
            MPI_Test_cancelled(&status, &is_cancelled);
            CHECK(is_cancelled);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0, value; world_rank == world_size - 1 && i < SEND_COUNT; i += KEPT_INTERVAL) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
    }
    MPI_Waitall(world_rank == 0 ? SEND_COUNT : 0, requests, MPI_STATUSES_IGNORE);
    return finish_test();
}

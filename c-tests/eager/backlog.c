/* Below the cap, thousands of sends return while the receiver is outside MPI. They arrive in order,
 * though the sender has gone on to MPI_Finalize.
 *
 * portable: no
 * ranks: 2 3
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "message.h"
#include "out_of_band.h"

enum { MESSAGE_COUNT = 20000 };

int main(void)
{
    uint64_t random = 1;
    start_test();
    if (world_rank == 1) {
        wait_and_clear_flag("sent");
        sleep_ms(50);
    }
    for (int tag = 0; world_rank < 2 && tag < MESSAGE_COUNT; tag++) {
        int bytes = random_below(&random, 1 << random_below(&random, 13));
        MPI_Status status;
        if (world_rank == 0) {
            send_pattern(bytes, CONTIGUOUS, 1, tag);
        } else {
            MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            CHECK_EQ(status.MPI_TAG, tag);
            receive_pattern(bytes, CONTIGUOUS, 0, tag);
        }
    }
    if (world_rank == 0)
        set_flag("sent");
    return finish_test();
}

/* MPI_Ssend returns only once its receive is posted; a probe is not enough. */
#include "message.h"
#include "out_of_band.h"

int main(void)
{
    start_test();
    for (int i = 0; i < LENGTH(message_sizes); i++) {
        if (world_rank == 0) {
            struct message out = create_filled_message(message_sizes[i], CONTIGUOUS, i);
            MPI_Ssend(BUFFER(out), 1, i, MPI_COMM_WORLD);
            CHECK(is_flag_set("receiving"));
            wait_and_clear_flag("receiving");
            free_message(out);
        } else {
            MPI_Probe(0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            sleep_ms(10);
            set_flag("receiving");
            receive_pattern(message_sizes[i], CONTIGUOUS, 0, i);
        }
    }
    return finish_test();
}

/* Ranks 0 and 1 communicate while the rest wait; then rank 0 prints its resident kilobytes. */
#include "message.h"
#include "out_of_band.h"

int main(void)
{
    start_test();
    for (int iteration = 0; world_rank < 2 && iteration < 200; iteration++)
        (world_rank == iteration % 2 ? send_pattern : receive_pattern)(100, CONTIGUOUS, !world_rank,
                                                                       0);
    if (world_rank == 0) {
        printf("%ld\n", get_resident_kilobytes());
        for (int peer = 1; peer < world_size; peer++)
            send_pattern(0, CONTIGUOUS, peer, 1);
    } else {
        receive_pattern(0, CONTIGUOUS, 0, 1);
    }
    return finish_test();
}

/* Ranks that run ahead in rooted collectives queue about FERRY_EAGER_CAP for a rank that is outside
 * MPI, also when a message fills only part of a block of shared memory. The argument is its length.
 *
 * portable: no
 * ranks: 2 3
 * variant: FERRY_EAGER_CAP=16M -- 1008
 * variant: FERRY_EAGER_CAP=16M -- 4104
 */
#include "out_of_band.h"

enum { CAP_KILOBYTES = 16 << 10 };

int main(int argc, char **argv)
{
    static int block[2048], result[3 * 2048];
    start_test();
    CHECK_EQ(argc, 2);
    int count = atoi(argv[1]) / sizeof(int), call_count = 2 * CAP_KILOBYTES * 256 / count;
    long initial_kilobytes = get_status_kilobytes("VmHWM");
    for (int collective = 0; collective < 3; collective++) {
        MPI_Barrier(MPI_COMM_WORLD);
        sleep_ms(world_rank == 0 ? 200 : 0);
        for (int call = 0; call < call_count; call++) {
            block[0] = block[count - 1] = collective == 0 && world_rank != 1 ? -1 : call;
            if (collective == 0)
                MPI_Bcast(block, count, MPI_INT, 1, MPI_COMM_WORLD);
            else if (collective == 1)
                MPI_Reduce(block, result, count, MPI_INT, MPI_MIN, 0, MPI_COMM_WORLD);
            else
                MPI_Gather(block, count, MPI_INT, result, count, MPI_INT, 0, MPI_COMM_WORLD);
            int *received = collective == 0 ? block : collective == 1 ? result : result + count;
            CHECK(world_rank != 0 || (received[0] == call && received[count - 1] == call));
        }
    }
    /* A message can be in the sender's shared memory and then in the receiver's queue. */
    long growth_kilobytes = get_status_kilobytes("VmHWM") - initial_kilobytes;
    CHECK_THAT(growth_kilobytes < CAP_KILOBYTES * 5 / 2, "%ld kB were resident", growth_kilobytes);
    return finish_test();
}

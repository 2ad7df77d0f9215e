/* Two ranks connect. Rank 1 then stays outside MPI for as many seconds as the first argument
 * says, while rank 0 sends it as many megabytes as the second and waits for its reply. Rank 0
 * sets the flag "sent" and waits for the flag "resume" before one last send. */
#include "out_of_band.h"

enum { MEGABYTE = 1 << 20 };

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    char *data = allocate(MEGABYTE);
    start_test();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        sleep_ms(atoi(argv[1]) * 1000);
    for (int i = 0; i < atoi(argv[2]); i++) {
        if (world_rank == 0) {
            fill_pattern(data, MEGABYTE, i);
            MPI_Send(data, MEGABYTE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, MEGABYTE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, MEGABYTE, i);
        }
    }
    if (world_rank == 0) {
        set_flag("sent");
        wait_and_clear_flag("resume");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return finish_test();
}

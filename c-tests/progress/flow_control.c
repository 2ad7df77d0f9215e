/* Flow control throttles 2 GB of small unexpected messages, and neither side exceeds 256 MB.
 *
 * portable: no
 * abi: standard
 * no-output: deadlock
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "check.h"

#include <sys/resource.h>
#include <unistd.h>

enum { BYTES = 4100, MESSAGE_COUNT = 500000 };

int main(void)
{
    static int message[BYTES / sizeof(int)];
    struct rusage usage;
    int flag;
    start_test();
    /* The receiver is first outside MPI, and then inside it but probing another tag. */
    for (int poll = 0; world_rank == 1 && poll < 2000; poll++) {
        usleep(poll == 0 ? 300000 : 100);
        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    }
    for (int number = 0; number < MESSAGE_COUNT; number++) {
        message[0] = number;
        if (world_rank == 0)
            MPI_Send(message, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(message, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(message[0], number);
    }
    getrusage(RUSAGE_SELF, &usage);
    CHECK_THAT(usage.ru_maxrss < 256 << 10, "%ld kB were resident", usage.ru_maxrss);
    return finish_test();
}

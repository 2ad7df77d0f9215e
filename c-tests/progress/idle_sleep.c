/* A rank that waits long sleeps, unless FERRY_IDLE_SLEEP is 0.
 *
 * portable: no
 * abi: standard
 * variant: -- sleeps
 * variant: FERRY_IDLE_SLEEP=0 -- polls
 */
#include "out_of_band.h"

enum { SAMPLE_COUNT = 20 };

/* A thread that only waits for a CPU is not sleeping. */
static int is_main_thread_sleeping(int pid)
{
    char path[64], state;
    sprintf(path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file);
    CHECK_EQ(fscanf(file, "%*d (%*[^)]) %c", &state), 1);
    fclose(file);
    return state == 'S';
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return finish_test();
    }
    if (!strcmp(argv[1], "sleeps")) {
        while (!is_main_thread_sleeping(pid))
            sleep_ms(10);
    } else {
        /* Consecutive samples, since it may block on a lock that the progress thread holds. */
        for (int running_count = 0; running_count < SAMPLE_COUNT;) {
            sleep_ms(10);
            running_count = is_main_thread_sleeping(pid) ? 0 : running_count + 1;
        }
    }
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return finish_test();
}

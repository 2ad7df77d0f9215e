/* Ranks exchange messages until the job is ended.
 *
 *   failing_rank                       runs indefinitely
 *   failing_rank kill RANK MICROS      RANK is killed MICROS microseconds after it starts
 *   failing_rank abort|exit RANK CODE  RANK aborts or exits after all have communicated
 */
#include "check.h"
#include <signal.h>
#include <time.h>

static void kill_after(long microseconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec timer_spec = {
        .it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &timer_spec, NULL) == 0);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    const char *failure_mode = argc == 4 && !strcmp(rank, argv[2]) ? argv[1] : "";
    if (*failure_mode) {
        printf("final output\n");
        fflush(stdout);
    }
    /* Under a scheduler, the scheduler must detect an exit before MPI_Init has returned. */
    if (!strcmp(failure_mode, "kill") && getenv("FERRY_JOB"))
        kill_after(atol(argv[3]));
    start_test();
    char *data = allocate(1 << 20);
    for (int round = 0;; round++) {
        MPI_Bcast(data, 1 << round % 21, MPI_BYTE, round % world_size, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        if (round != 1)
            continue;
        if (world_rank == 0) {
            printf("running\n");
            fflush(stdout);
        }
        if (!strcmp(failure_mode, "kill") && !getenv("FERRY_JOB"))
            kill_after(atol(argv[3]));
        if (!strcmp(failure_mode, "abort"))
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[3]));
        if (!strcmp(failure_mode, "exit"))
            exit(atoi(argv[3]));
    }
}

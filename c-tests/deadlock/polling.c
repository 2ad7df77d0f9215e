/* Ranks that only poll are reported once as a suspected deadlock, and the job continues. Ranks that
 * compute or call a collective between polls are not.
 *
 * portable: no
 * abi: standard
 * no-output: ferry: deadlock
 * variant: FERRY_POLLING_TIMEOUT=0.3 -- spin
 * variant: FERRY_POLLING_TIMEOUT=0.3 -- sleep
 * variant: FERRY_POLLING_TIMEOUT=0.3 -- blocked
 * variant: FERRY_POLLING_TIMEOUT=0.1 -- compute
 * variant: FERRY_POLLING_TIMEOUT=0.1 -- barrier
 */
#include "check.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static char log_text[8192];

/* Both ranks append their stderr to this file. */
static int count_in_log(const char *text)
{
    int count = 0, file = open("stderr.log", O_RDONLY);
    ssize_t length = read(file, log_text, sizeof log_text - 1);
    close(file);
    log_text[length > 0 ? length : 0] = 0;
    for (const char *next = log_text; (next = strstr(next, text)); next++)
        count++;
    return count;
}

static void compute(void)
{
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2000;) {
    }
}

static void poll_once(const char *scenario, MPI_Request *request)
{
    int flag;
    if (world_rank == 0)
        MPI_Test(request, &flag, MPI_STATUS_IGNORE);
    else
        MPI_Iprobe(0, 2, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    if (!strcmp(scenario, "sleep"))
        usleep(1000);
    if (!strcmp(scenario, "compute") && world_rank == 1)
        compute();
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    int has_barrier = !strcmp(scenario, "barrier");
    int expects_report = !has_barrier && strcmp(scenario, "compute");
    int value = 0, saved_stderr = dup(2), is_done = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    start_test();
    dup2(open("stderr.log", O_WRONLY | O_CREAT | O_APPEND, 0600), 2);
    if (world_rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
    double end = MPI_Wtime() + (expects_report ? 50 : 2);
    while (!is_done && (world_rank == 1 || strcmp(scenario, "blocked"))) {
        for (int i = 0; i < (strcmp(scenario, "spin") && strcmp(scenario, "blocked") ? 64 : 20000); i++)
            poll_once(scenario, &request);
        is_done = MPI_Wtime() > end || (expects_report && count_in_log("likely cause"));
        if (has_barrier)
            MPI_Allreduce(MPI_IN_PLACE, &is_done, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    if (strcmp(scenario, "blocked"))
        MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    dup2(saved_stderr, 2);
    CHECK_EQ(count_in_log("suspected deadlock: all 2 ranks"), expects_report);
    CHECK_EQ(count_in_log("receiving from rank 1, tag 1, on MPI_COMM_WORLD"), expects_report);
    CHECK_EQ(count_in_log("MPI_Iprobe: receiving from rank 0, tag 2"), expects_report);
    fputs(log_text, stderr);
    return finish_test();
}

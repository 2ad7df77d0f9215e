/* All of a burst of sends arrives, though the sender makes no MPI call after it. Completed sends
 * arrive even if it is stopped.
 *
 * portable: no
 * abi: standard
 * variant: FERRY_TRANSPORTS=tcp
 * variant: FERRY_TRANSPORTS=libfabric
 */
#include "out_of_band.h"

#include <signal.h>

/* A burst of this length fits in the socket's buffers, so it arrives even from a stopped sender. */
enum { MAX_STOPPED_LENGTH = 16 };

static int is_stopped(int pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file);
    CHECK_EQ(fscanf(file, "%*d (%*[^)]) %c", &state), 1);
    fclose(file);
    return state == 'T';
}

enum form { BLOCKING, WAITED, UNWAITED, FORM_COUNT };
enum { MAX_LENGTH = 2048 };

static void test_burst(enum form form, int length, int sender_pid)
{
    static int values[MAX_LENGTH];
    static MPI_Request requests[MAX_LENGTH];
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; index < length; index++) {
        values[index] = world_rank == 0 ? index : -1;
        requests[index] = MPI_REQUEST_NULL;
        if (world_rank == 1) {
            MPI_Recv(&values[index], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(values[index], index);
        } else if (form == BLOCKING) {
            MPI_Send(&values[index], 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Isend(&values[index], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[index]);
        }
    }
    static MPI_Status statuses[MAX_LENGTH];
    if (form == WAITED)
        MPI_Waitall(length, requests, statuses);
    if (length > MAX_STOPPED_LENGTH || form == UNWAITED) {
        (world_rank == 0 ? wait_and_clear_flag : set_flag)("arrived");
    } else if (world_rank == 0) {
        raise(SIGSTOP);
    } else {
        while (!is_stopped(sender_pid))
            sleep_ms(1);
        CHECK_EQ(kill(sender_pid, SIGCONT), 0);
    }
    MPI_Waitall(length, requests, statuses);
}

int main(void)
{
    start_test();
    int sender_pid = getpid();
    MPI_Bcast(&sender_pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (enum form form = 0; form < FORM_COUNT; form++)
        for (int length = 1; length <= MAX_LENGTH; length *= 2)
            test_burst(form, length, sender_pid);
    return finish_test();
}

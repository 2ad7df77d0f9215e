/* Deadlocks in processes that have threads outside MPI, as every Python process with numpy has.
 *
 * portable: no
 * abi: standard
 * cflags: -pthread
 * ranks: 3
 * timeout: 40
 * variant: -- idle sends
 *   output: unless MPI buffers
 * variant: -- busy sends
 *   no-output: warning
 * variant: -- idle finalized
 *   exit: failure
 *   output: ferry: deadlock
 *   output: which is already in MPI_Finalize
 * variant: -- idle barrier
 *   exit: failure
 *   output: ferry: deadlock
 * variant: -- idle cancelled
 *   no-output: deadlock
 * variant: -- idle cycle
 *   output: suspected deadlock: all 3 ranks
 *   output: 0 -> 1 -> 2 -> 0
 * variant: -- waiting nonblocking
 *   exit: failure
 *   output: ferry: deadlock
 */
#include "out_of_band.h"

#include <pthread.h>
#include <stdatomic.h>

static char sent[1 << 20], received[1 << 20];
static const char *thread_state, *scenario;
static MPI_Comm copy;
static MPI_Request receive;
static atomic_int should_stop;

static void wait_for_barrier(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void *run_thread(void *unused)
{
    while (!strcmp(thread_state, "busy") && !should_stop)
        continue;
    if (world_rank == 0 && !strcmp(scenario, "nonblocking"))
        wait_for_barrier(copy);
    if (world_rank == 0 && !strcmp(scenario, "cancelled")) {
        sleep_ms(2000);
        MPI_Cancel(&receive);
    }
    if (world_rank == 0 && !strcmp(scenario, "cycle")) {
        sleep_ms(14000);
        MPI_Send(sent, 1, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
    }
    while (!strcmp(thread_state, "idle"))
        pause();
    return unused;
}

int main(int argc, char **argv)
{
    int provided;
    pthread_t thread;
    thread_state = argv[1], scenario = argv[argc - 1];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    pthread_create(&thread, NULL, run_thread, NULL);
    int next = (world_rank + 1) % 3, previous = (world_rank + 2) % 3;
    if (!strcmp(scenario, "sends")) {
        fill_pattern(sent, sizeof sent, world_rank);
        MPI_Send(sent, sizeof sent, MPI_BYTE, next, 0, MPI_COMM_WORLD);
        MPI_Recv(received, sizeof received, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(received, sizeof received, previous);
    } else if (!strcmp(scenario, "cycle")) {
        MPI_Recv(received, 1, MPI_BYTE, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (world_rank != 0)
            MPI_Send(sent, 1, MPI_BYTE, previous, 0, MPI_COMM_WORLD);
    } else if (world_rank != 2 && !strcmp(scenario, "barrier")) {
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (world_rank == 0 && !strcmp(scenario, "finalized")) {
        MPI_Recv(received, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (world_rank == 0 && !strcmp(scenario, "cancelled")) {
        MPI_Irecv(received, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &receive);
        MPI_Wait(&(MPI_Request){receive}, MPI_STATUS_IGNORE);
    } else if (world_rank == 0 && !strcmp(scenario, "nonblocking")) {
        wait_for_barrier(MPI_COMM_WORLD);
    }
    should_stop = 1;
    return finish_test();
}

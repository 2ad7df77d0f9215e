/* Long waits that will complete are not reported as deadlocks.
 *
 * portable: no
 * abi: standard
 * cflags: -pthread
 * no-output: deadlock:
 * ranks: 3
 * variant: FERRY_LONG_WAIT=0.5 -- computing
 *   output: a wait has lasted
 * variant: -- stopped
 * variant: -- thread
 * variant: FERRY_BACKGROUND_PROGRESS=0 -- forwarding
 */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DELAY_MICROSECONDS = 1300000 };

static void transfer_value(int peer, int sends)
{
    int value = 7;
    if (sends)
        MPI_Send(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 7);
}

static void *start_ring_late(void *unused)
{
    usleep(DELAY_MICROSECONDS);
    transfer_value(1, 1);
    return unused;
}

/* Rank 1 is stopped while it waits, and its message arrives meanwhile. */
static void stop_temporarily(void)
{
    pid_t rank = getpid();
    if (fork() == 0) {
        usleep(100000);
        kill(rank, SIGSTOP);
        usleep(DELAY_MICROSECONDS);
        kill(rank, SIGCONT);
        _exit(0);
    }
}

/* Ranks 1 and 2 wait for each other, but only until rank 0 joins a barrier that rank 1 is in. */
static void wait_with_pending_barrier(void)
{
    MPI_Request barrier;
    if (world_rank == 0)
        usleep(DELAY_MICROSECONDS);
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    if (world_rank == 1)
        transfer_value(2, 0);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    if (world_rank == 2)
        transfer_value(1, 1);
}

int main(int argc, char **argv)
{
    int provided, is_threaded = argc > 1 && strcmp(argv[1], "thread") == 0;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (strcmp(argv[1], "forwarding") == 0) {
        wait_with_pending_barrier();
        return finish_test();
    }
    int stops = strcmp(argv[1], "stopped") == 0;
    if (world_rank == 1 && stops)
        stop_temporarily();
    if (world_rank == 0 && is_threaded)
        pthread_create(&thread, NULL, start_ring_late, NULL);
    else if (world_rank == 0) {
        usleep(stops ? 300000 : DELAY_MICROSECONDS);
        transfer_value(1, 1);
    }
    transfer_value((world_rank + 2) % 3, 0);
    if (world_rank != 0)
        transfer_value((world_rank + 1) % 3, 1);
    else if (is_threaded)
        pthread_join(thread, NULL);
    wait(NULL);
    return finish_test();
}

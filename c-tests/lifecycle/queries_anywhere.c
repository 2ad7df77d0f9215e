/* Local queries work in a signal handler and in a forked child, while other calls hold the lock.
 *
 * portable: no
 * abi: all
 * cflags: -pthread
 * ranks: 1
 * timeout: 30
 */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static MPI_Comm copy;
static atomic_int handler_count, should_stop;

static void run_queries(int signal_number)
{
    int rank, size, is_initialized, is_finalized, level, length;
    char name[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(copy, &size);
    MPI_Initialized(&is_initialized);
    MPI_Finalized(&is_finalized);
    MPI_Query_thread(&level);
    MPI_Get_processor_name(name, &length);
    CHECK(rank == 0 && size == 1 && is_initialized && !is_finalized && length > 0);
    CHECK_EQ(level, MPI_THREAD_MULTIPLE);
    handler_count += signal_number != 0;
}

static void run_calls(void)
{
    MPI_Group group;
    int sent = 1, received;
    MPI_Comm_group(copy, &group);
    MPI_Group_free(&group);
    MPI_Sendrecv(&sent, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE);
}

static void *call_until_stopped(void *unused)
{
    while (!should_stop)
        run_calls();
    return unused;
}

int main(void)
{
    int provided, status, size;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    pthread_create(&thread, NULL, call_until_stopped, NULL);
    for (int fork_count = 0; fork_count < 50; fork_count++) {
        if (fork() == 0) {
            alarm(10);
            run_queries(0);
            MPI_Type_size(MPI_DOUBLE, &size);
            _exit(size != sizeof(double));
        }
        CHECK(wait(&status) > 0);
        CHECK_EQ(status, 0);
    }
    signal(SIGALRM, run_queries);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (handler_count < 2000)
        run_calls();
    signal(SIGALRM, SIG_IGN);
    should_stop = 1;
    pthread_join(thread, NULL);
    return finish_test();
}

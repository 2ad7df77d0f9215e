/* MPI_Abort ends the job with its code, whatever locks are held.
 *
 * portable: no
 * abi: standard
 * cflags: -pthread
 * ranks: alone 2
 * timeout: 20
 * exit: 6
 * output: unfinished line
 * variant: -- handler
 * variant: -- stdin
 * variant: -- stream
 */
#include "out_of_band.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

static void abort_job(int signal_number)
{
    (void)signal_number;
    MPI_Abort(MPI_COMM_WORLD, 6);
}

/* A call from a second thread makes later calls take a mutex. */
static void *call_mpi(void *size)
{
    MPI_Type_size(MPI_INT, size);
    return NULL;
}

static void *read_forever(void *stream)
{
    getc(stream);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided, value, descriptors[2];
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    if (world_rank != 0)
        return finish_test();
    printf("unfinished line");
    if (!strcmp(argv[argc - 1], "handler")) {
        void *invalid = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_create(&thread, NULL, call_mpi, &value);
        pthread_join(thread, NULL);
        signal(SIGSEGV, abort_job);
        MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, invalid, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        FAIL("the receive did not fault");
    }
    CHECK_EQ(pipe(descriptors), 0);
    dup2(descriptors[0], STDIN_FILENO);
    pthread_create(&thread, NULL, read_forever, !strcmp(argv[argc - 1], "stdin") ? stdin : fdopen(descriptors[0], "r"));
    sleep_ms(100);
    abort_job(0);
}

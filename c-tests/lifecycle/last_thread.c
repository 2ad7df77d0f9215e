/* A process ends with its last thread, although Ferry has threads of its own.
 *
 * portable: no
 * abi: standard
 * cflags: -pthread
 * timeout: 20
 * output: the worker had finished
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "out_of_band.h"

#include <pthread.h>

static int has_worker_finished;

static void *run_worker(void *unused)
{
    sleep_ms(1500);
    has_worker_finished = 1;
    return unused;
}

static void report_exit(void)
{
    CHECK(has_worker_finished);
    puts("the worker had finished");
}

int main(void)
{
    pthread_t thread;
    start_test();
    finish_test();
    atexit(report_exit);
    pthread_create(&thread, NULL, run_worker, NULL);
    pthread_exit(NULL);
}

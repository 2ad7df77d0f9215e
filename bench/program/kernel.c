/* What the kernels share: the job, its buffers and the clock. */
#include "kernel.h"

#include <stdlib.h>
#include <time.h>

int rank, ranks;
char *send_buffer, *receive_buffer;

void start_job(void)
{
    join_job();
    send_buffer = malloc(BUFFER_BYTES);
    receive_buffer = malloc(BUFFER_BYTES);
    if (!send_buffer || !receive_buffer)
        abort_job("out of memory");
}

double get_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

double time_rounds(kernel *run, int size, long rounds, long *operations)
{
    static uint64_t seed;
    *operations = 0;
    allreduce_max(0);
    double start = get_time();
    for (long i = 0; i < rounds; i++)
        *operations += run(size, ++seed);
    return allreduce_max(get_time() - start);
}

long scale_rounds(long rounds, double seconds, double target_seconds)
{
    /* A very short run extrapolates poorly. */
    return seconds * 30 < target_seconds ? rounds * 30 :
        (long)(rounds * target_seconds / seconds) + 1;
}

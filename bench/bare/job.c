/* A job with no MPI: BARE_RANKS forked processes, which share memory. */
#include "pipe.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SHARED_BYTES = 1 << 30, PAGE_BYTES = 4096, MAX_RANK_COUNT = 64 };

static char *next_free;
static struct {
    atomic_long arrivals;
    _Alignas(128) double values[2][MAX_RANK_COUNT];
} *barrier_state;
static long barrier_count;

void join_job(void)
{
    ranks = getenv("BARE_RANKS") ? atoi(getenv("BARE_RANKS")) : 2;
    next_free = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (next_free == MAP_FAILED || ranks < 2 || ranks > MAX_RANK_COUNT)
        abort_job("cannot share memory among BARE_RANKS ranks, from 2 to 64");
    barrier_state = allocate_shared(sizeof *barrier_state);
    open_pipes(getenv("BARE_TCP") != NULL);
    for (int next = 1; next < ranks && rank == 0; next++) {
        pid_t child = fork();
        if (child < 0)
            abort_job("cannot fork");
        rank = child == 0 ? next : 0;
    }
    if (rank != 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
}

const double *allgather_value(double value)
{
    double *values = barrier_state->values[++barrier_count % 2];
    values[rank] = value;
    atomic_fetch_add(&barrier_state->arrivals, 1);
    while (atomic_load(&barrier_state->arrivals) < barrier_count * ranks)
        yield_if_oversubscribed();
    return values;
}

double allreduce_max(double value)
{
    const double *values = allgather_value(value);
    for (int other = 0; other < ranks; other++)
        value = values[other] > value ? values[other] : value;
    return value;
}

void *allocate_shared(size_t bytes)
{
    char *memory = next_free;
    next_free += (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    return memory;
}

void abort_job(const char *reason)
{
    fprintf(stderr, "rank %d: %s\n", rank, reason);
    exit(1);
}

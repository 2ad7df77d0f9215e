/* The operations that the benchmark times. Each writes what it sends and reads what it
 * receives, as an application does, and ends the job if a value is wrong. */
#ifndef KERNEL_H
#define KERNEL_H

#include "job.h"

#include <stdint.h>

/* Does one round and returns how many operations that was. The seed is new each round and the
 * same on all ranks. The size is in bytes unless the kernel says otherwise. */
typedef int kernel(int size, uint64_t seed);

kernel latency, stream, rate, ssend_exchange, exchange, ring, match_posted, match_unexpected;
kernel column, face, structs;
kernel barrier, allreduce, iallreduce, bcast, alltoall, split;
kernel reduce, reduce_scatter, allgather, alltoallv;
kernel halo_exchange, ssend_to_all, manage_workers;
kernel strided_file, threaded_rate, four_thread_rate, eight_thread_rate, fortran_latency;
kernel put_flush, fetch_flush;
kernel get_allocated, get_created, put_allocated, put_created, fetch_allocated, fetch_created;

/* These free the windows of the one-sided kernels that have run. */
void close_window(void);
void close_random_access_windows(void);

enum { BUFFER_BYTES = 128 << 20, RATE_WINDOW = 256, ONE_SIDED_BATCH = 1000 };

extern char *send_buffer, *receive_buffer;

void start_job(void);
double get_time(void);

/* The slowest rank's seconds for the rounds. Also returns the number of operations done. */
double time_rounds(kernel *run, int size, long rounds, long *operations);

/* How many rounds will take about `target_seconds` seconds, if `rounds` took `seconds`. */
long scale_rounds(long rounds, double seconds, double target_seconds);

static inline void expect(int is_correct)
{
#ifdef WITHOUT_COPIES
    /* No data arrives, but the reading is still to be done. */
    __asm__ volatile("" : : "r"(is_correct));
#else
    if (!is_correct)
        abort_job("wrong data received");
#endif
}

static inline void write_message(char *buffer, size_t bytes, uint64_t seed)
{
    uint64_t *words = (uint64_t *)buffer;
    for (size_t i = 0; i < bytes / 8; i++)
        words[i] = seed + i;
    for (size_t i = bytes & ~(size_t)7; i < bytes; i++)
        buffer[i] = (char)(seed + i);
}

static inline void read_message(const char *buffer, size_t bytes, uint64_t seed)
{
    const uint64_t *words = (const uint64_t *)buffer;
    uint64_t mismatch = 0;
    for (size_t i = 0; i < bytes / 8; i++)
        mismatch |= words[i] ^ (seed + i);
    for (size_t i = bytes & ~(size_t)7; i < bytes; i++)
        mismatch |= buffer[i] != (char)(seed + i);
    expect(!mismatch);
}

/* Whole numbers, whose sum is exact in any order. */
static inline void write_terms(int count, uint64_t seed)
{
    double *terms = (double *)send_buffer, first = (double)seed + rank;
    for (int i = 0; i < count; i++)
        terms[i] = first + i;
}

static inline void read_sums(int count, uint64_t seed)
{
    double *sums = (double *)receive_buffer, first = (double)seed * ranks + ranks * (ranks - 1) / 2;
    int64_t mismatch = 0;
    for (int i = 0, step = ranks; i < count; i++)
        mismatch |= sums[i] != first + i * step;
    expect(!mismatch);
}

/* How many messages of a stream are in flight. */
static inline int get_stream_window(int bytes)
{
    int window = (8 << 20) / bytes;
    return window < 2 ? 2 : window > 64 ? 64 : window;
}

#endif

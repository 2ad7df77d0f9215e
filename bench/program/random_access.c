/* One-sided kernels in which every rank accesses random targets, and flushes each operation. */
#include "kernel.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* A rank's memory, in words: counters, constants for gets, and a region for each origin's puts. */
enum { REGION_WORDS = 4096, CONSTANTS_OFFSET = REGION_WORDS, PUTS_OFFSET = 2 * REGION_WORDS };
enum { OPERATION_COUNT = 200, PAGE_BYTES = 4096 };
enum window_kind { ALLOCATED, CREATED, KIND_COUNT };

static struct window {
    MPI_Win handle;
    uint64_t *words, increment_count;
} windows[KIND_COUNT];

/* The first round, which is not timed, creates the window. */
static MPI_Win get_window(enum window_kind kind)
{
    struct window *window = &windows[kind];
    if (window->words)
        return window->handle;
    size_t bytes = (PUTS_OFFSET + (size_t)ranks * REGION_WORDS) * 8;
    if (kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &window->words, &window->handle);
    } else {
        if (!(window->words = aligned_alloc(PAGE_BYTES, bytes)))
            abort_job("out of memory");
        MPI_Win_create(window->words, bytes, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &window->handle);
    }
    MPI_Win_lock_all(0, window->handle);
    memset(window->words, 0, bytes);
    write_message((char *)(window->words + CONSTANTS_OFFSET), REGION_WORDS * 8,
                  rank * REGION_WORDS);
    MPI_Win_sync(window->handle);
    MPI_Barrier(MPI_COMM_WORLD);
    return window->handle;
}

void close_random_access_windows(void)
{
    for (struct window *window = windows; window < windows + KIND_COUNT; window++) {
        if (!window->words)
            continue;
        MPI_Win_sync(window->handle);
        uint64_t excess = -window->increment_count;
        for (int i = 0; i < REGION_WORDS; i++)
            excess += window->words[i];
        MPI_Allreduce(MPI_IN_PLACE, &excess, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        expect(excess == 0);
        MPI_Win_unlock_all(window->handle);
        MPI_Win_free(&window->handle);
    }
}

struct location {
    int target, offset;
};

/* Another rank, and an offset at which `bytes` fit in a region. */
static struct location choose_location(int bytes)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 2 * rank + 1;
    int target = rank + 1 + ((state >> 48) * (ranks - 1) >> 16);
    int offset = (state >> 32 & 0xffff) * (REGION_WORDS - bytes / 8 + 1) >> 16;
    return (struct location){target < ranks ? target : target - ranks, offset};
}

static void get_and_check(MPI_Win window, int target, int offset, int bytes, uint64_t seed)
{
    MPI_Get(receive_buffer, bytes / 8, MPI_UINT64_T, target, offset, bytes / 8, MPI_UINT64_T,
            window);
    MPI_Win_flush(target, window);
    read_message(receive_buffer, bytes, seed);
}

static int get_randomly(enum window_kind kind, int bytes)
{
    MPI_Win window = get_window(kind);
    for (int i = 0; i < OPERATION_COUNT; i++) {
        struct location source = choose_location(bytes);
        get_and_check(window, source.target, CONSTANTS_OFFSET + source.offset, bytes,
                      source.target * REGION_WORDS + source.offset);
    }
    return OPERATION_COUNT;
}

/* The round's last put is read back. */
static int put_randomly(enum window_kind kind, int bytes, uint64_t seed)
{
    MPI_Win window = get_window(kind);
    struct location destination;
    for (int i = 0; i < OPERATION_COUNT; i++) {
        destination = choose_location(bytes);
        destination.offset += PUTS_OFFSET + rank * REGION_WORDS;
        write_message(send_buffer, bytes, ++seed);
        MPI_Put(send_buffer, bytes / 8, MPI_UINT64_T, destination.target, destination.offset,
                bytes / 8, MPI_UINT64_T, window);
        MPI_Win_flush(destination.target, window);
    }
    get_and_check(window, destination.target, destination.offset, bytes, seed);
    return OPERATION_COUNT;
}

/* The counters' sum is checked when the window is closed. */
static int increment_randomly(enum window_kind kind)
{
    MPI_Win window = get_window(kind);
    uint64_t increment = 1, old;
    for (int i = 0; i < OPERATION_COUNT; i++) {
        struct location counter = choose_location(sizeof old);
        MPI_Fetch_and_op(&increment, &old, MPI_UINT64_T, counter.target, counter.offset, MPI_SUM,
                         window);
        MPI_Win_flush(counter.target, window);
    }
    windows[kind].increment_count += OPERATION_COUNT;
    return OPERATION_COUNT;
}

#define DEFINE_KERNEL(name, call) \
    int name(int bytes, uint64_t seed) { return (void)bytes, (void)seed, call; }

DEFINE_KERNEL(get_allocated, get_randomly(ALLOCATED, bytes))
DEFINE_KERNEL(get_created, get_randomly(CREATED, bytes))
DEFINE_KERNEL(put_allocated, put_randomly(ALLOCATED, bytes, seed))
DEFINE_KERNEL(put_created, put_randomly(CREATED, bytes, seed))
DEFINE_KERNEL(fetch_allocated, increment_randomly(ALLOCATED))
DEFINE_KERNEL(fetch_created, increment_randomly(CREATED))

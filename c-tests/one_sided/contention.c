/* Atomics of all sizes are atomic against each other, and locks exclude, among ranks and threads.
 *
 * cflags: -pthread
 * variant:
 *   ranks: 2 4
 * variant: FERRY_SHM_SINGLE_COPY=never
 *   ranks: 2
 * variant: FERRY_TRANSPORTS=tcp
 *   ranks: 3
 * variant: FERRY_TRANSPORTS=libfabric FERRY_LIBFABRIC_RMA=1
 *   slow: yes
 *   abi: standard
 *   ranks: 3
 */
#include "flavors.h"

#include <pthread.h>

enum { ROUND_COUNT = 150, THREAD_COUNT = 2, BULK = 300 };

/* Adds one to rank 0's first long in three ways. */
static void *increment_counter(void *window)
{
    struct window *w = window;
    long ones[BULK], last = -1, fetched, before;
    for (int i = 0; i < BULK; i++)
        ones[i] = 1;
    for (int round = 0; round < ROUND_COUNT; round++) {
        MPI_Accumulate(ones, BULK, MPI_LONG, 0, get_target_disp(w, 0, 0), BULK, MPI_LONG, MPI_SUM,
                       w->win);
        MPI_Fetch_and_op(ones, &fetched, MPI_LONG, 0, get_target_disp(w, 0, 0), MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        /* The accumulate came first. */
        CHECK(fetched >= last + 2);
        do {
            long next = (before = fetched) + 1;
            MPI_Compare_and_swap(&next, &before, &fetched, MPI_LONG, 0, get_target_disp(w, 0, 0),
                                 w->win);
            MPI_Win_flush_local(0, w->win);
        } while (fetched != before);
        last = fetched;
    }
    return NULL;
}

static void test_mixed_atomics(enum flavor flavor)
{
    struct window w = open_window(flavor, BULK);
    pthread_t threads[THREAD_COUNT];
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < THREAD_COUNT; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, increment_counter, &w), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(w.win);
    long rounds = world_rank == 0 ? ROUND_COUNT * THREAD_COUNT * world_size : 0;
    CHECK_EQ(read_final_value(&w, 0), 3 * rounds);
    CHECK_EQ(read_final_value(&w, BULK - 1), rounds);
    close_window(&w);
}

/* Atomic instructions on a word of each page race with the first longer accumulate on that page. */
static void test_words_and_first_accumulate(enum flavor flavor)
{
    enum { PAGE_LONGS = 512, PAGE_COUNT = 16, WORD_UPDATE_COUNT = 40 };
    struct window w = open_window(flavor, PAGE_COUNT * PAGE_LONGS);
    const double ones[2] = {1, 1};
    MPI_Win_lock_all(0, w.win);
    for (int page = 0; page < PAGE_COUNT; page++) {
        MPI_Aint disp = get_target_disp(&w, 0, page * PAGE_LONGS);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < WORD_UPDATE_COUNT; i++) {
            int count = i > WORD_UPDATE_COUNT / 2 && world_rank == page % world_size ? 2 : 1;
            MPI_Accumulate(ones, count, MPI_DOUBLE, 0, disp, count, MPI_DOUBLE, MPI_SUM, w.win);
        }
    }
    MPI_Win_unlock_all(w.win);
    for (int page = 0; page < PAGE_COUNT; page++) {
        long bits = read_final_value(&w, page * PAGE_LONGS);
        double sum;
        memcpy(&sum, &bits, sizeof sum);
        CHECK(sum == (world_rank == 0 ? WORD_UPDATE_COUNT * world_size : 0));
    }
    close_window(&w);
}

/* Writers keep two longs equal, but not at every moment. */
static void test_lock_exclusion(enum flavor flavor)
{
    struct window w = open_window(flavor, 2);
    for (int round = 0; round < 2 * ROUND_COUNT; round++) {
        long pair[2];
        MPI_Win_lock(round % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Get(pair, 2, MPI_LONG, 0, get_target_disp(&w, 0, 0), 2, MPI_LONG, w.win);
        MPI_Win_flush(0, w.win);
        CHECK_EQ(pair[0], pair[1]);
        for (int i = 0; i < 2 && round % 2; i++) {
            pair[i]++;
            MPI_Put(&pair[i], 1, MPI_LONG, 0, get_target_disp(&w, 0, i), 1, MPI_LONG, w.win);
            MPI_Win_flush(0, w.win);
        }
        MPI_Win_unlock(0, w.win);
    }
    CHECK_EQ(read_final_value(&w, 1), world_rank == 0 ? ROUND_COUNT * world_size : 0);
    close_window(&w);
}

/* Pairs have padding, and a packed size that is no power of two. */
static void test_maxloc(enum flavor flavor)
{
    enum { PAIRS = 30000 };
    static struct pair { double value; int index; } operands[PAIRS];
    struct window w = open_window(flavor, 2 * PAIRS);
    for (int i = 0; i < PAIRS; i++)
        operands[i] = (struct pair){1 + (i + world_rank) % world_size, world_rank};
    MPI_Win_fence(0, w.win);
    MPI_Accumulate(operands, PAIRS, MPI_DOUBLE_INT, 0, get_target_disp(&w, 0, 0), PAIRS,
                   MPI_DOUBLE_INT, MPI_MAXLOC, w.win);
    MPI_Win_fence(0, w.win);
    memcpy(operands, w.local, sizeof operands);
    for (int i = 0; i < PAIRS && world_rank == 0; i++)
        CHECK(operands[i].value == world_size && (i + operands[i].index + 1) % world_size == 0);
    close_window(&w);
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    load_world_info();
    for (int flavor = 0; flavor < FLAVOR_COUNT; flavor++) {
        test_mixed_atomics(flavor);
        test_words_and_first_accumulate(flavor);
        test_lock_exclusion(flavor);
        test_maxloc(flavor);
    }
    return finish_test();
}

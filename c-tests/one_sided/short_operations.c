/* Short operations on the application's own memory stay ordered across epochs and access methods,
 * in numbers that overflow the queues, and whether or not their target is inside MPI.
 *
 * portable: no
 * variant:
 *   ranks: 2 3
 * variant: FERRY_SHM_SINGLE_COPY=never
 *   ranks: 2 4
 */
#include "flavors.h"

enum { BULK_LONGS = 2048, EPOCH_COUNT = 200 };

/* Each epoch reads what another origin wrote in the last one: through the queue, by single copy
 * and by a message. */
static void test_fence_order(enum flavor flavor)
{
    static long fetched[BULK_LONGS];
    struct window w = open_window(flavor, BULK_LONGS);
    int target = (world_rank + 1) % world_size, source = (world_rank + 2) % world_size;
    source = source == world_rank ? target : source;
    MPI_Win_fence(0, w.win);
    for (long epoch = 1; epoch <= EPOCH_COUNT; epoch++) {
        MPI_Put(&epoch, 1, MPI_LONG, target, get_target_disp(&w, target, 0), 1, MPI_LONG, w.win);
        MPI_Win_fence(0, w.win);
        CHECK_EQ(w.local[0], epoch);
        int count = (int[]){1, BULK_LONGS, 1}[epoch % 3];
        MPI_Aint disp = get_target_disp(&w, source, 0);
        if (epoch % 3 == 2)
            MPI_Get_accumulate(NULL, 0, MPI_LONG, fetched, BULK_LONGS, MPI_LONG, source, disp,
                               BULK_LONGS, MPI_LONG, MPI_NO_OP, w.win);
        else
            MPI_Get(fetched, count, MPI_LONG, source, disp, count, MPI_LONG, w.win);
        MPI_Win_fence(0, w.win);
        CHECK_EQ(fetched[0], epoch);
    }
    close_window(&w);
}

/* One epoch has more operations and more bytes than the queues hold. */
static void test_queue_overflow(enum flavor flavor)
{
    enum { OPERATION_COUNT = 300, MAX_LONGS = 1024 };
    static long sent[OPERATION_COUNT][MAX_LONGS], fetched[OPERATION_COUNT][MAX_LONGS];
    struct window w = open_window(flavor, OPERATION_COUNT * MAX_LONGS);
    int target = (world_rank + 1) % world_size;
    MPI_Win_lock_all(0, w.win);
    for (int phase = 0; phase < 3; phase++) {
        for (int i = 0; i < OPERATION_COUNT; i++) {
            int count = i < 100 ? 1 + i % 5 : MAX_LONGS - i;
            MPI_Aint disp = get_target_disp(&w, target, i * MAX_LONGS);
            for (int j = 0; j < count; j++) {
                sent[i][j] = i * MAX_LONGS + j + 1;
                if (phase == 2)
                    CHECK_EQ(fetched[i][j], sent[i][j]);
            }
            if (phase == 0)
                MPI_Put(sent[i], count, MPI_LONG, target, disp, count, MPI_LONG, w.win);
            else if (phase == 1)
                MPI_Get_accumulate(sent[i], count, MPI_LONG, fetched[i], count, MPI_LONG, target,
                                   disp, count, MPI_LONG, MPI_SUM, w.win);
            else
                MPI_Get(fetched[i], count, MPI_LONG, target, disp, count, MPI_LONG, w.win);
        }
        MPI_Win_flush_all(w.win);
    }
    MPI_Win_unlock_all(w.win);
    for (int i = 0; i < OPERATION_COUNT; i++)
        for (int j = 0; j < MAX_LONGS; j++)
            CHECK_EQ(fetched[i][j], 2 * sent[i][j]);
    close_window(&w);
}

/* Short and long atomics take different routes, and still apply in program order. */
static void test_atomic_order(enum flavor flavor)
{
    static long values[BULK_LONGS];
    struct window w = open_window(flavor, BULK_LONGS);
    int target = (world_rank + 1) % world_size;
    MPI_Aint disp = get_target_disp(&w, target, 0);
    MPI_Win_lock_all(0, w.win);
    for (long round = 1; round <= 50; round++) {
        long short_value = -round, before, after;
        values[0] = round;
        MPI_Fetch_and_op(&short_value, &before, MPI_LONG, target, disp, MPI_REPLACE, w.win);
        MPI_Accumulate(values, BULK_LONGS, MPI_LONG, target, disp, BULK_LONGS, MPI_LONG,
                       MPI_REPLACE, w.win);
        MPI_Fetch_and_op(NULL, &after, MPI_LONG, target, disp, MPI_NO_OP, w.win);
        MPI_Win_flush(target, w.win);
        CHECK_EQ(before, round - 1);
        CHECK_EQ(after, round);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

/* Rank 0 alternates between computing and updating its own counter, in each of several windows. */
static void test_intermittent_target(enum flavor flavor)
{
    enum { WINDOW_COUNT = 4, ROUND_COUNT = 100 };
    static long ones[BULK_LONGS] = {1};
    struct window windows[WINDOW_COUNT];
    for (int i = 0; i < WINDOW_COUNT; i++) {
        windows[i] = open_window(flavor, BULK_LONGS);
        MPI_Win_lock_all(0, windows[i].win);
    }
    for (int round = 0; round < ROUND_COUNT * WINDOW_COUNT; round++) {
        struct window *w = &windows[round % WINDOW_COUNT];
        int count = round % 7 == world_rank ? BULK_LONGS : 1;
        MPI_Accumulate(ones, count, MPI_LONG, 0, get_target_disp(w, 0, 0), count, MPI_LONG, MPI_SUM,
                       w->win);
        MPI_Win_flush(0, w->win);
        for (volatile int spin_count = 0; world_rank == 0 && spin_count < round % 9 * 4000;)
            spin_count = spin_count + 1;
    }
    for (int i = 0; i < WINDOW_COUNT; i++) {
        MPI_Win_unlock_all(windows[i].win);
        CHECK_EQ(read_final_value(&windows[i], 0), world_rank == 0 ? ROUND_COUNT * world_size : 0);
        close_window(&windows[i]);
    }
}

/* On some processors, single copy is staged if the destination is just past the source, modulo a
 * page. */
static void test_aliased_addresses(void)
{
    enum { PAGE_BYTES = 4096, BYTES = 150001, CAPACITY = 40 * PAGE_BYTES };
    static _Alignas(PAGE_BYTES) char exposed[CAPACITY], sent[CAPACITY], fetched[CAPACITY];
    int target = (world_rank + 1) % world_size;
    MPI_Win win;
    for (int i = 0; i < BYTES; i++)
        sent[i] = (char)(i % 251 + 1);
    MPI_Win_create(exposed, CAPACITY, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(sent, BYTES, MPI_BYTE, target, 16, BYTES, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Get(fetched + 32, BYTES, MPI_BYTE, target, 16, BYTES, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    CHECK(!memcmp(exposed + 16, sent, BYTES + 1));
    CHECK(!memcmp(fetched + 32, sent, BYTES + 1));
    MPI_Win_free(&win);
}

int main(void)
{
    start_test();
    const enum flavor flavors[] = {ON_HEAP, DYNAMIC};
    for (int i = 0; i < 2; i++) {
        test_fence_order(flavors[i]);
        test_queue_overflow(flavors[i]);
        test_atomic_order(flavors[i]);
        test_intermittent_target(flavors[i]);
    }
    test_aliased_addresses();
    return finish_test();
}

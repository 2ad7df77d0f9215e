/* Wrong arguments, ranges and epochs give their error class, and leave the window usable.
 *
 * portable: no
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 * variant: -- fatal
 *   exit: failure
 *   output: MPI_Put: argument target_disp is 8: with disp_unit 8 that accesses bytes 64 to 71
 *   output: has 64 bytes in halo (MPI_ERR_RMA_RANGE)
 */
#include "flavors.h"

enum { ELEMENT_COUNT = 8 };
static long one = 1, values[2 * ELEMENT_COUNT];
static int peer;

static void fail_if_called(void *in, void *inout, int *len, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)len, (void)type;
    FAIL("the operation was called");
}

static void test_creation(void)
{
    MPI_Win win;
    void *base;
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK_CLASS(MPI_Win_create(values, -1, 1, MPI_INFO_NULL, world, &win), MPI_ERR_SIZE);
    CHECK(win == MPI_WIN_NULL);
    CHECK_CLASS(MPI_Win_allocate(8, 0, MPI_INFO_NULL, world, &base, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_NULL, &win), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
}

static void test_operations(struct window *w)
{
    MPI_Win win = w->win;
    MPI_Aint first = get_target_disp(w, peer, 0);
    MPI_Op user_op;
    MPI_Op_create(fail_if_called, 1, &user_op);
    MPI_Win_lock_all(0, win);
    CHECK_CLASS(MPI_Put(&one, 1, MPI_LONG, 2, first, 1, MPI_LONG, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(&one, 1, MPI_LONG, peer, first, -1, MPI_LONG, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(NULL, 1, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Put(&one, 1, MPI_LONG, peer, first, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Put(values, 2, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get(values, 1, MPI_LONG, peer, first, 2, MPI_LONG, win), MPI_ERR_TRUNCATE);
    MPI_Op bad_ops[] = {user_op, MPI_NO_OP, MPI_MAXLOC, MPI_OP_NULL};
    for (int i = 0; i < LENGTH(bad_ops); i++)
        CHECK_CLASS(MPI_Accumulate(&one, 1, MPI_LONG, peer, first, 1, MPI_LONG, bad_ops[i], win),
                    MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(&one, 1, MPI_LONG, peer, first, 1, MPI_DOUBLE, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(&one, &one, values, MPI_DOUBLE, peer, first, win),
                MPI_ERR_TYPE);
    CHECK_EQ(MPI_Put(&one, 1, MPI_LONG, MPI_PROC_NULL, -5, 1, MPI_LONG, win), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    MPI_Op_free(&user_op);
}

/* Only the target of a dynamic window knows its ranges, so the error may come with the flush. */
static void check_out_of_range(int code, int rank, MPI_Win win)
{
    CHECK_CLASS(code ? code : MPI_Win_flush(rank, win), MPI_ERR_RMA_RANGE);
    CHECK_EQ(MPI_Win_flush(rank, win), MPI_SUCCESS);
}

static void test_ranges(struct window *w)
{
    static long large_buffer[100000];
    MPI_Win win = w->win;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_LONG, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_lock_all(0, win);
    for (int rank = 0; rank < 2; rank++) {
        MPI_Aint first = get_target_disp(w, rank, 0),
                 last = get_target_disp(w, rank, ELEMENT_COUNT - 1);
        int len = LENGTH(large_buffer);
        check_out_of_range(MPI_Put(values, 2, MPI_LONG, rank, last, 2, MPI_LONG, win), rank, win);
        check_out_of_range(MPI_Put(large_buffer, len, MPI_LONG, rank, last, len, MPI_LONG, win),
                           rank, win);
        check_out_of_range(MPI_Get(values, 2, MPI_LONG, rank, first, 1, backwards, win), rank, win);
        check_out_of_range(
            MPI_Accumulate(large_buffer, len, MPI_LONG, rank, first, len, MPI_LONG, MPI_SUM, win),
            rank, win);
        check_out_of_range(MPI_Fetch_and_op(&one, values, MPI_LONG, rank,
                                            get_target_disp(w, rank, ELEMENT_COUNT), MPI_SUM, win),
                           rank, win);
        check_out_of_range(MPI_Put(&one, 1, MPI_LONG, rank, INTPTR_MAX, 1, MPI_LONG, win), rank, win);
    }
    if (w->flavor != DYNAMIC)
        CHECK_CLASS(MPI_Put(&one, 1, MPI_LONG, peer, -1, 1, MPI_LONG, win), MPI_ERR_DISP);
    MPI_Win_unlock_all(win);
    MPI_Type_free(&backwards);
}

static void test_epochs(struct window *w)
{
    MPI_Win win = w->win;
    MPI_Aint first = get_target_disp(w, peer, 0);
    MPI_Group none = MPI_GROUP_EMPTY;
    CHECK_CLASS(MPI_Get(values, 1, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(peer, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(-7, peer, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_fence(1 << 20, win), MPI_ERR_ASSERT);

    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, win);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Get(values, 1, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(peer, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(world_rank, win);

    MPI_Win_post(none, 0, win);
    MPI_Win_start(none, 0, win);
    CHECK_CLASS(MPI_Win_post(none, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Get(values, 1, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC);
    MPI_Win_complete(win);
    MPI_Win_wait(win);

    MPI_Win_fence(0, win);
    MPI_Get(values, 1, MPI_LONG, peer, first, 1, MPI_LONG, win);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_CLASS(MPI_Get(values, 1, MPI_LONG, peer, first, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC);
}

static void test_attach(struct window *w)
{
    int is_dynamic = w->flavor == DYNAMIC;
    CHECK_CLASS(MPI_Win_attach(w->win, w->local + 1, 8),
                is_dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
    CHECK_CLASS(MPI_Win_detach(w->win, w->local + 1),
                is_dynamic ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR);
}

int main(int argc, char **argv)
{
    start_test();
    set_errors_return();
    peer = 1 - world_rank;
    if (argc > 1 && !strcmp(argv[1], "fatal")) {
        /* A window does not inherit its communicator's handler. */
        struct window w = open_window(ALLOCATED, ELEMENT_COUNT);
        MPI_Win_set_name(w.win, "halo");
        MPI_Win_fence(0, w.win);
        MPI_Put(&one, 1, MPI_LONG, peer, ELEMENT_COUNT, 1, MPI_LONG, w.win);
        FAIL("the job was not aborted");
    }
    test_creation();
    for (int flavor = 0; flavor < FLAVOR_COUNT; flavor++) {
        struct window w = open_window(flavor, ELEMENT_COUNT);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        test_operations(&w);
        test_ranges(&w);
        test_epochs(&w);
        test_attach(&w);
        for (int i = 0; i < ELEMENT_COUNT; i++)
            CHECK_EQ(read_final_value(&w, i), 0);
        close_window(&w);
    }
    return finish_test();
}

/* A window's attributes, name, hints, group, error handler and shared addresses.
 *
 * ranks: 1 3
 * portable: no
 */
#include "flavors.h"

static int deletions, handled;
static MPI_Win handled_on;

static int count_deletion(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    deletions += *(int *)value;
    return MPI_SUCCESS;
}

static void record_error(MPI_Win *win, int *code, ...)
{
    handled_on = *win, handled = get_error_class(*code);
}

static void *get_attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int len = sizeof value, found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &len, value, &found);
    CHECK(found);
    CHECK_STR(value, expected);
    MPI_Info_free(&info);
}

/* All are read before any is checked, since each window must keep its own values. */
static void test_predefined_attributes(void)
{
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                           MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
    struct window w[FLAVOR_COUNT];
    int *flavor[FLAVOR_COUNT], *unit[FLAVOR_COUNT];
    MPI_Aint *size[FLAVOR_COUNT];
    for (int i = 0; i < FLAVOR_COUNT; i++) {
        w[i] = open_window(i, i + world_rank);
        flavor[i] = get_attribute(w[i].win, MPI_WIN_CREATE_FLAVOR);
        unit[i] = get_attribute(w[i].win, MPI_WIN_DISP_UNIT);
        size[i] = get_attribute(w[i].win, MPI_WIN_SIZE);
    }
    for (int i = 0; i < FLAVOR_COUNT; i++) {
        CHECK_EQ(*flavor[i], flavors[i]);
        CHECK_EQ(*unit[i], i == DYNAMIC ? 1 : sizeof(long));
        CHECK_EQ(*size[i], i == DYNAMIC ? 0 : (i + world_rank) * sizeof(long));
        CHECK(get_attribute(w[i].win, MPI_WIN_BASE) == (i == DYNAMIC ? MPI_BOTTOM : w[i].local));
        CHECK_EQ(*(int *)get_attribute(w[i].win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        close_window(&w[i]);
    }
}

static void test_user_properties(void)
{
    struct window w = open_window(ON_HEAP, 1);
    int key, three = 3, len;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(w.win, key, &three);
    CHECK(get_attribute(w.win, key) == &three);
    MPI_Win_free_keyval(&key);

    char name[MPI_MAX_OBJECT_NAME];
    MPI_Win_set_name(w.win, "halo");
    MPI_Win_get_name(w.win, name, &len);
    CHECK_STR(name, "halo");

    MPI_Group group;
    MPI_Win_get_group(w.win, &group);
    MPI_Group_rank(group, &len);
    CHECK_EQ(len, world_rank);
    MPI_Group_free(&group);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "no_locks", "perhaps");
    MPI_Win_set_info(w.win, info);
    check_hint(w.win, "accumulate_ordering", "none");
    check_hint(w.win, "no_locks", "false");
    MPI_Info_free(&info);

    MPI_Errhandler handler;
    MPI_Win_create_errhandler(record_error, &handler);
    MPI_Win_set_errhandler(w.win, handler);
    MPI_Errhandler_free(&handler);
    CHECK_CLASS(MPI_Win_complete(w.win), MPI_ERR_RMA_SYNC);
    CHECK(handled == MPI_ERR_RMA_SYNC && handled_on == w.win);
    MPI_Win_call_errhandler(w.win, MPI_ERR_OTHER);
    CHECK_EQ(handled, MPI_ERR_OTHER);

    close_window(&w);
    CHECK_EQ(deletions, 3);
}

/* Rank r has r longs, so rank 0 has none. */
static void test_shared_query(enum flavor flavor)
{
    /* Without the shared-memory transport, only a window that must be shared is. */
    const char *transports = getenv("FERRY_TRANSPORTS");
    int is_mapped = flavor == SHARED ||
                    (flavor != ON_HEAP && (!transports || strstr(transports, "shm")));
    struct window w = open_window(flavor, world_rank);
    for (int i = 0; i < world_rank; i++)
        w.local[i] = 10 * world_rank + i;
    MPI_Win_fence(0, w.win);
    long *base, *end = NULL;
    MPI_Aint size;
    int unit;
    for (int rank = 1; rank < world_size; rank++) {
        MPI_Win_shared_query(w.win, rank, &size, &unit, &base);
        if (!is_mapped && rank != world_rank) {
            CHECK_EQ(size, 0);
            continue;
        }
        CHECK(size == rank * unit && unit == sizeof(long));
        CHECK_EQ(base[rank - 1], 11 * rank - 1);
        CHECK(flavor != SHARED || rank == 1 || base == end);
        end = base + rank;
    }
    MPI_Win_shared_query(w.win, MPI_PROC_NULL, &size, &unit, &base);
    CHECK(!is_mapped || (world_size == 1 ? size == 0 : *base == 10));
    /* It stands for rank 1, the first with any memory, whether or not that is mapped here. */
    CHECK(size == 0 || size == sizeof(long));
    close_window(&w);
}

static void test_alignment(void)
{
    MPI_Info info;
    MPI_Win win;
    char *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "2097152");
    MPI_Win_allocate(100, 1, info, MPI_COMM_WORLD, &base, &win);
    CHECK_EQ((uintptr_t)base % 2097152, 0);
    MPI_Win_free(&win);
    MPI_Alloc_mem(100000, info, &base);
    CHECK_EQ((uintptr_t)base % 2097152, 0);
    MPI_Free_mem(base);
    MPI_Info_free(&info);
}

/* A pair that has no name in the standard. */
static void test_unnamed_pair(enum flavor flavor)
{
    struct { long value, index; } operand = {5, world_rank + 1}, old;
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_LONG, MPI_LONG, &pair);
    CHECK((pair != MPI_DATATYPE_NULL) == IS_STANDARD_ABI);
    if (!IS_STANDARD_ABI)
        return;
    struct window w = open_window(flavor, 2);
    MPI_Win_fence(0, w.win);
    MPI_Fetch_and_op(&operand, &old, pair, 0, get_target_disp(&w, 0, 0), MPI_MAXLOC, w.win);
    MPI_Win_fence(0, w.win);
    CHECK(old.value == (old.index ? 5 : 0));
    CHECK(world_rank != 0 || (w.local[0] == 5 && w.local[1] == 1));
    close_window(&w);
}

int main(void)
{
    start_test();
    test_predefined_attributes();
    test_user_properties();
    for (int flavor = 0; flavor < DYNAMIC; flavor++) {
        test_shared_query(flavor);
        test_unnamed_pair(flavor);
    }
    test_alignment();
    return finish_test();
}

/* Random operations with random layouts, in every kind of epoch and window, against a model.
 *
 * ranks: 3
 * variant:
 *   ranks: 1 3
 * variant: FERRY_SHM_SINGLE_COPY=never
 * variant: FERRY_SHM_SINGLE_COPY=never FERRY_EAGER_LIMIT=0
 *   ranks: 2
 * variant: FERRY_TRANSPORTS=tcp
 * variant: FERRY_TRANSPORTS=libfabric FERRY_LIBFABRIC_RMA=1
 *   slow: yes
 *   abi: standard
 */
#include "flavors.h"

/* Each origin has a slice of each target to itself. */
enum { SLICE = 100000, EPOCH_COUNT = 24 };
enum sync { FENCE, POST_START, LOCK, LOCK_ALL, SYNC_COUNT };
enum call { PUT, GET, SUM, FETCH_AND_SUM, SWAP, READ, CALL_COUNT };

static long model[3][SLICE];

/* Elements of an array, as a datatype and as a list. */
struct layout {
    MPI_Datatype type;
    int count, *indices;
};

static struct layout create_random_layout(uint64_t *seed, int len)
{
    struct layout l = {MPI_LONG, 1, allocate(len * sizeof(int))};
    int kind = random_below(seed, 4);
    for (int i = 0, next = 0; i < len; i++) {
        next += kind == 3 ? random_below(seed, 2) : 0;
        l.indices[i] = kind == 1 ? 2 * i : kind == 2 ? len - 1 - i : next++;
    }
    if (kind == 0) {
        l.count = len;
        return l;
    }
    if (kind == 1)
        MPI_Type_vector(len, 1, 2, MPI_LONG, &l.type);
    else
        MPI_Type_create_indexed_block(len, 1, l.indices, MPI_LONG, &l.type);
    MPI_Type_commit(&l.type);
    return l;
}

struct operation {
    long *operands, *fetched, *expected;
    int capacity;
    MPI_Request request;
};

#define ISSUE(without_request, with_request, ...)                                                  \
    (by_request ? with_request(__VA_ARGS__, w->win, &o.request)                                    \
                : without_request(__VA_ARGS__, w->win))

static struct operation issue_operation(struct window *w, uint64_t *seed, int rank, int by_request)
{
    static const int max_lengths[] = {2, 20, 200, 3000, 45000};
    int len = random_below(seed, max_lengths[random_below(seed, LENGTH(max_lengths))]);
    int first = random_below(seed, SLICE - 2 * len), call = random_below(seed, CALL_COUNT);
    struct layout origin = create_random_layout(seed, len),
                  remote = create_random_layout(seed, len);
    size_t bytes = 2 * len * sizeof(long);
    struct operation o = {allocate(bytes), allocate(bytes), allocate(bytes), 2 * len,
                          MPI_REQUEST_NULL};
    for (int i = 0; i < len; i++) {
        long *target = &model[rank][first + remote.indices[i]], value = random_below(seed, 1 << 30);
        o.operands[origin.indices[i]] = value;
        if (call != PUT && call != SUM)
            o.expected[origin.indices[i]] = *target;
        if (call == PUT || call == SWAP)
            *target = value;
        if (call == SUM || call == FETCH_AND_SUM)
            *target += value;
    }
    MPI_Aint displacement = get_target_disp(w, rank, world_rank * SLICE + first);
    MPI_Op op = call == SWAP ? MPI_REPLACE : call == READ ? MPI_NO_OP : MPI_SUM;
    if (call == PUT)
        ISSUE(MPI_Put, MPI_Rput, o.operands, origin.count, origin.type, rank, displacement,
              remote.count, remote.type);
    else if (call == GET)
        ISSUE(MPI_Get, MPI_Rget, o.fetched, origin.count, origin.type, rank, displacement,
              remote.count, remote.type);
    else if (call == SUM)
        ISSUE(MPI_Accumulate, MPI_Raccumulate, o.operands, origin.count, origin.type, rank,
              displacement, remote.count, remote.type, op);
    else
        ISSUE(MPI_Get_accumulate, MPI_Rget_accumulate, o.operands, origin.count, origin.type,
              o.fetched, origin.count, origin.type, rank, displacement, remote.count, remote.type,
              op);
    struct layout *both[] = {&origin, &remote};
    for (int i = 0; i < 2; i++) {
        if (both[i]->type != MPI_LONG)
            MPI_Type_free(&both[i]->type);
        free(both[i]->indices);
    }
    return o;
}

static void check_fetched(struct operation *o)
{
    for (int i = 0; i < o->capacity; i++)
        CHECK_EQ(o->fetched[i], o->expected[i]);
    /* The application owns the buffers again. */
    memset(o->operands, 0xff, o->capacity * sizeof(long));
    free(o->operands), free(o->fetched), free(o->expected);
}

static void run_epoch(struct window *w, uint64_t *seed, enum sync sync, MPI_Group all)
{
    struct operation operations[3];
    if (sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    if (sync == POST_START)
        MPI_Win_post(all, 0, w->win), MPI_Win_start(all, 0, w->win);
    if (sync == LOCK_ALL)
        MPI_Win_lock_all(0, w->win);
    for (int rank = 0; rank < world_size; rank++) {
        if (sync == LOCK)
            MPI_Win_lock(random_below(seed, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, rank, 0,
                         w->win);
        for (int remaining = sync >= LOCK ? 3 : 0; remaining > 0; remaining--) {
            int by_request = random_below(seed, 2);
            struct operation o = issue_operation(w, seed, rank, by_request);
            by_request ? MPI_Wait(&o.request, MPI_STATUS_IGNORE) : MPI_Win_flush_local(rank, w->win);
            check_fetched(&o);
            remaining % 2 ? MPI_Win_flush(rank, w->win) : MPI_Win_flush_all(w->win);
        }
        operations[rank] = issue_operation(w, seed, rank, 0);
        if (sync == LOCK)
            MPI_Win_unlock(rank, w->win);
    }
    if (sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    if (sync == POST_START)
        MPI_Win_complete(w->win), MPI_Win_wait(w->win);
    if (sync == LOCK_ALL)
        MPI_Win_unlock_all(w->win);
    for (int rank = 0; rank < world_size; rank++)
        check_fetched(&operations[rank]);
}

/* Each origin's model of its slices equals the targets' memory. */
static void check_memory(struct window *w)
{
    static long expected[3][SLICE];
    MPI_Alltoall(model, SLICE, MPI_LONG, expected, SLICE, MPI_LONG, MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, w->win);
    CHECK_THAT(!memcmp(w->local, expected, world_size * sizeof expected[0]), "flavor %d",
               w->flavor);
    MPI_Win_unlock(world_rank, w->win);
}

int main(void)
{
    start_test();
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    uint64_t seed = 6 + world_rank;
    for (int flavor = 0; flavor < FLAVOR_COUNT; flavor++) {
        struct window w = open_window(flavor, world_size * SLICE);
        memset(model, 0, sizeof model);
        for (int epoch = 0; epoch < EPOCH_COUNT; epoch++) {
            run_epoch(&w, &seed, epoch % SYNC_COUNT, all);
            /* A window cannot be locked while it is exposed. */
            MPI_Barrier(MPI_COMM_WORLD);
        }
        check_memory(&w);
        close_window(&w);
    }
    MPI_Group_free(&all);
    return finish_test();
}

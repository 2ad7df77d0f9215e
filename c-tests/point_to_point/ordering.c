/* Under seeded random traffic of mixed sizes, shapes and modes, with wildcards and probes, each
 * receive gets the earliest message that it may.
 *
 * ranks: 1 2 3 6
 * variant:
 * variant: FERRY_EAGER_LIMIT=100 FERRY_SHM_SINGLE_COPY=always
 *   ranks: 2 3
 * variant: FERRY_EAGER_LIMIT=1M FERRY_EAGER_CAP=1 FERRY_SHM_SINGLE_COPY=never
 *   ranks: 2 3
 */
#include "message.h"

enum {
    EPOCH_COUNT = 8,
    SENDS = 120,
    TAG_COUNT = 3,
    COMMS = 2,
    BATCH = 10,
    MAX_RANK_COUNT = 8,
    SIZE_BITS = 18
};

struct envelope {
    int source, tag, comm;
};

/* Every rank draws the same plan, so a receiver knows which messages are in flight. */
static struct planned {
    struct envelope envelope;
    int destination, bytes, received;
    uint64_t seed;
} plan[MAX_RANK_COUNT * SENDS];

static MPI_Comm comms[COMMS];
static uint64_t shared_random = 1, local_random;

static int envelopes_overlap(struct envelope a, struct envelope b)
{
    return a.comm == b.comm && (a.tag == b.tag || a.tag == MPI_ANY_TAG || b.tag == MPI_ANY_TAG) &&
           (a.source == b.source || a.source == MPI_ANY_SOURCE || b.source == MPI_ANY_SOURCE);
}

/* Counts the messages pending for this rank that match `pattern`, and finds the earliest. */
static int count_pending(struct envelope pattern, struct planned **earliest)
{
    int pending = 0;
    for (int i = world_size * SENDS - 1; i >= 0; i--)
        if (plan[i].destination == world_rank && !plan[i].received &&
            envelopes_overlap(plan[i].envelope, pattern)) {
            *earliest = &plan[i];
            pending++;
        }
    return pending;
}

static struct envelope draw_pattern(void)
{
    int source = random_below(&local_random, world_size),
        tag = random_below(&local_random, TAG_COUNT);
    return (struct envelope){random_below(&local_random, 3) ? source : MPI_ANY_SOURCE,
                             random_below(&local_random, 3) ? tag : MPI_ANY_TAG,
                             random_below(&local_random, COMMS)};
}

struct batch {
    int length;
    struct envelope patterns[BATCH];
    struct message messages[BATCH];
    MPI_Request requests[BATCH];
};

/* Posts only receives that have a message left, whatever the earlier ones of the batch match. */
static void post_batch(struct batch *batch, int may_block)
{
    batch->length = 0;
    for (int attempt = 0; attempt < BATCH; attempt++) {
        struct envelope pattern = draw_pattern();
        struct planned *unused;
        int overlap_count = 0, i = batch->length;
        for (int j = 0; j < i; j++)
            overlap_count += envelopes_overlap(batch->patterns[j], pattern);
        if (count_pending(pattern, &unused) <= overlap_count)
            continue;
        batch->patterns[batch->length++] = pattern;
        struct message in = batch->messages[i] =
            create_empty_message(1 << SIZE_BITS, random_below(&local_random, 2));
        if (may_block && !random_below(&local_random, 4)) {
            MPI_Message matched;
            MPI_Mprobe(pattern.source, pattern.tag, comms[pattern.comm], &matched,
                       MPI_STATUS_IGNORE);
            MPI_Imrecv(BUFFER(in), &matched, &batch->requests[i]);
        } else {
            MPI_Irecv(BUFFER(in), pattern.source, pattern.tag, comms[pattern.comm],
                      &batch->requests[i]);
        }
    }
}

static int finish_batch(struct batch *batch)
{
    MPI_Status statuses[BATCH];
    MPI_Waitall(batch->length, batch->requests, statuses);
    for (int i = 0; i < batch->length; i++) {
        struct envelope pattern = batch->patterns[i];
        struct planned *pending = NULL;
        if (pattern.source == MPI_ANY_SOURCE)
            pattern.source = statuses[i].MPI_SOURCE;
        CHECK(count_pending(pattern, &pending) > 0);
        CHECK_STATUS(statuses[i], pending->envelope.source, pending->envelope.tag, pending->bytes);
        CHECK_PAYLOAD(batch->messages[i], pending->bytes, pending->seed);
        pending->received = 1;
        free_message(batch->messages[i]);
    }
    return batch->length;
}

static void run_epoch(void)
{
    struct message out[SENDS];
    MPI_Request sends[SENDS];
    struct batch batch;
    int pending = 0;
    for (int i = 0; i < world_size * SENDS; i++) {
        struct envelope envelope = {i / SENDS, random_below(&shared_random, TAG_COUNT),
                                    random_below(&shared_random, COMMS)};
        int bytes = random_below(&shared_random, 2 << random_below(&shared_random, SIZE_BITS));
        plan[i] = (struct planned){envelope, random_below(&shared_random, world_size), bytes, 0,
                                   random_next(&shared_random)};
        pending += plan[i].destination == world_rank;
    }
    post_batch(&batch, 0);
    for (int i = 0; i < SENDS; i++) {
        struct planned *local = &plan[world_rank * SENDS + i];
        out[i] = create_filled_message(local->bytes, random_below(&local_random, 2), local->seed);
        (random_below(&local_random, 5) ? MPI_Isend : MPI_Issend)(
            BUFFER(out[i]), local->destination, local->envelope.tag, comms[local->envelope.comm],
            &sends[i]);
    }
    while ((pending -= finish_batch(&batch)) > 0)
        post_batch(&batch, 1);
    MPI_Waitall(SENDS, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < SENDS; i++)
        free_message(out[i]);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    start_test();
    local_random = 1000 + world_rank;
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (int epoch = 0; epoch < EPOCH_COUNT; epoch++)
        run_epoch();
    MPI_Comm_free(&comms[1]);
    return finish_test();
}

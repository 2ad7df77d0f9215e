/* Random checked traffic for the given seconds: nothing is lost, reordered or corrupt, and memory
 * and descriptors stay flat. "make soak" runs it for longer.
 *
 * ranks: 3
 * abi: standard
 * portable: no
 * output: soaked
 * variant: -- 2
 * variant: FERRY_TRANSPORTS=tcp -- 2
 */
#include "message.h"
#include "out_of_band.h"

#include <dirent.h>
#include <malloc.h>

enum {
    MAX_MESSAGE_COUNT = 48,
    MAX_SIZE_BITS = 20,
    TAG_COUNT = 3,
    ROUNDS_PER_SAMPLE = 16,
    WINDOW_BYTES = 4096
};

/* The allowed growth over the peak of the early rounds. Pools follow the largest burst. */
enum { HEAP_SLACK_KB = 2048, RESIDENT_SLACK_KB = 16384 };

struct transfer {
    int from, to, tag, bytes, is_synchronous;
    enum shape sent, received;
    uint64_t seed;
};

struct memory_usage {
    long heap, resident;
};

static long messages, total_bytes;

static struct transfer plan_transfer(uint64_t *random)
{
    struct transfer transfer;
    transfer.from = random_below(random, world_size);
    transfer.to = random_below(random, world_size);
    transfer.tag = random_below(random, TAG_COUNT);
    transfer.bytes = random_below(random, 1 << random_below(random, MAX_SIZE_BITS + 1));
    transfer.is_synchronous = random_below(random, 8) == 0;
    transfer.sent = random_below(random, 4) ? CONTIGUOUS : STRIDED;
    transfer.received = random_below(random, 4) ? CONTIGUOUS : STRIDED;
    transfer.seed = random_next(random);
    return transfer;
}

/* Receives are posted in the order of their sends, so an overtaking message has the wrong seed. */
static void exchange_messages(MPI_Comm comm, uint64_t *random)
{
    struct transfer transfers[MAX_MESSAGE_COUNT];
    struct message out[MAX_MESSAGE_COUNT], in[MAX_MESSAGE_COUNT];
    MPI_Request sends[MAX_MESSAGE_COUNT], receives[MAX_MESSAGE_COUNT];
    int count = 1 + random_below(random, MAX_MESSAGE_COUNT),
        early = random_below(random, count + 1);
    for (int i = 0; i < count; i++)
        transfers[i] = plan_transfer(random);

    for (int is_late = 0; is_late < 2; is_late++) {
        for (int i = is_late ? early : 0; i < (is_late ? count : early); i++) {
            struct transfer *t = &transfers[i];
            if (t->to != world_rank)
                continue;
            in[i] = create_empty_message(t->bytes, t->received);
            MPI_Irecv(BUFFER(in[i]), t->from, i % 5 ? t->tag : MPI_ANY_TAG, comm, &receives[i]);
        }
        for (int i = 0; i < count && !is_late; i++) {
            struct transfer *t = &transfers[i];
            if (t->from != world_rank)
                continue;
            out[i] = create_filled_message(t->bytes, t->sent, t->seed);
            (t->is_synchronous ? MPI_Issend : MPI_Isend)(BUFFER(out[i]), t->to, t->tag, comm, &sends[i]);
        }
    }

    for (int i = 0; i < count; i++) {
        struct transfer *t = &transfers[i];
        if (t->to == world_rank) {
            MPI_Status status;
            MPI_Wait(&receives[i], &status);
            CHECK_STATUS(status, t->from, t->tag, t->bytes);
            CHECK_PAYLOAD(in[i], t->bytes, t->seed);
            free_message(in[i]);
        }
        if (t->from == world_rank) {
            MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
            free_message(out[i]);
        }
        messages++;
        total_bytes += t->bytes;
    }
}

static void broadcast_message(MPI_Comm comm, uint64_t *random)
{
    struct transfer t = plan_transfer(random);
    struct message message = t.from == world_rank ? create_filled_message(t.bytes, t.sent, t.seed)
                                                  : create_empty_message(t.bytes, t.received);
    MPI_Bcast(BUFFER(message), t.from, comm);
    CHECK_PAYLOAD(message, t.bytes, t.seed);
    free_message(message);
}

static void put_to_next(MPI_Comm comm, uint64_t seed)
{
    char *memory, bytes[WINDOW_BYTES];
    int next = (world_rank + 1) % world_size;
    MPI_Win window;
    MPI_Win_allocate(WINDOW_BYTES, 1, MPI_INFO_NULL, comm, &memory, &window);
    fill_pattern(bytes, WINDOW_BYTES, seed + next);
    MPI_Win_fence(0, window);
    MPI_Put(bytes, WINDOW_BYTES, MPI_BYTE, next, 0, WINDOW_BYTES, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK_PATTERN(memory, WINDOW_BYTES, seed + world_rank);
    MPI_Win_free(&window);
}

static void run_round(long round)
{
    uint64_t random = round;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    exchange_messages(comm, &random);
    broadcast_message(comm, &random);
    if (round % 4 == 0)
        put_to_next(comm, round);
    MPI_Comm_free(&comm);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void update_peak(struct memory_usage *peak)
{
    struct mallinfo2 info = mallinfo2();
    long heap = (info.uordblks + info.hblkhd) >> 10, resident = get_resident_kilobytes();
    peak->heap = heap > peak->heap ? heap : peak->heap;
    peak->resident = resident > peak->resident ? resident : peak->resident;
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    double seconds = atof(argv[1]), start = MPI_Wtime(), elapsed = 0;
    int *words = allocate(2 * world_size * sizeof *words), baseline_descriptors = 0;
    /* Opens every connection. */
    for (int peer = 0; peer < world_size; peer++)
        MPI_Gather(words, 1, MPI_INT, words + world_size, 1, MPI_INT, peer, MPI_COMM_WORLD);

    struct memory_usage early = {0}, late = {0};
    long round = 0;
    while (elapsed < seconds || !late.heap) {
        for (int i = 0; i < ROUNDS_PER_SAMPLE; i++)
            run_round(round++);
        int is_early = elapsed < seconds / 3;
        update_peak(is_early ? &early : &late);
        baseline_descriptors = is_early ? count_descriptors() : baseline_descriptors;
        elapsed = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    printf(
        "rank %d soaked %ld rounds, %ld messages, %ld MB; heap %ld then %ld kB, resident %ld then "
        "%ld kB, descriptors %d then %d\n",
        world_rank, round, messages, total_bytes >> 20, early.heap, late.heap, early.resident,
        late.resident, baseline_descriptors, count_descriptors());
    CHECK(late.heap <= early.heap + HEAP_SLACK_KB);
    CHECK(late.resident <= early.resident + RESIDENT_SLACK_KB);
    CHECK(count_descriptors() <= baseline_descriptors);
    free(words);
    return finish_test();
}

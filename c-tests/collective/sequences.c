/* Random sequences of collectives whose sizes cross the limits of the steps in shared memory, on
 * more communicators than a node has segments for. Rooted calls let ranks run ahead of each other.
 *
 * portable: no
 * transports: default
 * abi: standard
 * variant:
 *   ranks: 2 3
 * variant: FERRY_OVERSUBSCRIBED=no
 *   ranks: 5
 * variant: FERRY_OVERSUBSCRIBED=no -- short
 *   ranks: 35
 */
#include "check.h"

enum call { BCAST, GATHER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, IN_PLACE_ALLTOALL,
            IN_PLACE_ALLTOALLV, REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, BARRIER, CALL_COUNT };
enum { MAX_RANK_COUNT = 35, MAX_COUNT = 70001, COMM_COUNT = 20 };

static const int COUNTS[] = {0, 1, 10, 26, 27, 250, 251, 257, 1025, 8192, 8193, 33000, MAX_COUNT};
enum { SHORT_COUNT_COUNT = 6 };

static int *send_buffer, *receive_buffer;
static uint32_t random_state = 1;

/* The same sequence on all ranks. */
static int draw_below(int limit)
{
    random_state = random_state * 1664525 + 1013904223;
    return (int)((random_state >> 8) % (uint32_t)limit);
}

static int get_value(int seed, int from, int to, int index)
{
    return seed + from * 1009 + to * 31 + index;
}

static void write_block(int *block, int count, int seed, int to)
{
    for (int i = 0; i < count; i++)
        block[i] = get_value(seed, world_rank, to, i);
}

static void check_block(const int *block, int count, int seed, int from, int to)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(block[i], get_value(seed, from, to, i));
}

static void check_sums(int count, int seed, int rank_count, int first_index)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(receive_buffer[i], rank_count * (seed + first_index + i) +
                                        1009 * rank_count * (rank_count - 1) / 2);
}

/* A quarter of the pairs exchange nothing. */
static int get_uneven_count(int count, int seed, int from, int to)
{
    return count * ((seed + from * 3 + to) % 4) / 3;
}

#define RUN(blocking, nonblocking, ...)                                                            \
    do {                                                                                           \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        is_blocking ? blocking(__VA_ARGS__) : nonblocking(__VA_ARGS__, &request);                  \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                     \
    } while (0)

static void run_call(MPI_Comm comm, enum call call, int count, int is_blocking)
{
    int seed = draw_below(100000), root = draw_below(world_size), is_root = root == world_rank;
    int send_counts[MAX_RANK_COUNT], receive_counts[MAX_RANK_COUNT], offsets[MAX_RANK_COUNT];
    int own = world_rank, total = 0, first_index = 0;
    for (int peer = 0; peer < world_size; peer++) {
        int is_per_peer = call == SCATTERV || (call >= ALLTOALL && call <= IN_PLACE_ALLTOALLV);
        offsets[peer] = peer * count;
        send_counts[peer] = get_uneven_count(count, seed, own, is_per_peer ? peer : 0);
        receive_counts[peer] = get_uneven_count(count, seed, peer, is_per_peer ? own : 0);
        if (is_per_peer)
            write_block(send_buffer + offsets[peer], count, seed, peer);
        else if (peer == 0)
            write_block(send_buffer, count, seed, 0);
        first_index += peer < own ? receive_counts[peer] : 0;
        total += receive_counts[peer];
    }
    int *in = send_buffer, *out = receive_buffer;
    switch (call) {
    case BCAST:
        RUN(MPI_Bcast, MPI_Ibcast, in, count, MPI_INT, root, comm);
        check_block(in, count, seed, root, 0);
        break;
    case GATHER:
        RUN(MPI_Gather, MPI_Igather, in, count, MPI_INT, out, count, MPI_INT, root, comm);
        for (int peer = 0; peer < world_size && is_root; peer++)
            check_block(out + offsets[peer], count, seed, peer, 0);
        break;
    case SCATTERV:
        RUN(MPI_Scatterv, MPI_Iscatterv, in, send_counts, offsets, MPI_INT, out,
            receive_counts[root], MPI_INT, root, comm);
        check_block(out, receive_counts[root], seed, root, own);
        break;
    case ALLGATHER:
        RUN(MPI_Allgather, MPI_Iallgather, in, count, MPI_INT, out, count, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(out + offsets[peer], count, seed, peer, 0);
        break;
    case ALLGATHERV:
        RUN(MPI_Allgatherv, MPI_Iallgatherv, in, receive_counts[own], MPI_INT, out, receive_counts,
            offsets, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(out + offsets[peer], receive_counts[peer], seed, peer, 0);
        break;
    case ALLTOALL:
        RUN(MPI_Alltoall, MPI_Ialltoall, in, count, MPI_INT, out, count, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(out + offsets[peer], count, seed, peer, own);
        break;
    case ALLTOALLV:
        RUN(MPI_Alltoallv, MPI_Ialltoallv, in, send_counts, offsets, MPI_INT, out, receive_counts,
            offsets, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(out + offsets[peer], receive_counts[peer], seed, peer, own);
        break;
    case IN_PLACE_ALLTOALL:
        RUN(MPI_Alltoall, MPI_Ialltoall, MPI_IN_PLACE, 0, MPI_INT, in, count, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(in + offsets[peer], count, seed, peer, own);
        break;
    case IN_PLACE_ALLTOALLV:
        /* The root exchanges the most, so alone it would take more steps than the others. */
        for (int peer = 0; peer < world_size; peer++)
            receive_counts[peer] = is_root || peer == root ? count : count / 5 * ((own + peer) % 2);
        RUN(MPI_Alltoallv, MPI_Ialltoallv, MPI_IN_PLACE, NULL, NULL, MPI_INT, in, receive_counts,
            offsets, MPI_INT, comm);
        for (int peer = 0; peer < world_size; peer++)
            check_block(in + offsets[peer], receive_counts[peer], seed, peer, own);
        break;
    case REDUCE:
        RUN(MPI_Reduce, MPI_Ireduce, in, out, count, MPI_INT, MPI_SUM, root, comm);
        check_sums(is_root ? count : 0, seed, world_size, 0);
        break;
    case ALLREDUCE:
        write_block(out, count, seed, 0);
        RUN(MPI_Allreduce, MPI_Iallreduce, seed % 2 ? MPI_IN_PLACE : in, out, count, MPI_INT,
            MPI_SUM, comm);
        check_sums(count, seed, world_size, 0);
        break;
    case REDUCE_SCATTER:
        write_block(in, total, seed, 0);
        RUN(MPI_Reduce_scatter, MPI_Ireduce_scatter, in, out, receive_counts, MPI_INT, MPI_SUM,
            comm);
        check_sums(receive_counts[own], seed, world_size, first_index);
        break;
    case SCAN:
        RUN(MPI_Scan, MPI_Iscan, in, out, count, MPI_INT, MPI_SUM, comm);
        check_sums(count, seed, own + 1, 0);
        break;
    default:
        RUN(MPI_Barrier, MPI_Ibarrier, comm);
    }
}

/* Rank 1 enters these calls only after rank 0, which only sends in them, has left them all. */
static void test_stalled_reader(enum call call, int count)
{
    enum { ROUND_COUNT = 100 };
    MPI_Comm comm = MPI_COMM_WORLD;
    if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    for (int seed = 0; seed < ROUND_COUNT; seed++) {
        write_block(send_buffer, count, seed, 0);
        if (call == BCAST) {
            MPI_Bcast(send_buffer, count, MPI_INT, 0, comm);
            check_block(send_buffer, count, seed, 0, 0);
            continue;
        }
        MPI_Gather(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, 1, comm);
        for (int peer = 0; peer < world_size && world_rank == 1; peer++)
            check_block(receive_buffer + peer * count, count, seed, peer, 0);
    }
    if (world_rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
}

/* An error leaves the ranks in step, even if their lengths would select different algorithms. */
static void test_length_mismatch(int other_count)
{
    int count = world_rank == 1 ? 2 : other_count;
    int code = MPI_Bcast(send_buffer, count, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK_CLASS(code, world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK(MPI_Allreduce(send_buffer, receive_buffer, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD) !=
          MPI_SUCCESS);
    CHECK(MPI_Reduce_scatter_block(send_buffer, receive_buffer, count, MPI_INT, MPI_SUM,
                                   MPI_COMM_WORLD) != MPI_SUCCESS);
    code = MPI_Alltoall(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, MPI_COMM_WORLD);
    CHECK_CLASS(code, world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    code = MPI_Allgather(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, MPI_COMM_WORLD);
    CHECK_CLASS(code, world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    code = MPI_Gather(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, 1, MPI_COMM_WORLD);
    CHECK_CLASS(code, world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (other_count < MAX_COUNT) {
        code = MPI_Scan(send_buffer, receive_buffer, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(code == MPI_SUCCESS, world_rank == 0);
    }
    run_call(MPI_COMM_WORLD, ALLREDUCE, 10, 1);
}

/* The ranks start in descending order, so each leader finds the blocks of its subtree. */
static void test_late_leaders(int count, int root)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request request;
    write_block(send_buffer, count, root, 0);
    if (world_rank + 1 < world_size)
        MPI_Recv(NULL, 0, MPI_INT, world_rank + 1, 0, comm, MPI_STATUS_IGNORE);
    if (root < 0)
        MPI_Iallgather(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, comm, &request);
    else
        MPI_Igather(send_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, root, comm, &request);
    if (world_rank > 0)
        MPI_Send(NULL, 0, MPI_INT, world_rank - 1, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int peer = 0; peer < world_size && (root < 0 || root == world_rank); peer++)
        check_block(receive_buffer + peer * count, count, root, peer, 0);
    MPI_Barrier(comm);
}

int main(int argc, char **argv)
{
    start_test();
    (void)argv;
    int is_short = argc > 1;
    size_t bytes = sizeof(int) * MAX_COUNT * world_size;
    send_buffer = malloc(bytes), receive_buffer = malloc(bytes);

    for (int index = 0; index < (is_short ? SHORT_COUNT_COUNT + 3 : LENGTH(COUNTS)); index++)
        for (enum call call = 0; call < CALL_COUNT; call++)
            run_call(MPI_COMM_WORLD, call, COUNTS[index], (index + call) % 3 != 0);

    /* Nothing here synchronizes, so slots are reused as soon as they are released. */
    for (int round = 0; round < (is_short ? 40 : 300); round++)
        run_call(MPI_COMM_WORLD, round < 200 ? REDUCE : BCAST, COUNTS[draw_below(4)], 1);

    /* The second generation gets the memory of the first. */
    for (int generation = 0; generation < 2 && !is_short; generation++) {
        MPI_Comm comms[COMM_COUNT];
        for (int i = 0; i < COMM_COUNT; i++)
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        for (int round = 0; round < 14 * COMM_COUNT; round++) {
            enum call call = draw_below(CALL_COUNT);
            run_call(comms[round % COMM_COUNT], call, COUNTS[draw_below(SHORT_COUNT_COUNT)], 1);
        }
        for (int i = 0; i < COMM_COUNT; i++)
            MPI_Comm_free(&comms[i]);
    }

    for (int count = 1; count <= 500 && !is_short; count *= 500) {
        test_stalled_reader(BCAST, count);
        test_stalled_reader(GATHER, count);
    }

    for (int count = 1; count <= 4; count++)
        for (int root = -1; root < 2; root++)
            test_late_leaders(count, root);

    set_errors_return();
    test_length_mismatch(3);
    if (world_size > 2)
        test_length_mismatch(is_short ? 200 : MAX_COUNT);
    free(send_buffer), free(receive_buffer);
    return finish_test();
}

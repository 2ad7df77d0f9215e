/* Broadcast and the gather, scatter and all-to-all families, in every form, in place or not, with
 * different datatypes on the two sides, on intra- and intercommunicators.
 *
 * variant:
 *   ranks: 1 2 3 4 5 6 7 8 9
 * variant: FERRY_OVERSUBSCRIBED=no
 *   abi: standard
 *   ranks: 3 4 7
 * variant: FERRY_EAGER_LIMIT=0
 *   ranks: 2 5
 * variant: FERRY_TRANSPORTS=tcp
 *   abi: standard
 *   ranks: 3
 * variant: -- large-communicator
 *   abi: standard
 *   ranks: 70
 *   timeout: 600
 *   slow: yes
 */
#include "blocks.h"

enum call { BCAST, SCATTER, SCATTERV, GATHER, GATHERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV,
            ALLTOALLW, CALL_COUNT };

static enum call call;
static int base_pairs, in_place;

static int is_from_root(void) { return call <= SCATTERV; }
static int is_to_root(void) { return call == GATHER || call == GATHERV; }
static int has_block_per_peer(void)
{
    return call == SCATTER || call == SCATTERV || call >= ALLTOALL;
}

static enum placement get_placement(void)
{
    int is_v = call == SCATTERV || call == GATHERV || call == ALLGATHERV || call == ALLTOALLV;
    return call == ALLTOALLW ? MIXED : is_v ? SCATTERED : EVEN;
}

/* The pair count from world rank `from` to `to`. With MPI_IN_PLACE it must be symmetric. */
static int get_pair_count(int from, int to)
{
    if (get_placement() == EVEN)
        return base_pairs;
    return base_pairs * ((from * (in_place ? 1 : 2) + (has_block_per_peer() ? to : 0) + 1) % 3);
}

static uint64_t get_seed(int from, int to, int round)
{
    return (from * MAX_RANK_COUNT + (has_block_per_peer() ? to : 0)) * 2 + round;
}

#define MOVE(blocking, nonblocking, ...) COLLECTIVE(blocking, nonblocking, __VA_ARGS__, comm); break

static void run_call(struct blocks *out, struct blocks *in, struct root root, MPI_Comm comm)
{
    void *from =
        in_place && !is_from_root() && (root.is_local || !is_to_root()) ? MPI_IN_PLACE : out->data;
    void *to = in_place && is_from_root() && root.is_local ? MPI_IN_PLACE : in->data;
    struct blocks *bcast_blocks = root.is_local ? out : in;
    switch (call) {
    case BCAST: MOVE(MPI_Bcast, MPI_Ibcast, bcast_blocks->data, ONE(*bcast_blocks), root.argument);
    case SCATTER: MOVE(MPI_Scatter, MPI_Iscatter, from, ONE(*out), to, ONE(*in), root.argument);
    case SCATTERV: MOVE(MPI_Scatterv, MPI_Iscatterv, from, EACH(*out), to, ONE(*in), root.argument);
    case GATHER: MOVE(MPI_Gather, MPI_Igather, from, ONE(*out), to, ONE(*in), root.argument);
    case GATHERV: MOVE(MPI_Gatherv, MPI_Igatherv, from, ONE(*out), to, EACH(*in), root.argument);
    case ALLGATHER: MOVE(MPI_Allgather, MPI_Iallgather, from, ONE(*out), to, ONE(*in));
    case ALLGATHERV: MOVE(MPI_Allgatherv, MPI_Iallgatherv, from, ONE(*out), to, EACH(*in));
    case ALLTOALL: MOVE(MPI_Alltoall, MPI_Ialltoall, from, ONE(*out), to, ONE(*in));
    case ALLTOALLV: MOVE(MPI_Alltoallv, MPI_Ialltoallv, from, EACH(*out), to, EACH(*in));
    default:
        MOVE(MPI_Alltoallw, MPI_Ialltoallw, from, TYPED(*out, byte_offsets), to,
             TYPED(*in, byte_offsets));
    }
}

static void check_call(const struct test_comm *test_comm, struct root root, enum layout out_layout,
                       enum layout in_layout)
{
    int sends = is_from_root() ? root.is_local : !is_to_root() || root.is_peer;
    int receives = is_to_root() ? root.is_local : !is_from_root() || root.is_peer;
    if (is_from_root() && root.is_local && (in_place || call == BCAST))
        receives = 0;
    int out_blocks = !sends ? 0 : has_block_per_peer() ? test_comm->peers : 1;
    int in_blocks = !receives ? 0 : is_from_root() ? 1 : test_comm->peers;
    const int *sources = is_from_root() ? &root.world_rank : test_comm->peer;

    struct blocks out = {0}, in = {0};
    for (int i = 0; i < out_blocks; i++)
        out.pairs[i] = get_pair_count(world_rank, test_comm->peer[i]);
    for (int i = 0; i < in_blocks; i++)
        in.pairs[i] = get_pair_count(sources[i], world_rank);
    lay_out_blocks(&out, out_blocks, has_block_per_peer() ? get_placement() : EVEN, out_layout);
    lay_out_blocks(&in, in_blocks, is_from_root() ? EVEN : get_placement(), in_layout);

    for (int round = 0; has_next_round(round); round++) {
        clear_blocks(&out, 1 + world_rank);
        clear_blocks(&in, 101 + world_rank);
        for (int i = 0; i < out_blocks; i++) {
            uint64_t seed = get_seed(world_rank, test_comm->peer[i], round);
            write_block(&out, out.data, i, seed);
            write_block(&out, out.expected, i, seed);
            if (in_place && receives && !is_from_root())
                write_block(&in, in.data, has_block_per_peer() ? i : test_comm->rank, seed);
        }
        for (int i = 0; i < in_blocks; i++)
            write_block(&in, in.expected, i, get_seed(sources[i], world_rank, round));
        run_call(&out, &in, root, test_comm->comm);
        CHECK_THAT(find_first_mismatch(&in) < 0 && find_first_mismatch(&out) < 0,
                   "call %d, form %d, %d pairs, in place %d, inter %d, %d peers, root %d, layouts "
                   "%d to %d: wrong at %d received, %d sent",
                   call, form, base_pairs, in_place, test_comm->is_inter, test_comm->peers,
                   root.world_rank, out_layout, in_layout, find_first_mismatch(&in),
                   find_first_mismatch(&out));
    }
    free_blocks(&out);
    free_blocks(&in);
}

static void check_comm(const struct test_comm *test_comm)
{
    const int sizes[] = {0, 1, 5, 300, 9000 / world_size + 1, 150000 / world_size / world_size + 9000};
    const int short_sizes[] = {0, 1, 5, 37};
    uint64_t shared_random = 1, local_random = 2 + world_rank;
    for (call = BCAST; call < CALL_COUNT; call++)
        for (form = BLOCKING; form < FORM_COUNT; form++)
            for (in_place = 0; in_place <= (call != BCAST && !test_comm->is_inter); in_place++)
                for (int i = 0; i < (is_short_run ? LENGTH(short_sizes) : LENGTH(sizes)); i++) {
                    if (call != BCAST && !is_form_selected(call + in_place + i))
                        continue;
                    base_pairs = is_short_run ? short_sizes[i] : sizes[i];
                    check_call(test_comm, choose_root(test_comm, random_next(&shared_random)),
                               random_below(&local_random, LAYOUT_COUNT),
                               random_below(&local_random, LAYOUT_COUNT));
                }
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);
    start_test();
    create_layouts();
    for_each_test_comm(check_comm);
    return finish_test();
}

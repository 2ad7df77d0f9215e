/* A send of the eager limit returns while its receiver is outside MPI, even on the first send to
 * that peer, and one byte more waits for the match. One rank sends to itself. The argument is the
 * limit.
 *
 * portable: no
 * variant: -- 4096 or-more
 * variant: -- 131072 or-more
 *   ranks: alone 1
 * variant: FERRY_EAGER_LIMIT=0 -- 0
 *   ranks: 1 2
 * variant: FERRY_EAGER_LIMIT=7 -- 7
 *   ranks: 1 2
 * variant: FERRY_EAGER_LIMIT=64k -- 65536
 *   ranks: 1 2 8
 * variant: FERRY_EAGER_LIMIT=10M -- 10485760
 *   ranks: 1 2 8
 * variant: FERRY_SHM_EAGER_LIMIT=5001 FERRY_SELF_EAGER_LIMIT=9 -- 5001
 *   transports: default
 * variant: FERRY_SHM_EAGER_LIMIT=9 FERRY_SELF_EAGER_LIMIT=5002 -- 5002
 *   ranks: alone 1
 * variant: --mca btl_self_eager_limit 5003 -- 5003
 *   ranks: 1
 * variant: --mca btl_sm_eager_limit 5004 -- 5004
 *   transports: default
 * variant: --mca btl_vader_eager_limit 5005 -- 5005
 *   transports: default
 * variant: OMPI_MCA_btl_self_eager_limit=5006 -- 5006
 *   ranks: 1
 * variant: OMPI_MCA_btl_sm_eager_limit=5007 -- 5007
 *   transports: default
 * variant: -env I_MPI_EAGER_THRESHOLD 5008 -- 5008
 * variant: -env I_MPI_INTRANODE_EAGER_THRESHOLD 5009 -- 5009
 *   transports: default
 * variant: FERRY_TRANSPORTS=tcp FERRY_TCP_EAGER_LIMIT=300k -- 307200
 * variant: --mca btl self,tcp --mca btl_tcp_eager_limit 5010 -- 5010
 */
#include "message.h"
#include "out_of_band.h"

static int receiver;

static void test_eager_send(int bytes, enum shape shape, int tag)
{
    if (world_rank == 0) {
        send_pattern(bytes, shape, receiver, tag);
        set_flag("sent");
    }
    if (world_rank == receiver) {
        wait_and_clear_flag("sent");
        receive_pattern(bytes, CONTIGUOUS, 0, tag);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_rendezvous_send(int bytes, enum shape shape, int tag)
{
    struct message out = create_filled_message(world_rank == 0 ? bytes : 0, shape, tag);
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 0)
        MPI_Isend(BUFFER(out), receiver, tag, MPI_COMM_WORLD, &request);
    if (world_rank == receiver)
        MPI_Probe(0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(world_rank != 0 || !is_complete(request));
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == receiver)
        receive_pattern(bytes, CONTIGUOUS, 0, tag);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free_message(out);
}

static void test_blocking_rendezvous_send(int bytes, int tag)
{
    if (world_rank == 0) {
        send_pattern(bytes, CONTIGUOUS, receiver, tag);
        CHECK(is_flag_set("receiving"));
    } else if (world_rank == receiver) {
        MPI_Probe(0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sleep_ms(10);
        set_flag("receiving");
        receive_pattern(bytes, CONTIGUOUS, 0, tag);
    }
}

int main(int argc, char **argv)
{
    start_test();
    int limit = atoi(argv[1]);
    receiver = world_size - 1;
    test_eager_send(limit, CONTIGUOUS, 1);
    test_eager_send(limit, STRIDED, 2);
    if (argc == 2) {
        test_rendezvous_send(limit + 1, CONTIGUOUS, 3);
        test_rendezvous_send(limit + 1, STRIDED, 4);
        if (receiver != 0)
            test_blocking_rendezvous_send(limit + 1, 5);
    }
    return finish_test();
}

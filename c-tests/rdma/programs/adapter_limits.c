/* Dense traffic on an adapter with the limits that the arguments name.
 *
 * no-srq hides the shared receive queue, inline-96 rejects more inline data without setting errno,
 * and a device's name makes that device send no datagram. large adds messages that can be striped.
 */
#include "check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <malloc.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

static char **arguments;

static int has_argument(const char *text)
{
    for (char **argument = arguments; *argument; argument++)
        if (!strcmp(*argument, text))
            return 1;
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    int status = REAL(ibv_query_device)(context, attributes);
    if (has_argument("no-srq"))
        attributes->max_srq = 0;
    return status;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes)
{
    CHECK(!(attributes->srq && has_argument("no-srq")));
    if (has_argument("inline-96") && attributes->cap.max_inline_data > 96)
        return NULL;
    return REAL(ibv_create_qp)(domain, attributes);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *attributes)
{
    if (has_argument(ibv_get_device_name(domain->context->device)))
        return NULL;
    return REAL(ibv_create_ah)(domain, attributes);
}

static int get_seed(int from, int to, int round)
{
    return (round * world_size + from) * world_size + to;
}

static void check_all_to_all(int block_bytes, int round)
{
    char *outgoing = allocate((size_t)world_size * block_bytes);
    char *incoming = allocate((size_t)world_size * block_bytes);
    for (int peer = 0; peer < world_size; peer++)
        fill_pattern(outgoing + peer * block_bytes, block_bytes, get_seed(world_rank, peer, round));
    MPI_Alltoall(outgoing, block_bytes, MPI_BYTE, incoming, block_bytes, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < world_size; peer++)
        CHECK_PATTERN(incoming + peer * block_bytes, block_bytes,
                      get_seed(peer, world_rank, round));
    free(outgoing);
    free(incoming);
}

/* Each round has new pages at the same addresses, so a stale registration on any rail loses data.
 * The pauses outlast the timeout of a rail that does not connect. */
static void check_large_messages(void)
{
    CHECK(mallopt(M_MMAP_THRESHOLD, 128 << 10));
    for (int round = 0; round < 6; round++) {
        check_all_to_all(600001, round);
        sleep(1);
    }
}

/* The other ranks stay outside MPI until the last has its message, which rank 0 sends last. */
static void check_progress_past_computing_ranks(void)
{
    const char *path = "/tmp/adapter_limits_received";
    int value = 7, last = world_size - 1;
    if (world_rank == 0) {
        MPI_Request *requests = allocate(last * sizeof *requests);
        for (int peer = 1; peer <= last; peer++)
            MPI_Isend(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[peer - 1]);
        MPI_Waitall(last, requests, MPI_STATUSES_IGNORE);
        free(requests);
    } else {
        while (world_rank != last && access(path, F_OK) != 0)
            usleep(20000);
        value = 0;
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, 7);
    }
    if (world_rank == last)
        CHECK_EQ(close(creat(path, 0600)), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == last)
        CHECK_EQ(unlink(path), 0);
}

int main(int argc, char **argv)
{
    arguments = argv + (argc > 0);
    start_test();
    check_all_to_all(300, 0);
    check_all_to_all(70001, 0);
    if (has_argument("large"))
        check_large_messages();
    check_progress_past_computing_ranks();
    return finish_test();
}

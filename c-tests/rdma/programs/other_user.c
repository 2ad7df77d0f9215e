/* Another verbs user in the process, as GASNet is, finds a quarter of the memlock limit free. Then
 * it pins the remainder, before any connection exists, and messages still arrive. */
#include "check.h"

#include <infiniband/verbs.h>
#include <sys/resource.h>

enum { BYTES = 1 << 20 };

static size_t pin_remaining_memory(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    CHECK(devices && devices[0]);
    struct ibv_pd *domain = ibv_alloc_pd(ibv_open_device(devices[0]));
    char *memory = aligned_alloc(4096, BYTES);
    size_t pinned = 0;
    for (size_t step = BYTES; step >= 4096; step /= 2)
        while (ibv_reg_mr(domain, memory, step, IBV_ACCESS_LOCAL_WRITE))
            pinned += step;
    return pinned;
}

int main(void)
{
    start_test();
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY);
    CHECK(pin_remaining_memory() >= limit.rlim_cur / 4);

    int peer = 1 - world_rank;
    char *sent = allocate(BYTES), *received = allocate(BYTES);
    fill_pattern(sent, BYTES, world_rank);
    MPI_Sendrecv(sent, BYTES, MPI_BYTE, peer, 0, received, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_PATTERN(received, BYTES, peer);
    return finish_test();
}

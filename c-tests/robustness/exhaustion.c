/* Running out of memory or descriptors ends the job with the cause and a hint.
 *
 * abi: standard
 * portable: no
 * transports: default
 * exit: failure
 * no-output: killed by
 * no-output: a bug in Ferry
 * variant: -- heap
 *   output: out of memory: MPI cannot get
 *   output: ulimit -v
 * variant: -- shared-memory
 *   output: cannot get more shared memory
 *   output: ulimit -v
 * variant: FERRY_TRANSPORTS=tcp -- descriptors 0
 *   output: no descriptor is free: raise `ulimit -n`
 * variant: FERRY_TRANSPORTS=tcp -- descriptors 1
 *   output: no descriptor is free: raise `ulimit -n`
 */
#include "out_of_band.h"

#include <sys/resource.h>

enum { SMALL = 32 << 10, LARGE = 256 << 20 };

static void set_limit(int resource, rlim_t maximum)
{
    CHECK_EQ(setrlimit(resource, &(struct rlimit){maximum, maximum}), 0);
}

int main(int argc, char **argv)
{
    start_test();
    char *data = allocate(LARGE);
    if (argc > 2) {
        if (world_rank == atoi(argv[2]))
            set_limit(RLIMIT_NOFILE, 3);
        MPI_Bcast(data, 1, MPI_BYTE, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (world_rank == 1) {
        sleep(50);
    } else {
        set_limit(RLIMIT_AS, (get_status_kilobytes("VmSize") + 512) << 10);
        if (!strcmp(argv[1], "heap"))
            MPI_Sendrecv_replace(data, LARGE, MPI_BYTE, 1, 0, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(data, SMALL, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    FAIL("no resource was exhausted");
}

/* A rank that has ended its session may exit in any way while the others continue.
 *
 * portable: no
 * abi: standard
 * ranks: 4
 * output: the others finished
 * variant: FERRY_TRANSPORTS=tcp -- _exit
 * variant: FERRY_TRANSPORTS=libfabric -- _exit
 * variant: FERRY_TRANSPORTS=tcp FERRY_LONG_WAIT=0.2 -- atexit
 */
#include "out_of_band.h"

static MPI_Session session;

static void finalize_session(void)
{
    MPI_Session_finalize(&session);
}

static MPI_Comm create_comm(int first_rank, int last_rank)
{
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{first_rank, last_rank, 1}}, &group);
    MPI_Comm_create_from_group(group, "part", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

int main(int argc, char **argv)
{
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    world_rank = atoi(getenv("PMI_RANK"));
    /* Rank 0 communicates only with rank 1, and rank 3 with no rank. */
    if (world_rank < 2) {
        MPI_Comm pair = create_comm(0, 1);
        MPI_Comm_disconnect(&pair);
    }
    if (world_rank == 1 || world_rank == 2) {
        MPI_Comm comm = create_comm(1, 2);
        sleep_ms(world_rank == 2 ? 4000 : 0);
        MPI_Barrier(comm);
        puts("the others finished");
    } else if (!strcmp(argv[argc - 1], "_exit")) {
        finalize_session();
        _exit(0);
    }
    return atexit(finalize_session);
}

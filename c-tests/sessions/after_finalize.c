/* Sessions during and after MPI_Finalize cause no report, however unevenly the ranks leave it.
 *
 * portable: no
 * abi: standard
 * transports: default
 * ranks: 8
 * no-output: deadlock
 * no-output: warning
 * variant: -- beside
 * variant: -- after
 */
#include "out_of_band.h"

#include <signal.h>
#include <sys/wait.h>

static MPI_Session session;
static MPI_Comm comm;

static void open_session(void)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
}

int main(int argc, char **argv)
{
    int is_concurrent = !strcmp(argv[argc - 1], "beside"), sum;
    start_test();
    if (is_concurrent)
        open_session();
    /* Rank 4 is stopped inside MPI_Finalize, which delays some ranks and not others. */
    if (world_rank == 4 && fork() == 0) {
        sleep_ms(200);
        kill(getppid(), SIGSTOP);
        sleep_ms(1500);
        _exit(kill(getppid(), SIGCONT));
    }
    sleep_ms(world_rank == 0 ? 400 : 0);
    finish_test();
    if (!is_concurrent)
        open_session();
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
    wait(NULL);
    return MPI_Session_finalize(&session);
}

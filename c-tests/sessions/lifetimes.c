/* Sessions work alone, before, beside and after the world model, and the launcher distinguishes an
 * application that has finalized its sessions from one that has failed.
 *
 * ranks: 3
 * portable: no
 * variant: -- only
 *   no-output: MPI_Finalize
 * variant: FERRY_TRANSPORTS=tcp -- only
 * variant: -- beside
 * variant: FERRY_TRANSPORTS=tcp -- beside
 * variant: -- after
 *   transports: default
 * variant: -- leaves-open
 *   exit: failure
 *   output: rank 1
 * variant: -- fails-between
 *   exit: 3
 */
#include "check.h"

static MPI_Comm open_session(MPI_Session *session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, set, &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void use_and_close(MPI_Session session, MPI_Comm comm, int size)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, size);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

static void run_session(const char *set, int size)
{
    MPI_Session session;
    MPI_Comm comm = open_session(&session, set);
    use_and_close(session, comm, size);
}

static void check_world(int initialized, int finalized)
{
    int flags[2];
    MPI_Initialized(&flags[0]);
    MPI_Finalized(&flags[1]);
    CHECK(flags[0] == initialized && flags[1] == finalized);
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    int is_after = !strcmp(scenario, "after"), is_concurrent = !strcmp(scenario, "beside");
    if (is_after) {
        start_test();
        finish_test();
    }
    MPI_Session session;
    MPI_Comm comm = open_session(&session, "mpi://WORLD");
    MPI_Comm_rank(comm, &world_rank);
    check_world(is_after, is_after);
    if (is_concurrent) {
        start_test();
        run_session("mpi://WORLD", 3);
        check_world(1, 0);
        finish_test();
    }
    use_and_close(session, comm, 3);
    if (world_rank == 1 && !strcmp(scenario, "leaves-open"))
        return MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (world_rank == 1 && !strcmp(scenario, "fails-between"))
        return 3;
    for (int i = 0; i < world_rank; i++)
        run_session("mpi://SELF", 1);
    run_session("mpi://WORLD", 3);
    check_world(is_after || is_concurrent, is_after || is_concurrent);
    return 0;
}

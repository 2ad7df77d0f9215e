/* A session's process sets, info, error handler and buffer.
 *
 * portable: no
 */
#include "check.h"

static MPI_Session handler_object;
static int error_count;

static void count_error(MPI_Session *session, int *code, ...)
{
    CHECK(*code != MPI_SUCCESS);
    handler_object = *session;
    error_count++;
}

static void check_hint(MPI_Info info, const char *key, const char *expected)
{
    char value[64];
    int capacity = sizeof value, found;
    MPI_Info_get_string(info, key, &capacity, value, &found);
    CHECK(found);
    CHECK_STR(value, expected);
    MPI_Info_free(&info);
}

/* The buffer serves a communicator that descends from the session in several steps. */
static void test_buffered_send(MPI_Session session)
{
    static char buffer[1 << 19], message[1 << 18];
    MPI_Group all, reversed;
    MPI_Comm parent, comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 2, (int[]){1, 0}, &reversed);
    MPI_Comm_create_from_group(reversed, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &parent);
    MPI_Comm_split(parent, 0, 0, &comm);
    MPI_Comm_rank(comm, &world_rank);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    fill_pattern(message, sizeof message, world_rank);
    MPI_Bsend(message, sizeof message, MPI_BYTE, !world_rank, 0, comm);
    MPI_Request flush;
    MPI_Session_iflush_buffer(session, &flush);
    MPI_Recv(message, sizeof message, MPI_BYTE, !world_rank, 0, comm, MPI_STATUS_IGNORE);
    CHECK_PATTERN(message, sizeof message, !world_rank);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    void *detached;
    int size;
    MPI_Session_detach_buffer(session, &detached, &size);
    CHECK(detached == buffer && size == sizeof buffer);
    MPI_Comm_disconnect(&comm);
    MPI_Comm_disconnect(&parent);
}

static void test_errhandler_argument(MPI_Session session)
{
    MPI_Group all;
    MPI_Comm comm;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Errhandler returning = MPI_ERRORS_RETURN;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    CHECK_CLASS(MPI_Comm_create_from_group(all, "tag", none, returning, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", none, returning, &comm),
                MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Intercomm_create_from_groups(all, 0, all, 1, NULL, none, returning, &comm),
                MPI_ERR_ARG);
    MPI_Group_free(&all);
}

/* The size of this rank's part, or 0 if it has none. */
static int split_by_set(MPI_Session session, const char *name)
{
    MPI_Group all;
    MPI_Comm comm, part;
    MPI_Info info;
    int size = 0;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", name);
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
    if (part != MPI_COMM_NULL)
        MPI_Comm_size(part, &size);
    return size;
}

int main(void)
{
    MPI_Errhandler handler;
    MPI_Info info;
    MPI_Session session;
    MPI_Session_create_errhandler(count_error, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_CLASS(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    CHECK(error_count == 1 && handler_object == MPI_SESSION_NULL);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    CHECK_CLASS(MPI_Session_init(info, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG);
    CHECK_EQ(MPI_Session_init(info, handler, &session), MPI_SUCCESS);
    MPI_Session_get_info(session, &info);
    check_hint(info, "thread_level", "MPI_THREAD_FUNNELED");

    char name[MPI_MAX_PSET_NAME_LEN];
    int sets, length = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    CHECK_EQ(sets, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, NULL);
    CHECK_EQ(length, sizeof "mpi://WORLD");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    CHECK_STR(name, "mpi://WORLD");
    MPI_Session_get_pset_info(session, name, &info);
    check_hint(info, "mpi_size", "2");

    CHECK_CLASS(MPI_Session_get_pset_info(session, "mpi://NOBODY", &info), MPI_ERR_ARG);
    CHECK_EQ(MPI_Session_call_errhandler(session, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK(error_count == 3 && handler_object == session);
    MPI_Session_set_errhandler(session, MPI_ERRORS_ARE_FATAL);
    MPI_Session_get_errhandler(session, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);

    test_errhandler_argument(session);
    test_buffered_send(session);
    CHECK_EQ(split_by_set(session, "mpi://WORLD"), 2);
    CHECK_EQ(split_by_set(session, "mpi://SELF"), 1);
    CHECK_EQ(split_by_set(session, "mpi://NOBODY"), 0);
    return MPI_Session_finalize(&session);
}

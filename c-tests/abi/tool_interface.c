/* Settings are control variables and counters are performance variables, at any time. The tool
 * interface never calls an error handler.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static MPI_T_pvar_session session;

static MPI_T_pvar_handle allocate_pvar_handle(const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long read_pvar(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void send_to_self(int bytes)
{
    char out[200] = {0}, in[200];
    MPI_Sendrecv(out, bytes, MPI_BYTE, 0, 0, in, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

static void read_every_setting(void)
{
    int settings, in_category, found, count;
    OK(MPI_T_cvar_get_num(&settings));
    OK(MPI_T_category_get_index("settings", &found));
    OK(MPI_T_category_get_info(found, NULL, NULL, NULL, NULL, &in_category, NULL, NULL));
    CHECK(settings > 0 && settings == in_category);
    for (int index = 0; index < settings; index++) {
        char name[64];
        int length = sizeof name;
        MPI_T_cvar_handle handle;
        OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
        CHECK_EQ(length, strlen(name) + 1);
        OK(MPI_T_cvar_get_index(name, &found));
        CHECK_EQ(found, index);
        OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
        double *value = allocate(count * sizeof *value);
        OK(MPI_T_cvar_read(handle, value));
        free(value);
        OK(MPI_T_cvar_handle_free(&handle));
        CHECK_EQ(MPI_T_cvar_read(handle, name), MPI_T_ERR_INVALID_HANDLE);
    }
}

int main(void)
{
    int provided, number, index;
    CHECK_EQ(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided));
    CHECK_EQ(provided, MPI_THREAD_FUNNELED);
    read_every_setting();

    MPI_T_cvar_handle limit;
    unsigned long bytes = -1;
    OK(MPI_T_cvar_get_index("FERRY_SELF_EAGER_LIMIT", &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &limit, &number));
    CHECK_EQ(MPI_T_cvar_write(limit, &bytes), MPI_T_ERR_INVALID);
    bytes = 100;
    OK(MPI_T_cvar_write(limit, &bytes));
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle eager =
        allocate_pvar_handle("self_eager_sent_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle large =
        allocate_pvar_handle("self_rendezvous_sent_messages", MPI_T_PVAR_CLASS_COUNTER);
    CHECK_EQ(read_pvar(allocate_pvar_handle("tcp_connections", MPI_T_PVAR_CLASS_COUNTER)), 0);

    start_test();
    CHECK_EQ(MPI_T_cvar_write(limit, &bytes), MPI_T_ERR_CVAR_SET_NEVER);
    send_to_self(1);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    send_to_self(100);
    send_to_self(101);
    OK(MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES));
    send_to_self(2);
    finish_test();

    CHECK_EQ(read_pvar(eager), 100);
    unsigned long long before;
    OK(MPI_T_pvar_readreset(session, large, &before));
    CHECK(before == 1 && read_pvar(large) == 0);
    read_every_setting();
    CHECK_EQ(MPI_T_pvar_get_num(NULL), MPI_T_ERR_INVALID);
    CHECK_EQ(MPI_T_cvar_get_index("no_such_variable", &number), MPI_T_ERR_INVALID_NAME);
    char text[MPI_MAX_ERROR_STRING];
    OK(MPI_Error_string(MPI_T_ERR_INVALID_NAME, text, &number));
    CHECK(strstr(text, "MPI_T_ERR_INVALID_NAME"));
    CHECK_CLASS(MPI_T_ERR_MEMORY, MPI_T_ERR_MEMORY);
    OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_start(session, eager), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}

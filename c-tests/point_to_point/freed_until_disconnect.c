/* Matching transfers whose requests were freed are complete when the processes disconnect.
 *
 * portable: no
 * abi: standard
 * ranks: 2 5
 * variant: -- disconnect
 * variant: FERRY_TRANSPORTS=tcp -- disconnect
 * variant: -- intercomm
 * variant: -- finalize
 * variant: FERRY_TRANSPORTS=tcp FERRY_BACKGROUND_PROGRESS=0 -- finalize
 * variant: -- session
 * variant: -- spawn
 *   ranks: 2
 */
#include "out_of_band.h"

enum { MAX_BYTES = 8 << 20 };
static const int byte_counts[] = {MAX_BYTES, 8, 300000, 20000};
static char sent[MAX_BYTES], received[LENGTH(byte_counts)][MAX_BYTES], never_received;

static void start_and_free(MPI_Comm comm, int destination, int source, int is_sender_late)
{
    MPI_Request request;
    fill_pattern(sent, MAX_BYTES, 1);
    for (int tag = 0; source != MPI_PROC_NULL && tag < LENGTH(byte_counts); tag++) {
        MPI_Irecv(received[tag], byte_counts[tag], MPI_BYTE, source, tag, comm, &request);
        MPI_Request_free(&request);
    }
    /* A receive that never matches must not block. */
    MPI_Irecv(&never_received, 1, MPI_BYTE, source, 99, comm, &request);
    MPI_Request_free(&request);
    sleep_ms(is_sender_late ? 200 : 0);
    for (int tag = 0; tag < LENGTH(byte_counts); tag++) {
        MPI_Isend(sent, byte_counts[tag], MPI_BYTE, destination, tag, comm, &request);
        MPI_Request_free(&request);
    }
}

static void check_received(void)
{
    memset(sent, 0, MAX_BYTES);
    for (int tag = 0; tag < LENGTH(byte_counts); tag++)
        CHECK_PATTERN(received[tag], (size_t)byte_counts[tag], 1);
}

static void run_in_ring(MPI_Comm comm)
{
    /* Two ranks apart, so that the messages do not follow a barrier's first round. */
    int step = world_size > 2 ? 2 : 1;
    start_and_free(comm, (world_rank + step) % world_size,
                   (world_rank + world_size - step) % world_size, world_rank == 1);
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    MPI_Comm comm, half;
    if (!strcmp(scenario, "session")) {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "ring", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &world_rank);
        MPI_Comm_size(comm, &world_size);
        run_in_ring(comm);
        MPI_Session_finalize(&session);
        check_received();
        return 0;
    }
    start_test();
    if (!strcmp(scenario, "disconnect")) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        run_in_ring(comm);
        MPI_Comm_disconnect(&comm);
        check_received();
    } else if (!strcmp(scenario, "intercomm")) {
        int is_paired = world_rank / 2 < world_size / 2;
        int peer = is_paired ? world_rank / 2 : MPI_PROC_NULL;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(world_rank % 2), 0, &comm);
        start_and_free(comm, peer, peer, world_rank == 3);
        MPI_Comm_disconnect(&comm);
        if (is_paired)
            check_received();
    } else {
        MPI_Comm_get_parent(&comm);
        int is_child = comm != MPI_COMM_NULL;
        if (!is_child && !strcmp(scenario, "spawn"))
            MPI_Comm_spawn(argv[0], argv + 1, world_size, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm,
                           MPI_ERRCODES_IGNORE);
        if (comm == MPI_COMM_NULL)
            run_in_ring(MPI_COMM_WORLD);
        else
            start_and_free(comm, world_rank, world_rank, is_child);
        finish_test();
        check_received();
        return 0;
    }
    return finish_test();
}

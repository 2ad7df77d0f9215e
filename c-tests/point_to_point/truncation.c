/* A receive that is too short is an error, gets what fits, writes nothing past its buffer, and
 * leaves later messages intact.
 *
 * ranks: 1 2
 * portable: no
 * variant:
 * variant: FERRY_EAGER_LIMIT=0 FERRY_SHM_SINGLE_COPY=always
 * variant: FERRY_EAGER_LIMIT=0 FERRY_SHM_SINGLE_COPY=never
 * variant: FERRY_EAGER_LIMIT=10M
 * variant: -- fatal
 *   ranks: 2
 *   exit: failure
 *   output: rank 1
 *   output: MPI_Recv
 */
#include "message.h"

enum mode { RECV, POSTED_FIRST, MRECV, WAITALL, MODE_COUNT };

static void test_truncation(enum mode mode, int bytes, int capacity)
{
    static uint64_t random = 1;
    struct message out = create_filled_message(bytes, random_below(&random, 2), capacity);
    struct message in = create_empty_message(capacity, random_below(&random, 2));
    int receiver = world_size - 1, receives = world_rank == receiver;
    MPI_Request send = MPI_REQUEST_NULL, receive;
    MPI_Message matched;
    MPI_Status status;
    if (receives && mode == POSTED_FIRST)
        MPI_Irecv(BUFFER(in), 0, 4, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        MPI_Isend(BUFFER(out), receiver, 4, MPI_COMM_WORLD, &send);
    if (receives) {
        if (mode == RECV) {
            CHECK_CLASS(MPI_Recv(BUFFER(in), 0, 4, MPI_COMM_WORLD, &status), MPI_ERR_TRUNCATE);
        } else if (mode == POSTED_FIRST) {
            CHECK_CLASS(MPI_Wait(&receive, &status), MPI_ERR_TRUNCATE);
        } else if (mode == MRECV) {
            MPI_Mprobe(0, 4, MPI_COMM_WORLD, &matched, MPI_STATUS_IGNORE);
            CHECK_CLASS(MPI_Mrecv(BUFFER(in), &matched, &status), MPI_ERR_TRUNCATE);
        } else {
            MPI_Irecv(BUFFER(in), 0, 4, MPI_COMM_WORLD, &receive);
            CHECK_CLASS(MPI_Waitall(1, &receive, &status), MPI_ERR_IN_STATUS);
            CHECK_CLASS(status.MPI_ERROR, MPI_ERR_TRUNCATE);
        }
        CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 4);
        CHECK_PAYLOAD(in, capacity, capacity);
    }
    CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    free_message(out);
    free_message(in);
}

int main(int argc, char **argv)
{
    start_test();
    if (strcmp(argv[argc - 1], "fatal"))
        set_errors_return();
    for (enum mode mode = RECV; mode < MODE_COUNT; mode++)
        for (int i = 1; i < LENGTH(message_sizes); i++) {
            int bytes = message_sizes[i], capacities[] = {0, bytes / 3, bytes - 1};
            for (int j = 0; j < LENGTH(capacities); j++)
                test_truncation(mode, bytes, capacities[j]);
            if (world_size == 2)
                (world_rank == 0 ? send_pattern : receive_pattern)(bytes, CONTIGUOUS, !world_rank, 4);
        }
    return finish_test();
}

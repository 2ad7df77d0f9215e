/* Eager sends stop returning at the cap of unreceived data, which is never under one message.
 * A later message still matches, and receiving restores the credit.
 * The arguments are the size of a message, and how many fit under the cap.
 *
 * portable: no
 * variant: FERRY_EAGER_CAP=1M FERRY_EAGER_LIMIT=64k -- 65536 16
 * variant: FERRY_EAGER_CAP=1M -- 1024 1024
 * variant: FERRY_EAGER_CAP=1 FERRY_EAGER_LIMIT=3M -- 3145728 1
 */
#include "message.h"
#include "out_of_band.h"

static int bytes, cap_message_count, send_count;

static void run_sender(void)
{
    struct message out = create_filled_message(bytes, CONTIGUOUS, 0);
    MPI_Request *requests = allocate(send_count * sizeof *requests);
    /* Envelopes count too, and credit is returned in batches. */
    int eager_count = (cap_message_count + 1) / 2, returned = eager_count;
    for (int i = 0; i < eager_count; i++)
        MPI_Send(BUFFER(out), 1, 0, MPI_COMM_WORLD);
    for (int i = eager_count; i < send_count; i++)
        MPI_Isend(BUFFER(out), 1, 0, MPI_COMM_WORLD, &requests[i]);
    set_flag("sent");
    send_pattern(bytes, CONTIGUOUS, 1, 1);

    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = eager_count; i < send_count; i++)
        returned += is_complete(requests[i]);
    CHECK_THAT(returned <= cap_message_count + 1, "%d sends returned, and the cap allows %d",
               returned, cap_message_count);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(send_count - eager_count, requests + eager_count, MPI_STATUSES_IGNORE);
    free_message(out);
    free(requests);
}

static void run_receiver(void)
{
    wait_and_clear_flag("sent");
    receive_pattern(bytes, CONTIGUOUS, 0, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < send_count; i++)
        receive_pattern(bytes, CONTIGUOUS, 0, 0);
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 3);
    bytes = atoi(argv[1]);
    cap_message_count = atoi(argv[2]);
    send_count = 4 * cap_message_count;
    for (int round = 0; round < 3; round++) {
        (world_rank == 0 ? run_sender : run_receiver)();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return finish_test();
}

/* The attached buffer has the capacity that the standard requires, is reused, rejects oversized
 * messages, and is drained by MPI_Buffer_detach and by MPI_Finalize.
 *
 * variant:
 * variant: FERRY_EAGER_LIMIT=0
 */
#include "message.h"
#include "out_of_band.h"

enum {
    MESSAGE_COUNT = 3,
    BYTES = 200001,
    BUFFER_BYTES = MESSAGE_COUNT * (BYTES + MPI_BSEND_OVERHEAD),
    ROUND_COUNT = 5
};

static int send_buffered(int bytes, int tag)
{
    struct message out = create_filled_message(bytes, tag % 2, tag);
    int code = MPI_Bsend(BUFFER(out), 1, tag, MPI_COMM_WORLD);
    free_message(out);
    return code;
}

static void run_sender(void)
{
    char *buffer = (char *)allocate(BUFFER_BYTES + 1) + 1, *detached;
    int detached_size;
    CHECK_CLASS(send_buffered(BYTES, 0), MPI_ERR_BUFFER);
    CHECK_EQ(MPI_Buffer_attach(buffer, BUFFER_BYTES), MPI_SUCCESS);
    CHECK(MPI_Buffer_attach(buffer, BUFFER_BYTES) != MPI_SUCCESS);
    CHECK_CLASS(send_buffered(BUFFER_BYTES + 1, 0), MPI_ERR_BUFFER);

    for (int round = 0; round < ROUND_COUNT; round++) {
        for (int tag = 0; tag < MESSAGE_COUNT; tag++)
            CHECK_EQ(send_buffered(BYTES, tag), MPI_SUCCESS);
        set_flag("sent");
        if (round < ROUND_COUNT - 1)
            receive_pattern(0, CONTIGUOUS, 1, 0);
    }
    MPI_Buffer_detach(&detached, &detached_size);
    CHECK(detached == buffer);
    CHECK_EQ(detached_size, BUFFER_BYTES);
    memset(buffer, 0, BUFFER_BYTES);

    MPI_Buffer_attach(buffer, BUFFER_BYTES);
    CHECK_EQ(send_buffered(BYTES, MESSAGE_COUNT), MPI_SUCCESS);
    set_flag("finalizing");
}

static void run_receiver(void)
{
    for (int round = 0; round < ROUND_COUNT; round++) {
        wait_and_clear_flag("sent");
        for (int tag = MESSAGE_COUNT - 1; tag >= 0; tag--)
            receive_pattern(BYTES, CONTIGUOUS, 0, tag);
        if (round < ROUND_COUNT - 1)
            send_pattern(0, CONTIGUOUS, 0, 0);
    }
    wait_and_clear_flag("finalizing");
    sleep_ms(50);
    receive_pattern(BYTES, STRIDED, 0, MESSAGE_COUNT);
}

int main(void)
{
    start_test();
    set_errors_return();
    (world_rank == 0 ? run_sender : run_receiver)();
    return finish_test();
}

/* Standard, synchronous, buffered and ready sends, blocking, nonblocking and persistent, deliver
 * every size and shape, whether the receive or the send comes first.
 *
 * abi: all
 * ranks: 1 2
 * variant:
 * variant: FERRY_EAGER_LIMIT=0
 */
#include "message.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
static __typeof__(MPI_Isend) *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
static __typeof__(MPI_Send_init) *const persistent[] = {MPI_Send_init, MPI_Ssend_init,
                                                        MPI_Bsend_init, MPI_Rsend_init};

static void test_transfer(enum mode mode, enum form form, int bytes, int receive_first)
{
    static uint64_t random = 1;
    int receiver = world_size - 1, tag = random_below(&random, 32768);
    int sends = world_rank == 0, receives = world_rank == receiver;
    struct message out = create_empty_message(bytes, random_below(&random, 2));
    struct message in = create_empty_message(bytes + 9, random_below(&random, 2));
    MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
    MPI_Status status;
    if (sends && form == PERSISTENT)
        persistent[mode](BUFFER(out), receiver, tag, MPI_COMM_WORLD, &send);
    if (receives)
        MPI_Recv_init(BUFFER(in), 0, tag, MPI_COMM_WORLD, &receive);

    for (int round = 0; round < 2; round++) {
        if (receives && receive_first)
            MPI_Start(&receive);
        MPI_Barrier(MPI_COMM_WORLD);
        if (sends) {
            write_payload(out, tag + round);
            if (form == BLOCKING)
                blocking[mode](BUFFER(out), receiver, tag, MPI_COMM_WORLD);
            else if (form == NONBLOCKING)
                nonblocking[mode](BUFFER(out), receiver, tag, MPI_COMM_WORLD, &send);
            else
                MPI_Start(&send);
            if (mode == BUFFERED) {
                MPI_Wait(&send, MPI_STATUS_IGNORE);
                CHECK_PAYLOAD(out, bytes, tag + round);
            }
        }
        if (receives && !receive_first)
            MPI_Probe(0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!receive_first && form != BLOCKING) {
            MPI_Barrier(MPI_COMM_WORLD);
            CHECK(!sends || mode != SYNCHRONOUS || !is_complete(send));
            MPI_Barrier(MPI_COMM_WORLD);
        }
        if (receives) {
            if (!receive_first)
                MPI_Start(&receive);
            MPI_Wait(&receive, &status);
            CHECK_STATUS(status, 0, tag, bytes);
            CHECK_PAYLOAD(in, bytes, tag + round);
        }
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_EQ(send != MPI_REQUEST_NULL, sends && form == PERSISTENT);
    }
    if (send != MPI_REQUEST_NULL)
        MPI_Request_free(&send);
    if (receives)
        MPI_Request_free(&receive);
    free_message(out);
    free_message(in);
}

int main(void)
{
    enum { ATTACHED = 4 << 20 };
    start_test();
    MPI_Buffer_attach(allocate(ATTACHED), ATTACHED);
    for (enum mode mode = STANDARD; mode <= READY; mode++)
        for (enum form form = BLOCKING; form <= PERSISTENT; form++)
            for (int i = 0; i < LENGTH(message_sizes); i++) {
                test_transfer(mode, form, message_sizes[i], 1);
                int blocks_itself = world_size == 1 && form == BLOCKING && mode != BUFFERED;
                if (mode != READY && !blocks_itself)
                    test_transfer(mode, form, message_sizes[i], 0);
            }
    return finish_test();
}

/* Each call that an application may poll with makes progress by itself. */
#include "message.h"

enum poll { TEST, TESTANY, TESTSOME, TESTALL, GET_STATUS, POLL_COUNT };

static int poll_once(enum poll poll, MPI_Request *request)
{
    int done, index;
    switch (poll) {
    case TEST: MPI_Test(request, &done, MPI_STATUS_IGNORE); break;
    case TESTANY: MPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE); break;
    case TESTSOME: MPI_Testsome(1, request, &done, &index, MPI_STATUSES_IGNORE); break;
    case TESTALL: MPI_Testall(1, request, &done, MPI_STATUSES_IGNORE); break;
    default: done = is_complete(*request);
    }
    return done;
}

int main(void)
{
    enum { BYTES = 1500000 };
    start_test();
    for (enum poll poll = TEST; poll < POLL_COUNT; poll++) {
        struct message message = create_empty_message(BYTES, poll % 2);
        MPI_Request request;
        if (world_rank == 0) {
            write_payload(message, poll);
            MPI_Isend(BUFFER(message), 1, 0, MPI_COMM_WORLD, &request);
        } else {
            MPI_Irecv(BUFFER(message), 0, 0, MPI_COMM_WORLD, &request);
        }
        while (!poll_once(poll, &request))
            continue;
        CHECK_PAYLOAD(message, BYTES, poll);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free_message(message);
    }
    return finish_test();
}

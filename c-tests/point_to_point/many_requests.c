/* 200,000 pending requests, matched in reverse. Work that grew with the square of their number
 * would not end within the timeout.
 *
 * portable: no
 * variant: -- posted
 * variant: -- unexpected
 *   ranks: 1 2
 * variant: -- posted any-source
 * variant: -- unexpected any-source
 * variant: FERRY_EAGER_LIMIT=0 -- unexpected
 */
#include "check.h"

enum { REQUEST_COUNT = 200000 };

static int sent[REQUEST_COUNT], received[REQUEST_COUNT];
static MPI_Request sends[REQUEST_COUNT], receives[REQUEST_COUNT];

int main(int argc, char **argv)
{
    start_test();
    int posted_first = !strcmp(argv[1], "posted"), source = argc > 2 ? MPI_ANY_SOURCE : 0;
    int receiver = world_size - 1;
    for (int phase = 0; phase < 2; phase++) {
        for (int i = 0; i < REQUEST_COUNT; i++) {
            int tag = phase ? REQUEST_COUNT - 1 - i : i;
            sent[tag] = tag + 1;
            if (world_rank == 0 && phase == posted_first)
                MPI_Isend(&sent[tag], 1, MPI_INT, receiver, tag, MPI_COMM_WORLD, &sends[i]);
            if (world_rank == receiver && phase != posted_first)
                MPI_Irecv(&received[tag], 1, MPI_INT, source, tag, MPI_COMM_WORLD, &receives[i]);
        }
        if (phase == 0 && world_rank == receiver && !posted_first)
            MPI_Probe(0, REQUEST_COUNT - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (phase == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    if (world_rank == 0)
        MPI_Waitall(REQUEST_COUNT, sends, MPI_STATUSES_IGNORE);
    if (world_rank == receiver) {
        MPI_Waitall(REQUEST_COUNT, receives, MPI_STATUSES_IGNORE);
        for (int tag = 0; tag < REQUEST_COUNT; tag++)
            CHECK_EQ(received[tag], tag + 1);
    }
    return finish_test();
}

/* 100,000 communicators exist at once, use little memory, and isolate their messages.
 *
 * ranks: 2 3
 * portable: no
 */
#include "check.h"
#include <sys/resource.h>

enum { COUNT = 100000, BATCH = 1000, MAX_BYTES_PER_COMM = 1024 };

static MPI_Comm comms[COUNT];

static long get_resident_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

/* Receives in the opposite order, with wildcards: only the communicator distinguishes the
 * messages. */
static void exchange_in_ring(int start)
{
    static int sent[BATCH];
    static MPI_Request requests[BATCH];
    for (int i = 0; i < BATCH; i++) {
        sent[i] = start + i;
        MPI_Isend(&sent[i], 1, MPI_INT, (world_rank + 1) % world_size, 0, comms[start + i],
                  &requests[i]);
    }
    for (int i = BATCH - 1, received; i >= 0; i--) {
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[start + i],
                 MPI_STATUS_IGNORE);
        CHECK_EQ(received, start + i);
    }
    for (int i = 0; i < BATCH; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

int main(void)
{
    start_test();
    long before = get_resident_bytes();
    for (int i = 0; i < COUNT; i++) {
        MPI_Comm parent = i % 3 ? comms[i - 1] : MPI_COMM_WORLD;
        if (i % 10)
            MPI_Comm_dup(parent, &comms[i]);
        else
            MPI_Comm_split(parent, 0, 0, &comms[i]);
    }
    long bytes_per_comm = (get_resident_bytes() - before) / COUNT;
    CHECK_THAT(bytes_per_comm < MAX_BYTES_PER_COMM, "a communicator takes %ld bytes",
               bytes_per_comm);
    for (int start = 0; start < COUNT; start += BATCH)
        exchange_in_ring(start);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&comms[i]);
    return finish_test();
}

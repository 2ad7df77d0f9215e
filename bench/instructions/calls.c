/* Rank 0 runs under callgrind, which counts the instructions of short calls that need not wait. */
#include <mpi.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { CALLS = 100, ROUNDS = 3 };

/* The earlier rounds make connections and grow tables. */
#define COUNT(name, times, call)                                                                   \
    do {                                                                                           \
        CALLGRIND_ZERO_STATS;                                                                      \
        for (int i = 0; i < (times); i++)                                                          \
            call;                                                                                  \
        if (round == ROUNDS)                                                                       \
            CALLGRIND_DUMP_STATS_AT(name);                                                         \
    } while (0)

int main(void)
{
    static double words[CALLS];
    static MPI_Request requests[CALLS];
    MPI_Comm world = MPI_COMM_WORLD;
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    for (int round = 1; round <= ROUNDS && rank == 0; round++) {
        COUNT("MPI_Send", CALLS, MPI_Send(words, 1, MPI_DOUBLE, 1, 0, world));
        sleep(1);
        COUNT("MPI_Recv", CALLS, MPI_Recv(words, 1, MPI_DOUBLE, 1, 0, world, MPI_STATUS_IGNORE));
        COUNT("MPI_Irecv", CALLS, MPI_Irecv(words + i, 1, MPI_DOUBLE, 1, 0, world, requests + i));
        COUNT("MPI_Waitall", 1, MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
    }
    for (int round = 1; round <= ROUNDS && rank == 1; round++) {
        for (int i = 0; i < CALLS; i++)
            MPI_Recv(words, 1, MPI_DOUBLE, 0, 0, world, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2 * CALLS; i++)
            MPI_Send(words, 1, MPI_DOUBLE, 0, 0, world);
    }
    return MPI_Finalize();
}

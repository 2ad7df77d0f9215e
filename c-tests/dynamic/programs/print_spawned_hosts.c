/* Rank 0 spawns one job for each argument, with that many ranks, and keeps them all connected. It
 * prints the host of each spawned rank, from the variable TEST_HOST. */
#include "check.h"

enum { MAX_JOB_COUNT = 4, NAME_BYTES = 32 };

int main(int argc, char **argv)
{
    MPI_Comm parent, children[MAX_JOB_COUNT];
    char name[NAME_BYTES];
    start_test();
    CHECK(argc <= MAX_JOB_COUNT + 1);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        snprintf(name, sizeof name, "%s", getenv("TEST_HOST") ? getenv("TEST_HOST") : "local");
        MPI_Send(name, NAME_BYTES, MPI_CHAR, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
    } else if (world_rank == 0) {
        for (int job = 0; job < argc - 1; job++) {
            int rank_count = atoi(argv[job + 1]);
            MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, rank_count, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                           &children[job], MPI_ERRCODES_IGNORE);
            for (int rank = 0; rank < rank_count; rank++) {
                MPI_Recv(name, NAME_BYTES, MPI_CHAR, rank, 0, children[job], MPI_STATUS_IGNORE);
                printf("%s ", name);
            }
        }
        for (int job = 0; job < argc - 1; job++)
            MPI_Comm_disconnect(&children[job]);
    }
    return finish_test();
}

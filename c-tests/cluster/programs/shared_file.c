/* IOR's pattern: ranks find their nodes, write interleaved blocks of one file, read back those of
 * a rank on another node, and reduce their counts. Rank 0 prints the node of each rank. */
#include "check.h"
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK = 64 << 10, SEGMENTS = 4 };

int main(void)
{
    start_test();
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int leader = world_rank, *leaders = allocate(sizeof(int) * world_size);
    MPI_Bcast(&leader, 1, MPI_INT, 0, node);
    MPI_Gather(&leader, 1, MPI_INT, leaders, 1, MPI_INT, 0, MPI_COMM_WORLD);

    int seed = world_rank == 0 ? getpid() : 0;
    MPI_Bcast(&seed, 1, MPI_INT, 0, MPI_COMM_WORLD);
    int file = open("shared-file", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0);
    char *block = allocate(BLOCK), *copy = allocate(BLOCK);
    long bytes = 0, total = 0;
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (int first = 0; first < SEGMENTS * world_size; first += world_size) {
        fill_pattern(block, BLOCK, seed + first + world_rank);
        CHECK_EQ(pwrite(file, block, BLOCK, (off_t)(first + world_rank) * BLOCK), BLOCK);
        MPI_Barrier(MPI_COMM_WORLD);
        bytes += pread(file, copy, BLOCK, (off_t)(first + next) * BLOCK);
        CHECK_PATTERN(copy, BLOCK, seed + first + next);
        MPI_Sendrecv(block, BLOCK, MPI_BYTE, next, 0, copy, BLOCK, MPI_BYTE, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(copy, BLOCK, seed + first + previous);
    }
    MPI_Allreduce(&bytes, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(total, (long)BLOCK * SEGMENTS * world_size);
    for (int rank = 0; world_rank == 0 && rank < world_size; rank++)
        printf("%d%s", leaders[rank], rank + 1 < world_size ? "" : "\n");
    return finish_test();
}

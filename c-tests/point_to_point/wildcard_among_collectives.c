/* IOR's way of counting the tasks on a node: rank 0 receives every other rank's host name with
 * MPI_ANY_SOURCE and MPI_ANY_TAG, while the senders run ahead into the collectives that follow.
 * Those receives must see no collective's traffic.
 *
 * ranks: 1 2 3 4 5 6 7 8
 */
#include "message.h"
#include "out_of_band.h"

enum { ROUND_COUNT = 40, NAME_BYTES = 4096 };

static void collect_names(MPI_Comm comm, int round)
{
    char name[NAME_BYTES];
    unsigned source_mask = 0;
    if (world_rank > 0) {
        fill_pattern(name, NAME_BYTES, round + world_rank);
        MPI_Send(name, NAME_BYTES, MPI_BYTE, 0, world_rank, comm);
        return;
    }
    if (round % 8 == 0)
        sleep_ms(2);
    for (int i = 1; i < world_size; i++) {
        MPI_Status status;
        MPI_Recv(name, NAME_BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        CHECK_STATUS(status, status.MPI_TAG, status.MPI_SOURCE, NAME_BYTES);
        CHECK_PATTERN(name, NAME_BYTES, round + status.MPI_SOURCE);
        source_mask |= 1u << status.MPI_SOURCE;
    }
    CHECK_EQ(source_mask, (1u << world_size) - 2);
}

int main(void)
{
    MPI_Group world_group;
    start_test();
    MPI_Comm_group(MPI_COMM_WORLD, &world_group);
    for (int round = 0; round < ROUND_COUNT; round++) {
        MPI_Comm created;
        MPI_Comm_create(MPI_COMM_WORLD, world_group, &created);
        MPI_Comm comm = round % 2 ? created : MPI_COMM_WORLD;
        int value = world_rank + round, maximum = -1, all[8];
        collect_names(comm, round);
        MPI_Reduce(&value, &maximum, 1, MPI_INT, MPI_MAX, 0, comm);
        MPI_Gather(&value, 1, MPI_INT, all, 1, MPI_INT, 0, comm);
        MPI_Bcast(&maximum, 1, MPI_INT, 0, comm);
        CHECK_EQ(maximum, world_size - 1 + round);
        for (int i = 0; world_rank == 0 && i < world_size; i++)
            CHECK_EQ(all[i], i + round);
        MPI_Barrier(comm);
        MPI_Comm_free(&created);
    }
    MPI_Group_free(&world_group);
    return finish_test();
}

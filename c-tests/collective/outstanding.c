/* Many nonblocking collectives are in flight at once, on two communicators and among blocking ones.
 * They finish in any order, and make progress while a rank waits for something else.
 *
 * ranks: 1 2 3 7
 */
#include "check.h"

enum { OPERATION_COUNT = 60, ROUND_COUNT = 4 };
enum call { BCAST, ALLREDUCE, SCAN, CALL_COUNT };

static MPI_Comm comms[2];

static struct operation {
    enum call call;
    int count, root, *values;
    MPI_Request request;
} operations[OPERATION_COUNT];

static void start_operation(struct operation *operation, MPI_Comm comm)
{
    int count = operation->count, *values = operation->values = allocate(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = world_rank + count + i;
    if (operation->call == BCAST)
        MPI_Ibcast(values, count, MPI_INT, operation->root, comm, &operation->request);
    else if (operation->call == ALLREDUCE)
        MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm, &operation->request);
    else
        MPI_Iscan(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm, &operation->request);
}

static void finish_operation(struct operation *operation)
{
    int terms = operation->call == SCAN ? world_rank + 1 : world_size;
    MPI_Wait(&operation->request, MPI_STATUS_IGNORE);
    for (int i = 0; i < operation->count; i++) {
        int base = operation->count + i;
        CHECK_EQ(operation->values[i], operation->call == BCAST
                                           ? base + operation->root
                                           : base * terms + terms * (terms - 1) / 2);
    }
    free(operation->values);
}

static void run_round(uint64_t *random)
{
    for (int i = 0; i < OPERATION_COUNT; i++) {
        operations[i].call = random_below(random, CALL_COUNT);
        operations[i].count = 1 + random_below(random, 1 << random_below(random, 17));
        operations[i].root = random_below(random, world_size);
    }
    /* Ranks agree on the order within a communicator, and not between the two. */
    for (int i = 0; i < OPERATION_COUNT; i++) {
        int index = (i + world_rank % 2 * OPERATION_COUNT / 2) % OPERATION_COUNT;
        start_operation(&operations[index], comms[index < OPERATION_COUNT / 2]);
    }
    int sum;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comms[0]);
    CHECK_EQ(sum, world_size);

    /* Each rank blocks in a receive until the previous rank has completed all operations. */
    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, comms[0], MPI_STATUS_IGNORE);
    for (int i = 0; i < OPERATION_COUNT; i++)
        finish_operation(&operations[(i * 7 + world_rank) % OPERATION_COUNT]);
    if (world_rank < world_size - 1)
        MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, comms[0]);
}

int main(void)
{
    uint64_t random = 1;
    start_test();
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (int round = 0; round < ROUND_COUNT; round++)
        run_round(&random);
    MPI_Comm_free(&comms[1]);
    return finish_test();
}

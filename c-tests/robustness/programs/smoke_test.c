/* A sample of each kind of communication, with all its results checked and all its memory freed.
 * With "all-pairs", only what every rank must send to every other. With "overrun", a buffer
 * overrun. */
#include "message.h"

static void exchange_all_pairs(void)
{
    int *out = malloc(world_size * sizeof *out), *in = malloc(world_size * sizeof *in);
    MPI_Request *requests = malloc(2 * world_size * sizeof *requests);
    for (int peer = 0; peer < world_size; peer++) {
        out[peer] = world_rank * world_size + peer;
        MPI_Irecv(&in[peer], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[2 * peer]);
        MPI_Isend(&out[peer], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[2 * peer + 1]);
    }
    MPI_Waitall(2 * world_size, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < world_size; peer++)
        CHECK_EQ(in[peer], peer * world_size + world_rank);
    free(out);
    free(in);
    free(requests);
}

/* Into memory that is not initialised, so that a checker must see each way of filling it. */
static void exchange_in_ring(int bytes, enum shape shape)
{
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    struct message out = create_filled_message(bytes, shape, world_rank);
    void *in = malloc(bytes + 1);
    MPI_Sendrecv(BUFFER(out), next, 0, in, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, bytes, previous);
    free(in);
    free_message(out);
}

static void test_objects(void)
{
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    int *cell = calloc(1, sizeof *cell), one = 1, fetched;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    MPI_Win_create(cell, sizeof *cell, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(&fetched, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(fetched, world_size);
    MPI_Win_free(&window);
    free(cell);

    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 4 * world_rank, &world_rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 4 * world_rank, &fetched, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(fetched, world_rank);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    int one = 1, sum;
    start_test();
    exchange_all_pairs();
    if (!strcmp(scenario, "overrun")) {
        volatile char *volatile block = malloc(4);
        block[4] = 1;
    }
    if (strcmp(scenario, "all-pairs")) {
        for (int i = 0; i < LENGTH(message_sizes); i++) {
            exchange_in_ring(message_sizes[i], CONTIGUOUS);
            exchange_in_ring(message_sizes[i] / 8, STRIDED);
        }
        test_objects();
    }
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank == 0)
        printf("%d ranks\n", sum);
    return finish_test();
}

/* Every kind of call works on a thread with a 16 kB stack, and so does a deadlock report.
 *
 * portable: no
 * abi: standard
 * cflags: -pthread
 * ranks: 3
 * variant: -- calls
 * variant: FERRY_TRANSPORTS=tcp -- calls
 * variant: -- deadlock
 *   exit: 1
 *   output: a cycle
 */
#include "check.h"

#include <limits.h>
#include <pthread.h>

enum { MAX_COUNT = 1 << 17, STACK_BYTES = 16 << 10 };
static int input[2 * MAX_COUNT], output[2 * MAX_COUNT], exposed[2 * MAX_COUNT];

static void run_calls(int count, int stride)
{
    int next = (world_rank + 1) % world_size, last = (count - 1) * stride;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    MPI_Request request;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    input[last] = count, exposed[last] = 0;
    MPI_Sendrecv(input, 1, type, next, 0, output, 1, type, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(output[last], count);
    MPI_Allreduce(input, output, 1, type, MPI_SUM, comm);
    CHECK_EQ(output[last], count * world_size);
    MPI_Ibcast(output, 1, type, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(input, 1, type, next, 0, 1, type, window);
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(input, 1, type, output, 1, type, next, 0, 1, type, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(output[last] == count && exposed[last] == 2 * count);
    MPI_Win_free(&window);

    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, world_rank * 8L * MAX_COUNT, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, exposed, 1, type, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, output, 1, type, MPI_STATUS_IGNORE);
    CHECK_EQ(output[last], 2 * count);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
}

static void *run_thread(void *scenario)
{
    if (!strcmp(scenario, "deadlock"))
        MPI_Recv(NULL, 0, MPI_INT, (world_rank + 1) % world_size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int count = 4; count <= MAX_COUNT; count *= 8)
        for (int stride = 1; stride <= 2; stride++)
            run_calls(count, stride);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    pthread_t thread;
    pthread_attr_t attributes;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    load_world_info();
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, STACK_BYTES))
        skip_test("threads need a stack of more than 16 kB here");
    CHECK_EQ(pthread_create(&thread, &attributes, run_thread, argv[argc - 1]), 0);
    pthread_join(thread, NULL);
    return finish_test();
}

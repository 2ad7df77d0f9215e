/* --check finds buffers that change or overlap while in use, and requests that never complete.
 *
 * portable: no
 * cflags: -g
 * ranks: 1
 * exit: 1
 * variant: --check -- modified
 *   output: rank 0, MPI_Isend
 *   output: reads buf, 1000 x MPI_INT at
 *   output: rank 0, MPI_Iallreduce
 *   output: writes buf, 3 x MPI_INT at
 *   output: [buffer-modified]
 *   output: found 3 errors and 0 warnings
 * variant: --check -- overlap
 *   output: reads sendbuf, 2 x MPI_INT at
 *   output: writes recvbuf, 5 x MPI_INT at
 *   output: whose datatype repeats the byte at
 *   output: [buffer-overlap]
 *   output: found 3 errors and 0 warnings
 * variant: --check -- requests
 *   output: rank 0, MPI_Isend
 *   output: rank 0, MPI_Start
 *   output: rank 0, MPI_Ibarrier
 *   output: and no message came
 *   output: [request-not-completed]
 *   output: [request-leak]
 *   output: [request-freed-while-active]
 *   output: [request-not-started]
 *   output: found 4 errors and 3 warnings
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static int data[1000], result[1000];

static void modify_buffers(void)
{
    MPI_Request request;
    MPI_Isend(data, 1000, MPI_INT, 0, 0, WORLD, &request);
    MPI_Recv(result, 1000, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    data[999]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Iallreduce(data, result, 1, MPI_INT, MPI_SUM, WORLD, &request);
    data[0]++;
    for (int is_done = 0; !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);

    MPI_Irecv(result, 3, MPI_INT, 0, 0, WORLD, &request);
    result[2]++;
    MPI_Send(data, 3, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void overlap_buffers(void)
{
    MPI_Datatype column, repeating;
    MPI_Request request;
    MPI_Type_vector(2, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(data, 1, column, 0, 0, WORLD, &request);
    MPI_Allgather(data + 3, 2, MPI_INT, result, 2, MPI_INT, WORLD);
    MPI_Send(result, 2, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Sendrecv(data + 4, 1, MPI_INT, 0, 0, data, 5, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);

    MPI_Type_create_indexed_block(3, 1, (int[]){5, 0, 5}, MPI_INT, &repeating);
    MPI_Type_commit(&repeating);
    MPI_Sendrecv(data, 3, MPI_INT, 0, 0, result, 1, repeating, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
    MPI_Type_free(&repeating);
}

static void abandon_requests(void)
{
    MPI_Request request, completed;
    MPI_Isend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Issend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &completed);
    MPI_Wait(&completed, MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, &request);
    MPI_Recv_init(result, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Send_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Ssend_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Irecv(result + 1, 1, MPI_INT, 0, 1, WORLD, &request);
    MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    start_test();
    CHECK_EQ(argc, 2);
    if (!strcmp(argv[1], "modified"))
        modify_buffers();
    else if (!strcmp(argv[1], "overlap"))
        overlap_buffers();
    else
        abandon_requests();
    return finish_test();
}

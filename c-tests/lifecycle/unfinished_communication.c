/* MPI_Finalize warns of messages that were never received and of receives that never completed.
 *
 * portable: no
 * abi: standard
 * variant: -- message
 *   output: rank 1 never received 2 messages, one of them from rank 0 with tag 7 on MPI_COMM_WORLD
 * variant: -- unmatched
 *   output: rank 1 never completed a receive from any source with tag 8 on MPI_COMM_WORLD
 * variant: -- matched
 *   output: rank 1 never completed a receive from rank 0 with tag 7 on MPI_COMM_WORLD
 * variant: -- freed
 *   no-output: warning
 */
#include "check.h"

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    static int values[3];
    MPI_Request request;
    MPI_Win window;
    start_test();
    /* The receives of a window that is never freed are not the application's. */
    MPI_Win_create(&values[2], sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (world_rank == 0) {
        for (int i = 0; i < 2; i++)
            MPI_Send(values, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
        MPI_Send(values, 1, MPI_INT, 1, 9, MPI_COMM_WORLD);
        return finish_test();
    }
    MPI_Recv(values, 1, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(scenario, "message"))
        return finish_test();
    MPI_Recv(values, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(values, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, &request);
    if (strcmp(scenario, "matched"))
        MPI_Request_free(&request);
    if (!strcmp(scenario, "unmatched"))
        MPI_Irecv(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &request);
    return finish_test();
}

/* "serve N" accepts N clients in sequence. A client is "ask", "crash_after" or "crash_during". */
#include "../../check.h"
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    int number = 0;
    start_test();
    if (argc == 3) {
        if (world_rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("counter", MPI_INFO_NULL, port);
        }
        while (number++ < atoi(argv[2])) {
            MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
            MPI_Bcast(&number, 1, MPI_INT, world_rank ? MPI_PROC_NULL : MPI_ROOT, other);
            MPI_Comm_disconnect(&other);
        }
        return finish_test();
    }
    set_errors_return();
    while (world_rank == 0 && MPI_Lookup_name("counter", MPI_INFO_NULL, port) != MPI_SUCCESS)
        usleep(10000);
    CHECK_EQ(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other), MPI_SUCCESS);
    MPI_Bcast(&number, 1, MPI_INT, 0, other);
    if (!strcmp(argv[1], "crash_during"))
        raise(SIGKILL);
    MPI_Comm_disconnect(&other);
    if (!strcmp(argv[1], "crash_after"))
        raise(SIGKILL);
    printf("client %d, rank %d\n", number, world_rank);
    return finish_test();
}

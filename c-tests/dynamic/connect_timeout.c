/* A connection that the port's owner never accepts times out, even without a hint.
 *
 * ranks: 2
 * portable: no
 * variant: FERRY_CONNECT_TIMEOUT=0.2
 */
#include "check.h"

int main(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    start_test();
    set_errors_return();
    if (world_rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (world_rank == 1) {
        double start = MPI_Wtime();
        CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
        CHECK(MPI_Wtime() - start >= 0.2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return finish_test();
}

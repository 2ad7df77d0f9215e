/* MPI_Finalize returns though every rank's first message to each other is never received.
 *
 * portable: no
 * abi: standard
 * ranks: 8
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "check.h"

int main(void)
{
    static char unreceived[100000];
    start_test();
    for (int rank = 0; rank < world_size; rank++)
        MPI_Send(unreceived, sizeof unreceived, MPI_CHAR, rank, 0, MPI_COMM_WORLD);
    return finish_test();
}

/* Ranks that each pass their own rank as root do not block; MPI_Finalize detects the mismatch.
 *
 * portable: no
 * abi: standard
 * exit: failure
 * output: do not match
 * output: MPI_Bcast with root 0
 * output: MPI_Bcast with root 1
 */
#include "check.h"

int main(void)
{
    int word = 0;
    start_test();
    MPI_Bcast(&word, 1, MPI_INT, world_rank, MPI_COMM_WORLD);
    return finish_test();
}

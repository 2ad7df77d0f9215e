/* Uses what MPI 3.0 removed, and the callbacks and sentinels that each vendor defines differently. */
#include "check.h"
#include <unistd.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

int main(void)
{
    start_test();
    CHECK_EQ(MPIX_Query_cuda_support(), access("/dev/nvidiactl", F_OK) == 0);

    int lengths[] = {1, 1}, keyval, is_found, sum = 1;
    MPI_Aint displacements[] = {0, 24}, extent;
    MPI_Datatype types[] = {MPI_INT, MPI_UB}, padded;
    MPI_Type_struct(2, lengths, displacements, types, &padded);
    MPI_Type_extent(padded, &extent);
    CHECK_EQ(extent, 24);
    MPI_Type_free(&padded);

    MPI_Comm copy;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &sum);
    MPI_Comm_dup(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)), &copy);
    MPI_Comm_get_attr(copy, keyval, &value, &is_found);
    CHECK(is_found && value == &sum);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy);
    CHECK_EQ(sum, world_size);

    MPI_Status status;
    MPI_Sendrecv_replace(&sum, 1, MPI_INT, world_rank, 7, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &status);
    CHECK(status.MPI_SOURCE == world_rank && status.MPI_TAG == 7);
    MPI_Comm_free(&copy);
    return finish_test();
}

/* The vendors' MPIX_ functions give the results of a job without failures, and the others
 * raise an error that names them.
 *
 * abi: mpich openmpi
 * ranks: 3
 * portable: no
 */
#include "check.h"
#include <unistd.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void check_unsupported(int code, const char *function)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_Error_string(code, text, &length);
    CHECK(strstr(text, function) != NULL);
}

int main(void)
{
    start_test();
    set_errors_return();
    int has_gpu = access("/dev/nvidiactl", F_OK) == 0;
    CHECK_EQ(MPIX_Query_cuda_support(), has_gpu);

    int flag = 0x3f & ~(1 << world_rank), comparison;
    CHECK_EQ(MPIX_Comm_agree(MPI_COMM_WORLD, &flag), MPI_SUCCESS);
    CHECK_EQ(flag, 0x38);

    MPI_Comm survivors;
    CHECK_EQ(MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors), MPI_SUCCESS);
    MPI_Comm_compare(MPI_COMM_WORLD, survivors, &comparison);
    CHECK_EQ(comparison, MPI_CONGRUENT);
    MPI_Comm_free(&survivors);

    MPI_Group failed;
    CHECK_EQ(MPIX_Comm_failure_ack(MPI_COMM_WORLD), MPI_SUCCESS);
    CHECK_EQ(MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed), MPI_SUCCESS);
    CHECK(failed == MPI_GROUP_EMPTY);
    check_unsupported(MPIX_Comm_revoke(MPI_COMM_WORLD), "MPIX_Comm_revoke");

    MPI_Request request;
#ifdef OPEN_MPI
    flag = 0x3f & ~(1 << world_rank);
    CHECK_EQ(MPIX_Comm_iagree(MPI_COMM_WORLD, &flag, &request), MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(flag, 0x38);
    CHECK_EQ(MPIX_Comm_is_revoked(MPI_COMM_WORLD, &flag), MPI_SUCCESS);
    CHECK_EQ(flag, 0);
#else
    CHECK_EQ(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &flag), MPI_SUCCESS);
    CHECK_EQ(flag, has_gpu);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    CHECK_EQ(MPIX_Request_is_complete(request), 0);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    CHECK_EQ(MPIX_Request_is_complete(request), 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_unsupported(MPIX_Isend_enqueue(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request),
                      "MPIX_Isend_enqueue");
#endif
    return finish_test();
}

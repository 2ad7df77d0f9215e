/* Communicators are created from groups alone, with the error handler passed to the call.
 *
 * ranks: 2 5
 * portable: no
 */
#include "verify.h"

int main(void)
{
    MPI_Comm created;
    MPI_Errhandler handler;
    start_test();
    int side = world_rank % 2;
    MPI_Group local_group = create_strided_group(side, 2),
              remote_group = create_strided_group(!side, 2);
    for (int repeat = 0; repeat < 3; repeat++) {
        MPI_Comm_create_from_group(local_group, "half", MPI_INFO_NULL, MPI_ERRORS_RETURN, &created);
        MPI_Comm_get_errhandler(created, &handler);
        CHECK(handler == MPI_ERRORS_RETURN);
        verify_strided_and_free(created, side, 2);
        MPI_Intercomm_create_from_groups(local_group, 0, remote_group, 0, "both", MPI_INFO_NULL,
                                         MPI_ERRORS_RETURN, &created);
        verify_strided_and_free(created, !side, 2);
    }
    CHECK(MPI_Intercomm_create_from_groups(local_group, 99, remote_group, 0, "bad", MPI_INFO_NULL,
                                           MPI_ERRORS_RETURN, &created) != MPI_SUCCESS);
    return finish_test();
}

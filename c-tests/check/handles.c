/* --check warns of leaked handles, and finds a stale handle whose slot would have been reused.
 *
 * portable: no
 * variant: FERRY_CHECK=1 -- leak
 *   output: returned 3 datatype handles that are never freed
 *   output: returned 1 communicator handle that is never freed
 *   output: --check found 0 errors and 2 warnings
 * variant: FERRY_CHECK=1 -- stale
 *   exit: 1
 *   output: passes the freed datatype as datatype
 *   output: MPI_Type_free
 *   output: MPI_Type_vector
 */
#include "check.h"

static void leak_handles(void)
{
    MPI_Datatype datatype;
    MPI_Comm comm;
    MPI_Group groups[2];
    for (volatile int i = 0; i < 3; i++)
        MPI_Type_contiguous(2, MPI_INT, &datatype);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    /* Neither a handle that two calls return, nor one that cannot be freed, is a leak. */
    for (int i = 0; i < 2; i++)
        MPI_Comm_group(comm, &groups[i]);
    for (int i = 0; i < 2; i++)
        MPI_Group_free(&groups[i]);
    MPI_Type_create_f90_integer(4, &datatype);
}

static void use_stale_handle(void)
{
    MPI_Datatype datatype, stale;
    int size;
    set_errors_return();
    MPI_Type_vector(2, 1, 2, MPI_INT, &datatype);
    stale = datatype;
    MPI_Type_free(&datatype);
    MPI_Type_contiguous(2, MPI_INT, &datatype);
    CHECK_CLASS(MPI_Type_size(stale, &size), MPI_ERR_TYPE);
    MPI_Type_free(&datatype);
}

int main(int argc, char **argv)
{
    start_test();
    if (!strcmp(argv[argc - 1], "leak"))
        leak_handles();
    else
        use_stale_handle();
    return finish_test();
}

/* Reports name the file or the communicator of every kind of wait.
 *
 * portable: no
 * abi: standard
 * exit: failure
 * no-output: does not have
 * variant: -- file
 *   output: /results.dat"
 * variant: -- partitioned
 *   output: rank 1 to start a partitioned send, tag 4, on MPI_COMM_WORLD
 * variant: -- group
 *   output: in MPI_Comm_create_group
 */
#include "check.h"

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    int value = 0;
    MPI_File file;
    MPI_Request request;
    MPI_Group group;
    MPI_Comm comm;
    start_test();
    MPI_File_open(MPI_COMM_WORLD, "results.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (!strcmp(scenario, "file") && world_rank == 0) {
        MPI_File_write_all(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    } else if (!strcmp(scenario, "group") && world_rank == 1) {
        MPI_Comm_group(MPI_COMM_WORLD, &group);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm);
    } else if (!strcmp(scenario, "partitioned")) {
        if (world_rank == 0)
            MPI_Precv_init_c(&value, 1, 1, MPI_INT, 1, 4, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        else
            MPI_Psend_init_c(&value, 1, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return finish_test();
}

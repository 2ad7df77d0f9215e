/* Output to a closed standard stream reaches none of MPI's descriptors.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * variant: -- before
 * variant: FERRY_TRANSPORTS=tcp -- before
 * variant: FERRY_TRANSPORTS=tcp -- after
 */
#include "check.h"

#include <unistd.h>

static void close_streams(void)
{
    for (int descriptor = 0; descriptor < 3; descriptor++)
        close(descriptor);
}

int main(int argc, char **argv)
{
    int is_before = !strcmp(argv[argc - 1], "before"), sum;
    MPI_File file;
    MPI_Offset size;
    if (is_before)
        close_streams();
    start_test();
    if (!is_before)
        close_streams();
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int step = 0; step < 200; step++) {
        for (int descriptor = 0; descriptor < 3; descriptor++)
            dprintf(descriptor, "%0100d\n", step);
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sum, step * world_size);
    }
    MPI_File_get_size(file, &size);
    CHECK_EQ(size, 0);
    MPI_File_close(&file);
    return finish_test();
}

/* Exceeds the free space of its working directory with each kind of write. */
#include "file/files.h"

enum { BYTES = 3 << 20 };

static char data[BYTES];

static void expect_full(MPI_File file, int code)
{
    CHECK_CLASS(code, MPI_ERR_NO_SPACE);
    check_message(code, "\"data\"");
    OK(MPI_File_set_size(file, 0));
}

int main(void)
{
    start_test();
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    MPI_Status status;
    MPI_Request request;
    int only_last = world_rank == world_size - 1 ? BYTES : 0;
    expect_full(file, MPI_File_preallocate(file, BYTES));
    expect_full(file, MPI_File_write(file, data, BYTES, MPI_BYTE, &status));
    expect_full(file, MPI_File_write_at_all(file, 0, data, only_last, MPI_BYTE, &status));
    expect_full(file, MPI_File_write_ordered(file, data, only_last, MPI_BYTE, &status));
    /* Without and with gaps between the ranks' extents. */
    for (int gap = 0; gap < 2; gap++) {
        set_cyclic_view(file, 8, world_size + gap);
        expect_full(file, MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, &status));
        expect_full(file, MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, &status));
        OK(MPI_File_iwrite_at_all(file, 0, data, BYTES, MPI_BYTE, &request));
        expect_full(file, MPI_Wait(&request, &status));
    }
    OK(MPI_File_write_at_all(file, 0, data, 1000, MPI_BYTE, &status));
    OK(MPI_File_close(&file));
    return finish_test();
}

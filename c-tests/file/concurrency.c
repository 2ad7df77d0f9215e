/* Concurrent accesses: atomic mode, neighbours in fine strides, and nonblocking collectives.
 *
 * ranks: 2 4
 * portable: no
 */
#include "files.h"

enum { BYTES = 1 << 16 };

static unsigned char data[BYTES], read_back[BYTES];

/* All ranks write and read the same scattered bytes, and never see a mixture. */
static void check_atomic(void)
{
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    MPI_Datatype strided;
    int is_atomic;
    MPI_Type_vector(16, BYTES / 16, BYTES, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, strided, "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &is_atomic));
    CHECK(is_atomic);
    for (int round = 0; round < 1000; round++) {
        memset(data, round * world_size + world_rank, BYTES);
        OK((round % 8 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, BYTES, MPI_BYTE,
                                                                   MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, read_back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(!memcmp(read_back, read_back + 1, BYTES - 1));
    }
    OK(MPI_File_close(&file));
}

/* Each rank has a handle of its own, so it has no information about the other writers. */
static void check_interleaved_writes(int length)
{
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_SELF, "fine", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    set_cyclic_view(file, length, world_size);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 40; round++) {
        fill_pattern(data, BYTES, round * world_size + world_rank);
        OK((round % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, BYTES, MPI_BYTE,
                                                                   MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, read_back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(!memcmp(data, read_back, BYTES));
    }
    OK(MPI_File_close(&file));
}

/* Each rank starts only once the one before it has returned from starting. */
static void check_nonblocking(void)
{
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    set_cyclic_view(file, 8, world_size);
    fill_pattern(data, BYTES, world_rank);
    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_BYTE, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int half = 0; half < 2; half++)
        OK(MPI_File_iwrite_all(file, data + half * BYTES / 2, BYTES / 2, MPI_BYTE, &requests[half]));
    if (world_rank + 1 < world_size)
        MPI_Ssend(NULL, 0, MPI_BYTE, world_rank + 1, 0, MPI_COMM_WORLD);
    OK(MPI_Waitall(2, requests, statuses));
    OK(MPI_File_read_at_all(file, 0, read_back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(read_back, BYTES, world_rank);
    OK(MPI_File_close(&file));
}

int main(void)
{
    start_test();
    check_atomic();
    check_interleaved_writes(8);
    check_interleaved_writes(3000);
    check_nonblocking();
    return finish_test();
}

/* Transfers of more than 2 GiB, and views that span terabytes.
 *
 * ranks: 2
 * abi: standard
 * portable: no
 */
#include "files.h"

#include <sys/mman.h>

static void check_long_transfer(MPI_File file)
{
    MPI_Count bytes = world_rank ? 0 : (1LL << 31) + 4096, transferred;
    MPI_Status status;
    char *data = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);
    madvise(data, bytes, MADV_HUGEPAGE);
    for (MPI_Count offset = 0; offset < bytes; offset += 1 << 27)
        fill_pattern(data + offset, 4096, offset);
    OK(MPI_File_write_at_all_c(file, 1, data, bytes, MPI_BYTE, &status));
    madvise(data, bytes, MADV_DONTNEED);
    OK(MPI_File_read_at_c(file, 1, data, bytes, MPI_BYTE, &status));
    MPI_Get_count_c(&status, MPI_BYTE, &transferred);
    CHECK_EQ(transferred, bytes);
    for (MPI_Count offset = 0; offset < bytes; offset += 1 << 27)
        CHECK_PATTERN(data + offset, 4096, offset);
    munmap(data, bytes + 1);
}

/* Listing this view's 2^36 extents, or visiting every window between two of them, would never
 * end. */
static void check_sparse_view(MPI_File file)
{
    MPI_Datatype row, plane, sparse;
    MPI_Offset byte_offset;
    MPI_Type_vector(1 << 18, 1, 2, MPI_BYTE, &row);
    MPI_Type_create_hvector(1 << 18, 1, 1 << 20, row, &plane);
    MPI_Type_commit(&plane);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, plane, "native", MPI_INFO_NULL));
    OK(MPI_File_get_byte_offset(file, (1LL << 36) - 1, &byte_offset));
    CHECK_EQ(byte_offset, (1LL << 38) - (1 << 19) - 2);

    char data[4], read_back[4];
    fill_pattern(data, 4, world_rank);
    MPI_Type_create_hvector(4, 1, 1LL << 38, MPI_BYTE, &sparse);
    MPI_Type_commit(&sparse);
    OK(MPI_File_set_view(file, world_rank, MPI_BYTE, sparse, "native", MPI_INFO_NULL));
    OK(MPI_File_write_all(file, data, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, read_back, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_PATTERN(read_back, 4, world_rank);
}

int main(void)
{
    start_test();
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    check_sparse_view(file);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    check_long_transfer(file);
    OK(MPI_File_close(&file));
    return finish_test();
}

/* The shared pointer assigns each offset once, needs no call from another rank, and creates no
 * file.
 *
 * ranks: 1 4
 * portable: no
 */
#include "files.h"

#include <sys/stat.h>

enum { VALUES_PER_RANK = 200 };

static const char *const file_name = "data";

static void check_shared(MPI_File file)
{
    /* The first rank stays outside MPI until the others have written all of theirs. */
    int total = VALUES_PER_RANK * world_size, *all = allocate(total * sizeof(int));
    while (world_rank == 0 &&
           read_with_posix(file_name, all, total * 4) < (total - VALUES_PER_RANK) * 4)
        usleep(1000);
    for (int i = 0; i < VALUES_PER_RANK; i++) {
        MPI_Request request;
        int value = world_rank * VALUES_PER_RANK + i;
        OK(MPI_File_iwrite_shared(file, &value, 1, MPI_INT, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    OK(MPI_File_seek_shared(file, -total, MPI_SEEK_CUR));
    memset(all, 0, total * sizeof(int));
    for (int i = 0, value; i < VALUES_PER_RANK; i++) {
        OK(MPI_File_read_shared(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
        all[value]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, all, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < total; i++)
        CHECK_EQ(all[i], 1);
}

/* Rank r writes r numbers. */
static void check_ordered(MPI_File file)
{
    int local[8], all[32], before = world_rank * (world_rank - 1) / 2;
    int total = world_size * (world_size - 1) / 2;
    MPI_Offset position;
    MPI_Status status;
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < world_rank; i++)
        local[i] = before + i;
    OK(MPI_File_write_ordered(file, local, world_rank, MPI_INT, &status));
    OK(MPI_File_get_position_shared(file, &position));
    CHECK_EQ(position, total);
    read_with_posix(file_name, all, sizeof all);
    for (int i = 0; i < total; i++)
        CHECK_EQ(all[i], i);
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    OK(MPI_File_read_ordered_begin(file, all, world_rank, MPI_INT));
    OK(MPI_File_read_ordered_end(file, all, &status));
    CHECK_COUNT(&status, MPI_INT, world_rank);
    CHECK(!memcmp(all, local, world_rank * sizeof(int)));
}

static void check_sequential(void)
{
    MPI_File file;
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char datarep[MPI_MAX_DATAREP_STRING];
    int mode = MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL;
    OK(MPI_File_open(MPI_COMM_WORLD, file_name, mode, MPI_INFO_NULL, &file));
    CHECK_CLASS(MPI_File_write(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_File_write_shared(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "internal",
                         MPI_INFO_NULL));
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep));
    CHECK(displacement == 3 * world_size && etype == MPI_INT && filetype == MPI_INT);
    CHECK_STR(datarep, "internal");
    OK(MPI_File_close(&file));
}

/* The directory's modification time shows even a file that was unlinked at once. */
static void check_directory_is_unmodified(void)
{
    MPI_File file;
    MPI_Offset position;
    struct stat metadata;
    OK(utimensat(AT_FDCWD, ".", (struct timespec[2]){{0}}, 0));
    OK(MPI_File_open(MPI_COMM_WORLD, file_name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_get_position_shared(file, &position));
    OK(stat(".", &metadata));
    CHECK(position == 0 && metadata.st_mtime == 0);
    /* The file stays open, which must not delay MPI_Finalize. */
}

int main(void)
{
    start_test();
    MPI_File file = open_scratch_file(file_name, MPI_INFO_NULL);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    check_shared(file);
    check_ordered(file);
    check_sequential();
    check_directory_is_unmodified();
    OK(MPI_File_close(&file));
    return finish_test();
}

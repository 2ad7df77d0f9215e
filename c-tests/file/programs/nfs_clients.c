/* Two ranks use one NFS export through /tmp/client0 and /tmp/client1, whose caches are independent.
 * The argument is the scope of the mounts' locks: global or local. */
#include "file/files.h"

#include <sys/stat.h>

enum { DATA_BYTES = 10000, RECORD_COUNT = 40 };

static char data[DATA_BYTES];

static MPI_File open_file(MPI_Comm comm, const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file));
    return file;
}

/* Caches a failed lookup on every rank. */
static void check_absent(const char *name)
{
    CHECK(access(name, F_OK) != 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void write_from_rank(MPI_File file, int writer, MPI_Offset offset)
{
    OK(MPI_File_sync(file));
    fill_pattern(data, DATA_BYTES, 1);
    if (world_rank == writer)
        OK(MPI_File_write_at(file, offset, data, DATA_BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_sync(file));
}

static void check_size(MPI_File file, MPI_Offset expected)
{
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    CHECK_EQ(size, expected);
}

static void check_cached_size(void)
{
    MPI_Offset position;
    MPI_Status status;
    MPI_File file = open_scratch_file("size", MPI_INFO_NULL);
    write_from_rank(file, 0, 0);
    set_cyclic_view(file, 1, 2);
    OK(MPI_File_read_all(file, data, DATA_BYTES / 2, MPI_BYTE, &status));
    CHECK_COUNT(&status, MPI_BYTE, DATA_BYTES / 2);
    for (int index = 0; index < DATA_BYTES / 2; index++)
        CHECK_EQ((unsigned char)data[index], get_pattern_byte(1, 2 * index + world_rank));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    write_from_rank(file, 1, DATA_BYTES);
    check_size(file, 2 * DATA_BYTES);
    write_from_rank(file, 0, 2 * DATA_BYTES);
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &position));
    CHECK_EQ(position, 3 * DATA_BYTES);

    /* Rank 0 truncates to the size that it has cached. */
    write_from_rank(file, 1, 3 * DATA_BYTES);
    OK(MPI_File_set_size(file, 3 * DATA_BYTES));
    check_size(file, 3 * DATA_BYTES);
    write_from_rank(file, 1, 3 * DATA_BYTES);
    OK(MPI_File_preallocate(file, 5 * DATA_BYTES));
    OK(MPI_File_read_at(file, 3 * DATA_BYTES, data, DATA_BYTES, MPI_BYTE, &status));
    CHECK_PATTERN(data, DATA_BYTES, 1);
    OK(MPI_File_close(&file));
}

static void check_cached_lookups(void)
{
    check_absent("restart");
    MPI_File file = open_file(MPI_COMM_WORLD, "restart", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    write_from_rank(file, 0, 0);
    check_size(file, DATA_BYTES);
    OK(MPI_File_close(&file));

    /* Rank 1 must open the new file, not the renamed one. */
    CHECK(world_rank != 0 || rename("restart", "backup") == 0);
    file = open_file(MPI_COMM_WORLD, "restart", MPI_MODE_CREATE | MPI_MODE_RDWR);
    check_size(file, 0);
    OK(MPI_File_close(&file));

    check_absent("directory/input");
    if (world_rank == 1)
        CHECK(!mkdir("directory", 0700) && !close(creat("directory/input", 0600)));
    MPI_Barrier(MPI_COMM_WORLD);
    file = open_file(MPI_COMM_WORLD, "directory/input", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_close(&file));
    CHECK(world_rank != 0 || (!rmdir("directory") && !unlink("backup") && !unlink("restart")));

    /* A path on a node's own disk is not created a second time. */
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, world_rank ? "/tmp/unshared" : "unshared",
                              MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE);
}

static void check_shared_pointer(void)
{
    int records[2 * RECORD_COUNT], counts[2 * RECORD_COUNT] = {0};
    MPI_File file = open_scratch_file("records", MPI_INFO_NULL);
    for (int index = 0; index < RECORD_COUNT; index++) {
        int record = 2 * index + world_rank;
        OK(MPI_File_write_shared(file, &record, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    OK(MPI_File_sync(file));
    check_size(file, sizeof records);
    OK(MPI_File_read_at(file, 0, records, LENGTH(records), MPI_INT, MPI_STATUS_IGNORE));
    for (int index = 0; index < LENGTH(records); index++)
        CHECK_EQ(++counts[records[index]], 1);
    OK(MPI_File_close(&file));
}

static void check_atomic_mode(int has_global_locks)
{
    int is_atomic;
    MPI_File file = open_scratch_file("atomic", MPI_INFO_NULL);
    int code = MPI_File_set_atomicity(file, 1);
    CHECK_CLASS(code, has_global_locks ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    if (!has_global_locks)
        check_message(code, "nolock");
    OK(MPI_File_get_atomicity(file, &is_atomic));
    CHECK_EQ(is_atomic, has_global_locks);
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_test();
    CHECK_EQ(chdir(world_rank ? "/tmp/client1" : "/tmp/client0"), 0);
    check_cached_size();
    check_cached_lookups();
    check_shared_pointer();
    check_atomic_mode(!strcmp(argv[1], "global"));
    return finish_test();
}

/* Access modes, sizes, hints, and file queries.
 *
 * ranks: alone 3
 * portable: no
 */
#include "files.h"

#include <sys/stat.h>

static int try_open(const char *name, int mode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file);
    if (code == MPI_SUCCESS)
        OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void check_open_errors(void)
{
    int code = try_open("absent", MPI_MODE_RDWR);
    CHECK_CLASS(code, MPI_ERR_NO_SUCH_FILE);
    check_message(code, "\"absent\"");
    CHECK_CLASS(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    int modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                   MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_MODE_RDWR | 1 << 20};
    for (int i = 0; i < LENGTH(modes); i++)
        CHECK_CLASS(try_open("absent", modes[i]), MPI_ERR_AMODE);
    int exclusive = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY;
    OK(try_open("ufs:caf\xe9", exclusive));
    OK(access("caf\xe9", F_OK));
    CHECK_CLASS(try_open("Daos:caf\xe9", exclusive), MPI_ERR_FILE_EXISTS);
    if (world_size > 1) {
        int mode = world_rank ? MPI_MODE_RDWR : MPI_MODE_RDONLY;
        CHECK_CLASS(try_open("caf\xe9", mode), MPI_ERR_NOT_SAME);
        CHECK_CLASS(try_open(world_rank == 1 ? "absent" : "caf\xe9", MPI_MODE_RDONLY),
                    MPI_ERR_NO_SUCH_FILE);
    }
    OK(try_open("caf\xe9", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE));
    CHECK(access("caf\xe9", F_OK));
}

static void check_sizes_and_hints(void)
{
    MPI_Info info;
    MPI_Offset size;
    struct stat metadata;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "cb_buffer_size", "4096");
    MPI_File file = open_scratch_file("data", info);
    MPI_Info_set(info, "cb_buffer_size", "many");
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_Info_set(info, "unknown", "1");
    OK(MPI_File_set_info(file, info));
    check_hint(file, "cb_buffer_size", "4096");
    check_hint(file, "cb_nodes", "1");
    check_hint(file, "filename", "data");
    check_hint(file, "unknown", "");

    OK(MPI_File_preallocate(file, 100000));
    OK(MPI_File_preallocate(file, 10));
    OK(MPI_File_sync(file));
    OK(stat("data", &metadata));
    CHECK(metadata.st_size == 100000 && metadata.st_blocks * 512 >= 100000);
    CHECK_EQ(metadata.st_mode & 0777, 0600);
    OK(MPI_File_set_size(file, 12));
    OK(MPI_File_get_size(file, &size));
    CHECK_EQ(size, 12);
    CHECK_CLASS(MPI_File_set_size(file, world_rank ? 5 : -1), MPI_ERR_ARG);

    MPI_File appended;
    int mode = MPI_MODE_WRONLY | MPI_MODE_APPEND, actual;
    OK(MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &appended));
    OK(MPI_File_get_amode(appended, &actual));
    CHECK_EQ(actual, mode);
    OK(MPI_File_get_position(appended, &size));
    CHECK_EQ(size, 12);
    OK(MPI_File_get_position_shared(appended, &size));
    CHECK_EQ(size, 12);
    CHECK_CLASS(MPI_File_read(appended, &actual, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    OK(MPI_File_close(&appended));

    MPI_Group group;
    OK(MPI_File_get_group(file, &group));
    MPI_Group_rank(group, &actual);
    CHECK_EQ(actual, world_rank);
    OK(MPI_File_close(&file));
}

int main(void)
{
    start_test();
    check_open_errors();
    check_sizes_and_hints();
    return finish_test();
}

/* Errors go to the file's handler, and one rank's invalid argument in a collective call hangs no
 * other.
 *
 * ranks: 3
 * portable: no
 * variant: -- return
 * variant: -- fatal
 *   exit: failure
 *   output: MPI_File_open
 *   output: "absent"
 */
#include "files.h"

#include <sys/stat.h>

static int call_count;
static MPI_File handler_object;

static void record_error(MPI_File *file, int *code, ...)
{
    call_count += *code != MPI_SUCCESS;
    handler_object = *file;
}

static void check_handlers(void)
{
    MPI_Errhandler handler;
    MPI_File file;
    MPI_Request request;
    OK(MPI_File_get_errhandler(MPI_FILE_NULL, &handler));
    CHECK(handler == MPI_ERRORS_RETURN);
    OK(MPI_File_create_errhandler(record_error, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    CHECK_CLASS(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
    CHECK(call_count == 1 && handler_object == MPI_FILE_NULL);

    OK(MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    OK(MPI_File_call_errhandler(file, MPI_ERR_IO));
    CHECK(call_count == 2 && handler_object == file);
    OK(MPI_File_iwrite(file, "x", 1, MPI_CHAR, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    MPI_Status status;
    OK(MPI_File_iwrite_all(file, "x", world_rank == 1, MPI_CHAR, &request));
    CHECK_CLASS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_CLASS(status.MPI_ERROR, MPI_ERR_NO_SPACE);
    CHECK(call_count == 4 && handler_object == file);
    OK(MPI_File_close(&file));
    set_errors_return();
    CHECK_CLASS(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler), MPI_ERR_ARG);
}

static void check_arguments(void)
{
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    MPI_Status status;
    MPI_Request request;
    MPI_Datatype backwards;
    int data[2] = {0}, count = world_rank == 1 ? -1 : 1;
    CHECK_CLASS(MPI_File_write_all(file, data, count, MPI_INT, &status), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_File_write_ordered(file, data, count, MPI_INT, &status), MPI_ERR_COUNT);
    int code = MPI_File_iread_all(file, data, count, MPI_INT, &request);
    CHECK_CLASS(world_rank == 1 ? code : MPI_Wait(&request, &status), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_File_read_at(file, -1, data, 1, MPI_INT, &status), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_at(file, INT64_MAX, data, 1, MPI_INT, &status), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek(file, -100, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek_shared(file, world_rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME);

    CHECK_CLASS(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO);
    OK(MPI_File_read_all_begin(file, data, 1, MPI_INT));
    CHECK_CLASS(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_all_end(file, data, &status), MPI_ERR_IO);
    OK(MPI_File_read_all_end(file, data, &status));

    MPI_Info none = MPI_INFO_NULL;
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){2, 0}, MPI_INT, &backwards);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", none), MPI_ERR_TYPE);
    MPI_Type_commit(&backwards);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", none), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", none), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "odd", none),
                MPI_ERR_UNSUPPORTED_DATAREP);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", none));
    CHECK_CLASS(MPI_File_write(file, data, 3, MPI_BYTE, &status), MPI_ERR_TYPE);
    OK(MPI_File_close(&file));
}

static void check_failed_close(void)
{
    char name[32];
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
    snprintf(name, sizeof name, "replaced%d", world_rank);
    OK(MPI_File_open(MPI_COMM_SELF, name, mode, MPI_INFO_NULL, &file));
    CHECK(!unlink(name) && !mkdir(name, 0700));
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_BAD_FILE);
    CHECK(file == MPI_FILE_NULL);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_FILE);
}

int main(int argc, char **argv)
{
    start_test();
    if (!strcmp(argv[argc - 1], "fatal")) {
        MPI_File file;
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    }
    check_handlers();
    check_arguments();
    check_failed_close();
    return finish_test();
}

/* Collective access to a file. */
#include "kernel.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES_PER_RANK = 4000000 };

static MPI_File file;

static int close_file(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_File_close(&file);
}

/* MPI_Finalize closes it, which deletes it. */
static void open_temporary(void)
{
    const char *directory = getenv("TMPDIR");
    char name[4096];
    int key;
    snprintf(name, sizeof name, "%s/bench-XXXXXX", directory ? directory : "/tmp");
    if (rank == 0 && close(mkstemp(name)))
        abort_job("cannot create a temporary file");
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_file, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* The ranks' extents of `extent_bytes` are interleaved in the file. Each rank writes its extents
 * and reads them back. */
int strided_file(int extent_bytes, uint64_t seed)
{
    static int view_extent_bytes;
    if (!view_extent_bytes)
        open_temporary();
    if (view_extent_bytes != extent_bytes) {
        MPI_Datatype tile;
        MPI_Type_vector(BYTES_PER_RANK / extent_bytes, extent_bytes, extent_bytes * ranks, MPI_BYTE,
                        &tile);
        MPI_Type_commit(&tile);
        MPI_File_set_view(file, (MPI_Offset)rank * extent_bytes, MPI_BYTE, tile, "native",
                          MPI_INFO_NULL);
        MPI_Type_free(&tile);
        view_extent_bytes = extent_bytes;
    }
    write_message(send_buffer, BYTES_PER_RANK, seed << rank);
    MPI_File_write_at_all(file, 0, send_buffer, BYTES_PER_RANK, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, receive_buffer, BYTES_PER_RANK, MPI_BYTE, MPI_STATUS_IGNORE);
    read_message(receive_buffer, BYTES_PER_RANK, seed << rank);
    return 1;
}

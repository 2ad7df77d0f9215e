/* Helpers shared by the MPI-IO tests. */
#ifndef FILES_H
#define FILES_H

#include "check.h"

#include <fcntl.h>
#include <unistd.h>

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

#define CHECK_COUNT(status, type, expected)                                                        \
    do {                                                                                           \
        int count_;                                                                                \
        MPI_Get_count(status, type, &count_);                                                      \
        CHECK_EQ(count_, expected);                                                                \
    } while (0)

/* An empty file that closing deletes. */
static inline MPI_File open_scratch_file(const char *name, MPI_Info info)
{
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(MPI_COMM_WORLD, name, mode, info, &file));
    return file;
}

/* Reads without MPI, and returns the number of bytes read. */
static inline long read_with_posix(const char *name, void *bytes, size_t capacity)
{
    int descriptor = open(name, O_RDONLY);
    long length = read(descriptor, bytes, capacity);
    CHECK(length >= 0 && !close(descriptor));
    return length;
}

/* Sets a view of the block at index world_rank in every `blocks` blocks of `length` bytes. */
static inline void set_cyclic_view(MPI_File file, int length, int blocks)
{
    MPI_Datatype block, tile;
    MPI_Type_contiguous(length, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)length * blocks, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, (MPI_Offset)world_rank * length, MPI_BYTE, tile, "native",
                         MPI_INFO_NULL));
    MPI_Type_free(&block);
    MPI_Type_free(&tile);
}

static inline void check_hint(MPI_File file, const char *key, const char *expected)
{
    char value[100] = "";
    int found;
    MPI_Info used;
    OK(MPI_File_get_info(file, &used));
    MPI_Info_get(used, key, 99, value, &found);
    CHECK_STR(value, expected);
    MPI_Info_free(&used);
}

static inline void check_message(int code, const char *part)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK_THAT(strstr(text, part), "\"%s\" is not in: %s", part, text);
}

#endif

/* external32 and a user-defined data representation.
 *
 * ranks: 1
 * portable: no
 */
#include "files.h"

enum { KIND_COUNT = 6, VALUE_COUNT = 40 };

static MPI_Datatype create_portable_type(int kind, MPI_Datatype old)
{
    MPI_Datatype type, inner;
    int sizes[] = {4, 6}, subsizes[] = {2, 3}, starts[] = {1, 2}, displacements[] = {1, 5},
        grid[] = {2, 2};
    int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    if (kind == 0)
        MPI_Type_vector(3, 2, 4, old, &type);
    else if (kind == 1)
        MPI_Type_indexed(2, subsizes, displacements, old, &type);
    else if (kind == 2)
        MPI_Type_create_indexed_block_c(2, 3, (MPI_Count[]){0, 7}, old, &type);
    else if (kind == 3)
        MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_FORTRAN, old, &type);
    else if (kind == 4)
        MPI_Type_create_darray(4, 1, 2, sizes, distributions, blocks, grid, MPI_ORDER_C, old,
                               &type);
    else {
        MPI_Type_dup(create_portable_type(0, old), &inner);
        MPI_Type_contiguous(2, inner, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

/* A long has four bytes in external32, so a view of longs lies where a native one of ints does. */
static void check_scaled_views(MPI_File file)
{
    long out[VALUE_COUNT], read_back[VALUE_COUNT + 1];
    int raw[VALUE_COUNT];
    MPI_Status status;
    for (int i = 0; i < VALUE_COUNT; i++)
        out[i] = (i - 20) * 1001;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        MPI_Datatype longs = create_portable_type(kind, MPI_LONG),
                     ints = create_portable_type(kind, MPI_INT);
        OK(MPI_File_set_size(file, 0));
        OK(MPI_File_set_view(file, 3, MPI_LONG, longs, "external32", MPI_INFO_NULL));
        OK(MPI_File_write_all(file, out, VALUE_COUNT, MPI_LONG, &status));
        CHECK_COUNT(&status, MPI_LONG, VALUE_COUNT);
        OK(MPI_File_read_at(file, 0, read_back, VALUE_COUNT + 1, MPI_LONG, &status));
        CHECK_COUNT(&status, MPI_LONG, VALUE_COUNT);
        CHECK(!memcmp(out, read_back, sizeof out));
        OK(MPI_File_set_view(file, 3, MPI_INT, ints, "native", MPI_INFO_NULL));
        OK(MPI_File_read(file, raw, VALUE_COUNT, MPI_INT, &status));
        for (int i = 0; i < VALUE_COUNT; i++)
            CHECK_EQ((int)__builtin_bswap32(raw[i]), out[i]);
    }
}

/* Displacements in bytes are not scaled. */
static void check_extents(MPI_File file)
{
    MPI_Datatype types[5], members[] = {MPI_CHAR, MPI_LONG};
    MPI_Aint displacements[] = {0, 9}, expected[] = {24, 13, 17, 13, 50}, extent;
    int lengths[] = {1, 1};
    MPI_Type_create_hvector(2, 1, 20, MPI_LONG, &types[0]);
    MPI_Type_create_hindexed(2, lengths, displacements, MPI_LONG, &types[1]);
    MPI_Type_create_hindexed_block(2, 2, displacements, MPI_LONG, &types[2]);
    MPI_Type_create_struct(2, lengths, displacements, members, &types[3]);
    MPI_Type_create_resized(MPI_LONG, 2, 50, &types[4]);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    for (int i = 0; i < LENGTH(types); i++) {
        OK(MPI_File_get_type_extent(file, types[i], &extent));
        CHECK_EQ(extent, expected[i]);
    }
}

/* The user-defined representation stores an int as a short, plus the number in its state. */
static int convert_to_file(void *memory, MPI_Datatype type, int count, void *file,
                           MPI_Offset position, void *state)
{
    for (int i = 0; i < count; i++)
        ((short *)file)[i] = (short)(((int *)memory)[position + i] + *(int *)state);
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int convert_from_file(void *memory, MPI_Datatype type, int count, void *file,
                             MPI_Offset position, void *state)
{
    for (int i = 0; i < count; i++)
        ((int *)memory)[position + i] = ((short *)file)[i] - *(int *)state;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int get_file_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    int size;
    MPI_Type_size(type, &size);
    *extent = size / 2;
    return state ? MPI_SUCCESS : MPI_ERR_ARG;
}

static void check_custom(MPI_File file)
{
    static int bias = 100;
    int read_back[4] = {0, 0, 0, 9};
    short raw[4];
    MPI_Status status;
    OK(MPI_Register_datarep("short", convert_from_file, convert_to_file, get_file_extent, &bias));
    CHECK_CLASS(
        MPI_Register_datarep("short", convert_from_file, convert_to_file, get_file_extent, &bias),
        MPI_ERR_DUP_DATAREP);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "short", MPI_INFO_NULL));
    OK(MPI_File_write(file, ((int[]){1, 2, 3}), 3, MPI_INT, &status));
    CHECK_EQ(read_with_posix("data", raw, sizeof raw), 6);
    CHECK(raw[0] == 101 && raw[2] == 103);
    OK(MPI_File_read_at_all(file, 0, read_back, 4, MPI_INT, &status));
    CHECK_COUNT(&status, MPI_INT, 3);
    CHECK(read_back[0] == 1 && read_back[2] == 3 && read_back[3] == 9);
    CHECK_CLASS(MPI_File_write(file, read_back, 1, MPI_FLOAT, &status), MPI_ERR_CONVERSION);
}

int main(void)
{
    start_test();
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    check_scaled_views(file);
    check_extents(file);
    check_custom(file);
    OK(MPI_File_close(&file));
    return finish_test();
}

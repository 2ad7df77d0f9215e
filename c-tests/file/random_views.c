/* Every form of access, through random views and from random memory layouts, against a model that
 * goes byte by byte. Ranks that write the same byte write the same value.
 *
 * ranks: 1 2 5
 * abi: standard
 * variant:
 * variant: FERRY_EAGER_LIMIT=0
 */
#include "datatype/model.h"
#include "files.h"

enum { ROUND_COUNT = 150, MAX_BYTES = 1 << 17, FORM_COUNT = 5, UNTOUCHED = 0xa5 };

/* Its bytes ascend, also from one element to the next. */
static Model create_ascending_model(uint64_t *seed)
{
    for (;;) {
        Model model = create_random_model(seed, 1 + random_below(seed, 3));
        int ascends = model.size > 0 && model.true_lb >= 0 && model.true_ub < MAX_BYTES / 8 &&
                      model.extent < MAX_BYTES / 8 && model.extent >= model.true_ub - model.true_lb;
        for (int i = 1; i < model.count; i++)
            ascends &=
                model.entries[i].offset >= model.entries[i - 1].offset + model.entries[i - 1].size;
        if (ascends) {
            MPI_Type_commit(&model.type);
            return model;
        }
        free_model(&model);
    }
}

/* Lists the byte offsets of as many elements as fit in MAX_BYTES. Returns their count. */
static int list_byte_offsets(const Model *model, int origin, int *offsets)
{
    int count = 0;
    for (MPI_Aint start = origin; start + model->true_ub <= MAX_BYTES; start += model->extent)
        for (int i = 0; i < model->count; i++)
            for (int byte = 0; byte < model->entries[i].size; byte++)
                offsets[count++] = (int)(start + model->entries[i].offset + byte);
    return count;
}

typedef struct {
    Model filetype, datatype;
    int displacement, offset, count, length;
    int in_file[MAX_BYTES], in_memory[MAX_BYTES];
} Access;

static void choose_access(Access *access, uint64_t seed)
{
    access->filetype = create_ascending_model(&seed);
    access->datatype = create_ascending_model(&seed);
    access->displacement = random_below(&seed, 50);
    int visible = list_byte_offsets(&access->filetype, access->displacement, access->in_file);
    int capacity = list_byte_offsets(&access->datatype, 0, access->in_memory);
    access->offset = random_below(&seed, visible / 4 + 1);
    int max_bytes = visible - access->offset < capacity ? visible - access->offset : capacity;
    max_bytes >>= random_below(&seed, 6);
    access->count = random_below(&seed, max_bytes / (int)access->datatype.size + 1);
    access->length = access->count * (int)access->datatype.size;
}

static void free_access(Access *access)
{
    free_model(&access->filetype);
    free_model(&access->datatype);
}

/* Returns the number of bytes transferred. */
#define DEFINE_FORMS(verb)                                                                         \
    static int verb##_in_form(MPI_File file, int form, const Access *access, void *memory)         \
    {                                                                                              \
        MPI_Status status;                                                                         \
        MPI_Request request;                                                                       \
        MPI_Datatype type = access->datatype.type;                                                 \
        int start = access->offset, count = access->count, bytes;                                  \
        OK(MPI_File_seek(file, start, MPI_SEEK_SET));                                              \
        if (form == 0)                                                                             \
            OK(MPI_File_##verb##_at(file, start, memory, count, type, &status));                   \
        if (form == 1)                                                                             \
            OK(MPI_File_##verb##_all(file, memory, count, type, &status));                         \
        if (form == 2)                                                                             \
            OK(MPI_File_i##verb(file, memory, count, type, &request));                             \
        if (form == 3)                                                                             \
            OK(MPI_File_i##verb##_at_all(file, start, memory, count, type, &request));             \
        if (form == 2 || form == 3)                                                                \
            OK(MPI_Wait(&request, &status));                                                       \
        if (form == 4) {                                                                           \
            OK(MPI_File_##verb##_at_all_begin(file, start, memory, count, type));                  \
            OK(MPI_File_##verb##_at_all_end(file, memory, &status));                               \
        }                                                                                          \
        MPI_Offset position;                                                                       \
        OK(MPI_File_get_position(file, &position));                                                \
        CHECK_EQ(position, start + (form == 1 || form == 2 ? access->length : 0));                 \
        MPI_Get_count(&status, MPI_BYTE, &bytes);                                                  \
        return bytes;                                                                              \
    }
DEFINE_FORMS(read)
DEFINE_FORMS(write)

static MPI_Info create_random_hints(uint64_t *seed)
{
    const char *sizes[] = {"64", "1000", "4096", "1048576"}, *counts[] = {"1", "2", "3", "9"};
    const char *uses[] = {"automatic", "automatic", "enable", "disable"};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", sizes[1 + random_below(seed, 3)]);
    MPI_Info_set(info, "ind_rd_buffer_size", sizes[random_below(seed, 4)]);
    MPI_Info_set(info, "cb_nodes", counts[random_below(seed, 4)]);
    MPI_Info_set(info, "romio_cb_read", uses[random_below(seed, 4)]);
    MPI_Info_set(info, "romio_cb_write", uses[random_below(seed, 4)]);
    MPI_Info_set(info, "romio_ds_read", uses[random_below(seed, 4)]);
    return info;
}

static Access local, other;
static unsigned char expected[MAX_BYTES], actual[MAX_BYTES], memory[MAX_BYTES];

/* Returns the file's new size. */
static int check_write(MPI_File file, int form, int round, int size)
{
    for (int i = 0; i < local.length; i++)
        memory[local.in_memory[i]] = get_pattern_byte(round, local.in_file[local.offset + i]);
    CHECK_EQ(write_in_form(file, form, &local, memory), local.length);
    for (int rank = 0; rank < world_size; rank++) {
        choose_access(&other, round * 100 + rank);
        for (int i = 0; i < other.length; i++) {
            int start = other.in_file[other.offset + i];
            expected[start] = get_pattern_byte(round, start);
            size = start < size ? size : start + 1;
        }
        free_access(&other);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(read_with_posix("data", actual, MAX_BYTES), size);
    CHECK_THAT(!memcmp(actual, expected, size), "round %d wrote wrong data", round);
    return size;
}

static void check_read(MPI_File file, int form, int round, int size)
{
    int length = 0;
    memset(memory, UNTOUCHED, MAX_BYTES);
    memset(actual, UNTOUCHED, MAX_BYTES);
    for (; length < local.length && local.in_file[local.offset + length] < size; length++)
        actual[local.in_memory[length]] = expected[local.in_file[local.offset + length]];
    CHECK_EQ(read_in_form(file, form, &local, memory), length);
    CHECK_THAT(!memcmp(actual, memory, MAX_BYTES), "round %d read wrong data", round);
}

static void check_byte_offsets(MPI_File file, int size)
{
    MPI_Offset end, byte_offset;
    OK(MPI_File_get_byte_offset(file, local.offset, &byte_offset));
    CHECK_EQ(byte_offset, local.in_file[local.offset]);
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &end));
    OK(MPI_File_get_byte_offset(file, end, &byte_offset));
    CHECK(byte_offset >= size);
    OK(MPI_File_get_byte_offset(file, end ? end - 1 : 0, &byte_offset));
    CHECK(end == 0 || byte_offset < size);
}

int main(void)
{
    start_test();
    MPI_File file = open_scratch_file("data", MPI_INFO_NULL);
    uint64_t seed = 1;
    for (int round = 0, size = 0; round < ROUND_COUNT; round++) {
        MPI_Info hints = create_random_hints(&seed);
        choose_access(&local, round * 100 + world_rank);
        OK(MPI_File_set_view(file, local.displacement, MPI_BYTE, local.filetype.type, "native",
                             hints));
        size = check_write(file, random_below(&seed, FORM_COUNT), round, size);
        /* So that reads reach the end of the file, and writes extend it. */
        if (size > 0 && random_below(&seed, 2)) {
            size = random_below(&seed, size);
            memset(expected + size, 0, MAX_BYTES - size);
            OK(MPI_File_set_size(file, size));
        }
        check_read(file, random_below(&seed, FORM_COUNT), round, size);
        check_byte_offsets(file, size);
        free_access(&local);
        MPI_Info_free(&hints);
    }
    OK(MPI_File_close(&file));
    return finish_test();
}

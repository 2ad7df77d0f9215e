/* Huge, deep and scattered datatypes cost no more than their descriptions, and gaps stay untouched.
 *
 * ranks: 1
 * portable: no
 */
#define _DEFAULT_SOURCE
#include "check.h"
#include <sys/mman.h>
#include <unistd.h>

static void test_trillion_blocks(void)
{
    MPI_Datatype row, plane;
    MPI_Type_vector(1000000000, 1, 2, MPI_INT, &row);
    MPI_Type_vector(1000, 1, 2, row, &plane);
    MPI_Type_commit(&plane);
    MPI_Count size;
    int small_size, received[6] = {0};
    MPI_Type_size_c(plane, &size);
    CHECK_EQ(size, 4000000000000);
    MPI_Type_size(plane, &small_size);
    CHECK_EQ(small_size, MPI_UNDEFINED);
    MPI_Status status;
    MPI_Sendrecv((int[]){1, 2, 3}, 3, MPI_INT, 0, 0, received, 1, plane, 0, 0, MPI_COMM_SELF,
                 &status);
    CHECK(!memcmp(received, (int[]){1, 0, 2, 0, 3, 0}, sizeof received));
    MPI_Get_elements_c(&status, plane, &size);
    CHECK_EQ(size, 3);
    MPI_Type_free(&row);
    MPI_Type_free(&plane);
}

/* Each level adds one byte, and a gap, to the level before. */
static void test_deep_nesting(void)
{
    enum { DEPTH = 200000 };
    static char memory[2 * DEPTH], packed[DEPTH], external[DEPTH];
    MPI_Datatype type, next;
    MPI_Type_dup(MPI_CHAR, &type);
    for (int level = 1; level < DEPTH; level++) {
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * level},
                               (MPI_Datatype[]){type, MPI_BYTE}, &next);
        MPI_Type_free(&type);
        type = next;
    }
    MPI_Type_commit(&type);
    fill_pattern(memory, sizeof memory, 1);
    int position = 0, elements;
    MPI_Pack(memory, 1, type, packed, DEPTH, &position, MPI_COMM_SELF);
    MPI_Pack_external("external32", memory, 1, type, external, DEPTH, &(MPI_Aint){0});
    for (int i = 0; i < DEPTH; i++)
        CHECK(packed[i] == memory[2 * i] && external[i] == packed[i]);
    MPI_Status status = {0};
    MPI_Status_set_elements(&status, MPI_BYTE, 2);
    MPI_Get_elements(&status, type, &elements);
    CHECK_EQ(elements, 2);
    MPI_Type_free(&type);
}

/* Runs of each length at both ends of pages whose neighbours cannot be read, from MPI_BOTTOM. */
static void test_gaps_are_untouched(void)
{
    enum { PAGES = 20, MAX_RUN_BYTES = 300 };
    size_t page = (size_t)sysconf(_SC_PAGESIZE), span = (2 * PAGES + 1) * page;
    char *memory = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < PAGES; i++)
        CHECK(!mprotect(memory + (2 * i + 1) * page, page, PROT_READ | PROT_WRITE));
    for (int length = 1; length < MAX_RUN_BYTES; length++) {
        MPI_Aint ends[2];
        MPI_Get_address(memory + page, &ends[0]);
        ends[1] = MPI_Aint_add(ends[0], (MPI_Aint)page - length);
        CHECK_EQ(MPI_Aint_diff(ends[1], ends[0]), page - (size_t)length);
        MPI_Datatype two, type;
        MPI_Type_create_hindexed_block(2, length, ends, MPI_BYTE, &two);
        MPI_Type_create_resized(two, 0, 2 * (MPI_Aint)page, &type);
        MPI_Type_commit(&type);
        char in[2 * PAGES * MAX_RUN_BYTES], out[sizeof in];
        fill_pattern(in, sizeof in, (uint64_t)length);
        MPI_Unpack(in, sizeof in, &(int){0}, MPI_BOTTOM, PAGES, type, MPI_COMM_SELF);
        MPI_Pack(MPI_BOTTOM, PAGES, type, out, sizeof out, &(int){0}, MPI_COMM_SELF);
        CHECK_PATTERN(memory + page, (size_t)length, (uint64_t)length);
        CHECK_PATTERN(out, (size_t)(2 * PAGES * length), (uint64_t)length);
        MPI_Type_free(&two);
        MPI_Type_free(&type);
    }
}

int main(void)
{
    start_test();
    test_trillion_blocks();
    test_deep_nesting();
    test_gaps_are_untouched();
    return finish_test();
}

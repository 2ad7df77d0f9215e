/* --check finds buffers that run past their heap block or mapping, and accepts data that looks like
 * a block's header. No byte past a block is accessed, since each message is empty.
 *
 * portable: no
 * abi: standard
 * ranks: 1
 * variant: FERRY_CHECK=1 -- overrun
 *   exit: 1
 *   output: spans 400 bytes, but its heap block has at most
 *   output: spans 404 bytes, but its heap block has at most
 *   output: spans 796 bytes, but its heap block has at most
 *   output: spans 134217728 bytes, but its heap block has at most
 *   output: but its mapping has at most 8 from there
 *   output: exposes 4000 bytes
 *   output: --check found 6 errors
 * variant: FERRY_CHECK=1 -- legal
 *   no-output: ferry:
 */
#include "check.h"

#include <sys/mman.h>
#include <unistd.h>

#define RECEIVE_NOTHING(buffer, count, datatype)                                                   \
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, buffer, count, datatype, 0, 0, MPI_COMM_SELF,             \
                 MPI_STATUS_IGNORE)

static void overrun_buffers(void)
{
    long page_size = sysconf(_SC_PAGESIZE);
    int *small = malloc(200), *medium = malloc(600), *large = malloc(64 << 20);
    char *pages = mmap(NULL, 2 * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Datatype vector;
    MPI_Win window;
    mprotect(pages + page_size, page_size, PROT_NONE);
    MPI_Type_vector(100, 1, 2, MPI_INT, &vector);
    MPI_Type_commit(&vector);
    RECEIVE_NOTHING(small, 100, MPI_INT);
    RECEIVE_NOTHING(medium + 101, 101, MPI_INT);
    RECEIVE_NOTHING(medium, 1, vector);
    RECEIVE_NOTHING(large, 32 << 20, MPI_INT);
    RECEIVE_NOTHING(pages + page_size - 8, 3, MPI_INT);
    MPI_Win_create(small, 4000, 1, MPI_INFO_NULL, MPI_COMM_SELF, &window);
    MPI_Win_free(&window);
    MPI_Type_free(&vector);
}

static void use_legal_buffers(void)
{
    size_t *words = malloc(100 * sizeof *words);
    int *first = malloc(40), *second = malloc(40);
    MPI_Datatype both;
    for (int i = 0; i < 100; i++)
        words[i] = 0x21;
    RECEIVE_NOTHING(words, 100 * sizeof *words, MPI_BYTE);
    RECEIVE_NOTHING(words + 4, 96 * sizeof *words, MPI_BYTE);
    MPI_Aint displacements[] = {0, (MPI_Aint)second - (MPI_Aint)first};
    MPI_Type_create_hindexed_block(2, 10, displacements, MPI_INT, &both);
    MPI_Type_commit(&both);
    RECEIVE_NOTHING(first, 1, both);
    MPI_Type_free(&both);
}

int main(int argc, char **argv)
{
    start_test();
    if (!strcmp(argv[argc - 1], "overrun"))
        overrun_buffers();
    else
        use_legal_buffers();
    return finish_test();
}

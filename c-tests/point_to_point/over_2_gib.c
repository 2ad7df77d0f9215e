/* One message of more than 2 GiB arrives whole, and its size is reported in 64 bits.
 *
 * timeout: 180
 * variant: FERRY_SHM_SINGLE_COPY=always
 *   abi: standard
 * variant: FERRY_SHM_SINGLE_COPY=never
 *   abi: mpich
 */
#include "check.h"

#include <unistd.h>

static const MPI_Count BYTES = (1LL << 31) + 4104;

/* The sender marks one word in so many, so that most of its pages need no memory. */
enum { MARK_STEP = 100003 };

static uint64_t get_expected_word(MPI_Count index)
{
    return index % MARK_STEP == 0 || index > BYTES / 8 - 1000 ? index + 1 : 0;
}

int main(void)
{
    start_test();
    if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 3 * BYTES)
        skip_test("this needs 6 GiB of memory");
    uint64_t *words = allocate(BYTES + 8);
    if (world_rank == 0) {
        for (MPI_Count i = 0; i < BYTES / 8; i++)
            if (get_expected_word(i))
                words[i] = get_expected_word(i);
        MPI_Send_c(words, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Status status;
        MPI_Count large_count;
        int count;
        MPI_Recv(words, BYTES / 8 + 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &large_count);
        CHECK_EQ(large_count, BYTES);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQ(count, MPI_UNDEFINED);
        MPI_Get_count(&status, MPI_UINT64_T, &count);
        CHECK_EQ(count, BYTES / 8);
        for (MPI_Count i = 0; i < BYTES / 8; i++)
            CHECK_EQ(words[i], get_expected_word(i));
        CHECK_EQ(words[BYTES / 8], 0);
    }
    return finish_test();
}

/* Large messages between two ranks, all checked. The argument names the pattern. */
#include "check.h"

#include <sys/mman.h>
#include <unistd.h>

enum { WINDOW = 64 };

/* Fast enough for an emulated CPU, and different in every word of every message. */
static uint64_t get_expected_word(size_t index, int seed)
{
    return index << 16 | (uint64_t)seed;
}

static uint64_t *allocate_filled(size_t bytes, int seed)
{
    uint64_t *words = allocate(bytes);
    for (size_t i = 0; i < bytes / 8; i++)
        words[i] = get_expected_word(i, seed);
    return words;
}

static void check_words(const uint64_t *words, size_t bytes, int seed)
{
    for (size_t i = 0; i < bytes / 8; i++)
        CHECK_EQ(words[i], get_expected_word(i, seed));
}

/* As osu_bibw, with every send posted before any receive, but from and to distinct buffers. */
static void test_window(int bytes)
{
    uint64_t *sent[WINDOW], *received[WINDOW];
    MPI_Request requests[2 * WINDOW];
    int peer = 1 - world_rank;
    for (int i = 0; i < WINDOW; i++) {
        sent[i] = allocate_filled(bytes, 2 * i + world_rank);
        MPI_Isend(sent[i], bytes, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < WINDOW; i++) {
        received[i] = allocate(bytes);
        MPI_Irecv(received[i], bytes, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[WINDOW + i]);
    }
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < WINDOW; i++)
        check_words(received[i], bytes, 2 * i + peer);
}

static void exchange_and_check(const void *sent, MPI_Datatype type, int count, int bytes)
{
    int peer = 1 - world_rank;
    uint64_t *received = allocate(bytes);
    MPI_Sendrecv(sent, count, type, peer, 0, received, bytes / 8, MPI_UINT64_T, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_words(received, bytes, peer);
}

/* Memory that an adapter may fail to register, or that is not contiguous. */
static void test_special_memory(int bytes)
{
    int file = memfd_create("special-memory", 0);
    CHECK_EQ(write(file, allocate_filled(bytes, world_rank), bytes), bytes);
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        void *mapped = mmap(NULL, bytes, PROT_READ, is_shared ? MAP_SHARED : MAP_PRIVATE, file, 0);
        CHECK(mapped != MAP_FAILED);
        exchange_and_check(mapped, MPI_UINT64_T, bytes / 8, bytes);
    }
    uint64_t *strided = allocate(2 * (size_t)bytes);
    for (int i = 0; i < bytes / 8; i++)
        strided[2 * i] = get_expected_word(i, world_rank);
    MPI_Datatype alternate;
    MPI_Type_vector(bytes / 8, 1, 2, MPI_UINT64_T, &alternate);
    MPI_Type_commit(&alternate);
    exchange_and_check(strided, alternate, 1, bytes);
}

/* Rank 0 sends one buffer `count` times at once, and does that `rounds` times. */
static void test_shared_buffer(int bytes, int count, int rounds)
{
    uint64_t *buffer = allocate_filled(bytes, world_rank);
    MPI_Request requests[WINDOW];
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < count; i++) {
            if (world_rank == 0)
                MPI_Isend(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        if (world_rank == 0)
            MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
    check_words(buffer, bytes, 0);
}

int main(int argc, char **argv)
{
    start_test();
    CHECK(argc >= 3);
    int bytes = atoi(argv[2]) << 10;
    if (!strcmp(argv[1], "window"))
        test_window(bytes);
    else if (!strcmp(argv[1], "sendrecv"))
        exchange_and_check(allocate_filled(bytes, world_rank), MPI_UINT64_T, bytes / 8, bytes);
    else if (!strcmp(argv[1], "special-memory"))
        test_special_memory(bytes);
    else
        test_shared_buffer(bytes, atoi(argv[3]), atoi(argv[4]));
    return finish_test();
}

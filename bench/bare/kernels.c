/* The benchmark's kernels with no MPI, to show what the hardware allows. */
#include "../program/sampling.h"
#include "../program/visitors.h"
#include "pipe.h"

#include <stdatomic.h>
#include <string.h>

#define MESSAGE(rank, buffer, ...) ((struct message){.peer = rank, .start = buffer, .bytes = __VA_ARGS__})

static inline void transfer_message(int sender, int bytes, uint64_t seed)
{
    if (rank == sender) {
        write_message(send_buffer, bytes, seed);
        send_half_duplex(MESSAGE(!rank, send_buffer, bytes));
    } else {
        receive_half_duplex(MESSAGE(!rank, receive_buffer, bytes));
        read_message(receive_buffer, bytes, seed);
    }
}

int latency(int bytes, uint64_t seed)
{
    transfer_message(0, bytes, seed);
    transfer_message(1, bytes, seed);
    return 2;
}

int bcast(int bytes, uint64_t seed)
{
    static int iteration;
    transfer_message(iteration++ % 2, bytes, seed);
    return 1;
}

static int send_window(int bytes, int window, uint64_t seed)
{
    size_t stride = (bytes + 7) & ~7;
    if (rank == 0) {
        for (int i = 0; i < window; i++) {
            write_message(send_buffer + i * stride, bytes, seed + i);
            send_message(MESSAGE(1, send_buffer + i * stride, bytes));
        }
        receive_message(MESSAGE(1, NULL, 0));
        return window;
    }
    for (int i = 0; i < window; i++)
        receive_message(MESSAGE(0, receive_buffer + i * stride, bytes));
    for (int i = 0; i < window; i++)
        read_message(receive_buffer + i * stride, bytes, seed + i);
    send_message(MESSAGE(0, NULL, 0));
    return window;
}

int stream(int bytes, uint64_t seed)
{
    return send_window(bytes, get_stream_window(bytes), seed);
}

int rate(int bytes, uint64_t seed)
{
    return send_window(bytes, RATE_WINDOW, seed);
}

int ring(int bytes, uint64_t seed)
{
    int next = rank + 1 == ranks ? 0 : rank + 1, previous = (rank ? rank : ranks) - 1;
    write_message(send_buffer, bytes, seed + rank);
    exchange_messages(MESSAGE(next, send_buffer, bytes), MESSAGE(previous, receive_buffer, bytes));
    read_message(receive_buffer, bytes, seed + previous);
    return 1;
}

int barrier(int unused_size, uint64_t unused_seed)
{
    (void)unused_size, (void)unused_seed;
    if (ranks == 2)
        exchange_messages(MESSAGE(!rank, NULL, 0), MESSAGE(!rank, NULL, 0));
    else
        allgather_value(0);
    return 1;
}

/* Each rank receives an acknowledgement that its message was matched. */
int ssend_exchange(int bytes, uint64_t seed)
{
    ring(bytes, seed);
    return barrier(0, 0);
}

int alltoall(int bytes, uint64_t seed)
{
    for (int peer = 0; peer < ranks; peer++)
        write_message(send_buffer + peer * bytes, bytes, seed + rank * ranks + peer);
    if (ranks == 2)
        exchange_messages(MESSAGE(!rank, send_buffer + !rank * bytes, bytes),
                      MESSAGE(!rank, receive_buffer + !rank * bytes, bytes));
    for (int step = 1; ranks > 2 && step < ranks; step++) {
        int peer = (rank + step) % ranks;
        send_message(MESSAGE(peer, send_buffer + peer * bytes, bytes));
    }
    for (int step = 1; ranks > 2 && step < ranks; step++) {
        int peer = (rank + ranks - step) % ranks;
        receive_message(MESSAGE(peer, receive_buffer + peer * bytes, bytes));
    }
    memcpy(receive_buffer + rank * bytes, send_buffer + rank * bytes, bytes);
    for (int peer = 0; peer < ranks; peer++)
        read_message(receive_buffer + peer * bytes, bytes, seed + peer * ranks + rank);
    return 1;
}

static void add_terms(char *fragment, char *sums, size_t offset, size_t length)
{
    const double *remote = (double *)fragment, *local = (double *)(send_buffer + offset);
    for (size_t i = 0; i < length / 8; i++)
        ((double *)(sums + offset))[i] = local[i] + remote[i];
}

int allreduce(int bytes, uint64_t seed)
{
    write_terms(bytes / 8, seed);
    if (ranks > 2) {
        const double *terms = allgather_value(*(double *)send_buffer);
        *(double *)receive_buffer = 0;
        for (int other = 0; other < ranks; other++)
            *(double *)receive_buffer += terms[other];
    } else {
        exchange_messages(MESSAGE(!rank, send_buffer, bytes),
                          MESSAGE(!rank, receive_buffer, bytes, add_terms));
        if (is_over_tcp())
            add_terms(receive_buffer, receive_buffer, 0, bytes);
    }
    read_sums(bytes / 8, seed);
    return 1;
}

/* Rows of doubles, with the distances in doubles. */
static struct grid {
    size_t row_length, row_stride, stride;
} grid;

static inline void move_elements(double *fragment, double *first, size_t offset, size_t count,
                                 int is_pack)
{
    size_t row = offset / grid.row_length, column = offset % grid.row_length;
    for (size_t i = 0; i < count; row++, column = 0) {
        double *element = first + row * grid.row_stride + column * grid.stride;
        size_t end = i + grid.row_length - column < count ? i + grid.row_length - column : count;
        for (; i < end; i++, element += grid.stride)
            *(is_pack ? fragment + i : element) = is_pack ? *element : fragment[i];
    }
}

static void pack(char *fragment, char *first, size_t offset, size_t length)
{
    move_elements((double *)fragment, (double *)first, offset / 8, length / 8, 1);
}

static void unpack(char *fragment, char *first, size_t offset, size_t length)
{
    move_elements((double *)fragment, (double *)first, offset / 8, length / 8, 0);
}

static inline int ping_pong(size_t first, size_t count, visitor *visit, int side, uint64_t seed)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            visit(send_buffer, side, seed, 0);
            send_half_duplex(MESSAGE(!rank, send_buffer + 8 * first, 8 * count, pack, 1));
        } else {
            receive_half_duplex(MESSAGE(!rank, receive_buffer + 8 * first, 8 * count, unpack, 1));
            expect(!visit(receive_buffer, side, seed, 1));
        }
    }
    return 2;
}

int column(int side, uint64_t seed)
{
    grid = (struct grid){side, 0, side};
    return ping_pong(0, side, visit_column, side, seed);
}

int face(int side, uint64_t seed)
{
    size_t edge = side + 2;
    grid = (struct grid){side, edge * edge, edge};
    return ping_pong(edge * edge + edge + 1, side * side, visit_face, side, seed);
}

static atomic_ulong *get_shared_word(void)
{
    static atomic_ulong *word;
    return word = word ? word : allocate_shared(sizeof *word);
}

int put_flush(int unused_size, uint64_t seed)
{
    (void)unused_size;
    atomic_ulong *word = get_shared_word();
    for (int i = 0; i < ONE_SIDED_BATCH && rank == 0; i++)
        atomic_store(word, seed + i);
    return ONE_SIDED_BATCH;
}

int fetch_flush(int unused_size, uint64_t seed)
{
    (void)unused_size;
    atomic_ulong *word = get_shared_word();
    for (int i = 0; i < ONE_SIDED_BATCH && rank == 0; i++)
        atomic_fetch_add(word, seed);
    return ONE_SIDED_BATCH;
}

static const struct named_kernel kernels[] = {
    {"latency", latency},      {"stream", stream},       {"rate", rate},
    {"ssend", ssend_exchange}, {"exchange", ring},       {"ring", ring},
    {"column", column},        {"face", face},           {"barrier", barrier},
    {"allreduce", allreduce},  {"iallreduce", allreduce}, {"bcast", bcast},
    {"alltoall", alltoall},    {"put", put_flush},       {"fetch", fetch_flush},
    {NULL, NULL},
};

static void sample_row(const char *row, const char *name, int size, double seconds, int samples)
{
    /* Memory that nothing has written is all one page of zeros, and too quick to read. */
    static int is_written;
    if (ranks == 2 && !is_written++)
        memset(receive_buffer, 1, BUFFER_BYTES);
    sample_time(row, lookup_kernel(kernels, name), size, seconds, samples);
}

int main(int argc, char **argv)
{
    for_each_row(argc, argv, sample_row);
    return 0;
}

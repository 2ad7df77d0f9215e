/* Patterned messages, contiguous or strided, in buffers that detect any stray write. */
#ifndef MESSAGE_H
#define MESSAGE_H

#include "check.h"

enum shape { CONTIGUOUS, STRIDED };

enum { RUN_BYTES = 5, STRIDE_BYTES = 8, GUARD_BYTES = 64, UNTOUCHED = 0xa5 };

/* One size for each protocol path, under the default settings. */
__attribute__((unused)) static const int message_sizes[] = {0, 1, 40, 1000, 20000, 70001, 1100000};

struct message {
    unsigned char *data;
    int count;
    MPI_Datatype type;
    int bytes;
    enum shape shape;
};

/* The first arguments of a send or a receive. */
#define BUFFER(message) (message).data, (message).count, (message).type

static inline size_t get_byte_offset(enum shape shape, size_t index)
{
    return shape == STRIDED ? index / RUN_BYTES * STRIDE_BYTES + index % RUN_BYTES : index;
}

/* Allocates a message with capacity for `bytes` of payload. */
static inline struct message create_empty_message(int bytes, enum shape shape)
{
    size_t length = get_byte_offset(shape, bytes) + 2 * GUARD_BYTES;
    unsigned char *memory = memset(allocate(length), UNTOUCHED, length);
    struct message message = {memory + GUARD_BYTES, bytes, MPI_BYTE, bytes, shape};
    if (shape == STRIDED) {
        MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
        MPI_Type_vector(bytes / RUN_BYTES, RUN_BYTES, STRIDE_BYTES, MPI_BYTE, &parts[0]);
        MPI_Type_create_struct(2, (int[]){1, bytes % RUN_BYTES},
                               (MPI_Aint[]){0, bytes / RUN_BYTES * STRIDE_BYTES}, parts,
                               &message.type);
        MPI_Type_commit(&message.type);
        MPI_Type_free(&parts[0]);
        message.count = 1;
    }
    return message;
}

static inline void write_payload(struct message message, uint64_t seed)
{
    for (int i = 0; i < message.bytes; i++)
        message.data[get_byte_offset(message.shape, i)] = get_pattern_byte(seed, i);
}

static inline struct message create_filled_message(int bytes, enum shape shape, uint64_t seed)
{
    struct message message = create_empty_message(bytes, shape);
    write_payload(message, seed);
    return message;
}

/* The first `bytes` of payload are the pattern, and all else is untouched. Leaves it empty. */
#define CHECK_PAYLOAD(message, bytes, seed) check_payload(message, bytes, seed, __FILE__, __LINE__)

static inline void check_payload(struct message message, int bytes, uint64_t seed, const char *file,
                                 int line)
{
    for (int i = 0; i < bytes; i++) {
        unsigned char *byte = &message.data[get_byte_offset(message.shape, i)];
        if (*byte != get_pattern_byte(seed, i))
            check_failed(file, line, "byte %d of %d is wrong (shape %d)", i, bytes, message.shape);
        *byte = UNTOUCHED;
    }
    long end = get_byte_offset(message.shape, message.bytes) + GUARD_BYTES;
    for (long i = -GUARD_BYTES; i < end; i++)
        if (message.data[i] != UNTOUCHED)
            check_failed(file, line, "a write at offset %ld, outside the %d bytes (shape %d)", i,
                         bytes, message.shape);
}

/* Overwrites the data first, in case MPI still reads it. */
static inline void free_message(struct message message)
{
    if (message.shape == STRIDED)
        MPI_Type_free(&message.type);
    explicit_bzero(message.data, get_byte_offset(message.shape, message.bytes));
    free(message.data - GUARD_BYTES);
}

#define CHECK_STATUS(status, source, tag, bytes)                                                   \
    do {                                                                                           \
        int received_bytes;                                                                        \
        MPI_Get_count(&(status), MPI_BYTE, &received_bytes);                                       \
        CHECK_EQ((status).MPI_SOURCE, source);                                                     \
        CHECK_EQ((status).MPI_TAG, tag);                                                           \
        CHECK_EQ(received_bytes, bytes);                                                           \
    } while (0)

/* A whole message in MPI_COMM_WORLD, whose tag is also its seed. */
static inline void send_pattern(int bytes, enum shape shape, int peer, int tag)
{
    struct message message = create_filled_message(bytes, shape, tag);
    MPI_Send(BUFFER(message), peer, tag, MPI_COMM_WORLD);
    free_message(message);
}

static inline void receive_pattern(int bytes, enum shape shape, int peer, int tag)
{
    struct message message = create_empty_message(bytes, shape);
    MPI_Status status;
    MPI_Recv(BUFFER(message), peer, tag, MPI_COMM_WORLD, &status);
    CHECK_STATUS(status, peer, tag, bytes);
    CHECK_PAYLOAD(message, bytes, tag);
    free_message(message);
}

static inline int is_complete(MPI_Request request)
{
    int complete;
    MPI_Request_get_status(request, &complete, MPI_STATUS_IGNORE);
    return complete;
}

#endif

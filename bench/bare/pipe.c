#include "pipe.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITHOUT_COPIES
enum { COPIES = 0 };
#else
enum { COPIES = 1 };
#endif

enum { CACHE_LINE_BYTES = 64, PAGE_BYTES = 4096, INLINE_BYTES = 56, BYTES_PER_SLOT = 512 };

/* Each fragment has a slot. Short fragments are inline in the slot, and others are in the ring. */
struct slot {
    _Alignas(CACHE_LINE_BYTES) atomic_long number;
    char bytes[INLINE_BYTES];
};

struct endpoint {
    atomic_long *freed;
    struct slot *slots;
    char *ring;
    /* Positions are byte counts that never wrap. */
    long fragment_count, first_fragment, position, known_freed;
};

static long ring_bytes;
static struct endpoint *endpoints, half_duplex;
static int sockets[2];

static struct endpoint create_pipe(void)
{
    struct endpoint endpoint = {.freed = allocate_shared(CACHE_LINE_BYTES)};
    endpoint.slots = allocate_shared(ring_bytes / BYTES_PER_SLOT * sizeof(struct slot));
    /* In mid-page: string copies are slow to just past their source, modulo a page. */
    endpoint.ring = (char *)allocate_shared(ring_bytes + PAGE_BYTES) + PAGE_BYTES / 2;
    return endpoint;
}

static void connect_sockets(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), enable = 1;
    sockets[0] = socket(AF_INET, SOCK_STREAM, 0);
    for (int i = 0; i < 2; i++) {
        setsockopt(i ? listener : sockets[0], IPPROTO_TCP, TCP_NODELAY, &enable, sizeof enable);
        setsockopt(i ? listener : sockets[0], IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
    }
    if (bind(listener, (void *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &length) ||
        connect(sockets[0], (void *)&address, length) ||
        (sockets[1] = accept(listener, NULL, NULL)) < 0)
        abort_job("cannot connect on loopback");
}

void open_pipes(int over_tcp)
{
    ring_bytes = ranks > 2 ? 16 << 10 : 512 << 10;
    endpoints = calloc(ranks * ranks, sizeof *endpoints);
    for (int i = 0; i < ranks * ranks; i++)
        endpoints[i] = create_pipe();
    half_duplex = create_pipe();
    if (over_tcp)
        connect_sockets();
}

int is_over_tcp(void)
{
    return sockets[0] != 0;
}

static int progress_socket(struct message *message, int is_send)
{
    char signal = 0, *start = COPIES && message->bytes ? message->start + message->done : &signal;
    size_t length = start == &signal ? 1 : message->bytes - message->done;
    ssize_t count = is_send ? send(sockets[rank], start, length, MSG_DONTWAIT)
                          : recv(sockets[rank], start, length, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        abort_job("the connection broke");
    message->done += count > 0 ? count : 0;
    return (size_t)count == length;
}

static inline size_t get_fragment_length(const struct message *message)
{
    size_t fragment = message->bytes < 64 << 10 ? 8 << 10 : message->bytes < 1 << 20 ? 16 << 10 :
        64 << 10;
    fragment = message->is_scattered ? PAGE_BYTES : fragment;
    return !COPIES ? 0 :
        message->bytes - message->done < fragment ? message->bytes - message->done : fragment;
}

/* Transfers one fragment if possible. Returns whether that was the last. */
static inline __attribute__((always_inline)) int
progress_pipe(struct endpoint *endpoint, struct message *message, int is_send)
{
    if (is_over_tcp())
        return progress_socket(message, is_send);
    long length = get_fragment_length(message), start = endpoint->position, last_byte =
        ring_bytes - 1;
    long reserved_bytes = length < BYTES_PER_SLOT ? BYTES_PER_SLOT :
        (length + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    if ((start & last_byte) + reserved_bytes > ring_bytes)
        start = (start | last_byte) + 1;
    long sequence = endpoint->fragment_count - endpoint->first_fragment;
    struct slot *slot = endpoint->slots + (sequence & (last_byte / BYTES_PER_SLOT));
    if (is_send && start + reserved_bytes - endpoint->known_freed > ring_bytes)
        endpoint->known_freed = atomic_load_explicit(endpoint->freed, memory_order_acquire);
    if (is_send ? start + reserved_bytes - endpoint->known_freed > ring_bytes
              : atomic_load_explicit(&slot->number,
                                     memory_order_acquire) != endpoint->fragment_count + 1)
        return yield_if_oversubscribed(), 0;
    char *fragment = length <= INLINE_BYTES ? slot->bytes : endpoint->ring + (start & last_byte);
    char *to = is_send ? fragment : message->start + message->done, *from =
        is_send ? message->start + message->done : fragment;
    if (length && message->move)
        message->move(fragment, message->start, message->done, length);
    else if (length == 8)
        memcpy(to, from, 8);
    else if (length)
        memcpy(to, from, length);
    endpoint->fragment_count++, endpoint->position = start + reserved_bytes,
        message->done += length;
    if (is_send)
        atomic_store_explicit(&slot->number, endpoint->fragment_count, memory_order_release);
    else if (endpoint->position - endpoint->known_freed >= ring_bytes / 8)
        atomic_store_explicit(endpoint->freed, endpoint->known_freed = endpoint->position,
                              memory_order_release);
    return !COPIES || message->done == message->bytes;
}

void send_message(struct message out)
{
    while (!progress_pipe(&endpoints[rank * ranks + out.peer], &out, 1))
        continue;
}

void receive_message(struct message in)
{
    while (!progress_pipe(&endpoints[in.peer * ranks + rank], &in, 0))
        continue;
}

void exchange_messages(struct message out, struct message in)
{
    for (int is_sent = 0, is_received = 0; !is_sent || !is_received;) {
        is_sent = is_sent || progress_pipe(&endpoints[rank * ranks + out.peer], &out, 1);
        is_received = is_received || progress_pipe(&endpoints[in.peer * ranks + rank], &in, 0);
    }
}

static inline void transfer_half_duplex(struct message *message, int is_send)
{
    half_duplex.first_fragment = half_duplex.fragment_count;
    half_duplex.position = half_duplex.known_freed = (half_duplex.position | (ring_bytes - 1)) + 1;
    while (!progress_pipe(&half_duplex, message, is_send))
        continue;
}

void send_half_duplex(struct message out)
{
    transfer_half_duplex(&out, 1);
}

void receive_half_duplex(struct message in)
{
    transfer_half_duplex(&in, 0);
}

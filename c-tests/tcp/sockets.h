/* Finding this process's own TCP sockets. */
#ifndef SOCKETS_H
#define SOCKETS_H

#include "out_of_band.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum { MAX_DESCRIPTOR_COUNT = 1024 };
enum socket_kind { NOT_TCP, LISTENING, CONNECTED };

static inline enum socket_kind get_socket_kind(int descriptor)
{
    int protocol = 0, listens = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(int)});
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(int)});
    return protocol != IPPROTO_TCP ? NOT_TCP : listens ? LISTENING : CONNECTED;
}

static inline int count_sockets(enum socket_kind kind)
{
    int count = 0;
    for (int descriptor = 3; descriptor < MAX_DESCRIPTOR_COUNT; descriptor++)
        count += get_socket_kind(descriptor) == kind;
    return count;
}

/* In a job on one node, that is a loopback address. */
static inline struct sockaddr_in get_listening_address(void)
{
    struct sockaddr_in address = {0};
    CHECK_EQ(count_sockets(LISTENING), 1);
    for (int descriptor = 3; descriptor < MAX_DESCRIPTOR_COUNT; descriptor++)
        if (get_socket_kind(descriptor) == LISTENING)
            getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    CHECK_EQ(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
    return address;
}

#endif

/* Connects to an abstract Unix socket, sends a byte, and prints whether a reply arrived.
 * Arguments: "stream" or "packets", and the socket's name. */
#include "check.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", argv[2]);
    int descriptor = socket(AF_UNIX, strcmp(argv[1], "stream") ? SOCK_SEQPACKET : SOCK_STREAM, 0);
    CHECK_EQ(connect(descriptor, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length), 0);
    /* A rank's status socket reads nothing, and its unread input would reset the connection. */
    if (strncmp(argv[2], "ferry-status/", 13))
        send(descriptor, "?", 1, MSG_NOSIGNAL);
    char byte;
    puts(recv(descriptor, &byte, 1, 0) > 0 ? "answered" : "rejected");
    return 0;
}

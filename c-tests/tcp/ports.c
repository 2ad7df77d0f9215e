/* Ranks listen within the range of ports, and one that finds no free port reports it.
 * The ranges lie below Linux's ephemeral ports.
 *
 * portable: no
 * abi: standard
 * ranks: 4
 * variant: FERRY_TRANSPORTS=tcp FERRY_TCP_PORTS=23400-23499
 * variant: FERRY_TRANSPORTS=tcp FERRY_TCP_PORTS=23500-23501
 *   exit: failure
 *   output: FERRY_TCP_PORTS=23500-23501
 */
#include "sockets.h"

int main(void)
{
    start_test();
    int port = ntohs(get_listening_address().sin_port);
    CHECK(port >= 23400 && port <= 23499);
    return finish_test();
}

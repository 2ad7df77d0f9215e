/* Each rank opens unauthenticated connections to its own port, which send garbage, half a handshake
 * or nothing, or close. The job continues, and those connections use few of its descriptors.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "sockets.h"

enum { CLIENT_COUNT = 400, MAX_UNAUTHENTICATED_COUNT = 20 };

int main(void)
{
    static const int lengths[] = {0, 1, 51, 52, 53, 4000};
    char garbage[4000];
    int open_client_count = 0, one = 1, sum, found;
    start_test();
    struct sockaddr_in address = get_listening_address();
    for (int i = 0; i < CLIENT_COUNT; i++) {
        int client = socket(AF_INET, SOCK_STREAM, 0), length = lengths[i % LENGTH(lengths)];
        CHECK_EQ(connect(client, (struct sockaddr *)&address, sizeof address), 0);
        fill_pattern(garbage, length, i);
        /* A handshake starts with a rank. */
        if (i % 5 == 0)
            memcpy(garbage, &(int){(world_rank + 1) % world_size}, sizeof(int));
        send(client, garbage, length, MSG_NOSIGNAL);
        if (i % 7 == 0)
            close(client);
        else
            open_client_count++;
        if (i % 50 == 0)
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    for (int round = 0; round < 100; round++) {
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sum, world_size);
        CHECK(count_sockets(CONNECTED) - open_client_count <=
              MAX_UNAUTHENTICATED_COUNT + 2 * world_size);
    }
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    return finish_test();
}

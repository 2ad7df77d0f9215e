/* Two halves of a job connect through a published port and over a socket; bad names are errors.
 *
 * ranks: 2 5
 * portable: no
 * variant: FERRY_NAME_FOLDER=names
 */
#include "check.h"
#include <arpa/inet.h>
#include <unistd.h>

static void check_and_disconnect(MPI_Comm inter, int remote_min_rank)
{
    int min_rank;
    MPI_Allreduce(&world_rank, &min_rank, 1, MPI_INT, MPI_MIN, inter);
    CHECK_EQ(min_rank, remote_min_rank);
    MPI_Comm_disconnect(&inter);
}

static void test_join(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (world_rank == 0) {
        CHECK(!bind(descriptor, (struct sockaddr *)&address, length) && !listen(descriptor, 1));
        getsockname(descriptor, (struct sockaddr *)&address, &length);
        MPI_Send(&address, sizeof address, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        descriptor = accept(descriptor, NULL, NULL);
    } else {
        MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(!connect(descriptor, (struct sockaddr *)&address, length));
    }
    MPI_Comm inter;
    char byte = 0;
    CHECK_EQ(MPI_Comm_join(descriptor, &inter), MPI_SUCCESS);
    CHECK(write(descriptor, "x", 1) == 1 && read(descriptor, &byte, 1) == 1 && byte == 'x');
    check_and_disconnect(inter, 1 - world_rank);
    CHECK_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
}

int main(void)
{
    char port[MPI_MAX_PORT_NAME] = "", forged[MPI_MAX_PORT_NAME];
    MPI_Comm half, inter;
    MPI_Info short_timeout;
    start_test();
    set_errors_return();
    MPI_Info_create(&short_timeout);
    MPI_Info_set(short_timeout, "timeout", "0.1");
    int is_client = world_rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, is_client, 0, &half);

    CHECK_CLASS(MPI_Lookup_name("ferry test", MPI_INFO_NULL, port), MPI_ERR_NAME);
    CHECK_CLASS(MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_EQ(MPI_Publish_name("ferry test", MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Comm_accept(port, short_timeout, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1) {
        CHECK_EQ(MPI_Lookup_name("ferry test", MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Comm_connect(port, short_timeout, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    for (int round = 0; round < 3; round++) {
        /* While the owner accepts, a name with another secret is rejected. */
        if (world_rank == 1 && round == 0) {
            strcpy(forged, port);
            forged[8] = forged[8] == '0' ? '1' : '0';
            CHECK_CLASS(MPI_Comm_connect(forged, short_timeout, 0, MPI_COMM_SELF, &inter),
                        MPI_ERR_PORT);
        }
        const char *name = world_rank < 2 ? port : NULL;
        CHECK_EQ((is_client ? MPI_Comm_connect : MPI_Comm_accept)(name, MPI_INFO_NULL, 0, half, &inter),
                 MPI_SUCCESS);
        check_and_disconnect(inter, !is_client);
    }

    if (world_rank == 0) {
        CHECK_EQ(MPI_Unpublish_name("ferry test", MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Unpublish_name("ferry test", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
        CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_client)
        CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    if (world_rank < 2)
        test_join();
    MPI_Info_free(&short_timeout);
    MPI_Comm_free(&half);
    return finish_test();
}

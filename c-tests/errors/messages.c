/* Under MPI_ERRORS_RETURN, the string of a code names the rank, call, argument and value.
 *
 * ranks: 2
 * portable: no
 */
#include "check.h"

static void check_error(int code, int expected_class, const char *expected_text)
{
    char text[MPI_MAX_ERROR_STRING], expected[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    snprintf(expected, sizeof expected, "rank %d: %s", world_rank, expected_text);
    CHECK_THAT(strstr(text, expected), "\"%s\" lacks \"%s\"", text, expected);
    CHECK_EQ(length, strlen(text));
    CHECK_EQ(get_error_class(code), expected_class);
}

int main(void)
{
    MPI_Comm world = MPI_COMM_WORLD, comm;
    MPI_Group world_group, group;
    MPI_Info info;
    int number, range[1][3] = {{0, 5, 2}}, no_stride[1][3] = {{0, 1, 0}};
    start_test();
    set_errors_return();
    MPI_Comm_group(world, &world_group);
    MPI_Info_create(&info);

    check_error(MPI_Group_incl(world_group, 2, (int[]){0, 2}, &group), MPI_ERR_RANK,
                "MPI_Group_incl: argument ranks[1] is 2:");
    check_error(MPI_Group_excl(world_group, 2, (int[]){1, 1}, &group), MPI_ERR_RANK,
                "MPI_Group_excl: argument ranks[1] is 1: a rank may be named only once");
    check_error(MPI_Group_range_incl(world_group, 1, range, &group), MPI_ERR_RANK,
                "MPI_Group_range_incl: argument ranges[0] is [0, 5, 2]");
    check_error(MPI_Group_range_excl(world_group, 1, no_stride, &group), MPI_ERR_ARG,
                "MPI_Group_range_excl: argument ranges[0] is [0, 1, 0]:");
    check_error(MPI_Comm_free(&world), MPI_ERR_COMM,
                "MPI_Comm_free: argument comm is MPI_COMM_WORLD:");
    check_error(MPI_Comm_split(world, -5, 0, &comm), MPI_ERR_ARG,
                "MPI_Comm_split: argument color is -5:");
    check_error(MPI_Comm_create(MPI_COMM_SELF, world_group, &comm), MPI_ERR_GROUP,
                "MPI_Comm_create: argument group is a group that contains rank");
    check_error(MPI_Comm_remote_size(world, &number), MPI_ERR_COMM,
                "MPI_Comm_remote_size: argument comm is MPI_COMM_WORLD: an intercommunicator");
    /* The leader's invalid argument fails the call in its whole group, and no rank hangs. */
    check_error(MPI_Intercomm_create(world, 0, world, 9, 0, &comm), MPI_ERR_RANK,
                world_rank
                    ? "MPI_Intercomm_create: at rank 0 of this group, argument remote_leader is 9:"
                    : "MPI_Intercomm_create: argument remote_leader is 9:");
    check_error(MPI_Cartdim_get(world, &number), MPI_ERR_TOPOLOGY,
                "MPI_Cartdim_get: argument comm is MPI_COMM_WORLD:");
    check_error(MPI_Cart_create(world, 2, (int[]){65536, 65536}, (int[]){0, 0}, 0, &comm),
                MPI_ERR_ARG, "MPI_Cart_create: argument dims is [65536, 65536]:");
    check_error(MPI_Graph_create(world, 2, (int[]){1, 2}, (int[]){1, 4}, 0, &comm), MPI_ERR_RANK,
                "MPI_Graph_create: argument edges[1] is 4:");
    check_error(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS,
                "MPI_Dims_create: argument dims is [2, 0]:");
    check_error(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY,
                "MPI_Info_delete: argument key is \"absent\":");
    check_error(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY,
                "MPI_Info_set: argument key is 0");
    check_error(MPI_Free_mem(&number), MPI_ERR_BASE, "MPI_Free_mem: argument base is 0x");
    void *memory;
    check_error(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM,
                "MPI_Alloc_mem: argument size is 4611686018427387904:");
    return finish_test();
}

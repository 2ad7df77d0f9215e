/* No rank leaves MPI_Init or a constructor before the last has entered it, as in all other MPIs.
 *
 * ranks: 4
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 *   abi: standard
 */
#include "out_of_band.h"

static MPI_Comm half, grid, inter;
static MPI_Group world_group, half_group, other_group;

enum { CALL_COUNT = 18 };

static MPI_Comm run_call(int index)
{
    MPI_Comm world = MPI_COMM_WORLD, result = MPI_COMM_NULL;
    MPI_Request request;
    int zeros[4] = {0}, one = 1, odd = world_rank % 2;
    switch (index) {
    case 0: MPI_Comm_dup(world, &result); break;
    case 1: MPI_Comm_dup_with_info(world, MPI_INFO_NULL, &result); break;
    case 2:
        MPI_Comm_idup(world, &result, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case 3: MPI_Comm_create(world, odd ? half_group : MPI_GROUP_EMPTY, &result); break;
    case 4: MPI_Comm_create_group(world, world_group, 5, &result); break;
    case 5: MPI_Comm_split(world, odd, 0, &result); break;
    case 6: MPI_Cart_create(world, 1, &one, zeros, 0, &result); break;
    case 7: MPI_Cart_sub(grid, &one, &result); break;
    case 8: MPI_Graph_create(world, 1, zeros, zeros, 0, &result); break;
    case 9: MPI_Dist_graph_create(world, 0, zeros, zeros, zeros, zeros, MPI_INFO_NULL, 0, &result); break;
    case 10:
        MPI_Dist_graph_create_adjacent(world, 0, zeros, zeros, 0, zeros, zeros, MPI_INFO_NULL, 0, &result);
        break;
    case 11: MPI_Intercomm_create(half, 0, world, !odd, 5, &result); break;
    case 12: MPI_Intercomm_merge(inter, odd, &result); break;
    case 13: MPI_Comm_dup(inter, &result); break;
    case 14: MPI_Comm_create(inter, half_group, &result); break;
    case 15: MPI_Comm_split(inter, 0, 0, &result); break;
    case 16: MPI_Comm_create_from_group(world_group, "a", MPI_INFO_NULL, MPI_ERRORS_RETURN, &result); break;
    case 17:
        MPI_Intercomm_create_from_groups(half_group, 0, other_group, 0, "b", MPI_INFO_NULL,
                                         MPI_ERRORS_RETURN, &result);
        break;
    }
    return result;
}

static void enter_late(const char *flag)
{
    sleep_ms(20);
    set_flag(flag);
}

int main(void)
{
    char flag[32];
    int is_periodic = 1, zeros[2] = {0};
    if (!strcmp(getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK"), "3")) {
        sleep_ms(300);
        set_flag("init");
    }
    start_test();
    CHECK(is_flag_set("init"));
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(world_rank % 2), 0, &inter);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &is_periodic, 0, &grid);
    MPI_Comm_group(MPI_COMM_WORLD, &world_group);
    MPI_Comm_group(half, &half_group);
    MPI_Comm_remote_group(inter, &other_group);
    for (int index = 0; index < CALL_COUNT; index++)
        for (int late_rank = 0; late_rank < world_size; late_rank += 3) {
            snprintf(flag, sizeof flag, "%d-%d", index, late_rank);
            if (world_rank == late_rank)
                enter_late(flag);
            MPI_Comm result = run_call(index);
            CHECK_THAT(is_flag_set(flag), "call %d returned before rank %d entered it", index,
                       late_rank);
            if (result != MPI_COMM_NULL)
                MPI_Comm_free(&result);
        }

    /* Empty blocks wait for the neighbors too. */
    if (world_rank == 0)
        enter_late("neighbors");
    MPI_Neighbor_alltoallv(flag, zeros, zeros, MPI_BYTE, flag + 1, zeros, zeros, MPI_BYTE, grid);
    CHECK(world_rank == 2 || is_flag_set("neighbors"));
    return finish_test();
}

/* Coordinates, shifts and subgrids of a 2 x 3 x 2 grid, with one rank left over.
 *
 * ranks: 13
 */
#include "check.h"

static const int DIMS[] = {2, 3, 2}, PERIODS[] = {0, 1, 0};

static void check_shifts(MPI_Comm grid, const int local_coords[])
{
    for (int axis = 0; axis < 3; axis++)
        for (int distance = -4; distance <= 4; distance++) {
            int shifted[] = {local_coords[0], local_coords[1], local_coords[2]}, source,
                destination, reverse_source, unused;
            shifted[axis] += distance;
            int inside = PERIODS[axis] || (shifted[axis] >= 0 && shifted[axis] < DIMS[axis]);
            int expected =
                inside ? shifted[0] * 6 + (shifted[1] + 6) % 3 * 2 + shifted[2] : MPI_PROC_NULL;
            MPI_Cart_shift(grid, axis, distance, &source, &destination);
            MPI_Cart_shift(grid, axis, -distance, &reverse_source, &unused);
            CHECK_EQ(destination, expected);
            CHECK_EQ(reverse_source, expected);
            if (inside) {
                MPI_Cart_rank(grid, shifted, &destination);
                CHECK_EQ(destination, expected);
            }
        }
}

static void check_subgrid(MPI_Comm grid, const int local_coords[], int kept_bits)
{
    int remain[3], count, dims[3], periods[3], coords[3], size, sum, kept = 0, points = 1;
    MPI_Comm sub;
    for (int axis = 0; axis < 3; axis++)
        remain[axis] = kept_bits >> axis & 1;
    MPI_Cart_sub(grid, remain, &sub);
    MPI_Cartdim_get(sub, &count);
    MPI_Cart_get(sub, 3, dims, periods, coords);
    int subgrid_id = 0;
    for (int axis = 0; axis < 3; axis++) {
        subgrid_id = subgrid_id * 3 + (remain[axis] ? 0 : local_coords[axis]);
        if (!remain[axis])
            continue;
        CHECK(dims[kept] == DIMS[axis] && periods[kept] == PERIODS[axis]);
        CHECK_EQ(coords[kept++], local_coords[axis]);
        points *= DIMS[axis];
    }
    MPI_Comm_size(sub, &size);
    MPI_Allreduce(&subgrid_id, &sum, 1, MPI_INT, MPI_SUM, sub);
    CHECK(count == kept && size == points && sum == subgrid_id * points);
    MPI_Comm_free(&sub);
}

int main(void)
{
    MPI_Comm original, grid;
    int local_coords[3], kind, mapped;
    start_test();
    MPI_Topo_test(MPI_COMM_WORLD, &kind);
    CHECK_EQ(kind, MPI_UNDEFINED);
    MPI_Cart_map(MPI_COMM_WORLD, 3, DIMS, PERIODS, &mapped);
    MPI_Cart_create(MPI_COMM_WORLD, 3, DIMS, PERIODS, 0, &original);
    CHECK_EQ(original == MPI_COMM_NULL, world_rank == 12);
    CHECK_EQ(mapped == MPI_UNDEFINED, world_rank == 12);
    if (original == MPI_COMM_NULL)
        return finish_test();
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    MPI_Topo_test(grid, &kind);
    CHECK_EQ(kind, MPI_CART);
    MPI_Cart_coords(grid, world_rank, 3, local_coords);
    CHECK(local_coords[0] == world_rank / 6 && local_coords[1] == world_rank / 2 % 3 &&
          local_coords[2] == world_rank % 2);
    check_shifts(grid, local_coords);
    for (int kept_bits = 1; kept_bits < 8; kept_bits++)
        check_subgrid(grid, local_coords, kept_bits);

    int dims[] = {0, 5, 0, 0};
    MPI_Dims_create(360, 4, dims);
    CHECK(dims[0] == 6 && dims[1] == 5 && dims[2] == 4 && dims[3] == 3);
    return finish_test();
}

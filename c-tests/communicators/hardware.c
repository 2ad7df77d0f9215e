/* Splits by hardware follow the CPUs that each rank is bound to.
 *
 * ranks: 4
 * portable: no
 * cflags: -D_GNU_SOURCE
 */
#include "verify.h"
#include <sched.h>

static MPI_Info info;

static MPI_Comm split_by_resource(const char *resource)
{
    MPI_Comm part;
    MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    return part;
}

static int bind_to_cpu(int cpu)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    int is_bound = sched_setaffinity(0, sizeof cpus, &cpus) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &is_bound, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return is_bound;
}

int main(void)
{
    MPI_Comm part;
    MPI_Info resources;
    char value[MPI_MAX_INFO_VAL];
    int found, capacity = sizeof value;
    start_test();
    MPI_Info_create(&info);
    verify_strided_and_free(split_by_resource("mpi_shared_memory"), 0, 1);
    CHECK(split_by_resource("abacus") == MPI_COMM_NULL);
    if (!bind_to_cpu(world_rank % 2))
        skip_test("CPUs 0 and 1 are not both usable");
    verify_strided_and_free(split_by_resource("hwloc://PU"), world_rank % 2, 2);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &part);
    verify_strided_and_free(part, world_rank % 2, 2);
    char chosen[MPI_MAX_INFO_VAL];
    MPI_Info_get_string(info, "mpi_hw_resource_type", &capacity, chosen, &found);
    verify_strided_and_free(split_by_resource(chosen), world_rank % 2, 2);
    MPI_Get_hw_resource_info(&resources);
    MPI_Info_get_string(resources, chosen, &capacity, value, &found);
    CHECK(found);
    CHECK_STR(value, "true");

    CHECK(bind_to_cpu(0));
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &part);
    CHECK(part == MPI_COMM_NULL);
    return finish_test();
}

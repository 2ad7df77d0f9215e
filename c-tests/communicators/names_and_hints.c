/* A communicator keeps its name and its recognized hints, and a duplicate inherits neither.
 *
 * abi: all
 * ranks: 1
 * portable: no
 */
#include "check.h"

static const char *get_name(MPI_Comm comm)
{
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQ(length, strlen(name));
    return name;
}

static const char *get_hint(MPI_Comm comm, const char *key)
{
    static char value[32];
    int capacity = sizeof value, found;
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &capacity, value, &found);
    MPI_Info_free(&info);
    return found ? value : "absent";
}

/* Open MPI's MPI_MAX_INFO_KEY is shorter than one of the standard's keys. */
static void check_listed_keys(void)
{
    char key[MPI_MAX_INFO_KEY], value[32];
    int keys, found;
    MPI_Info info;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys >= 5);
    for (int n = 0; n < keys; n++) {
        int capacity = sizeof value;
        MPI_Info_get_nthkey(info, n, key);
        MPI_Info_get_string(info, key, &capacity, value, &found);
        CHECK_THAT(found, "%s is listed, but has no value", key);
    }
    MPI_Info_free(&info);
}

int main(void)
{
    MPI_Comm comm, copy;
    MPI_Info info;
    char long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    start_test();
    CHECK_STR(get_name(MPI_COMM_WORLD), "MPI_COMM_WORLD");
    CHECK_STR(get_name(MPI_COMM_SELF), "MPI_COMM_SELF");
    CHECK_STR(get_name(MPI_COMM_NULL), "MPI_COMM_NULL");
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "flavor", "mint");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Info_delete(info, "mpi_assert_no_any_tag");
    MPI_Info_set(info, "mpi_assert_exact_length", "true");
    MPI_Comm_set_info(comm, info);
    CHECK_STR(get_hint(comm, "mpi_assert_no_any_tag"), "true");
    CHECK_STR(get_hint(comm, "mpi_assert_exact_length"), "true");
    CHECK_STR(get_hint(comm, "flavor"), "absent");
    MPI_Comm_set_name(comm, " solver  ");
    CHECK_STR(get_name(comm), " solver");
    MPI_Comm_dup(comm, &copy);
    CHECK_STR(get_name(copy), "");
    CHECK_STR(get_hint(copy, "mpi_assert_no_any_tag"), "false");
    MPI_Comm_set_name(copy, memset(long_name, 'x', sizeof long_name - 1));
    CHECK_EQ(strlen(get_name(copy)), MPI_MAX_OBJECT_NAME - 1);
    check_listed_keys();
    MPI_Comm_get_parent(&copy);
    CHECK(copy == MPI_COMM_NULL);
    return finish_test();
}

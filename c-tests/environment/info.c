/* Info objects work before, during and after MPI, and MPI_INFO_ENV describes the job.
 *
 * ranks: 2
 * portable: no
 * variant: -- one two
 */
#include "check.h"

static const char *get_value(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int capacity = sizeof value, found;
    MPI_Info_get_string(info, key, &capacity, value, &found);
    return found ? value : "absent";
}

static void test_info_calls(void)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY] = "####";
    int count, found, capacity = 3;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "1");
    MPI_Info_set(info, "second", "2");
    MPI_Info_set(info, "third", "3");
    MPI_Info_set(info, "second", "changed");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    CHECK_STR(get_value(info, "first"), "absent");
    CHECK_STR(get_value(copy, "first"), "1");
    MPI_Info_get_string(info, "second", &capacity, text, &found);
    CHECK(found && capacity == 8 && !memcmp(text, "ch\0#", 4));
    MPI_Info_get_nkeys(info, &count);
    CHECK_EQ(count, 2);
    MPI_Info_get_nthkey(info, 0, text);
    CHECK_STR(text, "second");
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
    CHECK(info == MPI_INFO_NULL);
}

int main(int argc, char **argv)
{
    MPI_Info early;
    test_info_calls();
    MPI_Info_create_env(argc, argv, &early);
    start_test();
    test_info_calls();
    CHECK_STR(get_value(early, "command"), argv[0]);
    CHECK_STR(get_value(MPI_INFO_ENV, "argv"), "one two");
    CHECK_STR(get_value(MPI_INFO_ENV, "maxprocs"), "2");
    finish_test();
    test_info_calls();
    return 0;
}

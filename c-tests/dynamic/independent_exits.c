/* After a disconnect, each job runs to completion, however the other one exits.
 *
 * portable: no
 * abi: standard
 * ranks: 2
 * output: ran to completion
 * variant: -- atexit
 * variant: -- destructor
 * variant: -- _exit
 * variant: -- atexit
 *   ranks: alone
 * variant: -- child_exits
 *   exit: 5
 * variant: -- child_aborts
 *   exit: 5
 */
#include "out_of_band.h"

static int should_finalize_in_destructor;

static void finalize(void)
{
    finish_test();
}

__attribute__((destructor)) static void destroy(void)
{
    if (should_finalize_in_destructor)
        finalize();
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];
    MPI_Comm other;
    unsetenv("TEST_RANKS");
    start_test();
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL, does_child_fail = !strncmp(scenario, "child", 5);
    if (!is_child && !strcmp(scenario, "atexit"))
        atexit(finalize);
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&other);
    if (is_child != does_child_fail) {
        sleep_ms(2500);
        MPI_Barrier(MPI_COMM_WORLD);
        puts("ran to completion");
        return finish_test();
    }
    if (!strcmp(scenario, "_exit"))
        _exit(finish_test());
    if (!strcmp(scenario, "child_aborts"))
        MPI_Abort(MPI_COMM_WORLD, 5);
    should_finalize_in_destructor = !strcmp(scenario, "destructor");
    return is_child ? 5 : 0;
}

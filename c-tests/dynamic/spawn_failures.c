/* However a spawned job fails or stalls, its parent finishes or reports the cause.
 *
 * portable: no
 * abi: standard
 * variant: -- missing
 *   output: /no/such/program
 * variant: -- not_mpi
 * variant: -- many
 * variant: -- late
 *   output: the child received all data
 * variant: -- abort
 *   exit: 7
 * variant: -- killed
 *   exit: failure
 *   output: killed by SIGKILL
 * variant: -- finalized
 *   exit: failure
 *   output: deadlock
 *   output: stands for rank 0 of another job
 * variant: -- cycle
 *   exit: failure
 *   output: deadlock
 *   output: tag 11
 *   output: tag 12
 * variant: -- both_send
 *   output: unless MPI buffers
 */
#include "check.h"
#include <dirent.h>
#include <signal.h>
#include <unistd.h>

#define MESSAGE_BYTES (4 << 20)

static const char *scenario;
static char out[MESSAGE_BYTES], in[MESSAGE_BYTES];

static int is_scenario(const char *name)
{
    return !strcmp(scenario, name);
}

static void receive_message(int tag, MPI_Comm comm)
{
    MPI_Recv(in, MESSAGE_BYTES, MPI_BYTE, 0, tag, comm, MPI_STATUS_IGNORE);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void run_child(MPI_Comm parent)
{
    if (is_scenario("abort"))
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (is_scenario("killed"))
        raise(SIGKILL);
    if (is_scenario("cycle"))
        receive_message(12, parent);
    if (is_scenario("many"))
        MPI_Comm_disconnect(&parent);
    if (is_scenario("both_send"))
        MPI_Send(out, MESSAGE_BYTES, MPI_BYTE, 0, 0, parent);
    if (is_scenario("late") || is_scenario("both_send")) {
        usleep(300000);
        receive_message(0, parent);
        CHECK_PATTERN(in, MESSAGE_BYTES, 1);
        MPI_Finalize();
        usleep(300000);
        puts("the child received all data");
        exit(0);
    }
}

static void test_failed_spawn(const char *program)
{
    int codes[2] = {0, 0};
    MPI_Comm child;
    set_errors_return();
    CHECK_CLASS(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child,
                               codes),
                MPI_ERR_SPAWN);
    CHECK(child == MPI_COMM_NULL);
    CHECK_CLASS(codes[1], MPI_ERR_SPAWN);
}

static MPI_Comm spawn_child(char **argv)
{
    MPI_Comm child;
    MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    return child;
}

static void run_parent(char **argv)
{
    MPI_Comm child = spawn_child(argv);
    if (is_scenario("many")) {
        int before = count_descriptors();
        for (int round = 0; round < 40; round++) {
            MPI_Comm_disconnect(&child);
            child = spawn_child(argv);
        }
        MPI_Comm_disconnect(&child);
        CHECK(count_descriptors() < before + 15);
    } else if (is_scenario("late")) {
        MPI_Request request;
        MPI_Isend(out, MESSAGE_BYTES, MPI_BYTE, 0, 0, child, &request);
        MPI_Request_free(&request);
    } else if (is_scenario("both_send")) {
        MPI_Send(out, MESSAGE_BYTES, MPI_BYTE, 0, 0, child);
        receive_message(0, child);
        CHECK_PATTERN(in, MESSAGE_BYTES, 1);
    } else {
        receive_message(11, child);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    scenario = argv[argc - 1];
    unsetenv("TEST_RANKS");
    start_test();
    fill_pattern(out, MESSAGE_BYTES, 1);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        run_child(parent);
    else if (is_scenario("missing") || is_scenario("not_mpi"))
        test_failed_spawn(is_scenario("missing") ? "/no/such/program" : "true");
    else if (world_rank == 0)
        run_parent(argv);
    return finish_test();
}

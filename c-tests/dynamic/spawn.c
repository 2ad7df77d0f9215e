/* Spawned jobs get their arguments and hints, and merged communicators work like any other.
 *
 * ranks: alone 2 3
 * variant:
 * variant: FERRY_TRANSPORTS=tcp FERRY_EAGER_LIMIT=0
 *   ranks: 2
 * variant: --host localhost:77
 *   ranks: 1
 *   portable: no
 */
#include "check.h"
#include <limits.h>
#include <unistd.h>

#define MESSAGE_BYTES (3 << 20)

/* Collectives, long messages, derived communicators and a window. */
static void exercise_comm(MPI_Comm comm)
{
    int rank, size, sum, compared;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, size * (size - 1) / 2);

    char *out = allocate(MESSAGE_BYTES), *in = allocate(MESSAGE_BYTES);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    fill_pattern(out, MESSAGE_BYTES, rank);
    MPI_Sendrecv(out, MESSAGE_BYTES, MPI_BYTE, next, 0, in, MESSAGE_BYTES, MPI_BYTE, MPI_ANY_SOURCE,
                 0, comm, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, MESSAGE_BYTES, previous);
    MPI_Bcast(out, MESSAGE_BYTES, MPI_BYTE, size - 1, comm);
    CHECK_PATTERN(out, MESSAGE_BYTES, size - 1);
    free(out);
    free(in);

    MPI_Comm reversed, recreated;
    MPI_Group group;
    MPI_Comm_split(comm, 0, -rank, &reversed);
    MPI_Comm_group(reversed, &group);
    MPI_Comm_create_group(comm, group, 5, &recreated);
    MPI_Comm_compare(reversed, recreated, &compared);
    CHECK_EQ(compared, MPI_CONGRUENT);
    MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_MIN, recreated);
    CHECK_EQ(sum, rank);
    MPI_Group_free(&group);
    MPI_Comm_free(&recreated);
    MPI_Comm_free(&reversed);

    int *slot;
    MPI_Win window;
    MPI_Win_allocate(sizeof *slot, sizeof *slot, MPI_INFO_NULL, comm, &slot, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(*slot, previous);
    MPI_Win_free(&window);
}

/* A spawned job has its parent's universe, unless it is larger than that. */
static void check_universe(MPI_Comm merged)
{
    int *universe, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    int parents = found ? *universe : 0;
    MPI_Bcast(&parents, 1, MPI_INT, 0, merged);
    if (parents >= world_size)
        CHECK(found && *universe == parents);
}

/* The first two jobs are merged already. The third is connected only to the first. */
static void merge_with_third_job(MPI_Comm local, MPI_Comm bridge, int remote_leader, int high)
{
    MPI_Comm inter, all;
    MPI_Intercomm_create(local, 0, bridge, remote_leader, 9, &inter);
    MPI_Intercomm_merge(inter, high, &all);
    exercise_comm(all);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

static void run_second_job(MPI_Comm parent, char **argv)
{
    int *number, found;
    char directory[PATH_MAX];
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
    CHECK(found && *number == (world_rank > 0));
    CHECK_STR(argv[2], *number ? "-n : x" : "");
    if (*number)
        CHECK_STR(getcwd(directory, sizeof directory), "/");
    MPI_Comm merged;
    MPI_Intercomm_merge(parent, 1, &merged);
    check_universe(merged);
    exercise_comm(merged);
    merge_with_third_job(merged, MPI_COMM_NULL, 0, 0);
    MPI_Comm_disconnect(&merged);
}

static void run_first_job(void)
{
    char program[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    MPI_Info hints[2] = {MPI_INFO_NULL};
    MPI_Info_create(&hints[1]);
    MPI_Info_set(hints[1], "wdir", "/");
    char *commands[] = {program, program};
    char **arguments[] = {(char *[]){"second", "", NULL}, (char *[]){"second", "-n : x", NULL}};
    int counts[] = {1, 2}, codes[] = {-1, -1, -1}, root = world_size - 1, size;
    MPI_Comm second, third, merged;
    if (world_rank == root)
        MPI_Comm_spawn_multiple(2, commands, arguments, counts, hints, root, MPI_COMM_WORLD,
                                &second, codes);
    else
        MPI_Comm_spawn_multiple(0, NULL, NULL, NULL, NULL, root, MPI_COMM_WORLD, &second, codes);
    MPI_Info_free(&hints[1]);
    CHECK(!codes[0] && !codes[1] && !codes[2]);
    MPI_Comm_remote_size(second, &size);
    CHECK_EQ(size, 3);
    MPI_Intercomm_merge(second, 0, &merged);
    check_universe(merged);
    exercise_comm(merged);

    MPI_Comm_spawn(program, (char *[]){"third", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &third,
                   MPI_ERRCODES_IGNORE);
    merge_with_third_job(merged, third, 0, 0);
    MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&second);
    MPI_Comm_disconnect(&third);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    if (argc > 1)
        unsetenv("TEST_RANKS");
    start_test();
    MPI_Comm_get_parent(&parent);
    CHECK((parent != MPI_COMM_NULL) == (argc > 1));
    if (argc == 1) {
        run_first_job();
        return finish_test();
    }
    if (!strcmp(argv[1], "second"))
        run_second_job(parent, argv);
    else
        merge_with_third_job(MPI_COMM_WORLD, parent, 0, 1);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    return finish_test();
}

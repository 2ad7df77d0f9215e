/* MPI starts and ends at each thread level, under mpirun and alone.
 *
 * ranks: alone 3
 * variant: -- single
 * variant: -- funneled
 * variant: -- serialized
 * variant: -- multiple
 */
#include "check.h"

#include <pthread.h>

static void check_phase(int initialized, int finalized)
{
    int flag, version, subversion;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
    MPI_Get_version(&version, &subversion);
    CHECK_EQ(version, MPI_VERSION);
}

static void sum_ranks(void)
{
    int sum;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
}

static void *run_second_thread(void *unused)
{
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    sum_ranks();
    return unused;
}

int main(int argc, char **argv)
{
    int required = !strcmp(argv[1], "single")       ? MPI_THREAD_SINGLE
                   : !strcmp(argv[1], "funneled")   ? MPI_THREAD_FUNNELED
                   : !strcmp(argv[1], "serialized") ? MPI_THREAD_SERIALIZED
                                                    : MPI_THREAD_MULTIPLE;
    int provided, queried, is_main, size;
    check_phase(0, 0);
    MPI_Init_thread(&argc, &argv, required, &provided);
    load_world_info();
    check_phase(1, 0);
    CHECK_EQ(argc, 2);
    CHECK(getenv("TEST_RANKS") || world_size == 1);
    CHECK(provided >= required);
    MPI_Query_thread(&queried);
    CHECK_EQ(queried, provided);
    MPI_Is_thread_main(&is_main);
    CHECK(is_main);
    MPI_Comm_size(MPI_COMM_SELF, &size);
    CHECK_EQ(size, 1);

    for (int iteration = 0; iteration < 20; iteration++) {
        sum_ranks();
        if (required >= MPI_THREAD_SERIALIZED) {
            pthread_t thread;
            CHECK_EQ(pthread_create(&thread, NULL, run_second_thread, NULL), 0);
            pthread_join(thread, NULL);
        }
    }
    MPI_Finalize();
    check_phase(1, 1);
    return 0;
}

/* Rank 0 writes its PID and its job's socket in "ready". Rank 1 joins only after the flag "join",
 * so that its rank slot stays unclaimed until then. */
#include "out_of_band.h"

int main(void)
{
    int one = 1, sum;
    MPI_Session session;
    if (atoi(getenv("FERRY_RANK")) == 1 && !getenv("SKIP_JOIN_DELAY"))
        wait_and_clear_flag("join");
    if (atoi(getenv("FERRY_RANK")) == 0) {
        /* A session joins the job without waiting for rank 1, unlike MPI_Init. */
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        FILE *file = fopen("note", "w");
        CHECK(file);
        fprintf(file, "%d %s\n", getpid(), getenv("FERRY_JOB"));
        fclose(file);
        CHECK_EQ(rename("note", "ready"), 0);
    }
    start_test();
    if (world_rank == 0)
        MPI_Session_finalize(&session);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, world_size);
    return finish_test();
}

/* Transfers complete while one side, or both, stay outside MPI. Files, and the receive buffer
 * itself, show that they did.
 *
 * portable: no
 * abi: standard
 * timeout: 30
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "check.h"

#include <fcntl.h>
#include <unistd.h>

enum { WORD_COUNT = 1 << 20 };

static int out[2 * WORD_COUNT], in[2 * WORD_COUNT];

static void create_flag_file(const char *name)
{
    close(open(name, O_CREAT | O_WRONLY, 0600));
}

static void compute_until(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

static void compute_until_equal(volatile int *word, int value)
{
    while (*word != value)
        usleep(1000);
}

/* Bit r of `outside_mask` keeps rank r outside MPI. */
static void test_transfer(MPI_Datatype datatype, int stride, int outside_mask)
{
    static int round;
    char done[32];
    MPI_Request request;
    snprintf(done, sizeof done, "done%d", ++round);
    for (int i = 0; i < 2 * WORD_COUNT; i++)
        out[i] = i + round;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        MPI_Isend(out, 1, datatype, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(in, 1, datatype, 0, 0, MPI_COMM_WORLD, &request);
    int last = (WORD_COUNT - 1) * stride;
    if (outside_mask == 3 && world_rank == 1)
        compute_until_equal(&in[last], last + round);
    else if (outside_mask >> world_rank & 1)
        compute_until(done);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    create_flag_file(done);
    for (int i = 0; world_rank == 1 && i <= last; i += stride)
        CHECK_EQ(in[i], i + round);
}

int main(void)
{
    MPI_Datatype contiguous, strided;
    MPI_Request request;
    start_test();
    MPI_Type_contiguous(WORD_COUNT, MPI_INT, &contiguous);
    MPI_Type_vector(WORD_COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&contiguous);
    MPI_Type_commit(&strided);
    for (int outside_mask = 1; outside_mask <= 3; outside_mask++) {
        test_transfer(contiguous, 1, outside_mask);
        test_transfer(strided, 2, outside_mask);
    }
    in[0] = in[WORD_COUNT - 1] = 0;
    MPI_Iallreduce(out, in, WORD_COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    compute_until_equal(&in[0], 2 * out[0]);
    compute_until_equal(&in[WORD_COUNT - 1], 2 * out[WORD_COUNT - 1]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return finish_test();
}

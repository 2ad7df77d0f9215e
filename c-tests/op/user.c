/* A user-defined operation receives its operands in order, a live datatype, and counts that fit.
 *
 * ranks: 2
 * portable: no
 */
#include "check.h"

static void subtract_elements(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int size;
    MPI_Type_size(*type, &size);
    CHECK_EQ(size, 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void test_free_while_active(void)
{
    MPI_Op op;
    MPI_Datatype type;
    MPI_Request request;
    int commutative, local[2] = {10 + world_rank, 5 * world_rank}, result[2];
    MPI_Op_create(subtract_elements, 0, &op);
    MPI_Op_commutative(op, &commutative);
    CHECK(!commutative);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);
    /* Rank 1 starts only when rank 0 has freed its handles. */
    if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(local, result, 1, type, op, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    if (world_rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(result[0] == -1 && result[1] == -5);
}

/* These only record their arguments, so the buffers need not be as long as the count. */
static char left[1], right[1];
static MPI_Count element_count;

static void count_elements_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_CHAR && *count > 0);
    CHECK_EQ((uintptr_t)in - (uintptr_t)left, element_count);
    CHECK_EQ((uintptr_t)inout - (uintptr_t)right, element_count);
    element_count += *count;
}

static void count_elements(void *in, void *inout, int *count, MPI_Datatype *type)
{
    count_elements_c(in, inout, &(MPI_Count){*count}, type);
}

static void test_counts_over_int_max(void)
{
    MPI_Op ops[2];
    MPI_Op_create(count_elements, 1, &ops[0]);
    MPI_Op_create_c(count_elements_c, 1, &ops[1]);
    for (int i = 0; i < 2; i++) {
        element_count = 0;
        MPI_Reduce_local_c(left, right, 5000000000, MPI_CHAR, ops[i]);
        CHECK_EQ(element_count, 5000000000);
        MPI_Op_free(&ops[i]);
    }
}

int main(void)
{
    start_test();
    test_free_while_active();
    test_counts_over_int_max();
    return finish_test();
}

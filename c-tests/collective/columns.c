/* Reductions over a matrix's columns, where each element extends past the start of the next.
 *
 * ranks: 2 3 5
 */
#include "check.h"

enum { ROWS = 4 };
enum call { ALLREDUCE, REDUCE, SCATTER, SCAN, EXSCAN, CALL_COUNT };

static int width;

static void add_columns(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int column = 0; column < *count; column++)
        for (int row = 0; row < ROWS; row++)
            ((int *)inout)[row * width + column] += ((int *)in)[row * width + column];
}

static void check_call(enum call call, MPI_Datatype column, MPI_Op op)
{
    int *local = allocate(ROWS * width * sizeof(int)), *sum = allocate(ROWS * width * sizeof(int));
    int first = 0, count = width, terms = world_size;
    for (int i = 0; i < ROWS * width; i++)
        local[i] = (i + 1) << world_rank;
    if (call == ALLREDUCE) {
        MPI_Allreduce(local, sum, width, column, op, MPI_COMM_WORLD);
    } else if (call == REDUCE) {
        MPI_Reduce(local, sum, width, column, op, 1, MPI_COMM_WORLD);
        count = world_rank == 1 ? width : 0;
    } else if (call == SCATTER) {
        count = width / world_size, first = world_rank * count;
        MPI_Reduce_scatter_block(local, sum, count, column, op, MPI_COMM_WORLD);
    } else {
        (call == SCAN ? MPI_Scan : MPI_Exscan)(local, sum, width, column, op, MPI_COMM_WORLD);
        terms = world_rank + (call == SCAN);
    }
    for (int row = 0; row < ROWS && terms > 0; row++)
        for (int i = row * width; i < row * width + count; i++)
            CHECK_THAT(sum[i] == (first + i + 1) * ((1 << terms) - 1), "call %d, width %d: %d at %d",
                       call, width, sum[i], i);
    free(local);
    free(sum);
}

int main(void)
{
    MPI_Op op;
    start_test();
    MPI_Op_create(add_columns, 1, &op);
    for (width = world_size; width <= 1000 * world_size; width *= 1000) {
        MPI_Datatype strided, column;
        MPI_Type_vector(ROWS, 1, width, MPI_INT, &strided);
        MPI_Type_create_resized(strided, 0, sizeof(int), &column);
        MPI_Type_commit(&column);
        for (enum call call = 0; call < CALL_COUNT; call++)
            check_call(call, column, op);
    }
    return finish_test();
}

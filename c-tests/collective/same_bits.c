/* For a given communicator size, a floating-point sum is bitwise identical whatever the count, the
 * root, the call, its form, and which process has which rank.
 *
 * portable: no
 * ranks: 2 3 4 5 6 7 8 9
 */
#include "forms.h"

#include <math.h>

enum call { REDUCE, ALLREDUCE, IN_PLACE, SCATTER_BLOCK, SCATTER, CALL_COUNT };

/* Element i of a vector is column i % COLUMNS. */
enum { COLUMNS = 61, SCAN_COLUMNS = 10 };

static double reference[COLUMNS];

/* Magnitudes and signs vary, so that the order of the additions affects the sum. */
static double get_operand(int rank, int column)
{
    uint64_t state = rank * COLUMNS + column;
    return ldexp((double)(int64_t)random_next(&state), random_below(&state, 6));
}

static void check_call(enum call call, int count, MPI_Comm comm, int root)
{
    int rank, counts[MAX_RANK_COUNT], first = 0, local_count = count, block = count / world_size;
    MPI_Comm_rank(comm, &rank);
    double *terms = allocate(count * sizeof(double)), *sums = allocate(count * sizeof(double));
    for (int i = 0; i < count; i++)
        terms[i] = i < COLUMNS ? get_operand(rank, i) : terms[i - COLUMNS];
    for (int i = 0; i < world_size; i++)
        counts[i] = i < world_size - 1 ? block : count - i * block;
    if (call >= SCATTER_BLOCK) {
        first = rank * block;
        local_count = call == SCATTER ? counts[rank] : block;
    } else if (call == REDUCE && rank != root) {
        local_count = 0;
    }
    for (int round = 0; has_next_round(round); round++) {
        memcpy(sums, terms, count * sizeof(double));
        if (call == REDUCE)
            COLLECTIVE(MPI_Reduce, MPI_Ireduce, terms, sums, count, MPI_DOUBLE, MPI_SUM, root, comm);
        else if (call == SCATTER_BLOCK)
            COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, terms, sums, block,
                       MPI_DOUBLE, MPI_SUM, comm);
        else if (call == SCATTER)
            COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter, terms, sums, counts, MPI_DOUBLE,
                       MPI_SUM, comm);
        else
            COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, call == IN_PLACE ? MPI_IN_PLACE : terms, sums,
                       count, MPI_DOUBLE, MPI_SUM, comm);
        for (int i = 0; i < local_count; i++)
            CHECK_THAT(sums[i] == reference[(first + i) % COLUMNS],
                       "call %d, form %d, count %d, root %d: element %d is %a, expected %a", call,
                       form, count, root, first + i, sums[i], reference[(first + i) % COLUMNS]);
    }
    free(terms);
    free(sums);
}

int main(int argc, char **argv)
{
    static const int counts[] = {2, 9, 61, 1000, 9001, 150001}, short_counts[] = {2, 9, 40, 70};
    MPI_Comm reversed;
    int order_matters = 0, iteration = 0;
    parse_arguments(argc, argv);
    start_test();
    for (int column = 0; column < COLUMNS; column++) {
        double local = get_operand(world_rank, column), forward = 0, backward = 0;
        MPI_Allreduce(&local, &reference[column], 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int rank = 0; rank < world_size; rank++) {
            forward += get_operand(rank, column);
            backward += get_operand(world_size - 1 - rank, column);
        }
        CHECK(fabs(reference[column] - forward) < 0x1p24);
        order_matters |= forward != backward;
    }
    CHECK(order_matters || world_size == 2);
    MPI_Bcast(reference, COLUMNS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    /* For comparing placements. */
    for (int column = 0; column < COLUMNS && world_rank == 0; column++)
        printf("%a\n", reference[column]);

    for (int column = 0; column < SCAN_COLUMNS; column++) {
        double local = get_operand(world_rank, column), prefix = 0;
        uint64_t bits, all_bits;
        (column % 2 ? MPI_Scan : MPI_Exscan)(&local, &prefix, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        memcpy(&bits, &prefix, sizeof bits);
        MPI_Reduce(&bits, &all_bits, 1, MPI_UINT64_T, MPI_BXOR, 0, MPI_COMM_WORLD);
        if (world_rank == 0)
            printf("%llx\n", (unsigned long long)all_bits);
    }

    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    for (enum call call = REDUCE; call < CALL_COUNT; call++)
        for (form = BLOCKING; form < FORM_COUNT; form++)
            for (int i = 0; i < (is_short_run ? LENGTH(short_counts) : LENGTH(counts)); i++, iteration++)
                if (is_form_selected(call + i) || call == REDUCE)
                    check_call(call, is_short_run ? short_counts[i] : counts[i],
                               (i + form) % 2 ? reversed : MPI_COMM_WORLD, iteration % world_size);
    MPI_Comm_free(&reversed);
    return finish_test();
}

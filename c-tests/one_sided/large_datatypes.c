/* Peak memory at origin and target does not grow with the number of operations on irregular
 * datatypes, whether one is reused, many rotate, or each operation has a new one.
 *
 * The optional arguments are the operation count and the block count.
 *
 * portable: no
 * abi: standard
 * ranks: 3
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 */
#include "flavors.h"

#include <sys/resource.h>

enum { TYPE_COUNT = 20, PITCH = 8, MAX_GROWTH_KIB = 24 << 10 };
enum operation { PUT, GET, ACCUMULATE, GET_ACCUMULATE, OPERATION_KIND_COUNT };
enum reuse { ONE_TYPE, ROTATING_TYPES, TEMPORARY_TYPES, REUSE_KIND_COUNT };

static int operation_count = 200, block_count = 50000;

static long get_peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* The datatypes of different seeds overlap only in part. */
static int get_displacement(int seed, int index)
{
    return index * PITCH + get_pattern_byte(seed, index) % (PITCH - 1);
}

static MPI_Datatype create_type(int seed)
{
    int *displacements = allocate(block_count * sizeof(int));
    MPI_Datatype type;
    for (int index = 0; index < block_count; index++)
        displacements[index] = get_displacement(seed, index);
    MPI_Type_create_indexed_block(block_count, 1, displacements, MPI_LONG, &type);
    MPI_Type_commit(&type);
    free(displacements);
    return type;
}

static void start_operation(enum operation operation, long *values, int count, int target,
                            MPI_Datatype type, struct window *w)
{
    MPI_Aint start = get_target_disp(w, target, 0);
    if (operation == PUT)
        MPI_Put(values, count, MPI_LONG, target, start, 1, type, w->win);
    else if (operation == GET)
        MPI_Get(values, count, MPI_LONG, target, start, 1, type, w->win);
    else if (operation == ACCUMULATE)
        MPI_Accumulate(values, count, MPI_LONG, target, start, 1, type, MPI_MAX, w->win);
    else
        MPI_Get_accumulate(NULL, 0, MPI_LONG, values, count, MPI_LONG, target, start, 1, type,
                           MPI_NO_OP, w->win);
}

/* Each element of the window equals its index, so a wrong cached layout gives wrong values. */
static void check_cached_layouts(MPI_Datatype *types, long *values, struct window *w)
{
    uint64_t state = world_rank + 1;
    MPI_Win_lock_all(0, w->win);
    for (int step = 0; step < 100; step++) {
        int seed = random_below(&state, TYPE_COUNT), target = random_below(&state, world_size);
        start_operation(step % 2 ? GET : GET_ACCUMULATE, values, block_count, target, types[seed], w);
        MPI_Win_flush(target, w->win);
        for (int index = 0; index < block_count; index++)
            CHECK_EQ(values[index], get_displacement(seed, index));
        if (step % 5 == 0) {
            MPI_Type_free(&types[seed]);
            types[seed] = create_type(seed);
        }
    }
    MPI_Win_unlock_all(w->win);
}

int main(int argc, char **argv)
{
    start_test();
    if (argc == 3)
        operation_count = atoi(argv[1]), block_count = atoi(argv[2]);
    MPI_Datatype types[TYPE_COUNT];
    struct window w = open_window(DYNAMIC, (MPI_Aint)block_count * PITCH);
    long *values = allocate(block_count * sizeof(long));
    for (int seed = 0; seed < TYPE_COUNT; seed++)
        types[seed] = create_type(seed);
    for (long index = 0; index < block_count * PITCH; index++)
        w.local[index] = index;
    MPI_Barrier(MPI_COMM_WORLD);
    check_cached_layouts(types, values, &w);
    close_window(&w);

    w = open_window(ON_HEAP, (MPI_Aint)block_count * PITCH);
    long initial_kib = get_peak_kib();
    MPI_Win_fence(0, w.win);
    for (enum reuse reuse = 0; reuse < REUSE_KIND_COUNT; reuse++) {
        for (enum operation operation = 0; operation < OPERATION_KIND_COUNT; operation++) {
            for (int step = 0; world_rank == 0 && step < operation_count; step++) {
                MPI_Datatype type = types[reuse == ROTATING_TYPES ? step / 2 % TYPE_COUNT : 0];
                if (reuse == TEMPORARY_TYPES)
                    MPI_Type_dup(types[0], &type);
                start_operation(operation, values, block_count, 1 + step % (world_size - 1), type, &w);
                if (reuse == TEMPORARY_TYPES)
                    MPI_Type_free(&type);
            }
            MPI_Win_fence(0, w.win);
            long growth_kib = get_peak_kib() - initial_kib;
            CHECK_THAT(growth_kib < MAX_GROWTH_KIB, "reuse %d, operation %d: peak memory grew by %ld KiB",
                       reuse, operation, growth_kib);
        }
    }
    printf("rank %d: peak memory grew by %ld KiB\n", world_rank, get_peak_kib() - initial_kib);
    close_window(&w);
    return finish_test();
}

/* Each family of calls gives the same bytes in every kind of memory as in host memory. */
#include "gpu.h"

enum { SPACING = 2 };
enum layout { DENSE, STRIDED, REVERSED, LAYOUT_COUNT };

/* An operation on two buffers, which have `count` elements of `type` for each rank. */
typedef void operation(int *first, int *second);

static MPI_Datatype type;
static int count, next_rank, previous_rank;
static MPI_Aint block_ints;
static MPI_Op subtract_op;

static void exchange_standard(int *first, int *second)
{
    MPI_Sendrecv(first, count, type, next_rank, 0, second, count, type, previous_rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(first, count, type, previous_rank, 0, next_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

static void exchange_unexpected(int *first, int *second)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Issend(first, count, type, next_rank, 0, MPI_COMM_WORLD, &request);
    MPI_Mprobe(previous_rank, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(second, count, type, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bsend(second, count, type, next_rank, 0, MPI_COMM_WORLD);
    MPI_Recv(first, count, type, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void exchange_partitioned(int *first, int *second)
{
    MPI_Request requests[2];
    MPI_Psend_init(first, 2, count / 2, type, next_rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init(second, 2, count / 2, type, previous_rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(1, requests[0]);
    MPI_Pready(0, requests[0]);
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[i]);
    }
}

static void move_collectively(int *first, int *second)
{
    MPI_Alltoall(first, count, type, second, count, type, MPI_COMM_WORLD);
    MPI_Bcast(first, count, type, 0, MPI_COMM_WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, type, first, count, type, MPI_COMM_WORLD);
}

static void gather_and_scatter(int *first, int *second)
{
    MPI_Request request;
    MPI_Gather(first, count, type, second, count, type, 0, MPI_COMM_WORLD);
    MPI_Scatter(second, count, type, first, count, type, world_size - 1, MPI_COMM_WORLD);
    MPI_Iallgather(MPI_IN_PLACE, 0, type, first, count, type, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void subtract_elements(void *in, void *in_out, int *length, MPI_Datatype *element_type)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(*element_type, &lower_bound, &extent);
    for (MPI_Aint i = 0, step = extent / (MPI_Aint)sizeof(int); i < *length; i++)
        ((unsigned *)in_out)[i * step] -= ((unsigned *)in)[i * step];
}

static void reduce_with(MPI_Op op, int *first, int *second)
{
    MPI_Request request;
    MPI_Allreduce_init(first, second, count, type, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Reduce_local(second, first, count, type, op);
    }
    MPI_Request_free(&request);
    MPI_Reduce(first, second, count, type, op, world_size - 1, MPI_COMM_WORLD);
    MPI_Scan(MPI_IN_PLACE, first, count, type, op, MPI_COMM_WORLD);
    MPI_Exscan(first, second, count, type, op, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, second, count, type, op, MPI_COMM_WORLD);
}

static void reduce_elements(int *first, int *second)
{
    reduce_with(subtract_op, first, second);
    if (type == MPI_INT)
        reduce_with(MPI_SUM, first, second);
}

static void pack_elements(int *first, int *second)
{
    /* Both buffers extend that far in each direction. */
    int bytes = count * sizeof(int);
    MPI_Pack(first, count, type, second, bytes, &(int){0}, MPI_COMM_SELF);
    MPI_Unpack_external("external32", second, bytes, &(MPI_Aint){0}, first, count, type);
    MPI_Pack_external("external32", first, count, type, second - count, bytes, &(MPI_Aint){0});
    MPI_Unpack(second, bytes, &(int){0}, first, count, type, MPI_COMM_SELF);
}

static void access_window(MPI_Win window, MPI_Aint target, int *local)
{
    MPI_Win_fence(0, window);
    MPI_Put(local, count, type, next_rank, target, count, type, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(local, count, type, next_rank, target, count, type, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(local, count, type, next_rank, target, count, type, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank, 0, window);
    MPI_Get_accumulate(local, count, type, local + block_ints, count, type, next_rank, target,
                       count, type, MPI_BXOR, window);
    MPI_Win_flush(next_rank, window);
    MPI_Fetch_and_op(local, local + 1, MPI_INT, next_rank, target, MPI_REPLACE, window);
    MPI_Win_flush(next_rank, window);
    MPI_Compare_and_swap(local + 2, local, local + 1, MPI_INT, next_rank, target, window);
    MPI_Win_unlock(next_rank, window);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void access_windows(int *first, int *second)
{
    MPI_Win window;
    MPI_Aint half_bytes = labs(block_ints) * sizeof(int), address;
    char *base = (char *)second - half_bytes;
    MPI_Win_create(base, 2 * half_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    access_window(window, half_bytes, first);
    MPI_Win_free(&window);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, base, 2 * half_bytes);
    MPI_Get_address(second, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous_rank, 0, next_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    access_window(window, address, first);
    MPI_Win_detach(window, base);
    MPI_Win_free(&window);

    MPI_Win_allocate(2 * half_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    access_window(window, half_bytes, first);
    MPI_Win_free(&window);
}

static void write_and_read(int *first, int *second)
{
    MPI_File file;
    MPI_Request request;
    MPI_Offset bytes = count * sizeof(int);
    MPI_File_open(MPI_COMM_WORLD, "data",
                  MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_write_at_all(file, world_rank * bytes, first, count, type, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at(file, (world_size + world_rank) * bytes, second, count, type, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, next_rank * bytes, second, count, type, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, (world_size + next_rank) * bytes, first, count, type,
                         MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* Runs `operate` in host memory, and then in two pairs of kinds, which differ between ranks. */
static void compare_with_host(operation *operate, uint64_t *random)
{
    size_t half_ints = (world_size + 1) * labs(block_ints), bytes = 2 * half_ints * sizeof(int);
    int *initial[2], *expected[2], *actual[2];
    for (int i = 0; i < 2; i++) {
        fill_pattern(initial[i] = allocate(bytes), bytes, random_next(random));
        expected[i] = create_buffer(HOST, initial[i], bytes);
    }
    operate(expected[0] + half_ints, expected[1] + half_ints);
    for (int is_mixed = 0; is_mixed < 2; is_mixed++) {
        enum memory_kind kinds[2];
        for (int i = 0; i < 2; i++) {
            kinds[i] = is_mixed ? random_below(random, MEMORY_KIND_COUNT) : DEVICE;
            actual[i] = create_buffer(kinds[i], initial[i], bytes);
        }
        operate(actual[0] + half_ints, actual[1] + half_ints);
        for (int i = 0; i < 2; i++) {
            CHECK_MEMORY(actual[i], expected[i], bytes);
            free_buffer(kinds[i], actual[i]);
        }
    }
    for (int i = 0; i < 2; i++) {
        free(initial[i]);
        free(expected[i]);
    }
}

int main(void)
{
    static operation *const operations[] = {
        exchange_standard, exchange_unexpected, exchange_partitioned,
        move_collectively, gather_and_scatter,  reduce_elements,
        pack_elements,     access_windows,      write_and_read,
    };
    /* The last needs several staging chunks. A reversed layout takes a copy for each element. */
    static const int counts[] = {4, 3000, 70000};
    static const int steps[LAYOUT_COUNT] = {1, SPACING, -SPACING};
    start_test();
    create_context();
    next_rank = (world_rank + 1) % world_size;
    previous_rank = (world_rank + world_size - 1) % world_size;
    MPI_Buffer_attach(allocate(4 << 20), 4 << 20);
    MPI_Op_create(subtract_elements, 0, &subtract_op);
    uint64_t random = world_rank;
    for (enum layout layout = DENSE; layout < LAYOUT_COUNT; layout++) {
        type = MPI_INT;
        if (layout != DENSE) {
            MPI_Type_create_resized(MPI_INT, 0, steps[layout] * (MPI_Aint)sizeof(int), &type);
            MPI_Type_commit(&type);
        }
        for (int i = 0; i < LENGTH(counts) - (layout == REVERSED); i++) {
            count = layout == REVERSED && i > 0 ? 100 : counts[i];
            block_ints = count * steps[layout];
            for (int j = 0; j < LENGTH(operations); j++)
                compare_with_host(operations[j], &random);
        }
    }
    return finish_test();
}

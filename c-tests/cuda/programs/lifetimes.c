/* Ferry creates no context, leaves the current one unchanged, progresses in the background, and
 * caches nothing that a free or a device reset makes stale. */
#include "gpu.h"

#include <fcntl.h>
#include <unistd.h>

enum { BYTES = 3 << 20 };

static unsigned char pattern[BYTES];

/* Sends from rank 0's new buffer to rank 1's. Rank 0 stays outside MPI until the data arrives. */
static void transfer_in_background(enum memory_kind kind, int seed)
{
    char marker[32];
    snprintf(marker, sizeof marker, "received-%d", seed);
    fill_pattern(pattern, BYTES, seed + world_rank);
    void *buffer = create_buffer(kind, pattern, BYTES);
    if (world_rank == 0) {
        MPI_Request request;
        MPI_Isend(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        while (unlink(marker) != 0)
            usleep(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        close(creat(marker, 0600));
        fill_pattern(pattern, BYTES, seed);
        CHECK_MEMORY(buffer, pattern, BYTES);
    }
    free_buffer(kind, buffer);
}

static void check_no_context(void)
{
    int is_active, sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, world_size);
    CHECK_CUDA(cuInit(0));
    MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK_CUDA(cuDevicePrimaryCtxGetState(0, &(unsigned){0}, &is_active));
    CHECK(!is_active);
}

static void check_queries(void)
{
    MPI_Info info;
    char kinds[256];
    int is_found;
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof kinds}, kinds, &is_found);
    CHECK(is_found && strstr(kinds, "cuda:device"));
    MPI_Info_free(&info);
#ifdef MPIX_GPU_SUPPORT_CUDA
    CHECK_EQ(MPIX_Query_cuda_support(), 1);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_found);
    CHECK_EQ(is_found, 1);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_found);
    CHECK_EQ(is_found, 0);
#endif
}

int main(void)
{
    start_test();
    check_no_context();
    check_queries();
    create_context();
    int seed = 0;
    for (int reset_count = 0; reset_count < 2; reset_count++) {
        for (int i = 0; i < 4; i++)
            transfer_in_background(i < 3 ? DEVICE : POOL, seed++);
        MPI_Barrier(MPI_COMM_WORLD);
        /* Rank 1 is first, since it has mapped rank 0's memory. */
        for (int rank = 1; rank >= 0; rank--) {
            if (rank == world_rank)
                CHECK_CUDA(cuDevicePrimaryCtxReset_v2(0));
            MPI_Barrier(MPI_COMM_WORLD);
        }
        create_context();
    }
    void *buffer = create_buffer(DEVICE, pattern, 8);
    CUcontext context;
    CHECK_CUDA(cuCtxSetCurrent(NULL));
    MPI_Bcast(buffer, 8, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK_CUDA(cuCtxGetCurrent(&context));
    CHECK(context == NULL);
    return finish_test();
}

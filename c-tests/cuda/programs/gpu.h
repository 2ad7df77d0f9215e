/* Memory of each kind, on the real or the simulated driver. */
#ifndef GPU_H
#define GPU_H

#include "check.h"
#include "driver_api.h"

#define CHECK_CUDA(call) CHECK_EQ(call, CUDA_SUCCESS)

enum memory_kind { DEVICE, POOL, MANAGED, PINNED, HOST, MEMORY_KIND_COUNT };

static inline void create_context(void)
{
    CUdevice device;
    CUcontext context;
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGet(&device, 0));
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxSetCurrent(context));
}

static inline void copy_memory(void *destination, const void *source, size_t bytes)
{
    CHECK_CUDA(cuMemcpy((CUdeviceptr)destination, (CUdeviceptr)source, bytes));
    CHECK_CUDA(cuCtxSynchronize());
}

/* Allocates a copy of `initial_data`. */
static inline void *create_buffer(enum memory_kind kind, const void *initial_data, size_t bytes)
{
    CUdeviceptr address = 0;
    void *memory = kind == HOST ? allocate(bytes) : NULL;
    CHECK_CUDA(kind == DEVICE    ? cuMemAlloc_v2(&address, bytes)
               : kind == POOL    ? cuMemAllocAsync(&address, bytes, NULL)
               : kind == MANAGED ? cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL)
               : kind == PINNED  ? cuMemHostAlloc(&memory, bytes, 0)
                                 : CUDA_SUCCESS);
    memory = memory ?: (void *)address;
    copy_memory(memory, initial_data, bytes);
    return memory;
}

static inline void free_buffer(enum memory_kind kind, void *memory)
{
    if (kind == HOST)
        free(memory);
    else
        CHECK_CUDA(kind == PINNED ? cuMemFreeHost(memory) : cuMemFree_v2((CUdeviceptr)memory));
}

/* The memory, of any kind, has the same bytes as `expected`. */
#define CHECK_MEMORY(memory, expected, bytes)                                                      \
    check_memory(memory, expected, bytes, __FILE__, __LINE__)

static inline void check_memory(const void *memory, const void *expected, size_t bytes,
                                const char *file, int line)
{
    char *actual = allocate(bytes);
    copy_memory(actual, memory, bytes);
    if (memcmp(actual, expected, bytes))
        check_failed(file, line, "%zu bytes at %p are not as expected", bytes, memory);
    free(actual);
}

#endif

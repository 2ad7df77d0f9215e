/* With -Wl,--wrap=calloc,--wrap=free, a test's buffers are managed memory. The test can still fill
 * and check them, while Ferry accesses them as it does device memory. */
#include "gpu.h"

enum { MAX_BLOCK_COUNT = 4096 };

static void *blocks[MAX_BLOCK_COUNT];

void __real_free(void *memory);

__attribute__((constructor)) static void set_up_heap(void)
{
    create_context();
}

static int replace_block(void *old_block, void *new_block)
{
    for (int i = 0; i < MAX_BLOCK_COUNT; i++)
        if (blocks[i] == old_block) {
            blocks[i] = new_block;
            return 1;
        }
    return 0;
}

void *__wrap_calloc(size_t count, size_t size)
{
    CUdeviceptr address;
    CHECK_CUDA(cuMemAllocManaged(&address, count * size, CU_MEM_ATTACH_GLOBAL));
    CHECK(replace_block(NULL, (void *)address));
    return memset((void *)address, 0, count * size);
}

void __wrap_free(void *memory)
{
    if (memory && replace_block(memory, NULL))
        CHECK_CUDA(cuMemFree_v2((CUdeviceptr)memory));
    else
        __real_free(memory);
}

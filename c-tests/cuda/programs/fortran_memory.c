/* Device memory for arrays.f90. */
#include "gpu.h"

void *create_device_copy(const void *data, size_t bytes)
{
    create_context();
    return create_buffer(DEVICE, data, bytes);
}

void check_device_copy(const void *memory, const void *expected, size_t bytes)
{
    CHECK_MEMORY(memory, expected, bytes);
}

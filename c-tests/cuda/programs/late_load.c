/* The driver is loaded with RTLD_LOCAL after the fast paths are in use, and after another library,
 * whose path is the argument, has been loaded and unloaded. */
#include "check.h"
#include "driver_api.h"

#include <dlfcn.h>

#define CALL(function, ...)                                                                        \
    CHECK_EQ(((__typeof__(function) *)dlsym(driver, #function))(__VA_ARGS__), CUDA_SUCCESS)

static void sum_in_host_memory(void)
{
    for (int round = 0; round < 3; round++) {
        int sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sum, world_size);
    }
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    start_test();
    sum_in_host_memory();
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library);
        sum_in_host_memory();
        dlclose(library);
        CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    }
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    CUcontext context;
    CUdeviceptr buffer;
    int sum = 1;
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc_v2, &buffer, sizeof sum);
    CALL(cuMemcpy, buffer, (CUdeviceptr)&sum, sizeof sum);
    CALL(cuCtxSynchronize, );
    MPI_Allreduce(MPI_IN_PLACE, (void *)buffer, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CALL(cuMemcpy, (CUdeviceptr)&sum, buffer, sizeof sum);
    CHECK_EQ(sum, world_size);
    return finish_test();
}

/* A libcuda.so.1 with one GPU, which is stricter than the real one.
 *
 * - The CPU faults on any access to device memory, and a freed address is reused.
 * - The application may access managed memory, but the MPI library may not, once it has queried it.
 * - An asynchronous copy runs only when its stream is synchronized.
 * - A stream must be non-blocking, and a copy needs a current context.
 * - An IPC mapping of freed memory reads as zeros.
 *
 * SIMULATED_CUDA_FAILURE names a function that fails. */
#define _GNU_SOURCE
#include "driver_api.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum kind { UNUSED, DEVICE, POOL, MANAGED, PINNED, IMPORTED };
enum { MAX_ALLOCATION_COUNT = 1 << 16, MAX_CONTEXT_DEPTH = 8 };

struct allocation {
    enum kind kind;
    char *address, *alias;
    size_t bytes;
    off_t offset;
    unsigned long long id;
    unsigned has_sync_memops;
    /* For IMPORTED: the owner's process and address. */
    pid_t owner;
    char *owner_address;
};

struct ipc_handle {
    pid_t owner;
    int file;
    off_t offset;
    size_t bytes;
    char *address;
};

struct copy {
    char *destination, *source;
    size_t destination_pitch, source_pitch, width, height;
};

struct CUstream_st {
    struct copy *copies;
    size_t copy_count, capacity;
    int generation;
};

static struct CUctx_st {
    int is_active, generation;
} primary_context;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct allocation allocations[MAX_ALLOCATION_COUNT];
static int allocation_count, memory_file = -1;
static off_t file_bytes;
static unsigned long long last_id;
static struct sigaction previous_action;
static __thread CUcontext context_stack[MAX_CONTEXT_DEPTH];
static __thread int context_depth;
static __thread CUstreamCaptureMode capture_mode;

#define REQUIRE(condition, error)                                                                  \
    if (!(condition))                                                                              \
    return error

#define REQUIRE_CONTEXT()                                                                          \
    REQUIRE(context_stack[context_depth] && primary_context.is_active, CUDA_ERROR_INVALID_CONTEXT)

#define FAIL_IF_SELECTED(error)                                                                    \
    REQUIRE(strcmp(getenv("SIMULATED_CUDA_FAILURE") ?: "", __func__), error)

static void unlock_mutex(int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

#define LOCK_UNTIL_RETURN()                                                                        \
    __attribute__((cleanup(unlock_mutex))) int lock_guard = pthread_mutex_lock(&mutex)

static struct allocation *find_allocation(CUdeviceptr address)
{
    for (struct allocation *it = allocations; it < allocations + allocation_count; it++)
        if (it->kind != UNUSED && address - (CUdeviceptr)it->address < it->bytes)
            return it;
    return NULL;
}

static int is_inside_mpi(void)
{
    void *frames[64];
    Dl_info info;
    for (int i = backtrace(frames, 64); i-- > 0;)
        if (dladdr(frames[i], &info) && strstr(info.dli_fname, "/libmpi"))
            return 1;
    return 0;
}

/* Migrates managed memory to the host, or lets the access fault again under the previous action. */
static void handle_fault(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    struct allocation *allocation = find_allocation((CUdeviceptr)info->si_addr);
    if (allocation && allocation->kind == MANAGED && !is_inside_mpi())
        mprotect(allocation->address, allocation->bytes, PROT_READ | PROT_WRITE);
    else
        sigaction(signal_number, &previous_action, NULL);
}

static CUresult map_allocation(CUdeviceptr *address, struct allocation value, int file)
{
    struct allocation *slot = allocations;
    while (slot->kind != UNUSED)
        REQUIRE(++slot < allocations + MAX_ALLOCATION_COUNT, CUDA_ERROR_OUT_OF_MEMORY);
    int read_write = PROT_READ | PROT_WRITE;
    int protection = value.kind == PINNED || value.kind == MANAGED ? read_write : PROT_NONE;
    value.address = mmap(NULL, value.bytes, protection, MAP_SHARED, file, value.offset);
    value.alias = mmap(NULL, value.bytes, read_write, MAP_SHARED, file, value.offset);
    REQUIRE(value.address != MAP_FAILED && value.alias != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    value.id = ++last_id;
    *slot = value;
    allocation_count += slot == allocations + allocation_count;
    *address = (CUdeviceptr)value.address;
    return CUDA_SUCCESS;
}

static CUresult allocate_memory(CUdeviceptr *address, size_t bytes, enum kind kind)
{
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    struct allocation value = {.kind = kind, .bytes = bytes, .offset = file_bytes};
    file_bytes += (bytes + 0xffff) & ~(size_t)0xffff;
    REQUIRE(ftruncate(memory_file, file_bytes) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    return map_allocation(address, value, memory_file);
}

static CUresult free_memory(CUdeviceptr address, int is_imported)
{
    LOCK_UNTIL_RETURN();
    struct allocation *it = find_allocation(address);
    REQUIRE(it && (CUdeviceptr)it->address == address, CUDA_ERROR_INVALID_VALUE);
    REQUIRE((it->kind == IMPORTED) == is_imported, CUDA_ERROR_INVALID_VALUE);
    it->kind = UNUSED;
    munmap(it->address, it->bytes);
    munmap(it->alias, it->bytes);
    if (!is_imported)
        fallocate(memory_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, it->offset, it->bytes);
    return CUDA_SUCCESS;
}

/* An accessible address for the bytes, or NULL if they overrun their allocation. */
static char *resolve_range(CUdeviceptr address, size_t bytes)
{
    LOCK_UNTIL_RETURN();
    struct allocation *it = find_allocation(address);
    if (!it)
        return (char *)address;
    size_t offset = address - (CUdeviceptr)it->address;
    return bytes <= it->bytes - offset ? it->alias + offset : NULL;
}

static CUresult enqueue_copy(CUstream stream, CUdeviceptr destination, CUdeviceptr source,
                             struct copy copy)
{
    REQUIRE_CONTEXT();
    /* The real driver may crash on a stream of a destroyed context. */
    if (stream->generation != primary_context.generation)
        abort();
    copy.destination =
        resolve_range(destination, (copy.height - 1) * copy.destination_pitch + copy.width);
    copy.source = resolve_range(source, (copy.height - 1) * copy.source_pitch + copy.width);
    REQUIRE(copy.destination && copy.source, CUDA_ERROR_INVALID_VALUE);
    if (stream->copy_count == stream->capacity) {
        stream->capacity = 2 * stream->capacity + 1;
        stream->copies = realloc(stream->copies, stream->capacity * sizeof copy);
    }
    stream->copies[stream->copy_count++] = copy;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                  : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    FAIL_IF_SELECTED(CUDA_ERROR_NOT_SUPPORTED);
    if (memory_file < 0) {
        memory_file = memfd_create("simulated-gpu", MFD_CLOEXEC);
        /* The first backtrace loads a library, which a signal handler must not do. */
        is_inside_mpi();
        struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO};
        sigaction(SIGSEGV, &action, &previous_action);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    REQUIRE(memory_file >= 0, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(ordinal == 0, CUDA_ERROR_INVALID_DEVICE);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    snprintf(name, length, "Simulated GPU");
    return cuDeviceGet(&device, device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    primary_context.is_active = 1;
    *context = &primary_context;
    return cuDeviceGet(&device, device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return cuDeviceGet(&device, device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    *flags = 0;
    *is_active = primary_context.is_active;
    return cuDeviceGet(&device, device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    for (struct allocation *it = allocations; it < allocations + allocation_count; it++)
        if (it->kind != UNUSED)
            free_memory((CUdeviceptr)it->address, it->kind == IMPORTED);
    primary_context = (struct CUctx_st){0, primary_context.generation + 1};
    return cuDeviceGet(&device, device);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = context_stack[context_depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    context_stack[context_depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    REQUIRE(context == &primary_context, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(context_depth + 1 < MAX_CONTEXT_DEPTH, CUDA_ERROR_INVALID_VALUE);
    context_stack[++context_depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    REQUIRE(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    *context = context_stack[context_depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    REQUIRE_CONTEXT();
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    return allocate_memory(address, bytes, DEVICE);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    (void)stream;
    return allocate_memory(address, bytes, POOL);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, CUDA_ERROR_INVALID_VALUE);
    return allocate_memory(address, bytes, MANAGED);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    (void)flags;
    FAIL_IF_SELECTED(CUDA_ERROR_OUT_OF_MEMORY);
    CUdeviceptr value = 0;
    CUresult result = allocate_memory(&value, bytes, PINNED);
    *address = (void *)value;
    return result;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    return free_memory(address, 0);
}

CUresult cuMemFreeHost(void *address)
{
    return free_memory((CUdeviceptr)address, 0);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                CUdeviceptr address)
{
    LOCK_UNTIL_RETURN();
    REQUIRE(memory_file >= 0, CUDA_ERROR_NOT_INITIALIZED);
    const struct allocation *it = find_allocation(address) ?: &(struct allocation){0};
    if (it->kind == MANAGED)
        mprotect(it->address, it->bytes, PROT_NONE);
    for (unsigned i = 0; i < count; i++)
        switch (names[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT:
            *(CUcontext *)values[i] = it->kind && it->kind != POOL ? &primary_context : NULL;
            break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)values[i] = it->kind == UNUSED   ? 0
                                     : it->kind == PINNED ? CU_MEMORYTYPE_HOST
                                                          : CU_MEMORYTYPE_DEVICE;
            break;
        case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
            *(unsigned *)values[i] = it->has_sync_memops;
            break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID:
            *(unsigned long long *)values[i] = it->id;
            break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
            *(unsigned *)values[i] = it->kind == MANAGED;
            break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *(int *)values[i] = it->kind == UNUSED ? -2 : 0;
            break;
        default:
            return CUDA_ERROR_INVALID_VALUE;
        }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute name, CUdeviceptr address)
{
    LOCK_UNTIL_RETURN();
    struct allocation *it = find_allocation(address);
    REQUIRE(it && name == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(it->kind != POOL, CUDA_ERROR_NOT_SUPPORTED);
    it->has_sync_memops = *(const unsigned *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    struct allocation *it = find_allocation(address);
    REQUIRE(it, CUDA_ERROR_INVALID_VALUE);
    *base = (CUdeviceptr)it->address;
    *bytes = it->bytes;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    REQUIRE_CONTEXT();
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    *stream = calloc(1, sizeof **stream);
    (*stream)->generation = primary_context.generation;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    REQUIRE_CONTEXT();
    FAIL_IF_SELECTED(CUDA_ERROR_ILLEGAL_ADDRESS);
    for (struct copy *it = stream->copies; stream->copy_count > 0; stream->copy_count--, it++)
        for (size_t row = 0; row < it->height; row++)
            memcpy(it->destination + row * it->destination_pitch,
                   it->source + row * it->source_pitch, it->width);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, size_t bytes)
{
    REQUIRE_CONTEXT();
    char *to = resolve_range(destination, bytes), *from = resolve_range(source, bytes);
    REQUIRE(to && from, CUDA_ERROR_INVALID_VALUE);
    memcpy(to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream)
{
    return enqueue_copy(stream, destination, source, (struct copy){.width = bytes, .height = 1});
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *it, CUstream stream)
{
    FAIL_IF_SELECTED(CUDA_ERROR_INVALID_VALUE);
    REQUIRE(it->srcMemoryType == CU_MEMORYTYPE_UNIFIED && it->dstMemoryType == it->srcMemoryType &&
                !(it->srcXInBytes | it->srcY | it->dstXInBytes | it->dstY),
            CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(it->srcPitch >= it->WidthInBytes && it->dstPitch >= it->WidthInBytes &&
                (it->srcPitch | it->dstPitch) >> 31 == 0,
            CUDA_ERROR_INVALID_VALUE);
    struct copy copy = {NULL, NULL, it->dstPitch, it->srcPitch, it->WidthInBytes, it->Height};
    return enqueue_copy(stream, it->dstDevice, it->srcDevice, copy);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    struct allocation *it = find_allocation(address);
    REQUIRE(it && it->kind == DEVICE && (CUdeviceptr)it->address == address,
            CUDA_ERROR_INVALID_VALUE);
    struct ipc_handle value = {getpid(), memory_file, it->offset, it->bytes, it->address};
    memcpy(memset(handle, 0, sizeof *handle), &value, sizeof value);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle opaque, unsigned flags)
{
    LOCK_UNTIL_RETURN();
    REQUIRE_CONTEXT();
    FAIL_IF_SELECTED(CUDA_ERROR_NOT_SUPPORTED);
    struct ipc_handle handle;
    memcpy(&handle, &opaque, sizeof handle);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(handle.owner != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    for (struct allocation *it = allocations; it < allocations + allocation_count; it++)
        REQUIRE(it->kind != IMPORTED || it->owner != handle.owner ||
                    it->owner_address != handle.address,
                CUDA_ERROR_ALREADY_MAPPED);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.owner, handle.file);
    int file = open(path, O_RDWR);
    struct allocation value = {.kind = IMPORTED, .bytes = handle.bytes, .offset = handle.offset};
    value.owner = handle.owner;
    value.owner_address = handle.address;
    CUresult result = map_allocation(address, value, file);
    close(file);
    return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    REQUIRE_CONTEXT();
    return free_memory(address, 1);
}

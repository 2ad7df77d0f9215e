/* When libfabric is loaded, which provider it uses, and what it leaves unchanged in the process.
 * The argument says whether the library must be loaded.
 *
 * portable: no
 * abi: standard
 * transports: default
 * cflags: -ldl
 * variant: FERRY_TRANSPORTS=libfabric,tcp FERRY_STATS=1 -- unloaded
 *   output: rank 0: tcp eager sent
 * variant: FERRY_TRANSPORTS=shm,libfabric -- unloaded
 * variant: FERRY_TRANSPORTS=libfabric FERRY_STATS=1 -- loaded
 *   output: rank 0: libfabric eager sent
 *   output: rank 0: libfabric rendezvous sent
 *   output: rank 0: libfabric direct bytes: 1048576
 *   no-output: tcp eager sent
 *   no-output: warning
 * variant: FERRY_TRANSPORTS=libfabric FI_PROVIDER=absent -- loaded
 *   exit: failure
 *   output: libfabric offers no suitable provider for FI_PROVIDER="absent"
 */
#include "tcp/sockets.h"

#include <dlfcn.h>
#include <signal.h>

enum { CODE_BYTES = 16 };

static char message[1 << 20];

static sighandler_t get_handler(int signal_number)
{
    struct sigaction action;
    CHECK_EQ(sigaction(signal_number, NULL, &action), 0);
    return action.sa_handler;
}

static void ignore_signal(int signal_number)
{
    (void)signal_number;
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    const int signal_numbers[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    const size_t signal_count = sizeof signal_numbers / sizeof *signal_numbers;
    for (size_t index = 0; index < signal_count; index++)
        signal(signal_numbers[index], ignore_signal);
    /* libfabric's memory hooks overwrite the start of this function. */
    const void *code = dlsym(RTLD_DEFAULT, "munmap");
    char original_code[CODE_BYTES];
    memcpy(original_code, code, CODE_BYTES);
    int had_monitor_variable = getenv("FI_MR_CACHE_MONITOR") != NULL;

    start_test();
    MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQ(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL, !strcmp(argv[1], "loaded"));
    if (!strcmp(argv[1], "loaded"))
        get_listening_address(); /* It checks for the loopback address. */
    for (size_t index = 0; index < signal_count; index++)
        CHECK(get_handler(signal_numbers[index]) == ignore_signal);
    CHECK_EQ(memcmp(code, original_code, CODE_BYTES), 0);
    CHECK_EQ(getenv("FI_MR_CACHE_MONITOR") != NULL, had_monitor_variable);
    return finish_test();
}

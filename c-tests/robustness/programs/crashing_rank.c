/* The last rank crashes in the way that the argument names. */
#include "check.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static int *volatile invalid_pointer = (int *)16;
static void (*volatile null_function)(void);
static volatile int zero;
static struct sigaction previous_action;

static __attribute__((noinline)) void store_value(void)
{
    *invalid_pointer = 1; /* line: store */
}

static __attribute__((noinline)) int recurse(int depth)
{
    volatile char frame[200];
    frame[0] = depth;
    return (zero ? 0 : recurse(depth + 1)) + frame[0];
}

/* The unwinder faults on the return address. */
static __attribute__((noinline)) void abort_with_corrupt_stack(void)
{
    ((void *volatile *)__builtin_frame_address(0))[1] = invalid_pointer;
    raise(SIGABRT); /* line: corrupt */
    zero = 0;
}

static void reduce_badly(void *input, void *output, int *count, MPI_Datatype *type)
{
    (void)input, (void)output, (void)count, (void)type;
    store_value();
}

static void exit_from_handler(int signal_number)
{
    _exit(signal_number + 30);
}

static void abort_from_handler(int signal_number)
{
    (void)signal_number;
    abort();
}

static void chain_to_previous(int signal_number, siginfo_t *info, void *context)
{
    previous_action.sa_sigaction(signal_number, info, context);
}

static void crash(const char *mode)
{
    int value = 0, result;
    MPI_Op operation;
    MPI_Request request;
    if (!strcmp(mode, "call")) {
        MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, invalid_pointer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* line: call */
    } else if (!strcmp(mode, "callback")) {
        MPI_Op_create(reduce_badly, 1, &operation);
        MPI_Reduce_local(&value, &result, 1, MPI_INT, operation);
    } else if (!strcmp(mode, "background")) {
        MPI_Irecv(invalid_pointer, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        pause();
    } else if (!strcmp(mode, "null")) {
        null_function(); /* line: null */
    } else if (!strcmp(mode, "recursion")) {
        zero = recurse(0); /* line: recursion */
    } else if (!strcmp(mode, "corrupt")) {
        abort_with_corrupt_stack();
    } else if (!strcmp(mode, "heap")) {
        /* glibc aborts while it holds the heap's lock. */
        void *volatile block = malloc(4000), *volatile next_block = malloc(4000);
        free(block);
        free(block); /* line: heap */
        free(next_block);
    } else if (!strcmp(mode, "sent")) {
        raise(SIGBUS); /* line: sent */
    } else {
        store_value(); /* line: caller */
    }
    FAIL("the rank did not crash");
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    if (!strcmp(mode, "handler-before"))
        signal(SIGSEGV, exit_from_handler);
    start_test();
    if (!strcmp(mode, "handler-after"))
        signal(SIGSEGV, abort_from_handler);
    struct sigaction chaining = {.sa_sigaction = chain_to_previous, .sa_flags = SA_SIGINFO};
    if (!strcmp(mode, "handler-chained"))
        sigaction(SIGSEGV, &chaining, &previous_action);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == world_size - 1 || !strcmp(mode, "all"))
        crash(mode);
    int value;
    MPI_Recv(&value, 1, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(100000);
    MPI_Send(&value, 1, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD);
    return finish_test();
}

/* Shared by every C test: assertions that abort the job, skipping, and seeded data.
 * docs/testing.md describes the header comment that tells the runner how to run a test. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#ifdef MPI_ABI_VERSION
#define IS_STANDARD_ABI 1
#else
#define IS_STANDARD_ABI 0
#endif

/* Set by start_test. */
static int world_rank = -1, world_size;

__attribute__((noreturn, format(printf, 3, 4))) static inline void
check_failed(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* The runner fails any test that prints this prefix, whatever exit status it expects. */
    fprintf(stderr, "CHECK FAILED on rank %d of %d at %s:%d: %s\n", world_rank, world_size, file,
            line, text);
    exit(1);
}

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)

/* CHECK_THAT(condition, printf-format, values...) */
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)

/* For integers. Compare handles with CHECK(a == b). */
#define CHECK_EQ(actual, expected)                                                                 \
    do {                                                                                           \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                \
        CHECK_THAT(actual_ == expected_, "%s is %lld, expected %s = %lld", #actual, actual_,       \
                   #expected, expected_);                                                          \
    } while (0)

#define CHECK_STR(actual, expected)                                                                \
    do {                                                                                           \
        const char *actual_ = (actual), *expected_ = (expected);                                   \
        CHECK_THAT(!strcmp(actual_, expected_), "%s is \"%s\", expected \"%s\"", #actual, actual_, \
                   expected_);                                                                     \
    } while (0)

static inline int get_error_class(int code)
{
    int class_of_code;
    MPI_Error_class(code, &class_of_code);
    return class_of_code;
}

/* The call returns an error of this class. See set_errors_return. */
#define CHECK_CLASS(call, expected) CHECK_EQ(get_error_class(call), expected)

static inline void set_errors_return(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* For a test that has called MPI_Init or MPI_Init_thread itself. */
static inline void load_world_info(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    /* Ranks that each start as a singleton would pass most tests. */
    const char *ranks = getenv("TEST_RANKS");
    if (ranks)
        CHECK_EQ(world_size, atoi(ranks));
}

static inline void start_test(void)
{
    MPI_Init(NULL, NULL);
    load_world_info();
}

/* main ends with "return finish_test();". */
static inline int finish_test(void)
{
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}

/* Ends a test that this machine cannot run. Every rank must call it. */
__attribute__((noreturn)) static inline void skip_test(const char *reason)
{
    int started;
    printf("SKIPPED: %s\n", reason);
    MPI_Initialized(&started);
    exit(started ? finish_test() : 0);
}

/* How many times longer a time bound is: more than 1 on an emulated CPU. */
static inline int get_slowdown(void)
{
    const char *factor = getenv("TEST_SLOWDOWN");
    return factor ? atoi(factor) : 1;
}

/* A seeded generator (SplitMix64): the state starts as the seed. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

static inline int random_below(uint64_t *state, int bound)
{
    return (int)(random_next(state) % (uint64_t)bound);
}

/* Zeroed memory, never NULL. */
static inline void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    CHECK_THAT(memory, "no memory for %zu bytes", bytes);
    return memory;
}

/* The pattern has no period, so that a misplaced or repeated fragment is detected. */
static inline unsigned char get_pattern_byte(uint64_t seed, size_t index)
{
    uint64_t bits = (index + 1 + seed * 0x2545f4914f6cdd1du) * 0x9e3779b97f4a7c15u;
    return (unsigned char)((bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9u >> 56);
}

static inline void fill_pattern(void *buffer, size_t bytes, uint64_t seed)
{
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)buffer)[i] = get_pattern_byte(seed, i);
}

/* Returns the length of the prefix of `buffer` that matches the pattern. */
static inline size_t count_pattern_bytes(const void *buffer, size_t bytes, uint64_t seed)
{
    size_t i = 0;
    while (i < bytes && ((const unsigned char *)buffer)[i] == get_pattern_byte(seed, i))
        i++;
    return i;
}

#define CHECK_PATTERN(buffer, bytes, seed) CHECK_EQ(count_pattern_bytes(buffer, bytes, seed), bytes)

#endif

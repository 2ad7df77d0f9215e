/* A reduction or an accumulate computes in the floating-point mode of the call that started it,
 * though the progress thread advances it, or the application changes the mode meanwhile.
 *
 * portable: no
 * cflags: -lm -frounding-math
 * ranks: 2 3
 * variant:
 * variant: FERRY_TRANSPORTS=tcp
 * variant: FERRY_BACKGROUND_PROGRESS=0
 */
#include "out_of_band.h"

#include <fenv.h>
#include <float.h>

enum { MAX_COUNT = 20000 };

static void enable_flush_to_zero(void)
{
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

static void enable_upward_rounding(void) { fesetround(FE_UPWARD); }

/* Rank 0 contributes `first`, and the others `other`. */
#define TEST_SUM(type, datatype, set_mode, first, other, count)                                    \
    do {                                                                                           \
        static type input[MAX_COUNT], expected[MAX_COUNT], default_sum[MAX_COUNT], sum[MAX_COUNT]; \
        MPI_Request request;                                                                       \
        for (int i = 0; i < count; i++)                                                            \
            input[i] = world_rank == 0 ? first : other;                                            \
        MPI_Allreduce(input, default_sum, count, datatype, MPI_SUM, MPI_COMM_WORLD);               \
        set_mode();                                                                                \
        MPI_Allreduce(input, expected, count, datatype, MPI_SUM, MPI_COMM_WORLD);                  \
        sleep_ms(world_rank == 0 ? 0 : 20);                                                        \
        MPI_Iallreduce(input, sum, count, datatype, MPI_SUM, MPI_COMM_WORLD, &request);            \
        fesetenv(FE_DFL_ENV);                                                                      \
        sleep_ms(world_rank == 0 ? 120 : 0);                                                       \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                     \
        CHECK_EQ(fegetround(), FE_TONEAREST);                                                      \
        for (int i = 0; i < count; i++)                                                            \
            CHECK(sum[i] == expected[i] && sum[i] != default_sum[i]);                              \
    } while (0)

static void test_accumulate(int count)
{
    static double target[MAX_COUNT], addend[MAX_COUNT];
    MPI_Win window;
    for (int i = 0; i < count; i++)
        target[i] = 1, addend[i] = 1e-30;
    MPI_Win_create(target, sizeof target, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (world_rank == 1) {
        enable_upward_rounding();
        MPI_Accumulate(addend, count, MPI_DOUBLE, 0, 0, count, MPI_DOUBLE, MPI_SUM, window);
        fesetenv(FE_DFL_ENV);
    }
    MPI_Win_fence(0, window);
    for (int i = 0; world_rank == 0 && i < count; i++)
        CHECK(target[i] == 1 + DBL_EPSILON);
    MPI_Win_free(&window);
}

int main(void)
{
    start_test();
    for (int count = 1; count <= MAX_COUNT; count *= MAX_COUNT) {
        TEST_SUM(double, MPI_DOUBLE, enable_flush_to_zero, 1e-310, 1e-310, count);
        TEST_SUM(float, MPI_FLOAT, enable_upward_rounding, 1, 1e-20f, count);
        TEST_SUM(long double, MPI_LONG_DOUBLE, enable_upward_rounding, 1, 1e-60L, count);
        test_accumulate(count);
    }
    return finish_test();
}

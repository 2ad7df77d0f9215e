/* Predefined operations raise no floating-point exception that their arithmetic does not: none for
 * an index, a quiet NaN, or an unused lane of a vector. Only an optimised library is vectorised.
 *
 * portable: no
 * cflags: -lm
 */
#include "check.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

enum { MAX_COUNT = 70 };

/* Reduces each count of copies of the two elements. The bytes after them are signalling NaNs. */
static void check_no_exception(MPI_Datatype datatype, MPI_Op op, const void *left, const void *right)
{
    static char operands[2][(MAX_COUNT + 4) * 32];
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(datatype, &lower_bound, &extent);
    for (size_t offset = 0; offset < sizeof operands; offset += 4)
        memcpy((char *)operands + offset, &(uint32_t){extent == 4 ? 0x7f800001 : 0x7ff00001}, 4);
    for (int count = 1; count <= MAX_COUNT; count++) {
        for (int is_local = 0; is_local < 2; is_local++) {
            for (int i = 0; i < count; i++) {
                memcpy(operands[0] + i * extent, left, extent);
                memcpy(operands[1] + i * extent, right, extent);
            }
            feclearexcept(FE_ALL_EXCEPT);
            if (is_local)
                MPI_Reduce_local(operands[0], operands[1], count, datatype, op);
            else
                MPI_Allreduce(MPI_IN_PLACE, operands[world_rank], count, datatype, op, MPI_COMM_WORLD);
            int raised = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT), length;
            char name[MPI_MAX_OBJECT_NAME];
            MPI_Type_get_name(datatype, name, &length);
            CHECK_THAT(!raised, "%d elements of %s raised %#x", count, name, raised);
        }
    }
}

#define TEST_TYPE(type, real_type, pair_type, complex_type, maximum)                               \
    do {                                                                                           \
        MPI_Op ops[] = {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_LOR, MPI_LXOR};         \
        type values[] = {2, INFINITY, NAN};                                                        \
        /* As floats: a quiet NaN, a signalling NaN and a subnormal. */                            \
        int indexes[] = {-1, 0x7f800001, 1};                                                       \
        for (int i = 0; i < 9; i++) {                                                              \
            struct { type value; int index; } left = {values[i / 3], indexes[i % 3]},              \
                                              right = {values[i % 3], indexes[i / 3]};             \
            for (int op = 0; op < LENGTH(ops); op++)                                               \
                check_no_exception(real_type, ops[op], &left.value, &right.value);                 \
            check_no_exception(pair_type, MPI_MINLOC, &left, &right);                              \
            check_no_exception(pair_type, MPI_MAXLOC, &left, &right);                              \
        }                                                                                          \
        /* With a sign swapped, the sum of two terms would overflow. */                            \
        type factors[][4] = {{0.9 * maximum, 0.2 * maximum, 1, 0.8},                               \
                             {0.9 * maximum, 0.2 * maximum, 0.8, -1},                              \
                             {INFINITY, 1, 1, 1}, {NAN, 1, 1, 1}};                                 \
        for (int i = 0; i < LENGTH(factors); i++) {                                                \
            volatile type *parts = factors[i];                                                     \
            feclearexcept(FE_ALL_EXCEPT);                                                          \
            volatile type real = parts[0] * parts[2] - parts[1] * parts[3];                        \
            volatile type imaginary = parts[0] * parts[3] + parts[1] * parts[2];                   \
            (void)real, (void)imaginary;                                                           \
            CHECK(!fetestexcept(FE_INVALID | FE_OVERFLOW));                                        \
            check_no_exception(complex_type, MPI_PROD, factors[i], factors[i] + 2);                \
            check_no_exception(complex_type, MPI_SUM, factors[i], factors[i] + 2);                 \
        }                                                                                          \
    } while (0)

/* Long messages make the transport time its copies. */
static void test_timers(void)
{
    static char message[1 << 20];
    feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 50; i++)
        MPI_Bcast(message, sizeof message, MPI_BYTE, i % 2, MPI_COMM_WORLD);
    CHECK(MPI_Wtime() >= 0 && MPI_Wtick() > 0);
    CHECK_EQ(fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT), 0);
}

int main(void)
{
    start_test();
    TEST_TYPE(float, MPI_FLOAT, MPI_FLOAT_INT, MPI_C_FLOAT_COMPLEX, FLT_MAX);
    TEST_TYPE(double, MPI_DOUBLE, MPI_DOUBLE_INT, MPI_C_DOUBLE_COMPLEX, DBL_MAX);
    TEST_TYPE(long double, MPI_LONG_DOUBLE, MPI_LONG_DOUBLE_INT, MPI_C_LONG_DOUBLE_COMPLEX, LDBL_MAX);
    test_timers();
    return finish_test();
}

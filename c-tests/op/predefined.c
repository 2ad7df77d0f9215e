/* Each predefined operation gives what C's operators give, and is rejected where it is undefined.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"
#include <complex.h>

/* Long enough for whole vector blocks and a tail, in every type. */
enum { COUNT = 301 };

static uint64_t seed = 1;

static int draw_small_int(void)
{
    return random_below(&seed, 7) - 3;
}

#define EXPECT(type, c, generator, op, result)                                                     \
    do {                                                                                           \
        c left[COUNT], right[COUNT], out[COUNT];                                                   \
        for (int i = 0; i < COUNT; i++) {                                                          \
            left[i] = (c)(generator);                                                              \
            out[i] = right[i] = (c)(generator);                                                    \
        }                                                                                          \
        MPI_Reduce_local(left, out, COUNT, type, op);                                              \
        for (int i = 0; i < COUNT; i++) {                                                          \
            c a = left[i], b = right[i];                                                           \
            CHECK_THAT(out[i] == (c)(result), "%s is wrong at %d", #result, i);                    \
        }                                                                                          \
    } while (0)

#define ORDERED(type, c, generator)                                                                \
    EXPECT(type, c, generator, MPI_MAX, a > b ? a : b);                                            \
    EXPECT(type, c, generator, MPI_MIN, a < b ? a : b)

#define LOGICAL(type, c)                                                                           \
    EXPECT(type, c, draw_small_int(), MPI_LAND, a && b);                                           \
    EXPECT(type, c, draw_small_int(), MPI_LOR, a || b);                                            \
    EXPECT(type, c, draw_small_int(), MPI_LXOR, !a != !b)

#define BITWISE(type, c)                                                                           \
    EXPECT(type, c, random_next(&seed), MPI_BAND, a & b);                                          \
    EXPECT(type, c, random_next(&seed), MPI_BOR, a | b);                                           \
    EXPECT(type, c, random_next(&seed), MPI_BXOR, a ^ b)

#define INTEGER(type, c)                                                                           \
    ORDERED(type, c, random_next(&seed));                                                          \
    EXPECT(type, c, random_next(&seed), MPI_SUM, (uint64_t)a + (uint64_t)b);                       \
    EXPECT(type, c, random_next(&seed), MPI_PROD, (uint64_t)a * (uint64_t)b);                      \
    LOGICAL(type, c);                                                                              \
    BITWISE(type, c)

#define ARITHMETIC(type, c, generator)                                                             \
    EXPECT(type, c, generator, MPI_SUM, a + b);                                                    \
    EXPECT(type, c, generator, MPI_PROD, a * b)

#define REAL(type, c)                                                                              \
    ORDERED(type, c, draw_small_int() / 7.0L);                                                     \
    ARITHMETIC(type, c, draw_small_int() / 7.0L)

#define LOCATED(type, value_type, index_type)                                                      \
    for (int sign = -1; sign <= 1; sign += 2) {                                                    \
        struct {                                                                                   \
            value_type value;                                                                      \
            index_type index;                                                                      \
        } a[COUNT], b[COUNT], best[COUNT];                                                         \
        for (int i = 0; i < COUNT; i++) {                                                          \
            a[i].value = draw_small_int(), a[i].index = draw_small_int();                          \
            b[i].value = draw_small_int(), b[i].index = draw_small_int();                          \
            int difference = sign * (int)(a[i].value - b[i].value);                                \
            best[i] = difference > 0 || (difference == 0 && a[i].index < b[i].index) ? a[i] : b[i];\
        }                                                                                          \
        MPI_Reduce_local(a, b, COUNT, type, sign > 0 ? MPI_MAXLOC : MPI_MINLOC);                   \
        for (int i = 0; i < COUNT; i++)                                                            \
            CHECK(b[i].value == best[i].value && b[i].index == best[i].index);                     \
    }

static void test_basic_types(void)
{
    INTEGER(MPI_CHAR, char);
    INTEGER(MPI_UNSIGNED_CHAR, unsigned char);
    INTEGER(MPI_SHORT, short);
    INTEGER(MPI_UINT16_T, uint16_t);
    INTEGER(MPI_INTEGER, int);
    INTEGER(MPI_UNSIGNED, unsigned);
    INTEGER(MPI_AINT, MPI_Aint);
    INTEGER(MPI_UNSIGNED_LONG, unsigned long);
    REAL(MPI_FLOAT, float);
    REAL(MPI_DOUBLE, double);
    REAL(MPI_LONG_DOUBLE, long double);
    ARITHMETIC(MPI_C_FLOAT_COMPLEX, float complex, draw_small_int() + draw_small_int() * I);
    ARITHMETIC(MPI_DOUBLE_COMPLEX, double complex, draw_small_int() + draw_small_int() * I);
    ARITHMETIC(MPI_C_LONG_DOUBLE_COMPLEX, long double complex,
               draw_small_int() + draw_small_int() * I);
    LOGICAL(MPI_C_BOOL, _Bool);
    /* A Fortran LOGICAL is its lowest bit. */
    EXPECT(MPI_LOGICAL, int, draw_small_int(), MPI_LAND, a & b & 1);
    EXPECT(MPI_LOGICAL, int, draw_small_int(), MPI_LOR, (a | b) & 1);
    EXPECT(MPI_LOGICAL, int, draw_small_int(), MPI_LXOR, (a ^ b) & 1);
    BITWISE(MPI_BYTE, unsigned char);
}

static void test_pair_types(void)
{
    MPI_Datatype unnamed;
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &unnamed);
    if (IS_STANDARD_ABI) {
        LOCATED(unnamed, float, int64_t)
    }
    LOCATED(MPI_SHORT_INT, short, int)
    LOCATED(MPI_2INT, int, int)
    LOCATED(MPI_LONG_INT, long, int)
    LOCATED(MPI_FLOAT_INT, float, int)
    LOCATED(MPI_DOUBLE_INT, double, int)
    LOCATED(MPI_LONG_DOUBLE_INT, long double, int)
    LOCATED(MPI_2REAL, float, float)
    LOCATED(MPI_2DOUBLE_PRECISION, double, double)
}

static void test_homogeneous_derived_type(void)
{
    enum { LENGTH = 9000 };
    static int left[LENGTH], right[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        left[i] = i, right[i] = 1;
    MPI_Datatype type;
    MPI_Type_vector(LENGTH / 3, 2, 3, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Reduce_local(left, right, 1, type, MPI_SUM);
    for (int i = 0; i < LENGTH; i++)
        CHECK_EQ(right[i], i % 3 == 2 ? 1 : i + 1);
    MPI_Type_free(&type);
}

static void test_invalid_arguments(void)
{
    double a[4] = {0}, b[4] = {0};
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
    set_errors_return();
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, mixed, MPI_SUM), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_BYTE, MPI_SUM), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_COMPLEX, MPI_MAX), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_2INT, MPI_MAX), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, b, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(a, a, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Reduce_local(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Op_free(&(MPI_Op){MPI_SUM}), MPI_ERR_OP);
}

int main(void)
{
    start_test();
    test_basic_types();
    test_pair_types();
    test_homogeneous_derived_type();
    test_invalid_arguments();
    return finish_test();
}

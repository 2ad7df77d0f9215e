/* Arithmetic on the floating-point types that Rust lacks. wide_float.rs is the only caller. */
#include <float.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif

/* The x87 format fills only ten of its sixteen bytes. The rest are always returned as zeros. */
#define LONG_DOUBLE_BYTES (LDBL_MANT_DIG == 64 ? 10 : sizeof(long double))

typedef struct {
    unsigned char bytes[16];
} bits;

#define DEFINE(name, type, used)                                                                   \
    static type load_##name(bits from)                                                             \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, &from, sizeof value);                                                       \
        return value;                                                                              \
    }                                                                                              \
    static bits store_##name(type value)                                                           \
    {                                                                                              \
        bits to = {{0}};                                                                           \
        memcpy(&to, &value, used);                                                                 \
        return to;                                                                                 \
    }                                                                                              \
    bits ferry_##name##_add(bits a, bits b) { return store_##name(load_##name(a) + load_##name(b)); } \
    bits ferry_##name##_mul(bits a, bits b) { return store_##name(load_##name(a) * load_##name(b)); }

#pragma GCC visibility push(hidden)

DEFINE(long_double, long double, LONG_DOUBLE_BYTES)
DEFINE(quad, quad, sizeof(quad))

bits ferry_long_double_to_quad(bits value) { return store_quad(load_long_double(value)); }
bits ferry_quad_to_long_double(bits value) { return store_long_double(load_quad(value)); }

#pragma GCC visibility pop

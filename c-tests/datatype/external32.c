/* external32 has the bytes that the standard defines, and they read back as the same values.
 *
 * ranks: 1
 * portable: no
 */
#include "check.h"
#include <complex.h>
#include <stddef.h>

#define EXPECT(type, c, value, bytes)                                                              \
    do {                                                                                           \
        c sent = value, unpacked = 0;                                                              \
        check_round_trip(type, &sent, &unpacked, bytes, sizeof bytes - 1);                         \
        CHECK(unpacked == sent);                                                                   \
    } while (0)

static void check_round_trip(MPI_Datatype type, void *sent, void *unpacked, const char *bytes,
                             MPI_Aint size)
{
    char packed[64];
    MPI_Aint position;
    MPI_Pack_external_size("external32", 3, type, &position);
    CHECK_EQ(position, 3 * size);
    position = 1;
    MPI_Pack_external("external32", sent, 1, type, packed, 1 + size, &position);
    CHECK_EQ(position, 1 + size);
    CHECK(!memcmp(packed + 1, bytes, (size_t)size));
    position = 1;
    MPI_Unpack_external("external32", packed, 1 + size, &position, unpacked, 1, type);
    CHECK_EQ(position, 1 + size);
}

int main(void)
{
    start_test();
    EXPECT(MPI_SHORT, short, -2, "\xff\xfe");
    EXPECT(MPI_LONG, long, -2, "\xff\xff\xff\xfe");
    EXPECT(MPI_UNSIGNED_LONG, unsigned long, 0xfffffffe, "\xff\xff\xff\xfe");
    EXPECT(MPI_LONG_LONG, long long, 0x0102030405060708, "\1\2\3\4\5\6\7\10");
    EXPECT(MPI_WCHAR, wchar_t, 0xfb01, "\xfb\1");
    EXPECT(MPI_DOUBLE, double, -1.5, "\xbf\xf8\0\0\0\0\0\0");
    EXPECT(MPI_LONG_DOUBLE, long double, 1.5L + 0x1p-63L, "\x3f\xff\x80\0\0\0\0\0\0\2\0\0\0\0\0\0");
    EXPECT(MPI_C_FLOAT_COMPLEX, float complex, 1 + 2 * I, "\x3f\x80\0\0\x40\0\0\0");
    struct {
        long value;
        int index;
    } pair = {-3, 4}, unpacked = {0};
    check_round_trip(MPI_LONG_INT, &pair, &unpacked, "\xff\xff\xff\xfd\0\0\0\4", 8);
    CHECK(unpacked.value == -3 && unpacked.index == 4);
    return finish_test();
}

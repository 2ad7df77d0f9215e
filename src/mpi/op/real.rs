//! The floating-point formats, stored and compared as integers.
//!
//! The compiler assumes that floating-point instructions have no side effects, so it also applies
//! them to indexes and padding, and its comparisons signal on quiet NaNs. Applications enable traps.

use super::half_precision::{Bfloat16, Binary16};
use super::number::{Arithmetic, Number};
use ferry_sys::wide_float;

pub trait Real: Number {
    const QUIET_NAN: Self;

    fn is_nan(self) -> bool;
    fn add(self, right: Self) -> Self;
    fn multiply(self, right: Self) -> Self;
    /// Negates the value if `bit` is 1, and not if it is 0.
    fn xor_sign(self, bit: u64) -> Self;
}

macro_rules! define_real {
    ($name:ident($bits:ty), $float:ty, $sign_index:expr, $infinity:expr) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            const SIGN: $bits = 1 << $sign_index;
            const INFINITY: $bits = $infinity;

            #[inline(always)]
            fn get_magnitude(self) -> $bits {
                self.0 & Self::SIGN.wrapping_sub(1)
            }

            /// Orders as the values do, with both zeros equal.
            #[inline(always)]
            fn get_sort_key(self) -> $bits {
                if self.0 & Self::SIGN != 0 { -self.get_magnitude() } else { self.get_magnitude() }
            }

            #[inline(always)]
            fn to_float(self) -> $float {
                <$float>::from_bits(self.0.cast_unsigned())
            }
        }

        impl Real for $name {
            const QUIET_NAN: Self = Self(Self::INFINITY | Self::INFINITY >> 1);

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.get_magnitude() > Self::INFINITY
            }

            #[inline(always)]
            fn add(self, right: Self) -> Self {
                Self((self.to_float() + right.to_float()).to_bits().cast_signed())
            }

            #[inline(always)]
            fn multiply(self, right: Self) -> Self {
                Self((self.to_float() * right.to_float()).to_bits().cast_signed())
            }

            #[inline(always)]
            fn xor_sign(self, bit: u64) -> Self {
                Self(self.0 ^ (bit as $bits) << $sign_index)
            }
        }

        impl Arithmetic for $name {
            const IS_FLOAT: bool = true;

            #[inline(always)]
            fn sum(self, right: Self) -> Self {
                let sum = self.add(right);
                if self.is_nan() { self } else { sum }
            }

            #[inline(always)]
            fn product(self, right: Self) -> Self {
                let product = self.multiply(right);
                if self.is_nan() { self } else { product }
            }
        }

        impl Number for $name {
            #[inline(always)]
            fn from_bool(value: bool) -> Self {
                // The exponent of 1.0 is the bias.
                Self(if value { Self::INFINITY & Self::INFINITY >> 1 } else { 0 })
            }

            #[inline(always)]
            fn is_greater(self, right: Self) -> bool {
                !self.is_nan() & !right.is_nan() & (self.get_sort_key() > right.get_sort_key())
            }

            #[inline(always)]
            fn is_equal(self, right: Self) -> bool {
                !self.is_nan() & (self.get_sort_key() == right.get_sort_key())
            }

            #[inline(always)]
            fn is_true(self) -> bool {
                self.get_magnitude() != 0
            }
        }
    };
}

define_real!(F16(i16), Binary16, 15, 0x7c00);
define_real!(Bf16(i16), Bfloat16, 15, 0x7f80);
define_real!(F32(i32), f32, 31, 0xff << 23);
define_real!(F64(i64), f64, 63, 0x7ff << 52);
define_real!(Quad(i128), wide_float::Quad, 127, 0x7fff << 112);
// The x87 format stores the leading bit of its significand.
#[cfg(target_arch = "x86_64")]
define_real!(LongDouble(i128), wide_float::LongDouble, 79, 0xffff << 63);
#[cfg(not(target_arch = "x86_64"))]
pub type LongDouble = Quad;

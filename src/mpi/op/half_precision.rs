//! The 16-bit floating-point formats, computed in `f32` and rounded to nearest, ties to even.
//!
//! The conversions raise no floating-point exception and ignore the rounding mode, and the compiler
//! can vectorize them. A NaN keeps its sign and the high bits of its payload, and becomes quiet.

use std::ops::{Add, Mul};

const F32_INFINITY: u32 = 0xff << 23;
const F32_QUIET_BIT: u32 = 1 << 22;
/// The difference between the exponent biases of `f32` and binary16.
const BIAS_DIFFERENCE: u32 = 127 - 15;

/// `bits >> shift`, rounded. `shift` is 1 to 31.
#[inline(always)]
fn shift_and_round(bits: u32, shift: u32) -> u32 {
    (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift
}

#[inline(always)]
fn make_nan_quiet(magnitude: u32) -> u32 {
    if magnitude > F32_INFINITY { magnitude | F32_QUIET_BIT } else { magnitude }
}

/// IEEE 754's binary16.
#[derive(Clone, Copy)]
pub struct Binary16(u16);

impl Binary16 {
    #[inline(always)]
    fn widen_magnitude(magnitude: u32) -> u32 {
        const SMALLEST_SUBNORMAL: f32 = 1.0 / (1 << 24) as f32;
        match magnitude {
            ..0x400 => (magnitude.cast_signed() as f32 * SMALLEST_SUBNORMAL).to_bits(),
            0x400..0x7c00 => (magnitude << 13) + (BIAS_DIFFERENCE << 23),
            0x7c00.. => make_nan_quiet(magnitude << 13 | F32_INFINITY),
        }
    }

    #[inline(always)]
    fn narrow_magnitude(magnitude: u32) -> u32 {
        let exponent = magnitude >> 23;
        if magnitude > F32_INFINITY {
            make_nan_quiet(magnitude) >> 13 & 0x7fff
        } else if exponent > BIAS_DIFFERENCE {
            shift_and_round(magnitude - (BIAS_DIFFERENCE << 23), 13).min(0x7c00)
        } else {
            shift_and_round(magnitude & 0x7f_ffff | 1 << 23, (126 - exponent).min(25))
        }
    }
}

/// The upper half of an `f32`.
#[derive(Clone, Copy)]
pub struct Bfloat16(u16);

impl Bfloat16 {
    #[inline(always)]
    fn widen_magnitude(magnitude: u32) -> u32 {
        make_nan_quiet(magnitude << 16)
    }

    #[inline(always)]
    fn narrow_magnitude(magnitude: u32) -> u32 {
        match magnitude > F32_INFINITY {
            true => make_nan_quiet(magnitude) >> 16,
            false => shift_and_round(magnitude, 16),
        }
    }
}

macro_rules! impl_arithmetic {
    ($name:ident) => {
        impl $name {
            #[inline(always)]
            pub fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            #[inline(always)]
            pub fn to_bits(self) -> u16 {
                self.0
            }

            #[inline(always)]
            fn to_f32(self) -> f32 {
                let bits = u32::from(self.0);
                f32::from_bits((bits & 0x8000) << 16 | Self::widen_magnitude(bits & 0x7fff))
            }

            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                let bits = value.to_bits();
                Self((bits >> 16 & 0x8000 | Self::narrow_magnitude(bits & !(1 << 31))) as u16)
            }
        }

        impl_arithmetic!($name, Add add);
        impl_arithmetic!($name, Mul mul);
    };
    ($name:ident, $operator:ident $method:ident) => {
        impl $operator for $name {
            type Output = Self;

            #[inline(always)]
            fn $method(self, right: Self) -> Self {
                Self::from_f32(self.to_f32().$method(right.to_f32()))
            }
        }
    };
}

impl_arithmetic!(Binary16);
impl_arithmetic!(Bfloat16);

#[cfg(test)]
mod tests {
    use super::*;

    /// Every 16-bit value, and each `f32` at or beside a rounding boundary of a normal number.
    #[test]
    fn conversions_match_the_half_crate() {
        for bits in 0..=u16::MAX {
            let expected = half::f16::from_bits(bits).to_f32_const();
            assert_eq!(Binary16(bits).to_f32().to_bits(), expected.to_bits(), "{bits:#x}");
            let expected = half::bf16::from_bits(bits).to_f32_const();
            assert_eq!(Bfloat16(bits).to_f32().to_bits(), expected.to_bits(), "{bits:#x}");
        }
        for boundary in (0..=u32::MAX).step_by(1 << 12) {
            for bits in [boundary.wrapping_sub(1), boundary, boundary + 1] {
                let value = f32::from_bits(bits);
                let expected = half::f16::from_f32_const(value).to_bits();
                assert_eq!(Binary16::from_f32(value).0, expected, "{bits:#x}");
                let expected = half::bf16::from_f32_const(value).to_bits();
                assert_eq!(Bfloat16::from_f32(value).0, expected, "{bits:#x}");
            }
        }
    }
}

//! The arithmetic of the predefined operations, with bitwise reproducible results.
//!
//! Given two NaNs, a processor returns the one in its first register, and a compiler may commute
//! the operands of `+` and `*` differently at each call site. This module selects the NaN
//! explicitly.

use super::real::Real;
use ferry_sys::optimizer::hide_constant;
use std::ops::BitAnd;

pub trait Arithmetic: Copy {
    /// Whether `sum` and `product` can raise a floating-point exception.
    const IS_FLOAT: bool;

    fn sum(self, right: Self) -> Self;
    fn product(self, right: Self) -> Self;
}

/// An integer or a real. No comparison raises a floating-point exception, and each is false for a NaN.
pub trait Number: Arithmetic {
    fn from_bool(value: bool) -> Self;
    fn is_greater(self, right: Self) -> bool;
    fn is_equal(self, right: Self) -> bool;
    fn is_true(self) -> bool;

    #[inline(always)]
    fn is_less(self, right: Self) -> bool {
        right.is_greater(self)
    }
}

/// A `LOGICAL` or a `bool`. Only the lowest bit counts, since Intel's Fortran may write -2 for false.
pub trait Logical: Number + BitAnd<Output = Self> {
    #[inline(always)]
    fn get_lowest_bit(self) -> bool {
        (self & Self::from_bool(true)).is_true()
    }
}

impl<T: Number + BitAnd<Output = T>> Logical for T {}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Arithmetic for $integer {
            const IS_FLOAT: bool = false;

            #[inline(always)]
            fn sum(self, right: Self) -> Self {
                self.wrapping_add(right)
            }

            #[inline(always)]
            fn product(self, right: Self) -> Self {
                self.wrapping_mul(right)
            }
        }

        impl Number for $integer {
            #[inline(always)]
            fn from_bool(value: bool) -> Self {
                value.into()
            }

            #[inline(always)]
            fn is_greater(self, right: Self) -> bool {
                self > right
            }

            #[inline(always)]
            fn is_equal(self, right: Self) -> bool {
                self == right
            }

            #[inline(always)]
            fn is_true(self) -> bool {
                self != 0
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 u8 u16 u32 u64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<T>(T, T);

impl<T: Real> Complex<T> {
    /// A subtraction beside an addition is vectorised as both on every lane, and a discarded lane
    /// can overflow. So this adds the negated term, and the compiler does not see the negation.
    #[inline(always)]
    pub fn product(self, right: Self) -> Self {
        let (Self(a, b), Self(c, d)) = (self, right);
        let canonicalize = |part: T| if part.is_nan() { T::QUIET_NAN } else { part };
        let real_part = a.multiply(c).add(b.multiply(d).xor_sign(hide_constant(1)));
        Self(canonicalize(real_part), canonicalize(a.multiply(d).add(b.multiply(c))))
    }
}

/// A value and its index, packed.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct ValueIndexPair<V: Copy, I: Copy>(V, I);

impl<V: Number, I: Number> ValueIndexPair<V, I> {
    /// The operand whose value `is_preferred`, or on a tie the one with the lower index.
    #[inline(always)]
    pub fn select_extremum(self, right: Self, is_preferred: impl Fn(V, V) -> bool) -> Self {
        let (Self(value, index), Self(right_value, right_index)) = (self, right);
        let is_selected = is_preferred(value, right_value)
            | (value.is_equal(right_value) & index.is_less(right_index));
        if is_selected { self } else { right }
    }
}

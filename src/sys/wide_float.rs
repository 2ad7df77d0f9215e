//! C's `long double` and IEEE quadruple precision, computed by `wide_float.c`.

use std::ops::{Add, Mul};

macro_rules! wide_float {
    ($name:ident, $prefix:literal) => {
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name(pub [u8; 16]);

        impl $name {
            pub fn from_bits(bits: u128) -> Self {
                Self(bits.to_ne_bytes())
            }

            pub fn to_bits(self) -> u128 {
                u128::from_ne_bytes(self.0)
            }
        }

        wide_float!($name, $prefix, Add add);
        wide_float!($name, $prefix, Mul mul);
    };
    ($name:ident, $prefix:literal, $operator:ident $method:ident) => {
        impl $operator for $name {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                unsafe extern "C" {
                    #[link_name = concat!($prefix, "_", stringify!($method))]
                    safe fn compute(a: $name, b: $name) -> $name;
                }
                compute(self, other)
            }
        }
    };
}

wide_float!(LongDouble, "ferry_long_double");
wide_float!(Quad, "ferry_quad");

unsafe extern "C" {
    #[link_name = "ferry_long_double_to_quad"]
    pub safe fn widen(value: LongDouble) -> Quad;
    #[link_name = "ferry_quad_to_long_double"]
    pub safe fn narrow(value: Quad) -> LongDouble;
}

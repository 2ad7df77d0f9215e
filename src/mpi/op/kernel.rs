//! The kernels of the predefined operations, over packed elements.

use super::Predefined::{self, *};
use super::number::{Arithmetic, Complex, Logical, Number, ValueIndexPair};
use super::real::{Bf16, F16, F32, F64, LongDouble, Quad, Real};
use crate::datatype::{ElementKind, Scalar};
use ferry_memory::Kernel;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

/// The bytes that are loaded before any is stored: four vectors of AVX2, and then one.
const BLOCK_BYTES: [usize; 2] = [128, 32];

/// How the elements after the last block are computed. Floating-point arithmetic must not use a
/// partially filled vector, whose other lanes are undefined and may raise an exception.
enum Tail {
    Unrestricted,
    Scalar,
    /// For an element of several lanes.
    ZeroPadded,
}

const fn select_tail<T: Arithmetic>() -> Tail {
    if T::IS_FLOAT { Tail::Scalar } else { Tail::Unrestricted }
}

trait Combine<T> {
    const TAIL: Tail = Tail::Unrestricted;
    /// Whether it gets unrolled kernels for each instruction set, which are slow to compile.
    const IS_COMMON: bool = true;

    fn combine(left: T, right: T) -> T;
}

macro_rules! combine {
    ($($name:ident <$($parameter:ident: $bound:path),*> $element:ty = |$a:ident, $b:ident| $result:expr
        $(, $constant:ident: $type:ty = $value:expr)*;)*) => {$(
        struct $name;

        impl<$($parameter: $bound),*> Combine<$element> for $name {
            $(const $constant: $type = $value;)*

            #[inline(always)]
            fn combine($a: $element, $b: $element) -> $element {
                $result
            }
        }
    )*};
}

combine! {
    Maximum<T: Number> T = |a, b| if a.is_greater(b) { a } else { b };
    Minimum<T: Number> T = |a, b| if a.is_less(b) { a } else { b };
    Add<T: Arithmetic> T = |a, b| a.sum(b), TAIL: Tail = select_tail::<T>();
    Multiply<T: Arithmetic> T = |a, b| a.product(b), TAIL: Tail = select_tail::<T>();
    ComplexProduct<T: Real> Complex<T> = |a, b| a.product(b),
        TAIL: Tail = Tail::ZeroPadded, IS_COMMON: bool = size_of::<T>() >= 4;
    NonzeroAnd<T: Number> T = |a, b| T::from_bool(a.is_true() & b.is_true()),
        IS_COMMON: bool = !T::IS_FLOAT;
    NonzeroOr<T: Number> T = |a, b| T::from_bool(a.is_true() | b.is_true()),
        IS_COMMON: bool = !T::IS_FLOAT;
    NonzeroXor<T: Number> T = |a, b| T::from_bool(a.is_true() ^ b.is_true()),
        IS_COMMON: bool = !T::IS_FLOAT;
    LogicalAnd<T: Logical> T = |a, b| T::from_bool(a.get_lowest_bit() & b.get_lowest_bit());
    LogicalOr<T: Logical> T = |a, b| T::from_bool(a.get_lowest_bit() | b.get_lowest_bit());
    LogicalXor<T: Logical> T = |a, b| T::from_bool(a.get_lowest_bit() ^ b.get_lowest_bit());
    BitwiseAnd<> u8 = |a, b| a & b;
    BitwiseOr<> u8 = |a, b| a | b;
    BitwiseXor<> u8 = |a, b| a ^ b;
    MaxLocation<V: Number, I: Number> ValueIndexPair<V, I> = |a, b| a.select_extremum(b, V::is_greater),
        IS_COMMON: bool = size_of::<V>() == size_of::<I>();
    MinLocation<V: Number, I: Number> ValueIndexPair<V, I> = |a, b| a.select_extremum(b, V::is_less),
        IS_COMMON: bool = size_of::<V>() == size_of::<I>();
}

/// Calls `$choose::<T>($arguments)` with the Rust type `T` that represents `$scalar`.
/// An optional list gives other types for the unsigned integers.
macro_rules! with_type {
    ($scalar:expr, $choose:ident $arguments:tt) => {
        with_type!($scalar, [u8, u16, u32, u64], $choose $arguments)
    };
    ($scalar:expr, [$u8:ty, $u16:ty, $u32:ty, $u64:ty], $choose:ident $arguments:tt) => {
        match $scalar {
            Scalar::I8 => $choose::<i8> $arguments,
            Scalar::I16 => $choose::<i16> $arguments,
            Scalar::I32 => $choose::<i32> $arguments,
            Scalar::I64 => $choose::<i64> $arguments,
            Scalar::I128 => $choose::<i128> $arguments,
            Scalar::U8 => $choose::<$u8> $arguments,
            Scalar::U16 => $choose::<$u16> $arguments,
            Scalar::U32 => $choose::<$u32> $arguments,
            Scalar::U64 => $choose::<$u64> $arguments,
            Scalar::F16 => $choose::<F16> $arguments,
            Scalar::Bf16 => $choose::<Bf16> $arguments,
            Scalar::F32 => $choose::<F32> $arguments,
            Scalar::F64 => $choose::<F64> $arguments,
            Scalar::F128 => $choose::<Quad> $arguments,
            Scalar::LongDouble => $choose::<LongDouble> $arguments,
        }
    };
}

/// The kernel, if `op` applies to `content`.
///
/// As an extension that existing applications rely on, characters and Fortran integers count as C
/// integers, and reals support the logical operations.
pub fn find(op: Predefined, content: ElementKind) -> Option<Kernel> {
    match (content, op) {
        (ElementKind::Integer(_) | ElementKind::Bits, Band) => {
            select_implementation::<u8, BitwiseAnd>()
        }
        (ElementKind::Integer(_) | ElementKind::Bits, Bor) => {
            select_implementation::<u8, BitwiseOr>()
        }
        (ElementKind::Integer(_) | ElementKind::Bits, Bxor) => {
            select_implementation::<u8, BitwiseXor>()
        }
        (ElementKind::Integer(scalar) | ElementKind::Real(scalar), Max | Min) => {
            with_type!(scalar, find_extremum_kernel(op))
        }
        // The bits of these results do not depend on signedness.
        (ElementKind::Integer(scalar) | ElementKind::Real(scalar), _) => {
            with_type!(scalar, [i8, i16, i32, i64], find_numeric_kernel(op))
        }
        (ElementKind::Logical(scalar), _) => match scalar.size() {
            1 => find_logical_kernel::<i8>(op),
            2 => find_logical_kernel::<i16>(op),
            4 => find_logical_kernel::<i32>(op),
            8 => find_logical_kernel::<i64>(op),
            _ => find_logical_kernel::<i128>(op),
        },
        (ElementKind::Complex(Scalar::F16), _) => find_complex_kernel::<F16>(op),
        (ElementKind::Complex(Scalar::F32), _) => find_complex_kernel::<F32>(op),
        (ElementKind::Complex(Scalar::F64), _) => find_complex_kernel::<F64>(op),
        (ElementKind::Complex(Scalar::F128), _) => find_complex_kernel::<Quad>(op),
        (ElementKind::Complex(Scalar::LongDouble), _) => find_complex_kernel::<LongDouble>(op),
        (ElementKind::Pair(value, index), _) => match index.element_kind().scalar()? {
            Scalar::F32 => find_minmaxloc_kernel::<F32, F32>(op),
            Scalar::F64 => find_minmaxloc_kernel::<F64, F64>(op),
            index => with_type!(value.element_kind().scalar()?, find_pair_kernel(op, index)),
        },
        _ => None,
    }
}

fn find_extremum_kernel<T: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Max => select_implementation::<T, Maximum>(),
        Min => select_implementation::<T, Minimum>(),
        _ => None,
    }
}

fn find_numeric_kernel<T: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Land => select_implementation::<T, NonzeroAnd>(),
        Lor => select_implementation::<T, NonzeroOr>(),
        Lxor => select_implementation::<T, NonzeroXor>(),
        Sum => select_implementation::<T, Add>(),
        Prod => select_implementation::<T, Multiply>(),
        _ => None,
    }
}

fn find_logical_kernel<T: Logical>(op: Predefined) -> Option<Kernel> {
    match op {
        Land => select_implementation::<T, LogicalAnd>(),
        Lor => select_implementation::<T, LogicalOr>(),
        Lxor => select_implementation::<T, LogicalXor>(),
        _ => None,
    }
}

fn find_complex_kernel<T: Real>(op: Predefined) -> Option<Kernel> {
    match op {
        Sum => select_implementation::<T, Add>(),
        Prod => select_implementation::<Complex<T>, ComplexProduct>(),
        _ => None,
    }
}

fn find_pair_kernel<V: Number>(op: Predefined, index: Scalar) -> Option<Kernel> {
    match index {
        Scalar::I32 => find_minmaxloc_kernel::<V, i32>(op),
        Scalar::I64 => find_minmaxloc_kernel::<V, i64>(op),
        _ => None,
    }
}

fn find_minmaxloc_kernel<V: Number, I: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Maxloc => select_implementation::<ValueIndexPair<V, I>, MaxLocation>(),
        Minloc => select_implementation::<ValueIndexPair<V, I>, MinLocation>(),
        _ => None,
    }
}

#[inline(always)]
fn select_implementation<T, C: Combine<T>>() -> Option<Kernel> {
    // No vector has 128-bit lanes, and the block sizes are not multiples of 12-byte elements.
    if const { align_of::<T>() == align_of::<i128>() || !size_of::<T>().is_power_of_two() } {
        return Some(combine_elementwise::<T, C>);
    }
    if const { !C::IS_COMMON } {
        return Some(combine_blocks::<T, C, false>);
    }
    cfg_select! {
        target_arch = "x86_64" => Some(if ferry_sys::simd::has_fast_avx512() {
            combine_avx512::<T, C>
        } else if is_x86_feature_detected!("avx2") {
            combine_avx2::<T, C>
        } else {
            combine_blocks::<T, C, false>
        }),
        _ => Some(combine_blocks::<T, C, true>),
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! define_vector_kernel {
    ($name:ident, $features:literal) => {
        /// # Safety
        /// As for [`combine_elementwise`], and the CPU supports the target features.
        #[target_feature(enable = $features)]
        unsafe fn $name<T, C: Combine<T>>(
            left: *const u8,
            right: *const u8,
            out: *mut u8,
            bytes: usize,
        ) {
            // SAFETY: guaranteed by the caller.
            unsafe { combine_blocks::<T, C, true>(left, right, out, bytes) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
define_vector_kernel!(combine_avx2, "avx2");
#[cfg(target_arch = "x86_64")]
define_vector_kernel!(combine_avx512, "avx512vbmi2");

/// Writes through a local block, so that the compiler can vectorize although `out` may alias an
/// input. Only an `IS_UNROLLED` kernel uses the larger block size.
///
/// # Safety
/// As for [`combine_elementwise`].
#[inline(always)]
unsafe fn combine_blocks<T, C: Combine<T>, const IS_UNROLLED: bool>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let mut offset = 0;
    // SAFETY: the blocks and the tail together are the caller's `bytes`.
    unsafe {
        macro_rules! process_blocks {
            ($size:expr) => {
                assert!($size.is_multiple_of(size_of::<T>()));
                while bytes - offset >= $size {
                    let mut block = MaybeUninit::<[u8; $size]>::uninit();
                    let block = block.as_mut_ptr().cast();
                    combine_elementwise::<T, C>(left.add(offset), right.add(offset), block, $size);
                    out.add(offset).copy_from_nonoverlapping(block, $size);
                    offset += $size;
                    // Prevents the compiler from vectorizing across blocks.
                    compiler_fence(Ordering::SeqCst);
                }
            };
        }
        if IS_UNROLLED {
            process_blocks!(BLOCK_BYTES[0]);
        }
        process_blocks!(BLOCK_BYTES[1]);
        // The remainder tells the compiler that the tail is short.
        combine_tail::<T, C>(
            left.add(offset),
            right.add(offset),
            out.add(offset),
            bytes % BLOCK_BYTES[1],
        );
    }
}

/// # Safety
/// As for [`combine_elementwise`], and `bytes` is less than `BLOCK_BYTES[1]`.
#[inline(always)]
unsafe fn combine_tail<T, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the caller guarantees `bytes` bytes at each address, and they fit in a block.
    unsafe {
        match C::TAIL {
            Tail::Unrestricted => combine_elementwise::<T, C>(left, right, out, bytes),
            Tail::Scalar => {
                for offset in (0..bytes / size_of::<T>()).map(|index| index * size_of::<T>()) {
                    let (left, right) = (left.add(offset), right.add(offset));
                    combine_elementwise::<T, C>(left, right, out.add(offset), size_of::<T>());
                    compiler_fence(Ordering::SeqCst);
                }
            }
            Tail::ZeroPadded if bytes == 0 => {}
            Tail::ZeroPadded => {
                let mut blocks = [[0u8; BLOCK_BYTES[1]]; 3];
                // Not `map`, which would be instantiated for each kernel.
                let [padded_left, padded_right, result] = &mut blocks;
                let (padded_left, padded_right, result) =
                    (padded_left.as_mut_ptr(), padded_right.as_mut_ptr(), result.as_mut_ptr());
                padded_left.copy_from_nonoverlapping(left, bytes);
                padded_right.copy_from_nonoverlapping(right, bytes);
                combine_elementwise::<T, C>(padded_left, padded_right, result, BLOCK_BYTES[1]);
                out.copy_from_nonoverlapping(result, bytes);
            }
        }
    }
}

/// # Safety
/// `left` and `right` are readable and `out` is writable for `bytes` bytes, a multiple of the size
/// of `T`. `out` either equals an input or does not overlap it.
#[inline(always)]
unsafe fn combine_elementwise<T, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let mut index = 0;
    while index < bytes / size_of::<T>() {
        // SAFETY: the caller guarantees `bytes` bytes at each address; any bit pattern is a `T`.
        unsafe {
            let (left, right) =
                (left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(C::combine(left, right));
        }
        index += 1;
    }
}

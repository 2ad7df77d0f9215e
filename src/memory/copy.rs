//! Copying bytes into and out of memory that another core uses.
//!
//! `rep movsb`, which the C library's `memcpy` uses for long copies, takes ownership of cache lines
//! without reading them first. But on some processors it is five times slower when the destination
//! lies a few bytes past the source, modulo a page. On others a vector loop is always faster.

#[cfg(target_arch = "x86_64")]
use ferry_sys::simd::{has_fast_avx512, has_slow_string_copy};
use std::ptr;

pub const CACHE_LINE_BYTES: usize = 64;
/// A processor detects overlapping loads and stores by their addresses modulo this.
pub const ALIASING_PERIOD_BYTES: usize = 4096;

/// Shorter copies go to the C library.
#[cfg(target_arch = "x86_64")]
const MIN_LOOP_BYTES: usize = 1024;
/// Longer ones are string copies, unless those would be slow.
const MAX_LOOP_BYTES: usize = 4096;
/// A loop is faster for as long as both sides are in the L1 cache.
const MAX_LOCAL_LOOP_BYTES: usize = 16 * 1024;
/// Where string copies are slow, a loop copies this length or more as several interleaved parts. Each
/// part drives a hardware prefetcher, so more lines are in flight from memory or another core.
#[cfg(target_arch = "x86_64")]
const MIN_INTERLEAVED_BYTES: usize = 8 * 1024;
#[cfg(target_arch = "x86_64")]
const INTERLEAVED_PART_COUNT: usize = 3;

#[cfg(target_arch = "x86_64")]
type Line = [u8; CACHE_LINE_BYTES];

/// `memmove`, without a call for the shortest messages.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
pub unsafe fn copy_bytes(source: *const u8, destination: *mut u8, len: usize) {
    // SAFETY: guaranteed by the caller.
    unsafe { copy_by_length::<MAX_LOOP_BYTES>(source, destination, len) }
}

/// [`copy_bytes`] where neither side is known to be in another core's cache.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
pub(crate) unsafe fn copy_local(source: *const u8, destination: *mut u8, len: usize) {
    // SAFETY: guaranteed by the caller.
    unsafe { copy_by_length::<MAX_LOCAL_LOOP_BYTES>(source, destination, len) }
}

/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
unsafe fn copy_by_length<const LOOP_LIMIT_BYTES: usize>(
    source: *const u8,
    destination: *mut u8,
    len: usize,
) {
    /// Copies between one and two `T`s as a first and a last, which may overlap.
    ///
    /// # Safety
    /// As for [`ptr::copy`], and `len` is at least the size of `T`.
    #[inline(always)]
    unsafe fn copy_ends<T>(source: *const u8, destination: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both `T`s lie within the `len` bytes.
        unsafe {
            let values = (
                source.cast::<T>().read_unaligned(),
                source.add(last).cast::<T>().read_unaligned(),
            );
            destination.cast::<T>().write_unaligned(values.0);
            destination.add(last).cast::<T>().write_unaligned(values.1);
        }
    }
    // SAFETY: each arm copies exactly `len` bytes.
    unsafe {
        if len.wrapping_sub(8) <= 8 {
            copy_ends::<u64>(source, destination, len);
        } else if len.wrapping_sub(4) <= 4 {
            copy_ends::<u32>(source, destination, len);
        } else if len.wrapping_sub(16) <= 16 {
            copy_ends::<u128>(source, destination, len);
        } else if len != 0 {
            copy_long::<false, LOOP_LIMIT_BYTES>(source, destination, len);
        }
    }
}

/// Copies with non-temporal stores, which neither take ownership of the destination's cache lines
/// nor read them from memory. Call [`finish_streaming`] before publishing the bytes to another
/// core.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline]
pub unsafe fn copy_streaming(source: *const u8, destination: *mut u8, len: usize) {
    // SAFETY: the caller guarantees that both ranges are valid.
    unsafe { copy_long::<true, 0>(source, destination, len) }
}

/// Copies to cache lines that another core has read, and whose old contents are not needed.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline]
pub unsafe fn copy_overwriting(source: *const u8, destination: *mut u8, len: usize) {
    cfg_select! {
        target_arch = "x86_64" => {
            // SAFETY: the caller guarantees that both ranges are valid. Later stores are ordered
            // after the string copy.
            unsafe {
                if len >= CACHE_LINE_BYTES
                    && has_slow_string_copy()
                    && copy_with_loop::<false>(source, destination, len, destination)
                {
                    return;
                }
                // The partial last line goes first, so that its cache miss overlaps with the rest.
                let line_bytes = len - len % CACHE_LINE_BYTES;
                copy_bytes(source.add(line_bytes), destination.add(line_bytes), len - line_bytes);
                if is_string_copy_slow(source, destination) {
                    copy_streaming(source, destination, line_bytes);
                    return finish_streaming();
                }
                copy_string(source, destination, line_bytes)
            }
        }
        // SAFETY: the caller guarantees that both ranges are valid.
        _ => unsafe { ptr::copy_nonoverlapping(source, destination, len) },
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn is_string_copy_slow(source: *const u8, destination: *mut u8) -> bool {
    (1..CACHE_LINE_BYTES)
        .contains(&(destination.addr().wrapping_sub(source.addr()) % ALIASING_PERIOD_BYTES))
}

/// Whether the kernel, which always uses a string copy, would take longer than two copies do.
#[inline]
pub fn is_kernel_copy_slow(_source: *const u8, _destination: *mut u8, _len: usize) -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            _len >= MIN_LOOP_BYTES
                && is_string_copy_slow(_source, _destination)
                && has_slow_string_copy()
        }
        _ => false,
    }
}

/// # Safety
/// As for [`ptr::copy`].
#[inline(never)]
unsafe fn copy_long<const IS_STREAMING: bool, const LOOP_LIMIT_BYTES: usize>(
    source: *const u8,
    destination: *mut u8,
    len: usize,
) {
    #[cfg(target_arch = "x86_64")]
    if len >= if IS_STREAMING { CACHE_LINE_BYTES } else { MIN_LOOP_BYTES }
        && source.addr().abs_diff(destination.addr()) >= len
    {
        let is_long = !IS_STREAMING && len > LOOP_LIMIT_BYTES;
        // SAFETY: the ranges are valid and disjoint, and at least a line long.
        unsafe {
            let aligned_side = if IS_STREAMING { destination.cast_const() } else { source };
            let is_copied = if (is_long || IS_STREAMING) && has_slow_string_copy() {
                copy_with_loop::<IS_STREAMING>(source, destination, len, aligned_side)
            } else if is_long
                && !is_string_copy_slow(source, destination)
                && is_x86_feature_detected!("ermsb")
            {
                return copy_string(source, destination, len);
            } else {
                copy_with_vectors::<IS_STREAMING, 1>(source, destination, len, aligned_side)
            };
            if is_copied {
                return;
            }
        }
    }
    // SAFETY: the caller guarantees that both ranges are valid.
    unsafe { ptr::copy(source, destination, len) }
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn copy_string(source: *const u8, destination: *mut u8, len: usize) {
    // SAFETY: guaranteed by the caller. Later stores are ordered after the string copy.
    unsafe {
        std::arch::asm!("rep movsb", inout("rsi") source => _, inout("rdi") destination => _,
            inout("rcx") len => _, options(nostack, preserves_flags))
    }
}

/// [`copy_with_vectors`] for a processor whose string copies are slow.
///
/// # Safety
/// As for [`copy_with_vectors`].
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn copy_with_loop<const IS_STREAMING: bool>(
    source: *const u8,
    destination: *mut u8,
    len: usize,
    aligned_side: *const u8,
) -> bool {
    let copy = match len >= MIN_INTERLEAVED_BYTES {
        true => copy_with_vectors::<IS_STREAMING, INTERLEAVED_PART_COUNT>,
        false => copy_with_vectors::<IS_STREAMING, 1>,
    };
    // SAFETY: the contract is the same.
    unsafe { copy(source, destination, len, aligned_side) }
}

/// Copies whole cache lines of `aligned_side`, which should be the side that another core uses.
/// Returns false, and copies nothing, if the processor lacks AVX.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`], and `len` is at least one cache line. `aligned_side` is
/// `destination` if `IS_STREAMING`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn copy_with_vectors<const IS_STREAMING: bool, const PART_COUNT: usize>(
    source: *const u8,
    destination: *mut u8,
    len: usize,
    aligned_side: *const u8,
) -> bool {
    let first = aligned_side.align_offset(CACHE_LINE_BYTES);
    // SAFETY: the processor has the feature, and the caller guarantees the rest.
    unsafe {
        if has_fast_avx512() {
            copy_with_avx512::<IS_STREAMING, PART_COUNT>(source, destination, len, first);
        } else if is_x86_feature_detected!("avx") {
            copy_with_avx::<IS_STREAMING, PART_COUNT>(source, destination, len, first);
        } else {
            return false;
        }
    }
    true
}

/// Defines a copy that moves whole cache lines from offset `first` on, in `PART_COUNT` interleaved
/// parts, and the head and tail as two unaligned lines.
#[cfg(target_arch = "x86_64")]
macro_rules! define_line_copy {
    ($name:ident, $feature:literal, $vector:ident, $stream:ident) => {
        /// # Safety
        /// As for [`ptr::copy_nonoverlapping`]. `len` is at least one cache line, and the CPU has
        /// the target feature. `first` is less than a line, and aligns the destination if streaming.
        #[target_feature(enable = $feature)]
        unsafe fn $name<const IS_STREAMING: bool, const PART_COUNT: usize>(
            source: *const u8,
            destination: *mut u8,
            len: usize,
            first: usize,
        ) {
            use std::arch::x86_64::{$stream, $vector};
            type Vectors = [$vector; CACHE_LINE_BYTES / size_of::<$vector>()];
            let end = len - (len - first) % CACHE_LINE_BYTES;
            // SAFETY: `len` is at least a line, so every access lies within it; streaming stores
            // are aligned.
            unsafe {
                let copy_unaligned_line = |offset: usize| {
                    let line = source.add(offset).cast::<Line>().read();
                    destination.add(offset).cast::<Line>().write(line)
                };
                if first != 0 {
                    copy_unaligned_line(0);
                }
                let copy_line = |offset: usize| {
                    let line = source.add(offset).cast::<$vector>();
                    let vectors: Vectors =
                        std::array::from_fn(|index| line.add(index).read_unaligned());
                    // Without this barrier the compiler would turn the loop back into `memcpy`.
                    std::arch::asm!("", options(nostack, preserves_flags));
                    for (index, vector) in vectors.into_iter().enumerate() {
                        let target = destination.add(offset).cast::<$vector>().add(index);
                        if IS_STREAMING {
                            $stream(target, vector)
                        } else {
                            target.write_unaligned(vector)
                        }
                    }
                };
                let part_bytes = (end - first) / CACHE_LINE_BYTES / PART_COUNT * CACHE_LINE_BYTES;
                let mut offset = first;
                while offset < first + part_bytes {
                    for part in 0..PART_COUNT {
                        copy_line(offset + part * part_bytes);
                    }
                    offset += CACHE_LINE_BYTES;
                }
                offset = first + PART_COUNT * part_bytes;
                while PART_COUNT > 1 && offset < end {
                    copy_line(offset);
                    offset += CACHE_LINE_BYTES;
                }
                if end != len {
                    copy_unaligned_line(len - CACHE_LINE_BYTES);
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
define_line_copy!(copy_with_avx, "avx", __m256i, _mm256_stream_si256);
#[cfg(target_arch = "x86_64")]
define_line_copy!(copy_with_avx512, "avx512f", __m512i, _mm512_stream_si512);

/// Whether the destination of a copy is evicted before `len` bytes of it are written. Both sides of
/// the copy take cache, which other ranks share.
#[inline]
pub(crate) fn should_stream_after(len: usize) -> bool {
    len > 1 << 18
        && ferry_sys::cpu_cache::get_last_level_cache_bytes().is_some_and(|cache| len > cache / 4)
}

#[inline]
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

/// Starts to fetch a cache line for reading.
#[inline(always)]
pub fn prefetch(_line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch does not fault, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_line.cast(), std::arch::x86_64::_MM_HINT_T0)
    }
}

/// Prefetches a cache line in exclusive state, for writing.
#[inline(always)]
pub fn prefetch_to_write(_line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch does not fault, and processors that lack this one skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_exact_at_every_length_and_alignment() {
        let source: Vec<u8> = (0..8800).map(|index| (index % 251 + 1) as u8).collect();
        for copy in [copy_bytes, copy_local, copy_streaming, copy_overwriting] {
            for (len, start) in (0..1200).chain(8100..8700).map(|len| (len, len * 7 % 67)) {
                let mut destination = [0; 8800];
                // SAFETY: both arrays are long enough.
                unsafe { copy(source[1..].as_ptr(), destination[start..].as_mut_ptr(), len) };
                finish_streaming();
                assert_eq!(destination[start..start + len], source[1..=len]);
                assert!(
                    destination[..start]
                        .iter()
                        .chain(&destination[start + len..])
                        .all(|&byte| byte == 0)
                );
            }
        }
    }
}

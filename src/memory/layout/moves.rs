//! The innermost loops: runs of one size, moved with loads and stores of a fixed width.
//!
//! A run that is not a power of two long takes two moves that overlap, so no byte outside it is
//! read or written.

use crate::copy::prefetch;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::ptr;

/// The memory that a tile of elements spans: it stays in the L1 cache between passes.
const TILE_BYTES: usize = 4096;

/// Elements a page apart compete for one set of that cache, which has this many ways.
const CACHE_WAYS: usize = 8;

/// Longer runs go to `memcpy`.
const MAX_INLINE_BYTES: usize = 128;

/// From this stride on, each run costs an entry in the TLB, which holds only some thousands.
const PAGE_STRIDE: usize = 4096;

/// Strides too large for the hardware prefetcher, but not yet limited by TLB misses.
const PREFETCHED_STRIDES: RangeInclusive<usize> = 128..=1024;

/// How many runs ahead to prefetch.
const PREFETCH_DISTANCE: usize = 64;

pub trait Direction {
    /// The source and the destination.
    fn orient(memory: *mut u8, packed: *mut u8) -> (*const u8, *mut u8);
}

pub struct Pack;

impl Direction for Pack {
    #[inline(always)]
    fn orient(memory: *mut u8, packed: *mut u8) -> (*const u8, *mut u8) {
        (memory, packed)
    }
}

pub struct Unpack;

impl Direction for Unpack {
    #[inline(always)]
    fn orient(memory: *mut u8, packed: *mut u8) -> (*const u8, *mut u8) {
        (packed, memory)
    }
}

/// A sequence of addresses.
pub trait AddressSequence: Copy {
    /// # Safety
    /// The sequence is longer than `index`.
    unsafe fn get_address(self, index: usize) -> *mut u8;
    fn skip(self, count: usize) -> Self;
    fn shifted(self, offset: isize) -> Self;
    /// The stride, if there is one.
    fn stride(self) -> Option<isize>;
    /// How many elements of `size` bytes at these addresses form one tile.
    fn get_tile_length(self, size: usize) -> usize;
}

#[derive(Clone, Copy)]
pub struct Strided {
    pub first: *mut u8,
    pub stride: isize,
}

impl AddressSequence for Strided {
    #[inline(always)]
    unsafe fn get_address(self, index: usize) -> *mut u8 {
        self.skip(index).first
    }

    #[inline(always)]
    fn skip(self, count: usize) -> Self {
        self.shifted(self.stride.wrapping_mul(count as isize))
    }

    #[inline(always)]
    fn shifted(self, offset: isize) -> Self {
        Self { first: self.first.wrapping_offset(offset), ..self }
    }

    #[inline(always)]
    fn stride(self) -> Option<isize> {
        Some(self.stride)
    }

    fn get_tile_length(self, size: usize) -> usize {
        (TILE_BYTES / self.stride.unsigned_abs().max(size)).max(CACHE_WAYS)
    }
}

#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    origin: *mut u8,
    offsets: &'a [isize],
}

impl<'a> Indexed<'a> {
    pub fn new(origin: *mut u8, offsets: &'a [isize]) -> Self {
        Self { origin, offsets }
    }
}

impl AddressSequence for Indexed<'_> {
    #[inline(always)]
    unsafe fn get_address(self, index: usize) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        self.origin.wrapping_offset(unsafe { *self.offsets.get_unchecked(index) })
    }

    #[inline(always)]
    fn skip(self, count: usize) -> Self {
        Self { offsets: &self.offsets[count..], ..self }
    }

    #[inline(always)]
    fn shifted(self, offset: isize) -> Self {
        Self { origin: self.origin.wrapping_offset(offset), ..self }
    }

    #[inline(always)]
    fn stride(self) -> Option<isize> {
        None
    }

    fn get_tile_length(self, size: usize) -> usize {
        (TILE_BYTES / size.max(64)).max(CACHE_WAYS)
    }
}

/// Moves one run of `len` bytes, which is not 0.
///
/// # Safety
/// `len` bytes at both addresses are valid for `D`, and do not overlap.
#[inline(always)]
pub unsafe fn copy_run<D: Direction>(len: usize, memory: *mut u8, packed: *mut u8) {
    let (source, destination) = D::orient(memory, packed);
    // SAFETY: each width is at most `len` and at least half of it.
    unsafe {
        match len {
            ..2 => copy_fixed::<1>(source, destination),
            2..4 => copy_overlapping_ends::<2>(source, destination, len),
            4..8 => copy_overlapping_ends::<4>(source, destination, len),
            8..=16 => copy_overlapping_ends::<8>(source, destination, len),
            17..=32 => copy_overlapping_ends::<16>(source, destination, len),
            33..=64 => copy_overlapping_ends::<32>(source, destination, len),
            _ => ptr::copy_nonoverlapping(source, destination, len),
        }
    }
}

/// Moves `count` runs of `len` bytes.
///
/// # Safety
/// As for [`copy_run`], at the first `count` addresses of both sequences.
#[inline(always)]
pub unsafe fn copy_runs<D: Direction>(
    len: usize,
    memory: impl AddressSequence,
    packed: Strided,
    count: usize,
) {
    // SAFETY: each arm visits the same addresses.
    unsafe {
        match memory.stride() {
            // An application traverses its data in ascending order before a send and after a
            // receive. Descending order starts with the pages that it used last, and ends with
            // those it needs first.
            Some(stride)
                if stride >= PAGE_STRIDE as isize && len <= MAX_INLINE_BYTES && count > 0 =>
            {
                let memory = Strided { first: memory.get_address(count - 1), stride: -stride };
                let packed =
                    Strided { first: packed.get_address(count - 1), stride: -packed.stride };
                copy_runs_by_size::<D, false>(len, memory, packed, count)
            }
            Some(stride)
                if count >= PREFETCH_DISTANCE
                    && len <= MAX_INLINE_BYTES
                    && PREFETCHED_STRIDES.contains(&stride.unsigned_abs()) =>
            {
                copy_runs_by_size::<D, true>(
                    len,
                    Strided { first: memory.get_address(0), stride },
                    packed,
                    count,
                )
            }
            _ => copy_runs_by_size::<D, false>(len, memory, packed, count),
        }
    }
}

/// # Safety
/// As for [`copy_runs`].
#[inline(never)]
unsafe fn copy_runs_by_size<D: Direction, const PREFETCH: bool>(
    len: usize,
    memory: impl AddressSequence,
    packed: Strided,
    count: usize,
) {
    let prefetch_offset = memory.stride().unwrap_or(0).wrapping_mul(PREFETCH_DISTANCE as isize);
    macro_rules! copy_each {
        ($copy:expr $(, $len:ident)?) => {
            for index in 0..count {
                if PREFETCH {
                    prefetch(memory.get_address(index).wrapping_offset(prefetch_offset));
                }
                let (source, destination) = D::orient(memory.get_address(index), packed.get_address(index));
                $copy(source, destination $(, $len)?);
            }
        };
    }
    // SAFETY: each width is at most `len` and at least half of it.
    unsafe {
        match len {
            1 => copy_each!(copy_fixed::<1>),
            2 => copy_each!(copy_fixed::<2>),
            3 => copy_each!(copy_fixed::<3>),
            4 => copy_each!(copy_fixed::<4>),
            5..8 => copy_each!(copy_overlapping_ends::<4>, len),
            8 => copy_each!(copy_fixed::<8>),
            9..16 => copy_each!(copy_overlapping_ends::<8>, len),
            16 => copy_each!(copy_fixed::<16>),
            17..=32 => copy_each!(copy_overlapping_ends::<16>, len),
            33..=64 => copy_each!(copy_overlapping_ends::<32>, len),
            65..=MAX_INLINE_BYTES => copy_each!(copy_overlapping_ends::<64>, len),
            _ => copy_each!(ptr::copy_nonoverlapping, len),
        }
    }
}

/// # Safety
/// `WIDTH` bytes are readable at `source` and writable at `destination`, and do not overlap.
#[inline(always)]
unsafe fn copy_fixed<const WIDTH: usize>(source: *const u8, destination: *mut u8) {
    // SAFETY: the caller guarantees `WIDTH` bytes at both addresses.
    unsafe {
        destination.cast::<[MaybeUninit<u8>; WIDTH]>().copy_from_nonoverlapping(source.cast(), 1)
    }
}

/// # Safety
/// As for [`copy_fixed`], with `len` bytes, where `len >= WIDTH`.
#[inline(always)]
unsafe fn copy_overlapping_ends<const WIDTH: usize>(
    source: *const u8,
    destination: *mut u8,
    len: usize,
) {
    // SAFETY: the caller guarantees `len` bytes at both addresses, and `len >= WIDTH`.
    unsafe {
        copy_fixed::<WIDTH>(source, destination);
        copy_fixed::<WIDTH>(source.add(len - WIDTH), destination.add(len - WIDTH));
    }
}

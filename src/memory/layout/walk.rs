//! Follows a loop nest over a range of its packed bytes.
//!
//! Every function here has the same precondition: the bytes of the shape that fall in the range,
//! and as many at `packed`, are valid for the direction `D`, and the two do not overlap.
//!
//! A call recurses only into a shape of at most half its size, so the stack stays under 64 levels
//! however deep the nest is.

use super::moves::{self, AddressSequence, Direction, Indexed, Strided};
use super::shape::{Form, Shape};

/// Elements of up to this many runs are copied run by run, across a tile of elements.
const MAX_TILED_RUNS: usize = 16;

/// Fewer elements than this are copied one by one.
const MIN_TILE_ELEMENTS: usize = 4;

/// Copies bytes `skip..skip + len` of the packed form of a copy of `body` at each of `addresses`.
///
/// # Safety
/// The module's precondition holds for that range.
pub unsafe fn copy_range<D: Direction>(
    body: &Shape,
    addresses: impl AddressSequence,
    skip: usize,
    mut packed: *mut u8,
    mut len: usize,
) {
    if len == 0 {
        return;
    }
    let mut addresses = addresses.skip(skip / body.size);
    let skip = skip % body.size;
    // SAFETY: the head, the whole copies and the tail together are the caller's range.
    unsafe {
        if skip > 0 {
            let head = len.min(body.size - skip);
            copy_element::<D>(body, addresses.get_address(0), skip, packed, head);
            (addresses, packed, len) = (addresses.skip(1), packed.add(head), len - head);
        }
        let (count, tail) = (len / body.size, len % body.size);
        copy_elements::<D>(body, addresses, packed, count);
        if tail > 0 {
            copy_element::<D>(body, addresses.get_address(count), 0, packed.add(len - tail), tail);
        }
    }
}

/// Copies `count` whole copies of `body`.
///
/// # Safety
/// The module's precondition holds for those copies.
unsafe fn copy_elements<D: Direction>(
    body: &Shape,
    addresses: impl AddressSequence,
    packed: *mut u8,
    count: usize,
) {
    let packed = Strided { first: packed, stride: body.size as isize };
    // SAFETY: each branch covers just those copies.
    unsafe {
        if body.is_run() {
            moves::copy_runs::<D>(body.size, addresses.shifted(body.offset), packed, count);
        } else if body.run_count() <= MAX_TILED_RUNS && count >= MIN_TILE_ELEMENTS {
            let tile = addresses.get_tile_length(body.size);
            for first in (0..count).step_by(tile) {
                copy_tile::<D>(
                    body,
                    addresses.skip(first),
                    packed.skip(first),
                    tile.min(count - first),
                );
            }
        } else {
            for index in 0..count {
                copy_element::<D>(
                    body,
                    addresses.get_address(index),
                    0,
                    packed.get_address(index),
                    body.size,
                );
            }
        }
    }
}

/// Copies the first run of all `count` elements, then the second, and so on. Each of these loops
/// moves a fixed size, so that nothing is decided per element.
///
/// # Safety
/// The module's precondition holds for those elements.
unsafe fn copy_tile<D: Direction>(
    shape: &Shape,
    addresses: impl AddressSequence,
    packed: Strided,
    count: usize,
) {
    let addresses = addresses.shifted(shape.offset);
    let inner = |part: &Shape, offset: isize, start: usize| {
        // SAFETY: it is a part of the same elements.
        unsafe {
            copy_tile::<D>(part, addresses.shifted(offset), packed.shifted(start as isize), count)
        }
    };
    match shape.form() {
        // SAFETY: guaranteed by the caller.
        None => unsafe { moves::copy_runs::<D>(shape.size, addresses, packed, count) },
        Some(Form::Loop { body, count, stride }) => {
            (0..*count).for_each(|i| inner(body, stride.wrapping_mul(i as isize), i * body.size))
        }
        Some(Form::Gather { body, offsets }) => {
            offsets.iter().enumerate().for_each(|(i, &offset)| inner(body, offset, i * body.size))
        }
        Some(Form::List { parts, starts, .. }) => {
            parts.iter().zip(starts).for_each(|(part, &start)| inner(part, 0, start))
        }
    }
}

/// Copies bytes `skip..skip + len` of one `shape`, whose offset is relative to `base`.
///
/// # Safety
/// The module's precondition holds for that range.
unsafe fn copy_element<D: Direction>(
    mut shape: &Shape,
    mut base: *mut u8,
    mut skip: usize,
    mut packed: *mut u8,
    mut len: usize,
) {
    loop {
        base = base.wrapping_offset(shape.offset);
        // SAFETY: each arm covers the caller's range, or narrows it for the next iteration.
        unsafe {
            match shape.form() {
                None => return moves::copy_run::<D>(len, base.wrapping_add(skip), packed),
                Some(Form::Loop { body, stride, .. }) => {
                    let addresses = Strided { first: base, stride: *stride };
                    return copy_range::<D>(body, addresses, skip, packed, len);
                }
                Some(Form::Gather { body, offsets }) => {
                    return copy_range::<D>(body, Indexed::new(base, offsets), skip, packed, len);
                }
                Some(Form::List { parts, starts, largest_index: largest }) => {
                    let mut index = match skip {
                        0 => 0,
                        _ => starts.partition_point(|&start| start <= skip) - 1,
                    };
                    skip -= starts[index];
                    let mut deferred = None;
                    while len > 0 {
                        let part = &parts[index];
                        let part_len = len.min(part.size - skip);
                        if part.is_run() {
                            let start = base.wrapping_offset(part.offset).wrapping_add(skip);
                            moves::copy_run::<D>(part_len, start, packed);
                        } else if index == *largest {
                            deferred = Some((part, skip, packed, part_len));
                        } else {
                            copy_element::<D>(part, base, skip, packed, part_len);
                        }
                        (index, skip, packed, len) =
                            (index + 1, 0, packed.add(part_len), len - part_len);
                    }
                    let Some(deferred_part) = deferred else { return };
                    (shape, skip, packed, len) = deferred_part;
                }
            }
        }
    }
}

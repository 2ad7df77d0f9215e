//! Buffers that run past the heap block or the mapping that they start in.

use super::call::{Call, CallOrigin, find_argument};
use super::finding::Kind;
use super::memory::Region;
use crate::Mpi;
use crate::arguments::Address;
use crate::hooks::{Argument, PostCallHook};
use crate::process::define_global;
use ferry_sys::memory_bounds::{self, GlibcHeap};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::fmt::Display;
use std::ops::Range;

const OVERRUN: Kind =
    Kind::error("buffer-overrun", "a buffer runs past the end of its heap block or mapping");

const MAX_CACHED_RANGE_COUNT: usize = 4096;

struct Bounds {
    heap: RefCell<Option<GlibcHeap>>,
    /// A lookup takes system calls, and most programs pass the same buffers again and again.
    checked_ranges: RefCell<FxHashSet<Range<usize>>>,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { heap: RefCell::new(GlibcHeap::detect()), checked_ranges: RefCell::default() }
    }
}

define_global!(Bounds);

/// Checks the memory that a call adds to a window.
pub fn begin_call(call: &Call) -> Option<PostCallHook> {
    if matches!(call.name, "MPI_Win_create" | "MPI_Win_attach")
        && let Some(Address::At(base)) = find_argument!(call.info.arguments(), Address)
        && let Some(Argument::Integer(size @ 1..)) = call.get_argument("size")
    {
        let addresses = base.addr()..base.addr().saturating_add(size as usize);
        let description = format_args!("exposes {size} bytes at {base:p}");
        match base.is_null() {
            true => OVERRUN.report(call.mpi, [call.get_origin().describe(description)]),
            false => check_addresses(call.mpi, call.get_origin(), addresses, &description),
        }
    }
    None
}

pub fn check_region(mpi: &Mpi, region: &Region) {
    let (count, datatype) = (region.buffer.count, &region.buffer.datatype);
    let is_array = count > 1 && datatype.extent() >= datatype.true_extent();
    // Displacements in bytes may be the differences between the addresses of several objects.
    if is_array || datatype.is_contiguous(count) || !datatype.may_have_byte_displacements() {
        check_addresses(mpi, &region.origin, region.bounds.clone(), region);
    }
}

fn check_addresses(
    mpi: &Mpi,
    origin: &CallOrigin,
    addresses: Range<usize>,
    description: &dyn Display,
) {
    let bounds = Bounds::get_global(mpi);
    let mut checked_ranges = bounds.checked_ranges.borrow_mut();
    if checked_ranges.len() == MAX_CACHED_RANGE_COUNT {
        checked_ranges.clear();
    }
    // Managed memory may be only partly mapped.
    let is_on_device = || ferry_memory::cuda::find_device(addresses.start as *const u8).is_some();
    if !checked_ranges.insert(addresses.clone()) || is_on_device() {
        return;
    }
    let block = bounds.heap.borrow_mut().as_mut().and_then(|it| it.find_overrun_block(&addresses));
    let (end, container) = match (block, memory_bounds::find_mapping_end(&addresses)) {
        (Some(block), _) => (block.end, "heap block"),
        (None, Some(end)) => (end, "mapping"),
        (None, None) => return,
    };
    let (needed, available) = (addresses.len(), end - addresses.start);
    let detail = format!(
        "{description}, which spans {needed} bytes, but its {container} has at most {available} \
         from there"
    );
    OVERRUN.report(mpi, [origin.describe(detail)]);
}

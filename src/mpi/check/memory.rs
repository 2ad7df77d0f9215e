//! The buffers of pending operations: whether they overlap, and whether a send buffer changes.

use super::call::CallOrigin;
use super::finding::Kind;
use crate::Mpi;
use crate::buffers::TypedBuffer;
use crate::datatype::{Datatype, TypeSignature};
use crate::process::define_global;
use ferry_memory::layout::Order;
use rustc_hash::{FxHashSet, FxHasher};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;
use std::rc::Rc;

const OVERLAP: Kind =
    Kind::error("buffer-overlap", "buffers in use overlap, and one of them is written");
pub const MODIFIED: Kind =
    Kind::error("buffer-modified", "a buffer was modified before its operation was completed");

const CHECKSUM_CHUNK_BYTES: usize = 32 << 10;
/// The exact addresses of a buffer with more runs would take too much memory.
const MAX_RUN_COUNT: usize = 1 << 22;
const MAX_DISJOINT_LAYOUT_COUNT: usize = 4096;

/// The bytes that a call reads or writes through one argument.
pub struct Region {
    pub origin: CallOrigin,
    pub buffer: TypedBuffer,
    parameter: &'static str,
    pub is_written: bool,
    pub bounds: Range<usize>,
    /// The exact addresses, sorted by their starts. Most regions never need them.
    runs: OnceCell<Vec<Range<usize>>>,
}

impl Region {
    /// `None` if `buffer` is empty.
    pub fn new(
        origin: &CallOrigin,
        parameter: &'static str,
        buffer: TypedBuffer,
        is_written: bool,
    ) -> Option<Rc<Self>> {
        let datatype = &buffer.datatype;
        let last_index = buffer.count.checked_sub(1).filter(|_| datatype.size() > 0)?;
        let last_offset = (last_index as isize).checked_mul(datatype.extent())?;
        let first = buffer.address.addr().wrapping_add_signed(datatype.true_lb());
        let end = first.checked_add_signed(last_offset.max(0))?;
        let bounds = first.checked_add_signed(last_offset.min(0))?
            ..end.checked_add_signed(datatype.true_extent())?;
        let origin = origin.clone();
        Some(Rc::new(Self { origin, buffer, parameter, is_written, bounds, runs: OnceCell::new() }))
    }

    pub fn get_byte_count(&self) -> usize {
        self.buffer.count * self.buffer.datatype.size()
    }

    fn get_runs(&self) -> &[Range<usize>] {
        let TypedBuffer { address, count, datatype } = &self.buffer;
        if datatype.is_contiguous(*count) {
            return std::slice::from_ref(&self.bounds);
        }
        if self.get_byte_count() / datatype.layout().mean_run_length() > MAX_RUN_COUNT {
            return &[];
        }
        self.runs.get_or_init(|| {
            let ranges = iter_byte_ranges(address.addr(), datatype, *count, self.get_byte_count());
            let mut runs = Vec::from_iter(ranges);
            runs.sort_unstable_by_key(|run| run.start);
            runs
        })
    }

    /// An address that both regions contain.
    fn find_common_address(&self, other: &Self) -> Option<usize> {
        if self.bounds.end <= other.bounds.start || other.bounds.end <= self.bounds.start {
            return None;
        }
        let (mut own_runs, mut other_runs) = (self.get_runs(), other.get_runs());
        loop {
            let (own_run, other_run) = (own_runs.first()?, other_runs.first()?);
            if own_run.end <= other_run.start {
                own_runs = &own_runs[1..];
            } else if other_run.end <= own_run.start {
                other_runs = &other_runs[1..];
            } else {
                return Some(own_run.start.max(other_run.start));
            }
        }
    }

    /// An address that the datatype lists twice.
    fn find_repeated_address(&self, memory: &Memory) -> Option<usize> {
        let TypedBuffer { count, datatype, .. } = &self.buffer;
        let are_elements_apart = *count == 1 || datatype.extent() >= datatype.true_extent();
        if datatype.is_contiguous(*count)
            || are_elements_apart && datatype.order() == Order::Ascending
        {
            return None;
        }
        let key = (Rc::as_ptr(datatype).addr(), self.get_byte_count(), self.bounds.len());
        let mut checked_layouts = memory.checked_layouts.borrow_mut();
        if checked_layouts.len() == MAX_DISJOINT_LAYOUT_COUNT {
            checked_layouts.clear();
        }
        checked_layouts.insert(key).then_some(())?;
        let mut pairs = self.get_runs().array_windows();
        pairs.find(|[run, next]| next.start < run.end).map(|[_, next]| next.start)
    }

    /// Of the first `max_byte_count` packed bytes.
    pub fn compute_checksum(&self, mpi: &Mpi, max_byte_count: usize) -> u64 {
        let (buffer, mut hasher) = (self.buffer.buffer(), FxHasher::default());
        let end = buffer.len().min(max_byte_count);
        let mut chunk = Memory::get_global(mpi).checksum_chunk.borrow_mut();
        chunk.resize(CHECKSUM_CHUNK_BYTES, 0);
        for start in (0..end).step_by(CHECKSUM_CHUNK_BYTES) {
            let part = buffer.slice(start..end.min(start + CHECKSUM_CHUNK_BYTES));
            part.copy_to_slice(&mut chunk);
            hasher.write(&chunk[..part.len()]);
        }
        hasher.finish()
    }
}

/// The ranges of the first `byte_count` packed bytes of `count` elements at `base`.
pub fn iter_byte_ranges(
    base: usize,
    datatype: &Datatype,
    count: usize,
    byte_count: usize,
) -> impl Iterator<Item = Range<usize>> {
    let is_contiguous = datatype.is_contiguous(count);
    let whole =
        (is_contiguous && byte_count > 0).then(|| (datatype.true_lb() as usize, byte_count));
    let blocks = datatype.layout().iter_blocks(0..if is_contiguous { 0 } else { byte_count });
    // Negative offsets and strides have wrapped around.
    let runs = blocks.flat_map(|block| {
        let get_offset =
            move |index: usize| index.wrapping_mul(block.stride).wrapping_add(block.offset);
        (0..block.count).map(move |index| (get_offset(index), block.len))
    });
    whole.into_iter().chain(runs).map(move |(offset, len)| {
        let start = base.wrapping_add(offset);
        start..start.saturating_add(len)
    })
}

/// Such as "writes recvbuf, 4 x MPI_INT at 0x1000".
impl std::fmt::Display for Region {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let TypedBuffer { address, count, datatype } = &self.buffer;
        let verb = if self.is_written { "writes" } else { "reads" };
        let signature = TypeSignature::new(datatype, *count);
        write!(formatter, "{verb} {}, {signature} at {:p}", self.parameter, *address)
    }
}

/// The base-2 logarithm of a region's span, its start, and a serial number. A search visits, for
/// each logarithm, only the starts from which such a span can reach the address.
type IndexKey = (u32, usize, u64);

#[derive(Default)]
struct Memory {
    /// The regions that are read, and those that are written.
    indexes: [RefCell<BTreeMap<IndexKey, Rc<Region>>>; 2],
    serial: Cell<u64>,
    /// The irregular layouts that need no further check for repeated addresses.
    checked_layouts: RefCell<FxHashSet<(usize, usize, usize)>>,
    checksum_chunk: RefCell<Vec<u8>>,
}

define_global!(Memory);

impl Memory {
    /// A pending region that conflicts with `region`, and an address in both.
    fn find_conflict(&self, region: &Region) -> Option<(Rc<Region>, usize)> {
        let Range { start, end } = region.bounds;
        for index in &self.indexes[usize::from(!region.is_written)..] {
            let (index, mut next_class) = (index.borrow(), 0);
            while let Some((&(class, ..), _)) = index.range((next_class, 0, 0)..).next() {
                let lowest_start = start.saturating_sub(usize::MAX >> (usize::BITS - 1 - class));
                for (_, other) in index.range((class, lowest_start, 0)..(class, end, 0)) {
                    if let Some(address) = region.find_common_address(other) {
                        return Some((other.clone(), address));
                    }
                }
                next_class = class + 1;
            }
        }
        None
    }
}

/// The regions of an operation in progress. They are in use until [`Self::release`].
#[derive(Default)]
pub struct PendingAccess {
    regions: Vec<(IndexKey, Rc<Region>)>,
    /// For the regions that are read, in order.
    pub checksums: Vec<u64>,
}

impl PendingAccess {
    /// Reports conflicts of `regions` with each other, and with those of other operations.
    pub fn begin(mpi: &Mpi, regions: &[Rc<Region>]) -> Self {
        let memory = Memory::get_global(mpi);
        let add_region = |region: &Rc<Region>| {
            let describe_conflict = |address: usize, rule: &str| {
                region.origin.describe(format!("{region}, {rule} the byte at {address:#x}"))
            };
            super::bounds::check_region(mpi, region);
            if let Some((other, address)) = memory.find_conflict(region) {
                let own_call = describe_conflict(address, "which also includes");
                OVERLAP.report(mpi, [other.origin.describe(&other), own_call]);
            } else if region.is_written
                && let Some(address) = region.find_repeated_address(memory)
            {
                OVERLAP.report(mpi, [describe_conflict(address, "whose datatype repeats")]);
            }
            memory.serial.update(|serial| serial + 1);
            let key = (region.bounds.len().ilog2(), region.bounds.start, memory.serial.get());
            memory.indexes[usize::from(region.is_written)].borrow_mut().insert(key, region.clone());
            (key, region.clone())
        };
        Self { regions: regions.iter().map(add_region).collect(), checksums: Vec::new() }
    }

    fn iter_read_regions(&self) -> impl Iterator<Item = &Rc<Region>> {
        self.regions.iter().map(|entry| &entry.1).filter(|region| !region.is_written)
    }

    /// Only after the call has succeeded, which shows that its buffers are valid.
    pub fn record_checksums(&mut self, mpi: &Mpi) {
        let checksums = self.iter_read_regions().map(|it| it.compute_checksum(mpi, usize::MAX));
        self.checksums = checksums.collect();
    }

    /// From inside the call `function`, which completes the operation.
    pub fn verify_checksums(&self, mpi: &Mpi, function: &str) {
        for (region, &checksum) in self.iter_read_regions().zip(&self.checksums) {
            if region.compute_checksum(mpi, usize::MAX) != checksum {
                let completion = CallOrigin::capture(mpi, function)
                    .describe("completes the operation, and finds other data in that buffer");
                MODIFIED.report(mpi, [region.origin.describe(region), completion]);
            }
        }
    }

    pub fn release(self, mpi: &Mpi) {
        let indexes = &Memory::get_global(mpi).indexes;
        for (key, region) in self.regions {
            indexes[usize::from(region.is_written)].borrow_mut().remove(&key);
        }
    }
}

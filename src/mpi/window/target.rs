//! Validation and address translation of an operation's target arguments.

use super::epoch::AccessEpoch;
use super::{Flavor, Window, remote_lock};
use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::datatype::Datatype;
use crate::{Class, Error, Handle, Mpi, Result};
use ferry_memory::{Buffer, Span};
use std::ops::Range;
use std::rc::Rc;

/// A rank and a displacement, unchecked.
#[derive(Clone, Copy)]
pub struct TargetLocation {
    pub rank: i32,
    pub displacement: isize,
}

/// The target arguments of an operation, unchecked.
#[derive(Clone, Copy)]
pub struct Target {
    pub location: TargetLocation,
    pub count: i64,
    pub datatype: Handle<Datatype>,
}

/// Elements in one rank's segment, to which an epoch grants access.
pub struct TargetElements {
    pub rank: usize,
    /// Valid in this process only if [`Self::is_mapped`].
    pub address: *mut u8,
    pub count: usize,
    pub datatype: Rc<Datatype>,
    /// From the lowest byte's address to past the highest's.
    pub address_range: Range<usize>,
    pub is_mapped: bool,
}

impl TargetElements {
    pub fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    pub fn is_contiguous(&self) -> bool {
        self.datatype.is_contiguous(self.count)
    }

    /// `None` unless this process can access them by loads and stores.
    pub fn buffer(&self) -> Option<Buffer> {
        // SAFETY: they were checked to be in the window's memory, which outlives the epoch.
        self.is_mapped.then(|| unsafe { self.datatype.buffer(self.address, self.count) })
    }
}

impl Target {
    /// Whether it has the same count and datatype as `data`.
    #[inline(always)]
    pub(super) fn matches_type_and_count(&self, data: &BufferArguments) -> bool {
        self.datatype == data.datatype && self.count == data.count
    }

    /// The span and true lower bound of `data`, if it is contiguous and has this count and datatype.
    #[inline(always)]
    fn try_get_matching_span(&self, mpi: &Mpi, data: &BufferArguments) -> Option<(Span, isize)> {
        let (Address::At(address), true) = (data.address, self.matches_type_and_count(data)) else {
            return None;
        };
        let local = data.span(mpi)?;
        Some((local, (local.address() as isize).wrapping_sub(address as isize)))
    }
}

impl Window {
    /// Fast path: `data` is contiguous, and `target` has the same count and datatype in mapped
    /// memory. Returns the origin and target spans. [`Self::resolve_target`] handles all other cases.
    #[inline(always)]
    pub(super) fn try_get_spans(
        &self,
        mpi: &Mpi,
        data: &BufferArguments,
        target: &Target,
    ) -> Option<(Span, Span)> {
        let (local, true_lb) = target.try_get_matching_span(mpi, data)?;
        Some((local, self.try_get_target_span(target.location, true_lb, local.len())?))
    }

    /// [`Self::try_get_spans`] for unmapped memory. Returns the address in the target's process.
    #[inline(always)]
    pub(super) fn try_get_remote_address(
        &self,
        mpi: &Mpi,
        data: &BufferArguments,
        target: &Target,
    ) -> Option<(Span, usize)> {
        let (local, true_lb) = target.try_get_matching_span(mpi, data)?;
        Some((local, self.try_get_address(target.location, true_lb, local.len(), false)? as usize))
    }

    /// The `len` bytes at `shift` from `location`, if they are mapped and an epoch allows access.
    #[inline(always)]
    pub(super) fn try_get_target_span(
        &self,
        location: TargetLocation,
        shift: isize,
        len: usize,
    ) -> Option<Span> {
        // SAFETY: the bytes lie in the window's memory, which outlives the epoch.
        Some(unsafe { Span::new(self.try_get_address(location, shift, len, true)?, len) })
    }

    #[inline(always)]
    fn try_get_address(
        &self,
        location: TargetLocation,
        shift: isize,
        len: usize,
        is_mapped: bool,
    ) -> Option<*mut u8> {
        let segment = self.segments.get(location.rank as usize)?;
        let offset = usize::try_from(location.displacement).ok()?.checked_mul(segment.disp_unit)?;
        let start = offset.checked_add_signed(shift)?;
        let is_in_bounds = start.checked_add(len)? <= segment.size;
        (is_in_bounds && segment.is_mapped == is_mapped && self.try_begin_access(segment))
            .then(|| segment.base.wrapping_add(start))
    }

    /// Performs all checks of `target` that are possible at the origin. `None` for `MPI_PROC_NULL`.
    pub(super) fn resolve_target(
        self: &Rc<Self>,
        mpi: &'static Mpi,
        target: Target,
    ) -> Result<Option<TargetElements>> {
        const NAMES: &ArgumentNames = &ArgumentNames {
            buffer: "target_disp",
            count: "target_count",
            displacements: "",
            datatype: "target_datatype",
        };
        let Target { location, count, datatype } = target;
        let address = Address::At(std::ptr::dangling_mut());
        let typed =
            BufferArguments { address, count, datatype, names: NAMES }.to_typed_buffer(mpi)?;
        let Some(rank) = self.validate_rank(location.rank, "target_rank")? else { return Ok(None) };
        let (segment, is_dynamic) = (&self.segments[rank], self.flavor == Flavor::Dynamic);
        if location.displacement < 0 && !is_dynamic {
            let rule = "a displacement cannot be negative";
            return Err(Error::argument(Class::Disp, "target_disp", location.displacement, rule));
        }
        let offset = location.displacement as i128 * segment.disp_unit as i128;
        let bytes = compute_byte_range(offset, typed.count, &typed.datatype);
        let limit = if is_dynamic { isize::MAX as usize } else { segment.size };
        if !bytes.is_empty() && (bytes.start < 0 || bytes.end > limit as i128) {
            return Err(self.make_out_of_range_error(rank, location, bytes));
        }
        let address_of = |offset: i128| segment.base.wrapping_offset(offset as isize);
        let elements = TargetElements {
            rank,
            address: address_of(offset),
            count: typed.count,
            datatype: typed.datatype,
            address_range: address_of(bytes.start) as usize..address_of(bytes.end) as usize,
            is_mapped: segment.is_mapped,
        };
        if elements.is_mapped && !self.is_exposed(&elements.address_range, elements.is_contiguous())
        {
            return Err(self.make_out_of_range_error(rank, location, bytes));
        }
        if !segment.lock_state.get().allows_access()
            && self.epochs.access.get() == AccessEpoch::LockAll
        {
            remote_lock::acquire_deferred(mpi, self, rank)?;
        }
        if self.try_begin_access(segment) {
            Ok(Some(elements))
        } else {
            Err(self.make_no_access_error(rank))
        }
    }

    /// The check that only the memory's owner can perform. Noncontiguous elements may span regions.
    pub(super) fn is_exposed(&self, address_range: &Range<usize>, is_contiguous: bool) -> bool {
        let is_attached = |address: usize| self.attached.covers(address..address + 1);
        self.flavor != Flavor::Dynamic
            || self.attached.covers(address_range.clone())
            || !is_contiguous
                && is_attached(address_range.start)
                && is_attached(address_range.end - 1)
    }

    #[cold]
    fn make_out_of_range_error(
        &self,
        rank: usize,
        location: TargetLocation,
        bytes: Range<i128>,
    ) -> Error {
        let (first, last, segment) = (bytes.start, bytes.end - 1, &self.segments[rank]);
        let rule = match self.flavor {
            Flavor::Dynamic => format!(
                "rank {rank} has not attached the addresses {first:#x} to {last:#x} to {self}"
            ),
            _ => format!(
                "with disp_unit {} that accesses bytes {first} to {last}, but rank {rank} has {} \
                 bytes in {self}",
                segment.disp_unit, segment.size
            ),
        };
        Error::argument(Class::RmaRange, "target_disp", location.displacement, rule)
    }
}

/// From the lowest byte to past the highest of `count` elements at `offset`.
fn compute_byte_range(offset: i128, count: usize, datatype: &Datatype) -> Range<i128> {
    if count == 0 || datatype.size() == 0 {
        return 0..0;
    }
    let first = offset + datatype.true_lb() as i128;
    let last_element_offset = (count - 1) as i128 * datatype.extent() as i128;
    first + last_element_offset.min(0)
        ..first + last_element_offset.max(0) + datatype.true_extent() as i128
}

/// The error for `len` bytes that exceed the `capacity` of the arguments named by
/// `argument_prefix`.
#[cold]
pub fn make_truncation_error(len: usize, capacity: usize, argument_prefix: &str) -> Error {
    let message = format_args!(
        "the operation transfers {len} bytes, but {argument_prefix}_count and \
         {argument_prefix}_datatype specify only {capacity}"
    );
    Error::new(Class::Truncate, message)
}

//! Collective allocation of a window's memory: it succeeds on all ranks or fails on all.

use super::control::SharedLocks;
use super::create::SegmentDescriptor;
use super::queue::{self, Queues};
use super::{Flavor, Segment};
use crate::collective::Team;
use crate::comm::Comm;
use crate::node_memory;
use crate::node_memory::{FileRange, SharedBlock};
use crate::{Class, Error, Mpi, Result};
use ferry_sys::free_memory;
use ferry_sys::mapping::{Mapping, page_size};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;
use std::rc::Rc;

/// A private segment, or other ranks' segments in shared blocks from `MPI_Alloc_mem`.
pub type Storage = Vec<Mapping>;

/// Allocates a new window's memory collectively over `comm`.
pub struct WindowAllocator<'a> {
    pub mpi: &'a Mpi,
    pub comm: &'a Rc<Comm>,
}

/// The cause of a rank's allocation failure.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum AllocationError {
    TooLarge { requested: u64, available: u64 },
    SystemError { requested: u64, errno: i32 },
}

type AllocationResult<T> = std::result::Result<T, AllocationError>;

fn map_system_error(requested: usize) -> impl Fn(io::Error) -> AllocationError {
    move |error| {
        // The only error without an errno is exceeding `ulimit -f`.
        AllocationError::SystemError {
            requested: requested as u64,
            errno: error.raw_os_error().unwrap_or(libc::EFBIG),
        }
    }
}

/// `untouched_bytes` of the free memory are already committed to other windows.
fn check_available_memory(requested: usize, untouched_bytes: usize) -> AllocationResult<()> {
    let too_large = |available: u64| AllocationError::TooLarge {
        requested: requested as u64,
        available: available.saturating_sub(untouched_bytes as u64),
    };
    if requested < free_memory::MIN_CHECKED_BYTES {
        return Ok(());
    }
    free_memory::check_available(requested.saturating_add(untouched_bytes)).map_err(too_large)
}

impl WindowAllocator<'_> {
    /// Every rank's `local_value`, in rank order.
    pub fn allgather<T: Serialize + DeserializeOwned>(&self, local_value: &T) -> Result<Vec<T>> {
        const RECORD_BYTES: usize = 56;
        let mut record = [0; RECORD_BYTES];
        postcard::to_slice(local_value, &mut record).expect("the value fits in a record");
        let gathered = Team::from_comm(self.comm).allgather(self.mpi, &record)?;
        let decode = |record| postcard::from_bytes(record).expect("ranks run the same Ferry");
        Ok(gathered.chunks(RECORD_BYTES).map(decode).collect())
    }

    /// Returns the local value and rank 0's `get_value` result, or the lowest rank's allocation
    /// error.
    fn agree_on_allocation<T>(
        &self,
        local_value: AllocationResult<T>,
        get_value: impl Fn(&T) -> u64,
    ) -> Result<(T, u64)> {
        let gathered =
            self.allgather(&local_value.as_ref().map(get_value).map_err(|error| *error))?;
        let Some((rank, error)) =
            gathered.iter().enumerate().find_map(|(index, it)| Some((index, it.err()?)))
        else {
            return Ok(local_value.ok().zip(gathered[0].ok()).expect("no rank failed"));
        };
        let host = self.mpi.job().address_table().host_of(self.comm.peer(rank));
        let message = match error {
            AllocationError::TooLarge { requested, available } => format!(
                "the window needs {requested} bytes on {host}, where only {available} are \
                 available: reduce the size, or use more nodes"
            ),
            AllocationError::SystemError { requested, errno } => format!(
                "rank {rank} on {host} cannot allocate {requested} bytes for the window ({}): \
                 reduce the size, or raise `ulimit -v` or `ulimit -f`",
                io::Error::from_raw_os_error(errno)
            ),
        };
        Err(Error::new(Class::NoMem, message))
    }

    /// Maps the `len` bytes that rank 0 claims on all ranks, without touching their pages.
    fn map_block(
        &self,
        claim: impl FnOnce() -> AllocationResult<FileRange>,
        len: usize,
        local_range: Range<usize>,
        alignment: usize,
    ) -> Result<SharedBlock> {
        let claimed = (self.comm.rank() == 0).then(claim).transpose();
        let offset_of = |claim: &Option<FileRange>| claim.as_ref().map_or(0, |it| it.offset);
        let (claim, offset) = self.agree_on_allocation(claimed, offset_of)?;
        let map = || {
            let file = node_memory::file(self.mpi)?;
            let mapping = file.map_owned(offset, len, alignment)?;
            // Otherwise a first access beyond the commit limit would raise SIGBUS.
            if free_memory::is_overcommit_disabled() {
                let start = offset + local_range.start as u64;
                self.mpi.with_lock_released(|| file.reserve(start, local_range.len()))?;
            }
            Ok(mapping)
        };
        let (mapping, _) = self.agree_on_allocation(map().map_err(map_system_error(len)), |_| 0)?;
        Ok(SharedBlock { mapping, range: claim })
    }

    /// Maps a block that starts with the lock slots.
    fn map_shared_block(
        &self,
        len: usize,
        local_range: Range<usize>,
        alignment: usize,
    ) -> Result<(SharedLocks, *mut u8)> {
        let claim = || {
            check_available_memory(len, node_memory::estimate_untouched_bytes(self.mpi))?;
            node_memory::reserve_window_range(self.mpi, len).map_err(map_system_error(len))
        };
        let block = self.map_block(claim, len, local_range, alignment)?;
        let address = block.mapping.address();
        Ok((SharedLocks::new(block, self.comm.size(), self.comm.rank()), address))
    }

    /// `None` on all ranks if a limit does not allow them: messages then carry all operations.
    pub fn allocate_queues(&self, defers_writes: bool) -> Result<Option<Queues>> {
        let rank_count = self.comm.size();
        if rank_count > queue::MAX_RANK_COUNT {
            return Ok(None);
        }
        let len = queue::compute_block_len(rank_count);
        let claim = || {
            // Under `ulimit -f`, the file size is reserved for messages and segments.
            node_memory::file(self.mpi)
                .and_then(|file| file.check_size_limit(u64::MAX))
                .and_then(|()| node_memory::reserve_range(self.mpi, len))
                .map_err(map_system_error(len))
        };
        match self.map_block(claim, len, 0..0, page_size()) {
            Ok(block) => Ok(Some(Queues::new(block, rank_count, self.comm.rank(), defers_writes))),
            Err(error) if error.class == Class::NoMem => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn slots_len(&self) -> usize {
        SharedLocks::compute_len(self.comm.size())
    }

    /// Allocates all segments in one shared block.
    pub fn allocate_shared(
        &self,
        flavor: Flavor,
        descriptors: &[SegmentDescriptor],
        segments: &mut [Segment],
    ) -> Result<SharedLocks> {
        let is_contiguous = flavor == Flavor::Shared
            && !descriptors.iter().all(|descriptor| descriptor.allows_noncontiguous);
        let alignment =
            descriptors.iter().fold(page_size(), |max, descriptor| max.max(descriptor.alignment));
        let align_up =
            |offset: usize| offset.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        let mut end = align_up(self.slots_len());
        let assign_range = |descriptor: &SegmentDescriptor| {
            let start = if is_contiguous { end } else { align_up(end) };
            end = start.saturating_add(descriptor.size);
            start..end
        };
        let ranges: Vec<_> = descriptors.iter().map(assign_range).collect();
        let (shared_locks, address) =
            self.map_shared_block(end, ranges[self.comm.rank()].clone(), alignment)?;
        for (segment, range) in segments.iter_mut().zip(ranges) {
            // For compatibility with MPICH, an empty segment of a noncontiguous window has a null
            // base.
            let has_null_base = flavor == Flavor::Shared && !is_contiguous && range.is_empty();
            segment.base = if has_null_base {
                std::ptr::null_mut()
            } else {
                address.wrapping_add(range.start)
            };
            segment.is_mapped = true;
        }
        Ok(shared_locks)
    }

    pub fn allocate_shared_locks(&self) -> Result<SharedLocks> {
        Ok(self.map_shared_block(self.slots_len(), 0..0, page_size())?.0)
    }

    /// Allocates a private segment on each rank.
    pub fn allocate_private(
        &self,
        descriptors: &[SegmentDescriptor],
        segments: &mut [Segment],
    ) -> Result<Storage> {
        let job = self.mpi.job();
        let node_of = |rank| job.node_of(self.comm.peer(rank));
        let (local_descriptor, node) = (&descriptors[self.comm.rank()], node_of(self.comm.rank()));
        let node_local_ranks = (0..descriptors.len()).filter(|&rank| node_of(rank) == node);
        let requested =
            node_local_ranks.fold(0, |sum: usize, rank| sum.saturating_add(descriptors[rank].size));
        self.agree_on_allocation(check_available_memory(requested, 0), |()| 0)?;
        let mapping =
            Mapping::new_private(local_descriptor.size.max(1), local_descriptor.alignment);
        let (mapping, _) = self
            .agree_on_allocation(mapping.map_err(map_system_error(local_descriptor.size)), |_| 0)?;
        for (segment, base) in
            segments.iter_mut().zip(self.allgather(&(mapping.address() as usize))?)
        {
            segment.base = base as *mut u8;
        }
        Ok(vec![mapping])
    }

    /// Maps the other ranks' segments, if all are in shared blocks and every rank can map them.
    pub fn map_peer_segments(
        &self,
        descriptors: &[SegmentDescriptor],
        segments: &mut [Segment],
    ) -> Result<Storage> {
        if descriptors.iter().any(|descriptor| descriptor.size > 0 && descriptor.offset.is_none()) {
            return Ok(Storage::default());
        }
        let peer_ranks = || (0..descriptors.len()).filter(|&rank| rank != self.comm.rank());
        let nonempty_peers = || peer_ranks().filter(|&rank| descriptors[rank].size > 0);
        let map = |rank: usize| {
            let offset = descriptors[rank].offset.unwrap_or_default();
            let page_offset = offset as usize % page_size();
            let (start, len) = (offset - page_offset as u64, page_offset + descriptors[rank].size);
            let mapping = node_memory::file(self.mpi)?.map_owned(start, len, 1)?;
            Ok((mapping.address().wrapping_add(page_offset), mapping))
        };
        let mapped: io::Result<(Vec<_>, Vec<_>)> = nonempty_peers().map(map).collect();
        let is_mapped_on_all_ranks =
            self.allgather(&mapped.is_ok())?.into_iter().all(|is_mapped| is_mapped);
        let (true, Ok((bases, mappings))) = (is_mapped_on_all_ranks, mapped) else {
            return Ok(Storage::default());
        };
        nonempty_peers().zip(bases).for_each(|(rank, base)| segments[rank].base = base);
        peer_ranks().for_each(|rank| segments[rank].is_mapped = true);
        Ok(mappings)
    }
}

//! The memory that the ranks of a node share: one memfd, mapped on demand.
//!
//! The file starts with a counter and a mailbox for each rank. The rest is segments, each reserved
//! by one rank for its sends. All zeros is a valid initial state, so startup needs no barrier.

use super::record::Channel;
use crate::{ErrorKind, Peer, TransportError};
use ferry_sys::doorbell::Doorbell;
use ferry_sys::primitives::{AtomicU32, AtomicU64};
use ferry_sys::shared_file::SharedFile;
use rustix::mm::{Advice, madvise};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

pub const SEGMENT_BYTES: u64 = 1 << 20;

/// A file offset. The file contains no pointers, since each process maps it at its own address.
pub type Offset = u64;

/// What other ranks need to reach one rank. It is rarely written, so it stays in their caches.
#[repr(C, align(128))]
pub struct Mailbox {
    pub doorbell: Doorbell,
    pub pid: AtomicU32,
    /// The top of a stack of channels that this rank is to start polling, or zero. Also nonzero
    /// after a mapping failure, so that a poll needs no separate check for one.
    pub ready_channels: AtomicU64,
    /// A random value in this rank's private memory, and its address there.
    pub cookie: AtomicU64,
    pub cookie_address: AtomicU64,
    pub progress_doorbell: ProgressDoorbell,
}

/// Wakes a rank's progress thread, which arms it often, so it has its own cache line.
#[repr(align(128))]
pub struct ProgressDoorbell(pub Doorbell);

#[repr(C, align(128))]
struct ArenaHeader {
    reserved_segment_count: AtomicU64,
    directory_offset: AtomicU64,
}

pub struct Arena {
    file: SharedFile,
    header: &'static ArenaHeader,
    mailboxes: &'static [Mailbox],
    first_segment: u64,
    /// Where each segment is mapped, or null.
    segment_addresses: Vec<*mut u8>,
    rank: Peer,
    /// Why a peer's segment could not be mapped. It is never cleared.
    mapping_failure: Option<io::Error>,
}

impl Arena {
    pub fn open(file: OwnedFd, rank: Peer, rank_count: usize) -> io::Result<Self> {
        let file = SharedFile::new(file);
        let len = size_of::<ArenaHeader>() + rank_count * size_of::<Mailbox>();
        file.grow(len as u64)?;
        let header = file.map_permanently(0, len)?.cast::<ArenaHeader>();
        // SAFETY: the mapping is that long and never ends, and any bits are valid atomics.
        let (header, mailboxes) = unsafe {
            (header.as_ref(), std::slice::from_raw_parts(header.add(1).cast().as_ptr(), rank_count))
        };
        let first_segment = (len as u64).div_ceil(SEGMENT_BYTES);
        Ok(Self {
            file,
            header,
            mailboxes,
            first_segment,
            segment_addresses: Vec::new(),
            rank,
            mapping_failure: None,
        })
    }

    #[inline(always)]
    pub fn mailbox(&self, rank: u32) -> &'static Mailbox {
        &self.mailboxes[rank as usize]
    }

    pub fn get_directory_offset(&self) -> &'static AtomicU64 {
        &self.header.directory_offset
    }

    /// Reserves whole segments for `len` bytes, without growing the file.
    pub fn reserve_range(&self, len: u64) -> Offset {
        let before =
            self.header.reserved_segment_count.fetch_add(len.div_ceil(SEGMENT_BYTES), Relaxed);
        (self.first_segment + before) * SEGMENT_BYTES
    }

    /// Maps a new segment that only this rank allocates from. Only written pages use memory.
    pub fn allocate_segment(&mut self) -> Result<Offset, TransportError> {
        let start = self.reserve_range(SEGMENT_BYTES);
        let grown = self.file.grow(start + SEGMENT_BYTES);
        let mapped = grown.and_then(|()| self.map_segment((start / SEGMENT_BYTES) as usize));
        mapped.map(|_| start).map_err(|error| make_out_of_memory_error(&error))
    }

    /// The local address of `offset` in a block that this rank has allocated or read.
    #[inline(always)]
    pub fn get_block_address(&self, offset: Offset) -> *mut u8 {
        let start = self.segment_addresses[(offset / SEGMENT_BYTES) as usize];
        start.wrapping_add((offset % SEGMENT_BYTES) as usize)
    }

    /// The local address of `offset`, in any rank's segment. After `None`, [`Self::check_mappings`]
    /// fails.
    #[inline(always)]
    pub fn resolve_offset(&mut self, offset: Offset) -> Option<*mut u8> {
        let segment = (offset / SEGMENT_BYTES) as usize;
        let start = match self.segment_addresses.get(segment) {
            Some(&start) if !start.is_null() => start,
            _ => self.map_peer_segment(segment)?,
        };
        Some(start.wrapping_add((offset % SEGMENT_BYTES) as usize))
    }

    /// # Safety
    /// A writer has created a channel at `offset`.
    pub unsafe fn resolve_channel(&mut self, offset: Offset) -> Option<&'static Channel> {
        // SAFETY: a channel and its mapping last as long as the job.
        Some(unsafe { &*self.resolve_offset(offset)?.cast() })
    }

    pub fn check_mappings(&self) -> Result<(), TransportError> {
        self.mapping_failure.as_ref().map_or(Ok(()), |error| Err(make_out_of_memory_error(error)))
    }

    #[cold]
    fn map_peer_segment(&mut self, segment: usize) -> Option<*mut u8> {
        let mapped = self.map_segment(segment).map_err(|error| {
            self.mapping_failure = Some(error);
            self.mailbox(self.rank).ready_channels.store(Offset::MAX, Relaxed);
        });
        mapped.ok()
    }

    fn map_segment(&mut self, segment: usize) -> io::Result<*mut u8> {
        if self.segment_addresses.len() <= segment {
            self.segment_addresses.resize(segment + 1, std::ptr::null_mut());
        }
        let start =
            self.file.map_permanently(segment as u64 * SEGMENT_BYTES, SEGMENT_BYTES as usize)?;
        self.segment_addresses[segment] = start.as_ptr();
        Ok(start.as_ptr())
    }

    /// Prefaults a block's pages in one system call, where Linux supports it.
    pub fn populate(&mut self, offset: Offset, len: usize) {
        let before = offset as usize % rustix::param::page_size();
        let start = self.get_block_address(offset - before as u64).cast();
        // SAFETY: the range is mapped, and its contents stay as they are.
        let _ = unsafe { madvise(start, before + len, Advice::LinuxPopulateWrite) };
    }

    pub fn discard(&self, offset: Offset, len: usize) {
        self.file.discard(offset, len as u64);
    }
}

fn make_out_of_memory_error(error: &io::Error) -> TransportError {
    let hint = "raise `ulimit -v` or `ulimit -f`, or lower FERRY_EAGER_CAP";
    let message = format_args!("cannot get more shared memory ({error}): {hint}");
    TransportError::new(ErrorKind::ResourceExhausted, message)
}

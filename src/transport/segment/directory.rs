//! The node's table of segments, in which the members of a group agree on one without messages.
//!
//! The first member to look up a key allocates the segment, or records a refusal. So no member
//! waits for another, and a broadcast's root can attach before the others have made the call.

use super::Channel;
use crate::{ErrorKind, Network, Peer, TransportError};
use ferry_sys::mapping::Mapping;
use ferry_sys::shared_file::SharedFile;
use rustix::mm::{Advice, madvise};
use rustix::process::{Resource, getrlimit};
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const ENTRY_COUNT: usize = 4096;
/// On average over a node's ranks.
const MAX_SEGMENTS_PER_RANK: u64 = 16;
/// Under `ulimit -v`, a segment may take this fraction of the address space.
const ADDRESS_SPACE_DIVISOR: u64 = 64;
/// In place of the directory's offset, if the node has none.
const NO_DIRECTORY: u64 = u64::MAX;

/// Once both counts are zero, the entry and its range can be reused.
#[repr(C)]
struct Entry {
    key: AtomicU64,
    /// The members that have yet to look up the key.
    pending_count: AtomicU32,
    /// The members that have yet to detach. Zero for a refusal.
    user_count: AtomicU32,
    offset: AtomicU64,
    /// The size of the range at `offset`: a power of two, or zero.
    capacity: AtomicU64,
}

/// All fields are accessed with `is_locked` held.
#[repr(C)]
pub struct Directory {
    is_locked: AtomicBool,
    /// Set for good when a key finds no free entry. Every unknown key is then refused.
    is_full: AtomicBool,
    used_entry_count: AtomicU32,
    /// The sum of the member counts of the live segments.
    membership_count: AtomicU64,
    entries: [Entry; ENTRY_COUNT],
}

struct LockGuard<'a>(&'a AtomicBool);

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

/// A member's channel, which detaches from its segment on drop.
pub struct Lease {
    channel: Channel,
    mapping: Mapping,
    directory: &'static Directory,
    entry: &'static Entry,
    member_count: u64,
}

impl Deref for Lease {
    type Target = Channel;

    #[inline(always)]
    fn deref(&self) -> &Channel {
        &self.channel
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _guard = self.directory.lock();
        if self.entry.user_count.fetch_sub(1, Relaxed) > 1 {
            return;
        }
        self.directory.membership_count.fetch_sub(self.member_count, Relaxed);
        let (start, len) = (self.mapping.address().cast(), self.mapping.len());
        // SAFETY: the range is this mapping, which no member uses any more.
        if unsafe { madvise(start, len, Advice::LinuxRemove) }.is_err() {
            // A range that is not zeroed cannot be reused.
            self.entry.capacity.store(0, Relaxed);
        }
    }
}

impl Directory {
    /// `file` is the one that `network` uses. `None`, on all ranks alike, if the first rank to ask
    /// cannot create the directory.
    pub fn open(
        network: &Network,
        file: &SharedFile,
    ) -> Result<Option<&'static Self>, TransportError> {
        let (root, len) = (network.get_directory_offset(), size_of::<Self>());
        if root.load(Acquire) == 0 {
            let create = || {
                // Under `ulimit -f`, the file size is reserved for messages and windows.
                file.check_size_limit(u64::MAX)?;
                let offset = network.reserve_node_memory(len as u64);
                file.grow(offset + len as u64).map(|()| offset)
            };
            // If another rank is first, its value applies.
            let _ = root.compare_exchange(0, create().unwrap_or(NO_DIRECTORY), AcqRel, Acquire);
        }
        match root.load(Acquire) {
            NO_DIRECTORY => Ok(None),
            offset => {
                let start = file.map_permanently(offset, len).map_err(make_mapping_error)?;
                // SAFETY: the mapping never ends, and holds zeros or what a directory has stored.
                Ok(Some(unsafe { start.cast().as_ref() }))
            }
        }
    }

    fn lock(&self) -> LockGuard<'_> {
        while self.is_locked.load(Relaxed) || self.is_locked.swap(true, Acquire) {
            std::thread::yield_now();
        }
        LockGuard(&self.is_locked)
    }

    /// Attaches to the segment of `members`, which each call this once with the same `key`. `None`,
    /// on all of them alike, if the node's `rank_count` ranks have too many segments already.
    pub fn attach(
        &'static self,
        (network, file): (&Network, &SharedFile),
        key: u64,
        members: &[Peer],
        own_member: usize,
        rank_count: usize,
    ) -> Result<Option<Lease>, TransportError> {
        let (member_count, len) = (members.len() as u32, Channel::get_segment_bytes(members.len()));
        let guard = self.lock();
        let is_pending = |it: &&Entry| it.key.load(Relaxed) == key && it.is_pending();
        let entry = self.get_used_entries().iter().find(is_pending).or_else(|| {
            let has_capacity = self.membership_count.load(Relaxed) + u64::from(member_count)
                <= MAX_SEGMENTS_PER_RANK * rank_count as u64;
            let limit = getrlimit(Resource::As).current.unwrap_or(u64::MAX);
            let is_allowed = has_capacity && len as u64 <= limit / ADDRESS_SPACE_DIVISOR;
            let entry = self.claim_entry(is_allowed.then_some(len.next_power_of_two() as u64))?;
            entry.key.store(key, Relaxed);
            entry.pending_count.store(member_count, Relaxed);
            if is_allowed && entry.reserve_range(network, file, len) {
                entry.user_count.store(member_count, Relaxed);
                self.membership_count.fetch_add(member_count.into(), Relaxed);
            }
            Some(entry)
        });
        let Some(entry) = entry else { return Ok(None) };
        entry.pending_count.fetch_sub(1, Relaxed);
        if entry.user_count.load(Relaxed) == 0 {
            return Ok(None);
        }
        let offset = entry.offset.load(Relaxed);
        drop(guard);
        let mapping = file.map_owned(offset, len, 1).map_err(make_mapping_error)?;
        // SAFETY: the advice only keeps the mapping out of core dumps, which would fill it.
        let _ = unsafe { madvise(mapping.address().cast(), len, Advice::LinuxDontDump) };
        let doorbells = members.iter().map(|&peer| network.get_peer_doorbell(peer)).collect();
        // SAFETY: the range is new or has been zeroed, and the lease keeps it mapped.
        let channel = unsafe { Channel::new(mapping.address(), own_member, doorbells) };
        let member_count = member_count.into();
        Ok(Some(Lease { channel, mapping, directory: self, entry, member_count }))
    }

    fn get_used_entries(&self) -> &[Entry] {
        &self.entries[..self.used_entry_count.load(Relaxed) as usize]
    }

    /// A free entry that has no range, or one of `capacity` bytes.
    fn claim_entry(&self, capacity: Option<u64>) -> Option<&Entry> {
        if self.is_full.load(Relaxed) {
            return None;
        }
        let find_free = |capacity| {
            self.get_used_entries().iter().find(|entry| {
                let is_free = !entry.is_pending() && entry.user_count.load(Relaxed) == 0;
                is_free && entry.capacity.load(Relaxed) == capacity
            })
        };
        capacity.and_then(find_free).or_else(|| find_free(0)).or_else(|| {
            let entry = self.entries.get(self.get_used_entries().len());
            self.is_full.store(entry.is_none(), Relaxed);
            self.used_entry_count.fetch_add(entry.is_some().into(), Relaxed);
            entry
        })
    }
}

impl Entry {
    fn is_pending(&self) -> bool {
        self.pending_count.load(Relaxed) > 0
    }

    /// Returns whether the file now has `len` bytes at this entry's offset.
    fn reserve_range(&self, network: &Network, file: &SharedFile, len: usize) -> bool {
        if self.capacity.load(Relaxed) == 0 {
            let capacity = len.next_power_of_two() as u64;
            self.offset.store(network.reserve_node_memory(capacity), Relaxed);
            self.capacity.store(capacity, Relaxed);
        }
        file.grow(self.offset.load(Relaxed) + len as u64).is_ok()
    }
}

fn make_mapping_error(error: std::io::Error) -> TransportError {
    let message = format_args!("cannot map shared memory ({error}): raise `ulimit -v`");
    TransportError::new(ErrorKind::ResourceExhausted, message)
}

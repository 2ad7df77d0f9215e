//! Finding a target's own stores to bytes that another rank accesses concurrently.
//!
//! Stores are seen only by their effect: a byte changes during an interval, to a value that no
//! one-sided write explains.

use super::access::{Access, Epoch};
use crate::Mpi;
use crate::check::{CallOrigin, Kind};
use crate::window::Window;
use ferry_sys::memory_bounds;
use std::ops::Range;

const LOCAL_STORE: Kind = Kind::error(
    "rma-local-store",
    "a rank stores to bytes of its window that another rank accesses concurrently",
);

/// Only this much of a window is watched, since it is copied at each collective.
pub const MAX_WATCHED_BYTES: usize = 64 * 1024;
/// The changes that are kept for one interval, and for all until the next fence.
const MAX_INTERVAL_CHANGE_COUNT: usize = 1024;
const MAX_CHANGE_COUNT: usize = 16 * MAX_INTERVAL_CHANGE_COUNT;

struct Change {
    offset: usize,
    value: u8,
    interval: u64,
    /// The call that ended the interval.
    end_call: CallOrigin,
    is_explained: bool,
}

#[derive(Default)]
pub struct StoreMonitor {
    /// Empty if the memory is not watched.
    pub addresses: Range<usize>,
    /// The memory at the start of the interval, and the process's release count then.
    snapshot: Option<(Vec<u8>, u64)>,
    changes: Vec<Change>,
}

impl StoreMonitor {
    /// `None` if the CPU cannot read it, as for device memory.
    fn read_memory(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.addresses.len().min(MAX_WATCHED_BYTES)];
        let is_read =
            !bytes.is_empty() && memory_bounds::read_own_memory(self.addresses.start, &mut bytes);
        is_read.then_some(bytes)
    }

    pub fn begin_interval(&mut self, release_count: u64) {
        self.snapshot = self.read_memory().map(|bytes| (bytes, release_count));
    }

    /// After a release, any store may precede the other ranks' accesses.
    pub fn end_interval(&mut self, interval: u64, release_count: u64, end_call: &CallOrigin) {
        let snapshot = self.snapshot.take().filter(|snapshot| snapshot.1 == release_count);
        let Some(((old, _), new)) = snapshot.and_then(|it| Some((it, self.read_memory()?))) else {
            return;
        };
        if old == new {
            return;
        }
        let excess = self.changes.len().saturating_sub(MAX_CHANGE_COUNT);
        self.changes.drain(..excess);
        let changed = (0..new.len()).filter(|&offset| old[offset] != new[offset]);
        self.changes.extend(changed.take(MAX_INTERVAL_CHANGE_COUNT).map(|offset| {
            let end_call = end_call.clone();
            Change { offset, value: new[offset], interval, end_call, is_explained: false }
        }));
    }

    /// `accesses` are all those since the last fence, apart from writes within `unlisted_writes`.
    pub fn report_stores(
        &mut self,
        mpi: &Mpi,
        window: &Window,
        accesses: &[Access],
        unlisted_writes: &[Range<usize>],
    ) {
        let mut changes = std::mem::take(&mut self.changes);
        changes.retain(|it| !unlisted_writes.iter().any(|bytes| bytes.contains(&it.offset)));
        changes.sort_by_key(|change| change.offset);
        let find_indices = |changes: &[Change], bytes: &Range<usize>| {
            let count_below = |end| changes.partition_point(|change| change.offset < end);
            count_below(bytes.start)..count_below(bytes.end)
        };
        for run in accesses.iter().filter(|it| it.effect.is_write()).flat_map(|it| &it.runs) {
            let indices = find_indices(&changes, &run.bytes);
            for change in &mut changes[indices] {
                let written = run.data_prefix.get(change.offset - run.bytes.start);
                change.is_explained |= written.is_none_or(|&value| value == change.value);
            }
        }
        changes.retain(|change| !change.is_explained);
        let is_unordered = |access: &&Access| {
            access.origin.rank != mpi.own_process()
                && matches!(access.epoch, Epoch::Fence | Epoch::SharedLock)
        };
        for access in accesses.iter().filter(is_unordered) {
            let is_concurrent = |it: &&Change| {
                access.start.interval <= it.interval && !access.may_end_before(it.interval)
            };
            let found = access.runs.iter().find_map(|run| {
                Some((run, changes[find_indices(&changes, &run.bytes)].iter().find(is_concurrent)?))
            });
            let Some((run, change)) = found else { continue };
            let target = window.get_comm().rank();
            let remote = format!("{} in {window}", access.describe(&run.bytes, target));
            let local = format!("follows the rank's own store to byte {}", change.offset);
            LOCAL_STORE
                .report(mpi, [access.origin.describe(remote), change.end_call.describe(local)]);
        }
    }
}

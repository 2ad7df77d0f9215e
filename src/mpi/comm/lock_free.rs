//! The rank and size of each communicator, readable without the process lock.

use super::Comm;
use crate::Handle;
use crate::handle::MAX_HANDLE_COUNT;
use crate::snapshot::is_running;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each communicator's size and rank, or zero. Segment `n` holds the handles from 2^n on.
static COMM_SEGMENTS: [OnceLock<Box<[AtomicU64]>>; MAX_HANDLE_COUNT.ilog2() as usize] =
    [const { OnceLock::new() }; _];

pub(super) fn set_comm(handle: Handle<Comm>, comm: Option<&Comm>) {
    let level = handle.index().ilog2();
    let allocate = || (0..1 << level).map(|_| AtomicU64::new(0)).collect();
    let segment = COMM_SEGMENTS[level as usize].get_or_init(allocate);
    let entry = comm.map_or(0, |comm| (comm.size() as u64) << 32 | comm.rank() as u64);
    segment[handle.index() - (1 << level)].store(entry, Relaxed);
}

/// `None` unless MPI is running and `handle` is a live communicator.
#[inline(always)]
fn get_rank_and_size(handle: Handle<Comm>) -> Option<(i32, i32)> {
    let level = handle.index().checked_ilog2()?;
    let segment = COMM_SEGMENTS.get(level as usize)?.get()?;
    let entry = segment.get(handle.index() - (1 << level))?.load(Relaxed);
    (entry != 0 && is_running()).then_some((entry as i32, (entry >> 32) as i32))
}

#[inline(always)]
pub fn find_rank(handle: Handle<Comm>) -> Option<i32> {
    Some(get_rank_and_size(handle)?.0)
}

#[inline(always)]
pub fn find_size(handle: Handle<Comm>) -> Option<i32> {
    Some(get_rank_and_size(handle)?.1)
}

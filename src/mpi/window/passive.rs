//! Passive-target synchronisation: locks and flushes.

use super::epoch::{AccessEpoch, Assertion, Assertions, LockState};
use super::{LockType, Window, client, remote_lock};
use crate::{Mpi, Result, progress};
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

/// Where operations are to be complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    AtOrigin,
    AtTarget,
    /// At the target, by the time that its own `MPI_Win_fence` returns.
    ByFence,
}

pub fn lock(
    mpi: &'static Mpi,
    lock_type: LockType,
    rank: i32,
    assertions: Assertions,
    window: &Rc<Window>,
) -> Result<()> {
    assertions.require_subset(&[Assertion::NoCheck])?;
    let Some(rank) = window.validate_rank(rank, "rank")? else { return Ok(()) };
    let epochs = &window.epochs;
    if epochs.access.get() != AccessEpoch::Locks {
        window.require_no_access_epoch()?;
    } else if window.segments[rank].lock_state.get() != LockState::None {
        return Err(
            window.make_sync_error(format_args!("this process has locked rank {rank} already"))
        );
    }
    epochs.access.set(AccessEpoch::Locks);
    epochs.lock_count.update(|lock_count| lock_count + 1);
    acquire_lock(mpi, window, rank, lock_type, assertions)
}

/// Acquires locks in shared memory in rank order, so that two such calls cannot deadlock. Of any
/// others it acquires only this rank's, which loads and stores need, and so contacts no other rank.
pub fn lock_all(mpi: &'static Mpi, assertions: Assertions, window: &Rc<Window>) -> Result<()> {
    assertions.require_subset(&[Assertion::NoCheck])?;
    window.require_no_access_epoch()?;
    window.epochs.access.set(AccessEpoch::LockAll);
    if window.shared_locks.is_none() && !assertions.contains(Assertion::NoCheck) {
        window.segments.iter().for_each(|segment| segment.lock_state.set(LockState::Deferred));
        return acquire_lock(mpi, window, window.comm.rank(), LockType::Shared, assertions);
    }
    (0..window.segments.len())
        .try_for_each(|rank| acquire_lock(mpi, window, rank, LockType::Shared, assertions))
}

fn acquire_lock(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: usize,
    lock_type: LockType,
    assertions: Assertions,
) -> Result<()> {
    let lock_state = &window.segments[rank].lock_state;
    if assertions.contains(Assertion::NoCheck) {
        lock_state.set(LockState::Granted);
        return Ok(());
    }
    lock_state.set(LockState::InTransition);
    lock_state.set(match &window.shared_locks {
        Some(shared_locks) => {
            shared_locks.lock(mpi, window, rank, lock_type);
            LockState::Locked(lock_type)
        }
        None => remote_lock::lock(mpi, window, rank, lock_type, false)?,
    });
    Ok(())
}

pub fn unlock(mpi: &'static Mpi, rank: i32, window: &Rc<Window>) -> Result<()> {
    let Some(rank) = window.validate_rank(rank, "rank")? else { return Ok(()) };
    let epochs = &window.epochs;
    if epochs.access.get() != AccessEpoch::Locks
        || !window.segments[rank].lock_state.get().allows_access()
    {
        return Err(window.make_no_epoch_error(&format!("lock on rank {rank}")));
    }
    let lock_state = window.segments[rank].lock_state.replace(LockState::InTransition);
    let completion_result = window.complete_operations(mpi, Some(rank), Flush::AtTarget);
    let release_result = release_locks(mpi, window, std::iter::once((rank, lock_state)));
    epochs.lock_count.update(|lock_count| lock_count - 1);
    if epochs.lock_count.get() == 0 {
        epochs.access.set(AccessEpoch::None);
    }
    completion_result.and(release_result)
}

pub fn unlock_all(mpi: &'static Mpi, window: &Rc<Window>) -> Result<()> {
    if window.epochs.access.get() != AccessEpoch::LockAll {
        return Err(window.make_no_epoch_error("lock_all"));
    }
    let locks = window.segments.iter().map(|segment| segment.lock_state.get()).enumerate();
    let result = window.complete_operations(mpi, None, Flush::AtTarget);
    let result = result.and(release_locks(mpi, window, locks));
    window.epochs.access.set(AccessEpoch::None);
    result
}

#[inline(always)]
fn release_locks(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    locks: impl Iterator<Item = (usize, LockState)>,
) -> Result<()> {
    let locks = locks.inspect(|&(rank, _)| window.segments[rank].lock_state.set(LockState::None));
    let Some(shared_locks) = &window.shared_locks else {
        return remote_lock::unlock(mpi, window, locks);
    };
    for (rank, lock_state) in locks {
        if let LockState::Locked(lock_type) = lock_state {
            shared_locks.unlock(mpi, window, rank, lock_type);
        }
    }
    Ok(())
}

#[inline(always)]
pub fn flush(mpi: &'static Mpi, rank: i32, window: &Rc<Window>, flush: Flush) -> Result<()> {
    let Some(rank) = window.validate_rank(rank, "rank")? else { return Ok(()) };
    let is_locked =
        window.is_passive_epoch() && window.segments[rank].lock_state.get().allows_access();
    if !is_locked && window.epochs.access.get() != AccessEpoch::LockAll {
        return Err(make_not_locked_error(window, rank));
    }
    window.complete_operations(mpi, Some(rank), flush)
}

/// Fast path: all segments are mapped, and no yield is due.
#[inline(always)]
pub fn try_flush_fast(rank: i32, window: &Window, flush: Flush) -> Option<()> {
    let allows_access = window.segments.get(rank as usize)?.lock_state.get().allows_access()
        && window.is_passive_epoch();
    let poll_count = window.epochs.poll_count.get().wrapping_add(1);
    if !allows_access || window.client.is_some() || poll_count.is_multiple_of(POLLS_PER_YIELD) {
        return None;
    }
    window.epochs.poll_count.set(poll_count);
    flush.order_stores();
    Some(())
}

impl Flush {
    #[inline(always)]
    fn order_stores(self) {
        if self == Self::AtTarget {
            fence(Ordering::SeqCst);
        }
    }
}

const POLLS_PER_YIELD: u8 = 128;

#[cold]
fn make_not_locked_error(window: &Window, rank: usize) -> crate::Error {
    window.make_no_epoch_error(&format!("lock on rank {rank}, or from MPI_Win_lock_all"))
}

#[inline(always)]
pub fn flush_all(mpi: &'static Mpi, window: &Rc<Window>, flush: Flush) -> Result<()> {
    if !window.is_passive_epoch() {
        return Err(window.make_no_epoch_error("lock or MPI_Win_lock_all"));
    }
    window.complete_operations(mpi, None, flush)
}

#[inline(always)]
pub fn sync(mpi: &Mpi, window: &Rc<Window>) -> Result<()> {
    fence(Ordering::SeqCst);
    if window.client.is_some() {
        progress::drain_progress(mpi);
    }
    window.count_poll(mpi);
    Ok(())
}

impl Window {
    #[inline(always)]
    pub(super) fn is_passive_epoch(&self) -> bool {
        matches!(self.epochs.access.get(), AccessEpoch::Locks | AccessEpoch::LockAll)
    }

    /// Completes the issued operations on `rank`, or on all ranks for `None`.
    #[inline(always)]
    pub(super) fn complete_operations(
        self: &Rc<Self>,
        mpi: &'static Mpi,
        rank: Option<usize>,
        flush: Flush,
    ) -> Result<()> {
        self.count_poll(mpi);
        let result = match self.client {
            Some(_) => client::complete_operations(mpi, self, rank, flush),
            None => Ok(()),
        };
        flush.order_stores();
        result
    }

    /// An application that polls a window must still make progress for its peers and yield the CPU.
    #[inline(always)]
    fn count_poll(&self, mpi: &Mpi) {
        self.epochs.poll_count.update(|poll_count| poll_count.wrapping_add(1));
        if self.epochs.poll_count.get().is_multiple_of(POLLS_PER_YIELD) {
            progress_and_yield(mpi);
        }
    }
}

#[cold]
fn progress_and_yield(mpi: &Mpi) {
    progress::drain_progress(mpi);
    progress::yield_if_oversubscribed(mpi);
}

//! The origin's side of the locks of a window whose ranks share no memory. `window_lock.rs` of the
//! protocol crate has the algorithm.

use super::epoch::LockState;
use super::message::{RmaRequest, Tag};
use super::method_counts::{Method, MethodCounts};
use super::{Window, client};
use crate::progress::Awaited;
use crate::{Mpi, Result, progress, request};
use ferry_memory::Buffer;
use ferry_protocol::{LockRequest, LockType, LockUpdate};
use smallvec::SmallVec;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// The first attempt may overtake this origin's last release by message.
const RDMA_ATTEMPT_COUNT: usize = 2;

/// How long a lock of `MPI_Win_lock_all` waits in FIFO order. Those are acquired in any order, so
/// two holders could otherwise wait forever behind exclusive requests that wait for each other's.
const EXPEDITE_DELAY: Duration = Duration::from_millis(5);

fn send_request(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: usize,
    request: LockRequest,
) -> Result<()> {
    client::send_control_request(mpi, window, rank, RmaRequest::Lock(request))
}

/// `None` if RDMA cannot access the lock of `rank`.
fn start_update(
    mpi: &Mpi,
    window: &Window,
    rank: usize,
    lock_type: LockType,
    is_decrement: bool,
) -> Option<LockUpdate> {
    let words = window.find_rdma_lock(mpi, rank)?;
    // SAFETY: the words are exposed until the window is freed, and both ends have atomics.
    Some(unsafe { mpi.engine().start_lock_update(words, lock_type, is_decrement) })
}

fn finish_update(mpi: &Mpi, update: LockUpdate) -> LockUpdate {
    for transfer in update.transfers {
        request::block_on(mpi, request::finish_transfer(mpi, transfer));
    }
    update
}

/// After false, the caller sends a request, which also makes the owner notice the decrement.
fn try_lock_by_rdma(mpi: &Mpi, window: &Window, rank: usize, lock_type: LockType) -> bool {
    let is_uncontended = |is_decrement| {
        start_update(mpi, window, rank, lock_type, is_decrement)
            .is_some_and(|update| finish_update(mpi, update).is_uncontended())
    };
    for _ in 0..RDMA_ATTEMPT_COUNT {
        if is_uncontended(false) {
            return true;
        }
        if !is_uncontended(true) {
            break;
        }
    }
    false
}

/// Returns the new state. `is_deferred` is for a lock of `MPI_Win_lock_all` on another rank.
pub fn lock(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: usize,
    lock_type: LockType,
    is_deferred: bool,
) -> Result<LockState> {
    if try_lock_by_rdma(mpi, window, rank, lock_type) {
        MethodCounts::count_lock(mpi, Method::Rdma);
        return Ok(LockState::LockedByRdma(lock_type));
    }
    if window.get_registration().is_some() && rank != window.comm.rank() {
        MethodCounts::count_lock(mpi, Method::Messages);
    }
    send_request(mpi, window, rank, LockRequest::Acquire(lock_type))?;
    let granted = window.receive(mpi, rank, Tag::Granted, Buffer::EMPTY);
    let is_granted = || mpi.engine().transfers.is_done(granted);
    if is_deferred {
        let start = Instant::now();
        let is_done = || is_granted() || start.elapsed() > EXPEDITE_DELAY;
        window.wait_for_server(mpi, rank, || Awaited::Unknown, is_done);
        if !is_granted() {
            send_request(mpi, window, rank, LockRequest::Expedite)?;
        }
    }
    let describe_wait = || window.describe_lock_wait(rank, lock_type, None);
    window.wait_for_server(mpi, rank, describe_wait, is_granted);
    mpi.engine().transfers.finish(granted);
    Ok(LockState::Locked(lock_type))
}

/// Releases the lock of each rank that has the given state, all at once.
pub fn unlock(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    locks: impl Iterator<Item = (usize, LockState)>,
) -> Result<()> {
    let (mut updates, mut result) = (SmallVec::<_, 1>::new(), Ok(()));
    for (rank, lock_state) in locks {
        match lock_state {
            LockState::LockedByRdma(lock_type) => updates
                .extend(start_update(mpi, window, rank, lock_type, true).map(|it| (rank, it))),
            LockState::Locked(_) => {
                result = result.and(send_request(mpi, window, rank, LockRequest::Release));
                // RDMA can take this rank's lock only once its own server has released it.
                if rank == window.comm.rank() {
                    progress::drain_progress(mpi);
                }
            }
            _ => {}
        }
    }
    for (rank, update) in updates {
        if finish_update(mpi, update).is_queue_blocked() {
            result = result.and(send_request(mpi, window, rank, LockRequest::Recheck));
        }
    }
    result
}

/// Acquires the lock of `rank` that `MPI_Win_lock_all` has deferred, or waits for the thread that does.
#[cold]
pub fn acquire_deferred(mpi: &'static Mpi, window: &Rc<Window>, rank: usize) -> Result<()> {
    let lock_state = &window.segments[rank].lock_state;
    let describe_wait = || vec![window.describe_lock_wait(rank, LockType::Shared, None)];
    progress::wait_on(mpi, &describe_wait, || lock_state.get() != LockState::InTransition);
    if lock_state.get() != LockState::Deferred {
        return Ok(());
    }
    lock_state.set(LockState::InTransition);
    let result = lock(mpi, window, rank, LockType::Shared, true);
    lock_state.set(*result.as_ref().unwrap_or(&LockState::Deferred));
    mpi.wake_threads();
    result.map(drop)
}

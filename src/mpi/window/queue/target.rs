//! The target side of the queues: executes the entries that other ranks have posted.

use super::Queues;
use super::layout::{Action, Command, Entry};
use crate::Mpi;
use crate::process::define_global;
use crate::progress::{self, Poller};
use crate::window::Flavor;
use crate::window::Window;
use crate::window::update::Update;
use ferry_memory::{Buffer, Span, cuda};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// The windows that have queues. The one that last had work is first.
struct PolledWindows {
    windows: RefCell<Vec<Rc<Window>>>,
    cursor: Cell<usize>,
}

define_global!(
    PolledWindows = PolledWindows { windows: RefCell::new(Vec::new()), cursor: Cell::new(0) }
);

pub fn register_window(mpi: &Mpi, window: &Rc<Window>) {
    PolledWindows::get_global(mpi).windows.borrow_mut().push(window.clone());
    progress::set_idle_hook(mpi, Some(poll_windows));
}

pub fn unregister_window(mpi: &Mpi, window: &Rc<Window>) {
    let mut windows = PolledWindows::get_global(mpi).windows.borrow_mut();
    windows.retain(|other| !Rc::ptr_eq(other, window));
    if windows.is_empty() {
        progress::set_idle_hook(mpi, None);
    }
}

/// An application thread polls the first window and one other, so idle windows do not slow it.
pub(super) fn poll_windows(mpi: &Mpi, poller: Poller) -> bool {
    let polled = PolledWindows::get_global(mpi);
    let mut windows = polled.windows.borrow_mut();
    if poller == Poller::ProgressThread {
        return windows.iter().filter(|window| window.execute_queued_operations()).count() > 0;
    }
    let is_active = windows.first().is_some_and(|window| window.poll_queues(mpi));
    if windows.len() < 2 {
        return is_active;
    }
    let index = Some(polled.cursor.get() + 1).filter(|&index| index < windows.len()).unwrap_or(1);
    polled.cursor.set(index);
    let is_other_active = windows[index].poll_queues(mpi);
    if is_other_active && !is_active {
        windows.swap(0, index);
    }
    is_active || is_other_active
}

impl Queues {
    #[inline(always)]
    fn for_each_origin(&self, mut visit: impl FnMut(usize)) {
        let words = &self.local_inbox().origin_mask[..self.block.rank_count().div_ceil(64)];
        for (index, word) in words.iter().enumerate() {
            let mut mask = word.load(Relaxed);
            while mask != 0 {
                visit(index * 64 + mask.trailing_zeros() as usize);
                mask &= mask - 1;
            }
        }
    }
}

impl Window {
    /// Returns whether there was work, or an origin that timed out and will soon post more.
    #[inline(always)]
    fn poll_queues(&self, mpi: &Mpi) -> bool {
        let Some(queues) = self.get_queues() else { return false };
        let is_polling = &queues.local_inbox().is_polling;
        let resumes_polling = !is_polling.load(Relaxed) && !progress::is_oversubscribed(mpi);
        if resumes_polling {
            is_polling.store(true, Relaxed);
        }
        self.execute_rings::<false>(queues) || resumes_polling
    }

    /// Executes all entries of this fence epoch that were posted before the call. Returns whether
    /// it executed any.
    pub(in crate::window) fn execute_queued_operations(&self) -> bool {
        self.get_queues().is_some_and(|queues| self.execute_rings::<true>(queues))
    }

    /// Completes a fence after its barrier.
    #[inline]
    pub(in crate::window) fn execute_deferred_writes(&self) {
        let Some(queues) = self.get_queues().filter(|queues| queues.defers_writes) else { return };
        self.execute_rings::<true>(queues);
        let fence_count = queues.origin_state.fence_count.get().wrapping_add(1);
        queues.origin_state.fence_count.set(fence_count);
        queues.local_inbox().fence_count.0.store(fence_count, Release);
    }

    /// Unless `WAITS_FOR_LOCK`, skips a ring that its origin is executing.
    #[inline(always)]
    fn execute_rings<const WAITS_FOR_LOCK: bool>(&self, queues: &Queues) -> bool {
        let mut has_executed = false;
        queues.for_each_origin(|origin| {
            let ring = queues.block.ring(origin, queues.own_rank);
            // An origin that executes a run marks its last entry first, so `head` may be stale.
            if WAITS_FOR_LOCK {
                ring.lock.lock();
            } else if !ring.is_posted(ring.head.load(Relaxed)) || !ring.lock.try_lock() {
                return;
            }
            has_executed |= self.execute_locked_ring(queues, origin);
        });
        has_executed
    }

    #[inline(never)]
    fn execute_locked_ring(&self, queues: &Queues, origin: usize) -> bool {
        queues.block.ring(origin, queues.own_rank).execute_and_unlock(|entry, command| {
            let is_current = command.fence_count == queues.origin_state.fence_count.get();
            if is_current {
                self.execute_command(queues, origin, entry, command);
            }
            is_current
        })
    }

    #[inline(always)]
    fn execute_command(&self, queues: &Queues, origin: usize, entry: &Entry, command: &Command) {
        let addresses = command.address..command.address + usize::from(command.len);
        if !self.is_exposed(&addresses, true) {
            return entry.is_rejected.store(true, Relaxed);
        }
        // Of the windows with queues, only a dynamic one may have GPU memory.
        if self.flavor == Flavor::Dynamic
            && cuda::find_device(addresses.start as *const u8).is_some()
        {
            // SAFETY: the ring's lock is held, and the addresses are attached.
            return unsafe {
                execute_on_device(queues.block.get_data(origin, entry, command), command)
            };
        }
        // SAFETY: the ring's lock is held. The origin, or else `is_exposed`, checked that the
        // addresses are in this rank's segment.
        let ([operand, result], target) = unsafe {
            let target = Span::new(addresses.start as *mut u8, addresses.len());
            (queues.block.get_data(origin, entry, command), target)
        };
        match (command.action.to_atomic_operation(result), command.action) {
            // SAFETY: both spans have the operation's length.
            (None, Action::Put) => unsafe { operand.copy_to(target.address()) },
            // SAFETY: as above.
            (None, _) => unsafe { target.copy_to(result.address()) },
            (Some(operation), _) => {
                let apply =
                    || self.apply_atomically(queues.own_rank, operation, [target, operand, result]);
                command.float_mode.run(apply).expect("the origin has checked the operation");
            }
        }
    }
}

/// Only this rank accesses its GPU memory, under the process lock, so the update is atomic.
///
/// # Safety
/// The target of `command` is valid.
#[cold]
unsafe fn execute_on_device([operand, result]: [Span; 2], command: &Command) {
    let address = command.address as *mut u8;
    // SAFETY: guaranteed by the caller.
    let target = unsafe { Buffer::in_any_memory(address, command.len.into(), None, address) };
    match (command.action.to_atomic_operation(result), command.action) {
        (None, Action::Put) => target.fill_from(&operand.into()),
        (None, _) => Buffer::from(result).fill_from(&target),
        (Some(operation), _) => {
            let update = Update::new(operation).expect("the origin has checked the operation");
            command.float_mode.run(|| update.apply(&target, &operand.into(), &result.into()));
        }
    }
}

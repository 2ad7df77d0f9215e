//! The shared-memory locks and signals of a window whose ranks are all on one node.

use super::atomicity::AtomicitySlot;
use super::signals::{SIGNAL_KIND_COUNT, Signal};
use super::{LockType, Window};
use crate::Mpi;
use crate::node_memory::SharedBlock;
use crate::progress::Awaited;
use crate::request::{self, Flag};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// One rank's locks. All-zero bytes are a valid initial state.
#[repr(C)]
pub struct LockSlot {
    lock: TicketLock,
    pub atomicity: AtomicitySlot,
}

/// A FIFO ticket lock. Both counters count exclusive locks in their low 32 bits and shared locks in
/// their high 32 bits.
#[repr(C, align(128))]
struct TicketLock {
    requests: AtomicU64,
    releases: AtomicU64,
    /// The rank that acquired it last, for deadlock reports.
    last_holder: AtomicU32,
    /// Threads that wait for this lock.
    waiter_count: AtomicU32,
    /// Threads of this rank that wait for any of the window's locks.
    local_waiter_count: AtomicU32,
}

impl TicketLock {
    #[inline(always)]
    fn is_served(&self, ticket: u64, lock_type: LockType) -> bool {
        match (self.releases.load(SeqCst), lock_type) {
            (releases, LockType::Exclusive) => releases == ticket,
            (releases, LockType::Shared) => releases as u32 == ticket as u32,
        }
    }
}

/// Set when the lock of `rank` serves `ticket`.
struct LockGrant {
    window: Rc<Window>,
    rank: usize,
    ticket: u64,
    lock_type: LockType,
}

impl LockGrant {
    fn get_lock(&self) -> &TicketLock {
        let shared_locks = self.window.shared_locks.as_ref().expect("the window has shared locks");
        &shared_locks.slots()[self.rank].lock
    }
}

impl Flag for LockGrant {
    fn is_set(&self) -> bool {
        self.get_lock().is_served(self.ticket, self.lock_type)
    }

    fn describe_wait(&self, _: &Mpi) -> Awaited {
        let holder = self.get_lock().last_holder.load(Relaxed);
        self.window.describe_lock_wait(self.rank, self.lock_type, Some(holder))
    }
}

pub struct SharedLocks {
    slots: *const [LockSlot],
    local_slot: *const LockSlot,
    /// A row for each destination, in cache lines of its own.
    signal_counts: *const [AtomicU8],
    _memory: SharedBlock,
}

#[inline(always)]
fn compute_signal_row_len(rank_count: usize) -> usize {
    (rank_count * SIGNAL_KIND_COUNT).next_multiple_of(align_of::<LockSlot>())
}

impl SharedLocks {
    pub fn compute_len(rank_count: usize) -> usize {
        rank_count * (size_of::<LockSlot>() + compute_signal_row_len(rank_count))
    }

    /// `memory` starts with [`Self::compute_len`] zero bytes.
    pub fn new(memory: SharedBlock, rank_count: usize, own_rank: usize) -> Self {
        assert!(own_rank < rank_count && memory.mapping.len() >= Self::compute_len(rank_count));
        let slots: *const [LockSlot] =
            std::ptr::slice_from_raw_parts(memory.mapping.address().cast(), rank_count);
        let local_slot = slots.cast::<LockSlot>().wrapping_add(own_rank);
        let signal_counts = std::ptr::slice_from_raw_parts(
            slots.cast::<LockSlot>().wrapping_add(rank_count).cast(),
            rank_count * compute_signal_row_len(rank_count),
        );
        Self { slots, local_slot, signal_counts, _memory: memory }
    }

    #[inline(always)]
    pub fn slots(&self) -> &[LockSlot] {
        // SAFETY: `_memory` keeps them mapped, and any bits are valid atomics.
        unsafe { &*self.slots }
    }

    #[inline(always)]
    pub fn local_slot(&self) -> &LockSlot {
        // SAFETY: it is one of the slots.
        unsafe { &*self.local_slot }
    }

    #[inline(always)]
    pub fn get_signal_count(&self, source: usize, destination: usize, signal: Signal) -> &AtomicU8 {
        let row_start = destination * compute_signal_row_len(self.slots.len());
        // SAFETY: `_memory` keeps them mapped, and any bits are valid atomics.
        &(unsafe { &*self.signal_counts })[row_start + source * SIGNAL_KIND_COUNT + signal as usize]
    }

    pub fn lock(&self, mpi: &Mpi, window: &Rc<Window>, rank: usize, lock_type: LockType) {
        let (lock, own_rank) = (&self.slots()[rank].lock, window.comm.rank());
        let ticket = lock.requests.fetch_add(lock_type.get_increment(), SeqCst);
        if !lock.is_served(ticket, lock_type) {
            let counters = [&lock.waiter_count, &self.local_slot().lock.local_waiter_count];
            for counter in counters {
                counter.fetch_add(1, SeqCst);
            }
            let flag = LockGrant { window: window.clone(), rank, ticket, lock_type };
            request::block_on(mpi, request::wait_for_flag(mpi, flag));
            for counter in counters {
                counter.fetch_sub(1, Relaxed);
            }
        }
        lock.last_holder.store(own_rank as u32, Relaxed);
    }

    pub fn unlock(&self, mpi: &Mpi, window: &Window, rank: usize, lock_type: LockType) {
        let lock = &self.slots()[rank].lock;
        lock.releases.fetch_add(lock_type.get_increment(), SeqCst);
        if lock.waiter_count.load(SeqCst) == 0 {
            return;
        }
        for (waiting_rank, slot) in self.slots().iter().enumerate() {
            if slot.lock.local_waiter_count.load(SeqCst) != 0 {
                mpi.engine().transport.wake_peer(window.comm.peer(waiting_rank));
            }
        }
    }
}

//! The lock of a window's segment, for ranks that share no memory.
//!
//! An origin takes a free lock by RDMA alone. Any other request goes to a [`LockQueue`] at the
//! owner. An adapter's atomics do not exclude the CPU's, so each side has a word that only it
//! writes, and reads the other's after each write, as in Dekker's algorithm: of two conflicting
//! requests, at least one sees the other.

use super::{Engine, RdmaTarget, TransferId};
use ferry_memory::Scratch;
use ferry_transport::{ATOMIC_WORD_BYTES, RdmaOperation, Router};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockType {
    Exclusive,
    Shared,
}

impl LockType {
    /// For a counter with exclusive locks in its low 32 bits and shared locks in its high 32 bits.
    #[inline(always)]
    pub fn get_increment(self) -> u64 {
        match self {
            Self::Exclusive => 1,
            Self::Shared => 1 << 32,
        }
    }

    fn conflicts_with(self, holder_counts: u64) -> bool {
        match self {
            Self::Exclusive => holder_counts != 0,
            Self::Shared => holder_counts as u32 != 0,
        }
    }
}

/// The values of [`LockWords::queue_state`].
const FREE: u64 = 0;
const SHARED: u64 = 1;
/// The queue has an exclusive holder, or a waiter.
const BLOCKED: u64 = 2;

/// The exposed part of a lock. All-zero bytes are a valid initial state.
#[derive(Default)]
#[repr(C)]
pub struct LockWords {
    /// The origins that hold the lock by RDMA, or are trying to. Only the adapter writes it.
    holder_counts: AtomicU64,
    /// Only the owner's CPU writes it.
    queue_state: AtomicU64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum LockRequest {
    Acquire(LockType),
    /// Moves the origin's waiting request to the front of the queue.
    Expedite,
    Release,
    /// Follows a release by RDMA that has found the queue blocked.
    Recheck,
}

/// The owner's side. It grants requests in FIFO order.
#[derive(Default)]
pub struct LockQueue {
    /// The counts of the requests that it has granted: see [`LockType::get_increment`].
    holder_counts: u64,
    waiters: VecDeque<(usize, LockType)>,
}

impl LockQueue {
    /// Passes each origin that now holds the lock to `grant`.
    pub fn handle_request(
        &mut self,
        origin: usize,
        request: LockRequest,
        words: &LockWords,
        grant: impl FnMut(usize),
    ) {
        match request {
            LockRequest::Acquire(lock_type) => self.waiters.push_back((origin, lock_type)),
            LockRequest::Expedite => {
                let index = self.waiters.iter().position(|waiter| waiter.0 == origin);
                if let Some(waiter) = index.and_then(|index| self.waiters.remove(index)) {
                    self.waiters.push_front(waiter);
                }
            }
            LockRequest::Release if self.has_exclusive_holder() => self.holder_counts = 0,
            LockRequest::Release => self.holder_counts -= LockType::Shared.get_increment(),
            LockRequest::Recheck => {}
        }
        let mut granted_count = 0;
        if !self.waiters.is_empty() {
            words.queue_state.store(BLOCKED, SeqCst);
            let rdma_counts = words.holder_counts.load(SeqCst);
            while let Some(&(_, lock_type)) = self.waiters.get(granted_count)
                && !lock_type.conflicts_with(self.holder_counts | rdma_counts)
            {
                self.holder_counts += lock_type.get_increment();
                granted_count += 1;
            }
        }
        let state = match self.holder_counts {
            _ if self.has_exclusive_holder() || granted_count < self.waiters.len() => BLOCKED,
            0 => FREE,
            _ => SHARED,
        };
        words.queue_state.store(state, SeqCst);
        self.waiters.drain(..granted_count).map(|(origin, _)| origin).for_each(grant);
    }

    fn has_exclusive_holder(&self) -> bool {
        LockType::Shared.conflicts_with(self.holder_counts)
    }
}

/// An origin's update of the holder counts, and its following read of the queue's state.
pub struct LockUpdate {
    /// The caller finishes them before it asks for the outcome.
    pub transfers: [TransferId; 2],
    lock_type: LockType,
    /// This origin's part of the counts that the update has fetched.
    own_count: u64,
    results: Scratch,
}

impl LockUpdate {
    fn read_result(&self, index: usize) -> u64 {
        let mut bytes = [0; ATOMIC_WORD_BYTES];
        let start = index * ATOMIC_WORD_BYTES;
        self.results.buffer().slice(start..start + ATOMIC_WORD_BYTES).copy_to_slice(&mut bytes);
        u64::from_ne_bytes(bytes)
    }

    /// Whether no other origin conflicted. If so, an increment has acquired the lock. If not, it
    /// must be undone by a decrement.
    pub fn is_uncontended(&self) -> bool {
        let max_state = if self.lock_type == LockType::Shared { SHARED } else { FREE };
        !self.lock_type.conflicts_with(self.read_result(0) - self.own_count)
            && self.read_result(1) <= max_state
    }

    /// After a decrement: whether the owner needs any [`LockRequest`] to notice it.
    pub fn is_queue_blocked(&self) -> bool {
        self.read_result(1) == BLOCKED
    }
}

impl<T: Router> Engine<T> {
    /// Increments or decrements the holder count of `lock_type`.
    ///
    /// # Safety
    /// `words` is exposed [`LockWords`], and both ends have atomics.
    pub unsafe fn start_lock_update(
        &mut self,
        words: RdmaTarget,
        lock_type: LockType,
        is_decrement: bool,
    ) -> LockUpdate {
        let (increment, results) =
            (lock_type.get_increment(), Scratch::new(size_of::<LockWords>()));
        let (addend, own_count) =
            if is_decrement { (increment.wrapping_neg(), increment) } else { (increment, 0) };
        let [result, state] =
            [0, ATOMIC_WORD_BYTES].map(|at| results.buffer().slice(at..at + ATOMIC_WORD_BYTES));
        // SAFETY: guaranteed by the caller.
        let transfers = unsafe {
            [
                self.start_rdma(words, RdmaOperation::FetchAdd { addend, result }),
                self.start_rdma(words.add_offset(ATOMIC_WORD_BYTES), RdmaOperation::Read(state)),
            ]
        };
        LockUpdate { transfers, lock_type, own_count, results }
    }
}

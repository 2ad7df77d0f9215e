//! A biased lock: the owner thread locks and unlocks with two stores and no fence.
//!
//! The first thread to acquire it becomes the owner. Any other thread locks a mutex and revokes the
//! bias with `membarrier`, which replaces the fence that the owner omits. The bias is restored
//! after [`REBIAS_THRESHOLD`] consecutive acquisitions by the owner.

use super::primitives::{AtomicBool, AtomicU32, AtomicUsize, RawMutex};
use super::primitives::{compiler_fence, membarrier, thread_id, yield_now};
use parking_lot::lock_api::{GuardNoSend, RawMutex as _, RawMutexFair as _};
use rustix::thread::MembarrierCommand;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// Consecutive mutex acquisitions by the owner before the bias is restored. A loom model can
/// explore only a few.
const REBIAS_THRESHOLD: u32 = if cfg!(test) { 1 } else { 512 };

/// One in this many contended unlocks is fair, so that a thread which calls MPI in a loop cannot
/// starve the others.
const FAIR_UNLOCK_INTERVAL: u32 = 256;

/// The pauses between two attempts to lock the mutex: up to a few microseconds.
const MIN_PAUSE_COUNT: u32 = 4;
const MAX_PAUSE_COUNT: u32 = 128;
const ATTEMPTS_BEFORE_PARKING: u32 = if cfg!(test) { 1 } else { 50 };

pub struct BiasedLock {
    owner: AtomicUsize,
    biased: AtomicBool,
    is_held_by_owner: AtomicBool,
    /// Threads that are waiting for the lock.
    waiter_count: AtomicU32,
    /// The fields below are only used under the mutex.
    mutex: RawMutex,
    /// The thread that has acquired the lock through the mutex, or zero.
    mutex_holder: AtomicUsize,
    can_bias: AtomicBool,
    owner_acquisition_count: AtomicU32,
    contended_unlock_count: AtomicU32,
}

impl BiasedLock {
    pub const fn new() -> Self {
        Self {
            owner: AtomicUsize::new(0),
            biased: AtomicBool::new(false),
            is_held_by_owner: AtomicBool::new(false),
            waiter_count: AtomicU32::new(0),
            mutex: RawMutex::INIT,
            mutex_holder: AtomicUsize::new(0),
            can_bias: AtomicBool::new(false),
            owner_acquisition_count: AtomicU32::new(0),
            contended_unlock_count: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn lock(&self) {
        if self.owner.load(Relaxed) == thread_id() {
            self.is_held_by_owner.store(true, Relaxed);
            compiler_fence(SeqCst);
            if self.biased.load(Acquire) {
                return;
            }
            self.is_held_by_owner.store(false, Release);
        }
        self.lock_mutex();
    }

    #[cold]
    fn lock_mutex(&self) {
        if self.mutex.try_lock().is_none() {
            self.run_as_waiter(|| self.wait_for_mutex());
        }
        if self.owner.load(Relaxed) == 0 {
            self.owner.store(thread_id(), Relaxed);
            let registered = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
            self.can_bias.store(registered, Relaxed);
            self.owner_acquisition_count.store(REBIAS_THRESHOLD, Relaxed);
        }
        if self.owner.load(Relaxed) == thread_id() {
            let acquisition_count = self.owner_acquisition_count.load(Relaxed).saturating_add(1);
            self.owner_acquisition_count.store(acquisition_count, Relaxed);
            if acquisition_count > REBIAS_THRESHOLD && self.can_bias.load(Relaxed) {
                self.biased.store(true, Relaxed);
            }
        } else {
            self.owner_acquisition_count.store(0, Relaxed);
            self.revoke_bias();
        }
        self.mutex_holder.store(thread_id(), Relaxed);
    }

    fn run_as_waiter(&self, wait: impl FnOnce()) {
        self.waiter_count.fetch_add(1, Relaxed);
        wait();
        self.waiter_count.fetch_sub(1, Relaxed);
    }

    /// Exponential backoff lets the holder make many calls with the state in its cache. Parking at
    /// once would cost it a system call, and a handoff would stall all threads for a wake-up.
    fn wait_for_mutex(&self) {
        let mut pause_count = MIN_PAUSE_COUNT;
        for _ in 0..ATTEMPTS_BEFORE_PARKING {
            (0..pause_count).for_each(|_| std::hint::spin_loop());
            if self.mutex.try_lock().is_some() {
                return;
            }
            match pause_count {
                MAX_PAUSE_COUNT => yield_now(),
                _ => pause_count *= 2,
            }
        }
        self.mutex.lock();
    }

    fn revoke_bias(&self) {
        if !self.biased.load(Relaxed) {
            return;
        }
        self.biased.store(false, SeqCst);
        self.run_as_waiter(|| {
            membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was registered");
            while self.is_held_by_owner.load(Acquire) {
                yield_now();
            }
        });
    }

    /// # Safety
    /// The calling thread holds the lock.
    #[inline(always)]
    pub unsafe fn unlock(&self) {
        if self.mutex_holder.load(Relaxed) != 0 {
            // SAFETY: the caller holds the lock, and acquired it through the mutex.
            unsafe { self.unlock_mutex() }
        } else {
            self.is_held_by_owner.store(false, Release);
        }
    }

    /// # Safety
    /// The calling thread holds the mutex.
    #[cold]
    unsafe fn unlock_mutex(&self) {
        self.mutex_holder.store(0, Relaxed);
        let count = self.contended_unlock_count.load(Relaxed) + u32::from(self.has_waiters());
        self.contended_unlock_count.store(count % FAIR_UNLOCK_INTERVAL, Relaxed);
        // SAFETY: the caller holds the mutex, whose guard has no state.
        unsafe {
            match count {
                FAIR_UNLOCK_INTERVAL => self.mutex.unlock_fair(GuardNoSend::new()),
                _ => self.mutex.unlock(GuardNoSend::new()),
            }
        }
    }

    /// A hint: the result may be stale immediately.
    pub fn is_held(&self) -> bool {
        self.is_held_by_owner.load(Relaxed) || self.mutex.is_locked()
    }

    /// True in a signal handler that has interrupted the holder.
    pub fn is_held_by_current_thread(&self) -> bool {
        match self.mutex_holder.load(Relaxed) {
            0 => self.owner.load(Relaxed) == thread_id() && self.is_held_by_owner.load(Relaxed),
            holder => holder == thread_id(),
        }
    }

    /// Whether another thread is waiting for the lock.
    #[inline(always)]
    pub fn has_waiters(&self) -> bool {
        self.waiter_count.load(Relaxed) != 0
    }

    /// Yields the lock to a waiting thread, then reacquires it.
    ///
    /// # Safety
    /// The calling thread holds the lock.
    #[cold]
    pub unsafe fn yield_lock(&self) {
        if self.mutex_holder.swap(0, Relaxed) != 0 {
            // SAFETY: the caller holds the lock, and acquired it through the mutex.
            unsafe { self.mutex.unlock_fair(GuardNoSend::new()) }
        } else {
            self.is_held_by_owner.store(false, Release);
        }
        yield_now();
        self.lock();
    }
}

impl Default for BiasedLock {
    fn default() -> Self {
        Self::new()
    }
}

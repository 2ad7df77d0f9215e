//! A spinlock in shared memory, which is never held across a wait for another rank's MPI call.

use ferry_sys::primitives::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// The failed attempts before yielding the CPU, and before sleeping between attempts.
const MAX_SPIN_COUNT: u32 = 256;
const MAX_YIELD_COUNT: u32 = 4096;
const BACKOFF_SLEEP: Duration = Duration::from_micros(100);

/// A zero byte is an unlocked spinlock.
#[repr(transparent)]
pub struct Spinlock(AtomicBool);

impl Spinlock {
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        !self.0.swap(true, Acquire)
    }

    #[inline(always)]
    pub fn lock(&self) {
        if !self.try_lock() {
            spin_until(|| !self.0.load(Relaxed) && self.try_lock());
        }
    }

    #[inline(always)]
    pub fn unlock(&self) {
        self.0.store(false, Release);
    }
}

/// Waits for a thread that is running or runnable and never blocks, so no wakeup is needed.
#[cold]
#[inline(never)]
pub fn spin_until(mut is_done: impl FnMut() -> bool) {
    let mut attempt_count = 0_u32;
    while !is_done() {
        match attempt_count {
            ..MAX_SPIN_COUNT => std::hint::spin_loop(),
            MAX_SPIN_COUNT..MAX_YIELD_COUNT => std::thread::yield_now(),
            _ => std::thread::sleep(BACKOFF_SLEEP),
        }
        attempt_count = attempt_count.saturating_add(1);
    }
}

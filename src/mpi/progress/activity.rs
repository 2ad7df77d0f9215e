//! Whether the application drives progress by itself. The progress thread reads this without the lock.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Whether any thread has polled since the progress thread's last check.
static HAS_POLLED: AtomicBool = AtomicBool::new(false);
/// The application's threads that are in a long wait, and so drive progress themselves.
static WAITER_COUNT: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub fn record_poll() {
    HAS_POLLED.store(true, Relaxed);
}

/// Keeps the progress thread inactive until it is dropped.
pub struct WaiterGuard(());

impl Default for WaiterGuard {
    fn default() -> Self {
        WAITER_COUNT.store(WAITER_COUNT.load(Relaxed) + 1, Relaxed);
        Self(())
    }
}

impl Drop for WaiterGuard {
    fn drop(&mut self) {
        WAITER_COUNT.store(WAITER_COUNT.load(Relaxed) - 1, Relaxed);
    }
}

pub fn clear_has_polled() {
    HAS_POLLED.store(false, Relaxed);
}

pub fn has_polled() -> bool {
    HAS_POLLED.load(Relaxed)
}

pub fn has_waiters() -> bool {
    WAITER_COUNT.load(Relaxed) > 0
}

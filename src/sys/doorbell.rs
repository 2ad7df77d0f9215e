//! A word in shared memory on which the threads of one process sleep.

use super::primitives::{AtomicU32, fence, futex};
use rustix::thread::futex::{Flags, Timespec};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// Odd while a thread may be sleeping. Each ring increments it, so that no sleeper misses a wakeup.
///
/// [`Self::ring`] uses no fence, since that would stall every send until its cache line arrived. So
/// a ring can miss a thread that is arming concurrently, and the first sleep after arming must have
/// a short timeout.
#[repr(transparent)]
#[derive(Default)]
pub struct Doorbell(AtomicU32);

/// The doorbell's value when a thread armed it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WaitToken(u32);

impl Doorbell {
    /// Requests a wakeup. Poll once more between this call and [`Self::sleep`].
    pub fn arm(&self) -> WaitToken {
        let token = WaitToken(self.0.fetch_or(1, SeqCst) | 1);
        fence(SeqCst);
        token
    }

    /// Returns when the doorbell has rung since `token`, after `timeout`, or on a signal.
    pub fn sleep(&self, token: WaitToken, timeout: Duration) {
        let timeout = Timespec::try_from(timeout).expect("the timeout fits in a timespec");
        // The caller polls again whatever the result.
        let _ = futex::wait(&self.0, Flags::empty(), token.0, Some(&timeout));
    }

    pub fn has_rung(&self, token: WaitToken) -> bool {
        self.0.load(Relaxed) != token.0
    }

    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        self.0.load(Relaxed) & 1 != 0
    }

    #[inline(always)]
    pub fn ring(&self) {
        let state = self.0.load(Relaxed);
        if state & 1 != 0 {
            self.wake(state);
        }
    }

    #[cold]
    fn wake(&self, state: u32) {
        if self.0.compare_exchange(state, state.wrapping_add(1), SeqCst, Relaxed).is_ok() {
            let _ = futex::wake(&self.0, Flags::empty(), i32::MAX as u32);
        }
    }
}

//! Wakes the progress thread, which runs while the application is outside MPI.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::Thread;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static HAS_POLL_REQUEST: AtomicBool = AtomicBool::new(false);
static THREAD: OnceLock<Thread> = OnceLock::new();

pub fn register_thread(thread: Thread) {
    // A poll request may have preceded this call.
    THREAD.get_or_init(|| thread).unpark();
}

/// Signals that operations are pending. The caller holds the process lock.
#[inline(always)]
pub fn wake() {
    if !is_active() {
        unpark_thread();
    }
}

#[cold]
fn unpark_thread() {
    IS_ACTIVE.store(true, Relaxed);
    THREAD.get().inspect(|thread| thread.unpark());
}

#[inline(always)]
pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

/// Records that no operation is pending. The caller holds the process lock.
pub fn mark_idle() {
    IS_ACTIVE.store(false, Relaxed);
}

/// Has the progress thread poll the transports even if no operation is pending. It needs no lock,
/// and does not allocate.
pub fn request_poll() {
    if !HAS_POLL_REQUEST.swap(true, Release) {
        THREAD.get().inspect(|thread| thread.unpark());
    }
}

pub fn has_poll_request() -> bool {
    HAS_POLL_REQUEST.load(Relaxed)
}

pub fn take_poll_request() -> bool {
    HAS_POLL_REQUEST.swap(false, Acquire)
}

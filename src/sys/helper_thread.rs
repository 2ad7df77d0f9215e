//! The library's helper threads, which block all signals.

use std::io;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{Builder, JoinHandle};

static HELPER_THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);

/// The number of live application threads, if procfs reports it.
pub fn count_application_threads() -> Option<usize> {
    let helper_count = HELPER_THREAD_COUNT.load(SeqCst);
    let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
    // A main thread that has exited stays a zombie until the process ends.
    (stat.num_threads as usize - usize::from(stat.state == 'Z'))
        .checked_sub(helper_count)
        .filter(|_| helper_count == HELPER_THREAD_COUNT.load(SeqCst))
}

pub fn spawn_with_signals_blocked<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    spawn_boxed(name, Box::new(body))
}

/// Not generic in `body`, since each instance of `Builder::spawn` is kilobytes of code.
fn spawn_boxed<T: Send + 'static>(
    name: &str,
    body: Box<dyn FnOnce() -> T + Send>,
) -> io::Result<JoinHandle<T>> {
    // A helper is counted only while it certainly exists, so no application thread is missed.
    let body = || {
        HELPER_THREAD_COUNT.fetch_add(1, SeqCst);
        let result = body();
        HELPER_THREAD_COUNT.fetch_sub(1, SeqCst);
        result
    };
    with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(body))
}

/// A thread that `start_thread` creates inherits the full mask.
pub fn with_signals_blocked<T>(start_thread: impl FnOnce() -> T) -> T {
    let (mut full_mask, mut previous_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(full_mask.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, full_mask.as_ptr(), previous_mask.as_mut_ptr());
        let thread = start_thread();
        libc::pthread_sigmask(libc::SIG_SETMASK, previous_mask.as_ptr(), std::ptr::null_mut());
        thread
    }
}

pub(super) fn unblock_signals() {
    let mut empty_mask = MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read.
    unsafe {
        libc::sigemptyset(empty_mask.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, empty_mask.as_ptr(), std::ptr::null_mut());
    }
}

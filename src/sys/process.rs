//! Process exit, inherited descriptors and session id.

use super::helper_thread::{self, with_signals_blocked};
use super::standard_streams;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, Timespec, eventfd};
use std::ffi::c_void;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How long an exit waits for a lock that another thread or an interrupted call holds.
const EXIT_TIMEOUT: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// Flushes the C streams, calls `notify` and exits, without the application's exit handlers, which
/// may call MPI. It ends the process within [`EXIT_TIMEOUT`], also from a signal handler.
pub fn flush_and_exit(status: u8, notify: impl FnOnce()) -> ! {
    start_exit_watchdog(status);
    standard_streams::flush_before_exit();
    notify();
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status.into()) }
}

/// A bare kernel thread, since `pthread_create` needs the heap's lock.
fn start_exit_watchdog(status: u8) {
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    static mut STACK: [u128; 1024] = [0; _];
    extern "C" fn exit_after_timeout(status: *mut c_void) -> i32 {
        let _ = rustix::thread::nanosleep(&EXIT_TIMEOUT);
        // SAFETY: `_exit` has no precondition.
        unsafe { libc::_exit(status.addr() as i32) }
    }
    if IS_STARTED.swap(true, Relaxed) {
        return;
    }
    let flags = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD;
    let (stack_top, status) = ((&raw mut STACK).wrapping_add(1), status as usize as *mut c_void);
    // SAFETY: only this thread uses the stack. It takes no signal and touches no thread-local data.
    with_signals_blocked(|| unsafe {
        libc::clone(exit_after_timeout, stack_top.cast(), flags, status)
    });
}

/// Exits as POSIX does when the last thread ends, with the application's exit handlers.
pub fn exit_after_last_thread() -> ! {
    helper_thread::unblock_signals();
    std::process::exit(0)
}

/// Duplicates an inherited Unix socket, and sets close-on-exec on both descriptors.
pub fn duplicate_inherited_socket(descriptor: RawFd) -> io::Result<UnixStream> {
    // SAFETY: the kernel checks the descriptor, and the duplicate has no other owner.
    unsafe {
        let socket = match libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => return Err(io::Error::last_os_error()),
            duplicate => UnixStream::from_raw_fd(duplicate),
        };
        socket.local_addr()?;
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(socket)
    }
}

/// Whether `count` more descriptors could be open at once.
pub fn has_free_descriptors(count: usize) -> bool {
    let opened: Result<Vec<_>, _> = (0..count).map(|_| eventfd(0, EventfdFlags::CLOEXEC)).collect();
    opened.is_ok()
}

/// Zero if the session's leader is outside this PID namespace.
pub fn get_session_id() -> i32 {
    // SAFETY: `getsid` touches no memory.
    unsafe { libc::getsid(0) }
}

/// Runs `handler` once if this process, and not a child that it forks, calls `exit` with status 0.
/// A result other than 0 becomes the exit status. It may be registered while the process exits.
pub fn on_successful_exit(handler: extern "C" fn() -> i32) {
    static HANDLER: Mutex<Option<extern "C" fn() -> i32>> = Mutex::new(None);
    unsafe extern "C" {
        safe fn on_exit(function: extern "C" fn(i32, usize), argument: usize) -> i32;
    }
    extern "C" fn run_handler(status: i32, pid: usize) {
        if status != 0 || pid != std::process::id() as usize {
            return;
        }
        let handler = HANDLER.lock().take();
        if let Some(status @ 1..) = handler.map(|handler| handler()) {
            // SAFETY: glibc runs the remaining handlers, and then exits with the new status.
            unsafe { libc::exit(status) }
        }
    }
    if HANDLER.lock().replace(handler).is_none() {
        on_exit(run_handler, std::process::id() as usize);
    }
}

/// How often the calling thread has slept or blocked. Zero if procfs does not report it.
pub fn count_voluntary_context_switches() -> u64 {
    let read_count = || {
        let thread_id = rustix::thread::gettid().as_raw_nonzero().get();
        let thread = procfs::process::Process::myself().ok()?.task_from_tid(thread_id).ok()?;
        thread.status().ok()?.voluntary_ctxt_switches
    };
    read_count().unwrap_or(0)
}

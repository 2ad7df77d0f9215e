//! The application's stdin, stdout and stderr.

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::ffi::{c_char, c_int};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

unsafe extern "C" {
    static mut stdin: *mut libc::FILE;
    static mut stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
    fn __fsetlocking(stream: *mut libc::FILE, mode: c_int) -> c_int;
}

const FSETLOCKING_BYCALLER: c_int = 2;

/// Opens `/dev/null` on each of descriptors 0 to 2 that is closed. Call it before opening a
/// descriptor, which could otherwise get one of those numbers and the application's output.
pub fn reserve_descriptors() {
    // SAFETY: F_GETFD touches no memory, and fails for a closed descriptor.
    let is_closed = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == -1;
    while (0..3).any(is_closed) {
        match rustix::fs::open(c"/dev/null", OFlags::RDWR, Mode::empty()) {
            Ok(null) if null.as_raw_fd() < 3 => _ = null.into_raw_fd(),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// Makes C's stdout line-buffered, so that a rank which is killed loses no complete line.
pub fn make_stdout_line_buffered() {
    /// Keeps the buffer reachable for leak checkers.
    static BUFFER: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: `stdout` is the C library's stream, and the new buffer is never freed.
    unsafe {
        // The application has turned buffering off.
        if __fbufsize(stdout) == 1 {
            return;
        }
        // Without a new buffer, a stream that is in use would not flush at every newline.
        let buffer = Box::leak(Box::<[u8]>::new_uninit_slice(libc::BUFSIZ as usize));
        BUFFER.store(buffer.as_mut_ptr().cast(), Relaxed);
        libc::fflush(stdout);
        libc::setvbuf(stdout, BUFFER.load(Relaxed), libc::_IOLBF, buffer.len());
    }
}

/// Flushes all C streams, for a process that is about to exit.
pub(super) fn flush_before_exit() {
    // SAFETY: both are the C library's streams, and a null stream means every stream.
    unsafe {
        libc::fflush(stdout);
        // A thread that is blocked in a read holds the lock of stdin, which has nothing to write.
        __fsetlocking(stdin, FSETLOCKING_BYCALLER);
        libc::fflush(std::ptr::null_mut());
    }
}

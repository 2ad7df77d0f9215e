//! Reading and writing the memory of another process.

use libc::{c_ulong, iovec};
use rustix::process::{PTracer, Pid, set_ptracer};
use std::io;

/// Lets the descendants of `ancestor` read this process where the Yama module would forbid it.
pub fn allow_attach_by_descendants(ancestor: u32) {
    if let Some(pid) = Pid::from_raw(ancestor as i32) {
        // Without Yama this fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}

/// Copies `len` bytes from `address` in process `pid` to `destination`.
///
/// # Safety
/// `destination` is writable for `len` bytes.
pub unsafe fn read(pid: u32, address: u64, destination: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe { copy(libc::process_vm_readv, pid, address, destination, len) }
}

/// Copies `len` bytes from `source` to `address` in process `pid`.
///
/// # Safety
/// `source` is readable for `len` bytes, and the other process has exposed its range.
pub unsafe fn write(pid: u32, address: u64, source: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe { copy(libc::process_vm_writev, pid, address, source, len) }
}

type SystemCall =
    unsafe extern "C" fn(i32, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

/// # Safety
/// `call` may access the `len` bytes at `local_address`, and those at `address` in process `pid`.
unsafe fn copy(
    call: SystemCall,
    pid: u32,
    address: u64,
    local_address: *mut u8,
    len: usize,
) -> io::Result<()> {
    let mut copied_bytes = 0;
    // One call moves at most 2 GiB.
    while copied_bytes < len {
        let to_iovec = |start: usize| iovec {
            iov_base: (start + copied_bytes) as _,
            iov_len: len - copied_bytes,
        };
        let (local, remote) = (to_iovec(local_address as usize), to_iovec(address as usize));
        // SAFETY: the kernel accesses only the two ranges, which the caller guarantees.
        match unsafe { call(pid as i32, &local, 1, &remote, 1, 0) } {
            ..=0 => return Err(io::Error::last_os_error()),
            copied => copied_bytes += copied as usize,
        }
    }
    Ok(())
}

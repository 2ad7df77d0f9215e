//! What `std::fs` lacks: range locks, preallocation, and scatter writes of small extents.

use libc::{c_int, iovec};
use rustix::fs::{AtFlags, CWD, OFlags, StatFs, StatxFlags, statx};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::Path;

#[derive(Clone, Copy)]
pub enum Lock {
    Shared = libc::F_RDLCK as isize,
    Exclusive = libc::F_WRLCK as isize,
    None = libc::F_UNLCK as isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    /// One kernel caches it for all its users, and mappings share that cache.
    Local,
    Nfs,
    Lustre,
    /// Another file system that nodes are known to share.
    Network,
    Other,
}

impl FileSystem {
    pub fn is_network(self) -> bool {
        matches!(self, Self::Nfs | Self::Lustre | Self::Network)
    }
}

const LUSTRE_MAGIC_NUMBER: u32 = 0x0bd0_0bd0;
/// The `f_type` of GPFS, BeeGFS, PanFS, CephFS, CIFS and SMB2.
const NETWORK_MAGIC_NUMBERS: [u32; 6] =
    [0x4750_4653, 0x1983_0326, 0xaad7_aaea, 0x00c3_6400, 0xff53_4d42, 0xfe53_4d42];

fn check_return_code(return_code: c_int) -> io::Result<()> {
    if return_code == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn get_file_system(file: &File) -> FileSystem {
    classify_file_system(rustix::fs::fstatfs(file))
}

pub fn get_parent_file_system(path: &Path) -> FileSystem {
    classify_file_system(rustix::fs::statfs(path.parent().unwrap_or(path)))
}

fn classify_file_system(status: rustix::io::Result<StatFs>) -> FileSystem {
    use libc::*;
    match status.map(|status| status.f_type) {
        Ok(EXT4_SUPER_MAGIC | XFS_SUPER_MAGIC | BTRFS_SUPER_MAGIC | F2FS_SUPER_MAGIC)
        | Ok(TMPFS_MAGIC | OVERLAYFS_SUPER_MAGIC) => FileSystem::Local,
        Ok(NFS_SUPER_MAGIC) => FileSystem::Nfs,
        Ok(magic) if magic as u32 == LUSTRE_MAGIC_NUMBER => FileSystem::Lustre,
        Ok(magic) if NETWORK_MAGIC_NUMBERS.contains(&(magic as u32)) => FileSystem::Network,
        _ => FileSystem::Other,
    }
}

/// Refreshes the attributes of the directory that contains the absolute `path`. Until they time
/// out, an NFS client trusts its cached lookups there, including those that failed.
pub fn revalidate_parent(path: &Path) {
    let Some(parent) = path.parent() else { return };
    let refresh = || statx(CWD, parent, AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME).map(drop);
    if refresh() == Err(Errno::NOENT) {
        revalidate_parent(parent);
        // The caller's own access reports any error.
        let _ = refresh();
    }
}

pub fn is_readable(file: &File) -> bool {
    rustix::fs::fcntl_getfl(file).is_ok_and(|flags| !flags.contains(OFlags::WRONLY))
}

/// Blocks until locked. It is an open file description lock, so the application's `close` of the
/// same path does not release it.
pub fn set_lock(file: &File, range: &Range<usize>, lock: Lock) -> io::Result<()> {
    request_lock(file, libc::F_OFD_SETLKW, range, lock)
}

/// Returns `false` if another lock conflicts.
pub fn try_lock(file: &File, range: &Range<usize>, lock: Lock) -> io::Result<bool> {
    match request_lock(file, libc::F_OFD_SETLK, range, lock) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        result => result.map(|()| true),
    }
}

pub(crate) fn request_lock(
    file: &impl AsRawFd,
    command: c_int,
    range: &Range<usize>,
    lock: Lock,
) -> io::Result<()> {
    let request = libc::flock {
        l_type: lock as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: range.len() as i64,
        l_pid: 0,
    };
    loop {
        // SAFETY: both commands read one `flock`.
        match check_return_code(unsafe { libc::fcntl(file.as_raw_fd(), command, &request) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub fn preallocate(file: &File, len: usize) -> io::Result<()> {
    loop {
        // SAFETY: it takes no pointer.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, len as i64) } {
            0 => return Ok(()),
            libc::EINTR => {}
            errno => return Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

/// Returns the write errors that network file systems defer until `close`, which `File` ignores.
pub fn flush(file: &File) -> io::Result<()> {
    let duplicate = file.try_clone()?.into_raw_fd();
    // SAFETY: nothing else owns the duplicate.
    check_return_code(unsafe { libc::close(duplicate) })
}

/// Writes `packed` to the ascending `extents` of a [`FileSystem::Local`] file, within its current
/// size, and modifies no byte between them. Returns whether all bytes were written.
///
/// The kernel copies into the mapping, so that a full disk causes an error and not a `SIGBUS`.
pub fn scatter(file: &File, extents: &[Range<usize>], mut packed: &[u8]) -> bool {
    let (Some(first), Some(last)) = (extents.first(), extents.last()) else { return true };
    let start = first.start - first.start % rustix::param::page_size();
    let (len, protection) = (last.end - start, ProtFlags::READ | ProtFlags::WRITE);
    assert!(extents.iter().all(|extent| start <= extent.start && extent.end <= last.end));
    // SAFETY: the kernel chooses the address.
    let mapped = unsafe {
        mm::mmap(std::ptr::null_mut(), len, protection, MapFlags::SHARED, file, start as u64)
    };
    let Ok(mapping) = mapped else { return false };
    let to_iovec = |extent: &Range<usize>| iovec {
        iov_base: mapping.wrapping_byte_add(extent.start - start),
        iov_len: extent.len(),
    };
    let (pid, mut iovecs) = (std::process::id() as libc::pid_t, Vec::new());
    let is_complete = extents.chunks(libc::UIO_MAXIOV as usize).all(|extents| {
        iovecs.clear();
        iovecs.extend(extents.iter().map(to_iovec));
        let bytes;
        (bytes, packed) = packed.split_at(extents.iter().map(Range::len).sum());
        let source = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        // SAFETY: it writes only inside the mapping, and reads only `bytes`.
        let copied = unsafe {
            libc::process_vm_readv(pid, iovecs.as_ptr(), iovecs.len() as _, &source, 1, 0)
        };
        copied == bytes.len() as isize
    });
    // SAFETY: this function owns the mapping.
    unsafe { mm::munmap(mapping, len) }.is_ok() && is_complete
}

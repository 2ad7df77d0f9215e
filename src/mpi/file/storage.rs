//! File system calls. Each runs with the process's lock released.

use super::Direction;
use crate::{Class, Error, Mpi, Result};
use ferry_sys::file;
use ferry_sys::file::{FileSystem, Lock};
use ferry_sys::lustre::{self, Striping};
use parking_lot::Mutex;
use std::cell::Cell;
use std::fs;
use std::io::{self, ErrorKind, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// A write uses `mmap` if it has at least this many extents, with at most this mean stride.
const MIN_MAPPED_EXTENT_COUNT: usize = 64;
const MAX_MAPPED_STRIDE_BYTES: usize = 1024;

pub struct Storage {
    file: fs::File,
    /// As the application passed it.
    name: PathBuf,
    /// Absolute, so it remains valid if the application changes its working directory.
    path: PathBuf,
    file_system: FileSystem,
    is_dirty: Cell<bool>,
    /// Byte-range locks do not provide mutual exclusion among the threads of one process.
    thread_mutex: Mutex<()>,
}

#[cold]
pub fn make_io_error(action: &str, name: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::EBUSY | libc::ETXTBSY => Class::FileInUse,
        libc::ENOMEM => Class::NoMem,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {name:?}: {cause}"))
}

pub fn remove_file(mpi: &Mpi, name: &Path) -> Result<()> {
    let remove = || revalidate_path(name).and_then(|_| fs::remove_file(name));
    mpi.with_lock_released(remove).map_err(|cause| make_io_error("delete", name, cause))
}

pub fn is_in_network_directory(mpi: &Mpi, name: &Path) -> bool {
    let query = || std::path::absolute(name).map(|path| file::get_parent_file_system(&path));
    mpi.with_lock_released(query).is_ok_and(FileSystem::is_network)
}

/// Makes other nodes' changes to the directory entry visible, and returns the absolute path.
fn revalidate_path(name: &Path) -> io::Result<PathBuf> {
    if name.as_os_str().is_empty() {
        return Err(io::Error::from_raw_os_error(libc::ENOENT));
    }
    std::path::absolute(name).inspect(|path| file::revalidate_parent(path))
}

impl Storage {
    pub fn open(mpi: &Mpi, name: &Path, options: &fs::OpenOptions) -> Result<Self> {
        let open = || {
            let path = revalidate_path(name)?;
            ferry_sys::standard_streams::reserve_descriptors();
            let file = options.open(name)?;
            if file.metadata()?.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            let file_system = file::get_file_system(&file);
            let (is_dirty, thread_mutex) = Default::default();
            Ok(Self { file, name: name.to_owned(), path, file_system, is_dirty, thread_mutex })
        };
        mpi.with_lock_released(open).map_err(|cause| make_io_error("open", name, cause))
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_local(&self) -> bool {
        self.file_system == FileSystem::Local
    }

    pub fn is_network(&self) -> bool {
        self.file_system.is_network()
    }

    pub fn get_striping(&self, mpi: &Mpi) -> Option<Striping> {
        let file = &self.file;
        (self.file_system == FileSystem::Lustre)
            .then(|| mpi.with_lock_released(|| lustre::get_striping(file)))?
    }

    /// The number of transferred bytes that cost about as much as one system call.
    pub fn syscall_cost_bytes(&self) -> usize {
        if self.is_local() { 8 << 10 } else { 512 << 10 }
    }

    /// An NFS client writes whole pages back, and reads stale ones, unless it holds a lock.
    pub fn needs_locks(&self) -> bool {
        self.file_system == FileSystem::Nfs
    }

    fn run_syscall<T>(
        &self,
        mpi: &Mpi,
        action: &str,
        syscall: impl FnOnce(&fs::File) -> io::Result<T> + Send,
    ) -> Result<T> {
        let file = &self.file;
        mpi.with_lock_released(|| syscall(file))
            .map_err(|cause| make_io_error(action, &self.name, cause))
    }

    fn run_modifying_syscall(
        &self,
        mpi: &Mpi,
        action: &str,
        syscall: impl FnOnce(&fs::File) -> io::Result<()> + Send,
    ) -> Result<()> {
        let result = self.run_syscall(mpi, action, syscall);
        self.is_dirty.set(true);
        result
    }

    /// Returns the bytes read, which are fewer than `buffer.len()` only at EOF.
    pub fn read(&self, mpi: &Mpi, offset: usize, buffer: &mut [u8]) -> Result<usize> {
        self.run_syscall(mpi, "read", |file| {
            let mut read_bytes = 0;
            while read_bytes < buffer.len() {
                match file.read_at(&mut buffer[read_bytes..], (offset + read_bytes) as u64) {
                    Ok(0) => break,
                    Ok(len) => read_bytes += len,
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(read_bytes)
        })
    }

    pub fn write(&self, mpi: &Mpi, offset: usize, bytes: &[u8]) -> Result<()> {
        self.run_modifying_syscall(mpi, "write", |file| file.write_all_at(bytes, offset as u64))
    }

    /// Writes `packed` to `extents`. Other handles or processes may be modifying the gaps, so there
    /// is no read-modify-write.
    pub fn write_extents(&self, mpi: &Mpi, extents: &[Range<usize>], packed: &[u8]) -> Result<()> {
        let should_map = self.is_local()
            && extents.len() >= MIN_MAPPED_EXTENT_COUNT
            && extents.is_sorted_by(|previous, next| previous.end <= next.start)
            && extents[extents.len() - 1].end - extents[0].start
                <= extents.len() * MAX_MAPPED_STRIDE_BYTES;
        self.run_modifying_syscall(mpi, "write", |file| {
            if let (true, Some(last)) = (should_map, extents.last()) {
                // Extends the file without `ftruncate`, which could truncate a concurrent longer
                // write.
                file.write_all_at(&packed[packed.len() - last.len()..], last.start as u64)?;
                if file::scatter(file, extents, packed) {
                    return Ok(());
                }
            }
            let mut remaining = packed;
            extents.iter().try_for_each(|extent| {
                let bytes;
                (bytes, remaining) = remaining.split_at(extent.len());
                file.write_all_at(bytes, extent.start as u64)
            })
        })
    }

    /// Runs `access` with `range` locked. `access` must not wait for another rank.
    pub fn with_range_lock<T>(
        &self,
        mpi: &Mpi,
        range: Range<usize>,
        direction: Direction,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let lock = if direction == Direction::Read { Lock::Shared } else { Lock::Exclusive };
        let thread_mutex = &self.thread_mutex;
        let _thread_guard = mpi.with_lock_released(|| thread_mutex.lock());
        self.run_syscall(mpi, "lock", |file| file::set_lock(file, &range, lock))?;
        let result = access();
        let unlocked =
            self.run_syscall(mpi, "unlock", |file| file::set_lock(file, &range, Lock::None));
        result.and_then(|value| unlocked.map(|()| value))
    }

    /// Returns `false` if another lock conflicts.
    pub fn try_lock(&self, mpi: &Mpi, range: Range<usize>, lock: Lock) -> Result<bool> {
        self.run_syscall(mpi, "lock", |file| file::try_lock(file, &range, lock))
    }

    /// Unlike `fstat`, seeking also returns the size of a block device.
    fn seek_to_end(&self, mpi: &Mpi) -> Result<usize> {
        Ok(self.run_syscall(mpi, "get the size of", |mut file| file.seek(io::SeekFrom::End(0)))?
            as usize)
    }

    pub fn size(&self, mpi: &Mpi) -> Result<usize> {
        if !self.needs_locks() {
            return self.seek_to_end(mpi);
        }
        // Any lock invalidates the cached size. A shared one needs a readable descriptor.
        let is_readable = file::is_readable(&self.file);
        let direction = if is_readable { Direction::Read } else { Direction::Write };
        self.with_range_lock(mpi, 0..1, direction, || self.seek_to_end(mpi))
    }

    /// An NFS client skips a truncation to its cached size, and glibc's emulation of preallocation
    /// writes zeros beyond that size, so both need the current one.
    fn change_size(
        &self,
        mpi: &Mpi,
        action: &str,
        syscall: impl FnOnce(&fs::File) -> io::Result<()> + Send,
    ) -> Result<()> {
        if !self.needs_locks() {
            return self.run_modifying_syscall(mpi, action, syscall);
        }
        self.with_range_lock(mpi, 0..isize::MAX as usize, Direction::Write, || {
            self.seek_to_end(mpi)?;
            self.run_modifying_syscall(mpi, action, syscall)
        })
    }

    pub fn resize(&self, mpi: &Mpi, size: usize) -> Result<()> {
        self.change_size(mpi, "resize", |file| file.set_len(size as u64))
    }

    pub fn preallocate(&self, mpi: &Mpi, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.change_size(mpi, "preallocate", |file| file::preallocate(file, size))
    }

    pub fn sync(&self, mpi: &Mpi) -> Result<()> {
        if !self.is_dirty.replace(false) {
            return Ok(());
        }
        let synced = self.run_syscall(mpi, "sync", |file| match file.sync_all() {
            // A device such as /dev/null does not support `fsync`.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        });
        synced.inspect_err(|_| self.is_dirty.set(true))
    }

    pub fn flush(&self, mpi: &Mpi) -> Result<()> {
        if self.is_dirty.get() { self.run_syscall(mpi, "flush", file::flush) } else { Ok(()) }
    }
}

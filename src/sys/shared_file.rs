//! A memfd that several processes grow and map.

use super::mapping::Mapping;
use rustix::fs::{FallocateFlags, fallocate, fstat};
use rustix::io::retry_on_intr;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};

pub struct SharedFile(OwnedFd);

impl SharedFile {
    pub fn new(file: OwnedFd) -> Self {
        Self(file)
    }

    /// Past this limit the kernel would kill the process with SIGXFSZ.
    pub fn check_size_limit(&self, len: u64) -> io::Result<()> {
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| len > limit) {
            return Err(io::Error::other("it counts as a file, and `ulimit -f` is too low"));
        }
        Ok(())
    }

    /// Makes the file at least `len` bytes long, and allocates at most one page of memory.
    pub fn grow(&self, len: u64) -> io::Result<()> {
        self.check_size_limit(len)?;
        // Unlike `ftruncate`, this cannot undo another process's growth.
        Ok(fallocate(&self.0, FallocateFlags::empty(), len - 1, 1)?)
    }

    pub fn get_allocated_bytes(&self) -> io::Result<usize> {
        Ok(fstat(&self.0)?.st_blocks as usize * 512)
    }

    /// Maps part of the file for the rest of the process's life.
    pub fn map_permanently(&self, offset: u64, len: usize) -> io::Result<NonNull<u8>> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused address.
        let start =
            unsafe { mmap(ptr::null_mut(), len, protection, MapFlags::SHARED, &self.0, offset)? };
        // SAFETY: the advice only keeps the new mapping out of core dumps, which would fill it.
        let _ = unsafe { madvise(start, len, Advice::LinuxDontDump) };
        Ok(NonNull::new(start.cast()).expect("mmap does not return null"))
    }

    /// Allocates the pages of a range now, so that an access cannot raise SIGBUS.
    pub fn reserve(&self, offset: u64, len: usize) -> io::Result<()> {
        // A signal rolls back a whole call, so each must fit between two profiler signals.
        const CHUNK_BYTES: usize = 2 << 20;
        self.check_size_limit(offset + len as u64)?;
        (0..len).step_by(CHUNK_BYTES).try_for_each(|chunk_offset| {
            let (start, len) =
                (offset + chunk_offset as u64, CHUNK_BYTES.min(len - chunk_offset) as u64);
            Ok(retry_on_intr(|| fallocate(&self.0, FallocateFlags::empty(), start, len))?)
        })
    }

    /// `offset` is a multiple of the page size, and `alignment` a power of two.
    pub fn map_owned(&self, offset: u64, len: usize, alignment: usize) -> io::Result<Mapping> {
        Mapping::from_file(self.0.as_fd(), offset, len, alignment)
    }

    /// Releases the pages of a range to the system. The range then reads as zeros.
    pub fn discard(&self, offset: u64, len: u64) {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // On failure the memory stays allocated.
        let _ = fallocate(&self.0, flags, offset, len);
    }
}

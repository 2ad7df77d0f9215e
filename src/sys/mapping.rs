//! Memory that is mapped until its value is dropped.

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr;

pub use rustix::param::page_size;

const PROTECTION: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Mapping {
    /// The reserved address range, which may start before the aligned `address`.
    reservation: *mut [u8],
    address: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Zero-filled on first use. `alignment` is a power of two.
    pub fn new_private(len: usize, alignment: usize) -> io::Result<Self> {
        let mapping = Self::reserve_addresses(len, alignment)?;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: this mapping owns the address range.
        unsafe { mmap_anonymous(mapping.address.cast(), len, PROTECTION, flags)? };
        Ok(mapping)
    }

    pub(super) fn from_file(
        file: BorrowedFd,
        offset: u64,
        len: usize,
        alignment: usize,
    ) -> io::Result<Self> {
        let mapping = Self::reserve_addresses(len, alignment)?;
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: this mapping owns the address range.
        unsafe { mmap(mapping.address.cast(), len, PROTECTION, flags, file, offset)? };
        Ok(mapping)
    }

    /// Reserves an address range with `PROT_NONE`, which commits no memory.
    fn reserve_addresses(len: usize, alignment: usize) -> io::Result<Self> {
        let alignment = alignment.max(page_size());
        let reserved_len = len.saturating_add(alignment - page_size());
        // SAFETY: the kernel picks unused addresses.
        let start: *mut u8 = unsafe {
            mmap_anonymous(ptr::null_mut(), reserved_len, ProtFlags::empty(), MapFlags::PRIVATE)?
        }
        .cast();
        let address = start.wrapping_add(start.align_offset(alignment));
        Ok(Self { reservation: ptr::slice_from_raw_parts_mut(start, reserved_len), address, len })
    }

    pub fn address(&self) -> *mut u8 {
        self.address
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this mapping owns the address range. On failure it stays mapped.
        let _ = unsafe { munmap(self.reservation.cast(), self.reservation.len()) };
    }
}

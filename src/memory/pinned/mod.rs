//! Memory that is pinned for a network adapter, within the process's memlock limit.
//!
//! Nothing here blocks. Data that cannot be pinned is copied through [`BounceBuffers`].

mod bounce;
mod cache;
mod monitor;
mod reservation;

pub use bounce::BounceBuffers;
pub use cache::{ActiveRange, Pin, RegistrationCache};
pub use monitor::{MemoryMonitor, UnmapMonitor};
pub use reservation::MemlockReservation;

use crate::SendBuffer;
use rustix::io::Errno;
use std::ops::Range;

/// The pool that memory is pinned from. Each has its own capacity, so sends cannot starve receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The adapter reads it.
    Send,
    /// The adapter writes it.
    Receive,
}

/// Registers memory. The kernel charges each registration in full, even where two overlap.
pub trait Registrar {
    type Region: Copy;

    fn register(&self, pages: Range<usize>, side: Side) -> Result<Self::Region, Errno>;

    fn deregister(&self, region: Self::Region);
}

/// The whole pages that contain `len` bytes at `address`.
pub fn get_page_range(address: usize, len: usize) -> Range<usize> {
    let page_size = rustix::param::page_size();
    address / page_size * page_size..(address + len).next_multiple_of(page_size)
}

/// `None` if `memory` is not contiguous.
pub fn get_buffer_pages(memory: &SendBuffer) -> Option<Range<usize>> {
    memory.as_contiguous().map(|start| get_page_range(start as usize, memory.len()))
}

/// Pages that the library owns, which a forked child does not inherit.
struct AnonymousPages(Range<usize>);

impl AnonymousPages {
    fn new(len: usize) -> Result<Self, Errno> {
        use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, and nothing else refers to it.
        unsafe {
            let start = mmap_anonymous(std::ptr::null_mut(), len, protection, MapFlags::PRIVATE)?;
            let pages = Self(get_page_range(start as usize, len));
            // After a fork, old kernels move the first writer off the pinned pages.
            madvise(start, len, Advice::LinuxDontFork)?;
            Ok(pages)
        }
    }
}

impl Drop for AnonymousPages {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping.
        let _ = unsafe { rustix::mm::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

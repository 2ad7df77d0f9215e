//! `userfaultfd` in write-protect mode with nothing protected: it then delays no access, and only
//! reports pages that are unmapped, remapped or discarded.

use rustix::io::Errno;
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

/// Needs no privilege. The kernels that have it (5.11 on) also keep a parent on its pinned pages
/// across `fork`, so that needs no event.
const USER_MODE_ONLY: u32 = 1;
const API: u64 = 0xAA;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 2;
const EVENT_REMAP: u8 = 0x14;

const REQUEST_REGISTER: u32 = 0x00;
const REQUEST_WRITE_PROTECT: u32 = 0x06;
const REQUEST_API: u32 = 0x3F;

pub struct Userfault(OwnedFd);

impl Userfault {
    pub fn open() -> io::Result<Self> {
        let flags = UserfaultfdFlags::CLOEXEC
            | UserfaultfdFlags::NONBLOCK
            | UserfaultfdFlags::from_bits_retain(USER_MODE_ONLY);
        // SAFETY: no request below changes memory contents.
        let userfault = Self(unsafe { userfaultfd(flags) }?);
        userfault.call_ioctl(REQUEST_API, [API, FEATURES_REMAP_REMOVE_UNMAP, 0])?;
        Ok(userfault)
    }

    /// Registers `pages` if they are private and anonymous. Others can change without an event.
    ///
    /// Their whole mappings are registered, since `mremap` rejects a mapping that has been split.
    pub fn register_range(&self, pages: &Range<usize>) -> bool {
        find_private_anonymous_mappings(pages).is_some_and(|mappings| {
            let words = [mappings.start as u64, mappings.len() as u64, MODE_WRITE_PROTECT, 0];
            self.call_ioctl(REQUEST_REGISTER, words).is_ok()
        })
    }

    /// Whether a thread has changed registered pages and its event has not been read yet.
    pub fn has_pending_event(&self) -> bool {
        // The kernel checks for this before it finds the empty range invalid.
        self.call_ioctl(REQUEST_WRITE_PROTECT, [0; 3]) != Err(Errno::INVAL)
    }

    /// The next invalidated range. Reading the event unblocks the thread that caused it.
    pub fn read_event(&self) -> Option<Range<usize>> {
        let mut message = [[0; 8]; 4];
        rustix::io::read(&self.0, message.as_flattened_mut()).ok()?;
        let [_, start, end, len] = message.map(|word| u64::from_ne_bytes(word) as usize);
        Some(if message[0][0] == EVENT_REMAP { start..start + len } else { start..end })
    }

    fn call_ioctl<const N: usize>(&self, number: u32, mut words: [u64; N]) -> Result<(), Errno> {
        let request = libc::_IOWR::<[u64; N]>(API as u32, number);
        // SAFETY: the request's number encodes the size of `words`, which the kernel checks.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, words.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)),
        }
    }
}

impl AsFd for Userfault {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The extent of the mappings that contain `pages`, if all of them are private and anonymous.
fn find_private_anonymous_mappings(pages: &Range<usize>) -> Option<Range<usize>> {
    let mut extent: Option<Range<usize>> = None;
    // Not through procfs, which reads every mapping and fails on a path that is not UTF-8.
    for line in BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n') {
        let line = line.ok()?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        let (start, end) = (start?, end?);
        if end <= pages.start {
            continue;
        }
        let (permissions, inode) = (fields.next()?, fields.nth(2)?);
        let is_adjacent = start <= extent.as_ref().map_or(pages.start, |extent| extent.end);
        if !(is_adjacent && permissions.ends_with('p') && inode == "0") {
            return None;
        }
        extent = Some(extent.map_or(start, |extent| extent.start)..end);
        if end >= pages.end {
            return extent;
        }
    }
    None
}

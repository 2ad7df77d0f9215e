//! `src/sys/shared_file.rs` on memory that [`shadow`] watches.

use crate::shadow;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;

pub struct SharedFile;

impl SharedFile {
    pub fn new(_file: OwnedFd) -> Self {
        Self
    }

    pub fn grow(&self, _len: u64) -> io::Result<()> {
        Ok(())
    }

    pub fn map_permanently(&self, offset: u64, _len: usize) -> io::Result<NonNull<u8>> {
        Ok(NonNull::new(shadow::map_segment(offset)).expect("it is allocated"))
    }

    pub fn discard(&self, _offset: u64, _len: u64) {
        unreachable!("no model frees a megabyte")
    }
}

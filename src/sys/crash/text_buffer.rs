//! Text that is built without the heap.

use std::ffi::CStr;
use std::fmt;
use std::io::Cursor;
use std::io::Write;
use std::os::fd::BorrowedFd;

/// Discards what exceeds its capacity.
pub struct TextBuffer<const CAPACITY: usize> {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl<const CAPACITY: usize> TextBuffer<CAPACITY> {
    pub const fn new() -> Self {
        Self { bytes: [0; CAPACITY], len: 0 }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// `None` unless the text contains a NUL.
    pub fn as_c_str(&self) -> Option<&CStr> {
        CStr::from_bytes_until_nul(self.as_bytes()).ok()
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// `fill` writes to the unused capacity, and returns the length that it has used.
    pub fn append_with(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) -> usize {
        let appended_len = fill(&mut self.bytes[self.len..]);
        self.len += appended_len;
        appended_len
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.append_with(|mut unused| unused.write(bytes).unwrap_or(0));
    }

    /// For `write!`.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments) {
        self.append_with(|unused| {
            let mut cursor = Cursor::new(unused);
            let _ = cursor.write_fmt(arguments);
            cursor.position() as usize
        });
    }

    /// Ends the last line, and writes and clears the text.
    pub fn flush_to_stderr(&mut self) {
        self.len = self.len.min(CAPACITY - 1);
        self.append(b"\n");
        // SAFETY: a write to a closed descriptor only fails.
        let stderr = unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
        let mut remaining = self.as_bytes();
        while let Ok(len @ 1..) = rustix::io::write(stderr, remaining) {
            remaining = &remaining[len..];
        }
        self.clear();
    }
}

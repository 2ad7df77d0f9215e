//! Conversion of C string arguments.

use super::call::Call;
use super::pointers::{ArgumentPointer, make_null_pointer_error};
use crate::abi::Abi;
use ferry_mpi::Result;
use ferry_sys::c_string;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

impl<A: Abi> Call<A> {
    /// # Safety
    /// `start` is null or a NUL-terminated string.
    pub unsafe fn read_string(self, start: *mut c_char, name: &str) -> Result<String> {
        // SAFETY: the caller's contract.
        Ok(c_string::decode(unsafe { self.read_path(start, name) }?.as_os_str().as_bytes()))
    }

    /// # Safety
    /// `start` is null or a NUL-terminated string.
    pub unsafe fn read_path(self, start: *mut c_char, name: &str) -> Result<PathBuf> {
        if start.is_null() {
            return Err(make_null_pointer_error(name));
        }
        // SAFETY: the caller's contract.
        Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(start) }.to_bytes()).into())
    }

    /// Writes `text`, truncated to `capacity` bytes with the terminator. Returns the length
    /// written.
    ///
    /// # Safety
    /// `start` is valid for writes of `capacity` bytes.
    pub unsafe fn write_string(
        self,
        text: &str,
        start: ArgumentPointer<c_char>,
        capacity: usize,
    ) -> usize {
        // SAFETY: the caller's contract.
        unsafe { copy_to_c_string(text, start.pointer(), capacity) }
    }

    /// Writes at most `capacity` bytes, then sets `capacity` to the size that all of `text`
    /// requires.
    ///
    /// # Safety
    /// `start` is null or valid for writes of `capacity` bytes.
    pub unsafe fn write_string_and_required_size(
        self,
        text: &str,
        start: *mut c_char,
        capacity: &mut usize,
        name: &str,
    ) -> Result<()> {
        if *capacity > 0 {
            // SAFETY: the caller guarantees `capacity` bytes.
            unsafe { self.write_string(text, ArgumentPointer::new(start, name)?, *capacity) };
        }
        *capacity = c_string::count_bytes(text) + 1;
        Ok(())
    }
}

/// Writes `text` as [`Call::write_string`] does, and sets `length` to the length written.
///
/// # Safety
/// `start` is valid for writes of `capacity` bytes.
pub unsafe fn write_string_and_length(
    text: impl AsRef<str>,
    start: ArgumentPointer<c_char>,
    length: ArgumentPointer<c_int>,
    capacity: usize,
) {
    // SAFETY: the caller's contract.
    length.set(unsafe { copy_to_c_string(text.as_ref(), start.pointer(), capacity) } as c_int);
}

/// [`Call::write_string`] for a `start` that is not null.
///
/// # Safety
/// `start` is valid for writes of `capacity` bytes.
unsafe fn copy_to_c_string(text: &str, start: *mut c_char, capacity: usize) -> usize {
    let Some(max_length) = capacity.checked_sub(1) else { return 0 };
    let length = c_string::count_bytes(text).min(max_length);
    // SAFETY: the caller guarantees `capacity` bytes, and `length` is less.
    unsafe {
        let bytes = c_string::encode(text).take(length).enumerate();
        bytes.for_each(|(index, byte)| start.add(index).write(byte as c_char));
        start.add(length).write(0);
    }
    length
}

//! Strings, which in Fortran have a fixed length and are padded with blanks.

use super::sentinels::{self, Sentinel};
use super::{Reference, numbers};
use crate::abi::constants::MPI_MAX_LIBRARY_VERSION_STRING;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::slice;

/// More than any `MPI_MAX_*`, so C cannot overflow it even if the application's variable is too
/// short.
const MIN_OUTPUT_BYTES: usize = 8192;
const _: () = assert!(MPI_MAX_LIBRARY_VERSION_STRING as usize <= MIN_OUTPUT_BYTES);

/// Compilers older than gfortran 8 pass a length in 32 bits, and leave the rest undefined.
fn mask_length(length: usize) -> usize {
    length as u32 as usize
}

/// A string for C to read.
pub struct Input(Vec<u8>);

impl Input {
    /// Leading blanks are significant only in names and error strings.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `text`.
    pub unsafe fn new(text: Reference, length: usize, keeps_leading_blanks: bool) -> Self {
        let bytes = match mask_length(length) {
            0 => &[],
            // SAFETY: the caller's contract.
            length => unsafe { slice::from_raw_parts(text.cast::<u8>(), length) },
        };
        let end = bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        let blanks =
            bytes[..end].iter().take_while(|&&byte| byte == b' ' && !keeps_leading_blanks).count();
        Self([&bytes[blanks..end], &[0]].concat())
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// A string for C to write.
pub struct Output {
    text: *mut u8,
    length: usize,
    buffer: Vec<u8>,
}

impl Output {
    /// No UTF-8 string starts with this byte.
    const UNWRITTEN: u8 = 0xff;

    pub fn new(text: Reference, length: usize) -> Self {
        let length = mask_length(length);
        let mut buffer = vec![0; length.max(MIN_OUTPUT_BYTES) + 1];
        buffer[0] = Self::UNWRITTEN;
        Self { text: text.cast(), length, buffer }
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.buffer.as_mut_ptr()
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    pub unsafe fn store(self) {
        if self.buffer[0] != Self::UNWRITTEN {
            let text = self.buffer.iter().take_while(|&&byte| byte != 0);
            for (index, &byte) in text.chain(std::iter::repeat(&b' ')).take(self.length).enumerate()
            {
                // SAFETY: the caller's contract.
                unsafe { self.text.add(index).write(byte) };
            }
        }
    }
}

/// A string's capacity on input, and its length on output. Only C includes the terminator.
pub struct Capacity(Reference, c_int);

impl Capacity {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `argument`.
    pub unsafe fn new(argument: Reference) -> Self {
        // SAFETY: the caller's contract.
        let capacity: c_int = unsafe { numbers::read(argument) };
        Self(argument, if capacity > 0 { capacity.saturating_add(1) } else { capacity })
    }

    pub fn pointer(&mut self) -> *mut c_int {
        &mut self.1
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    pub unsafe fn store(self) {
        if self.1 > 0 {
            // SAFETY: the caller's contract.
            unsafe { numbers::write(self.0, self.1 - 1) }
        }
    }
}

/// An array of strings, as C's null-terminated array of pointers. The default is a null pointer.
#[derive(Default)]
pub struct List {
    _strings: Vec<Input>,
    pointers: Vec<*mut u8>,
}

impl List {
    fn new(strings: impl Iterator<Item = Input>) -> Self {
        let mut strings: Vec<_> = strings.collect();
        let pointers = strings.iter_mut().map(Input::pointer).chain([null_mut()]).collect();
        Self { _strings: strings, pointers }
    }

    /// An unbounded iterator over every `step`th element of an array.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `start`.
    unsafe fn iterate_elements(
        start: Reference,
        length: usize,
        step: usize,
    ) -> impl Iterator<Item = Input> {
        let stride = mask_length(length) * step;
        // SAFETY: the caller takes only the elements that exist.
        (0..).map(move |index| unsafe { Input::new(start.byte_add(index * stride), length, false) })
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `array`.
    pub unsafe fn from_commands(array: Reference, length: usize, count: usize) -> Self {
        // SAFETY: the caller's contract.
        Self::new(unsafe { Self::iterate_elements(array, length, 1) }.take(count))
    }

    /// `array` is read only if `is_root`: the other ranks may pass any value.
    ///
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `array`.
    pub unsafe fn from_argv(array: Reference, length: usize, is_root: bool) -> Self {
        if !is_root || sentinels::is_sentinel(Sentinel::ArgvNull, array) {
            return Self::default();
        }
        // SAFETY: the caller's contract.
        unsafe { Self::read_until_blank(array, length, 1) }
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `start`.
    unsafe fn read_until_blank(start: Reference, length: usize, step: usize) -> Self {
        // SAFETY: by the standard, a blank string terminates the list.
        Self::new(
            unsafe { Self::iterate_elements(start, length, step) }.take_while(|text| text.0 != [0]),
        )
    }

    pub fn pointer(&mut self) -> *mut *mut u8 {
        if self.pointers.is_empty() { null_mut() } else { self.pointers.as_mut_ptr() }
    }
}

/// The arguments of `count` commands: row `i` of a matrix holds those of command `i`.
pub struct Lists {
    _lists: Vec<List>,
    pointers: Vec<*mut *mut u8>,
}

impl Lists {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `matrix`.
    pub unsafe fn new(matrix: Reference, length: usize, count: usize) -> Self {
        let rows = if sentinels::is_sentinel(Sentinel::ArgvsNull, matrix) { 0 } else { count };
        // SAFETY: the caller's contract.
        let row = |index| unsafe {
            List::read_until_blank(matrix.byte_add(index * mask_length(length)), length, count)
        };
        let mut lists: Vec<_> = (0..rows).map(row).collect();
        let pointers = lists.iter_mut().map(List::pointer).collect();
        Self { _lists: lists, pointers }
    }

    pub fn pointer(&mut self) -> *mut *mut *mut u8 {
        if self.pointers.is_empty() { null_mut() } else { self.pointers.as_mut_ptr() }
    }
}

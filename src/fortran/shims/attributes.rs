//! Conversion of attribute values between C and Fortran.
//!
//! By the standard, C reads a value that Fortran set as a pointer to it, and Fortran reads a value
//! that C set as an integer. So Fortran's values are stored in heap cells here, and the C library
//! stores their addresses.

use super::{Reference, numbers};
use crate::abi::KEY_OFFSET;
use crate::abi::constants::*;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_int;

/// The predefined keys whose values C receives as pointers to an `int`.
const INTEGER_KEYS: [c_int; 10] = [
    MPI_TAG_UB,
    MPI_IO,
    MPI_HOST,
    MPI_WTIME_IS_GLOBAL,
    MPI_APPNUM,
    MPI_LASTUSEDCODE,
    MPI_UNIVERSE_SIZE,
    MPI_WIN_DISP_UNIT,
    MPI_WIN_CREATE_FLAVOR,
    MPI_WIN_MODEL,
];

/// By address, with the key that each was set under.
static CELLS: Mutex<BTreeMap<usize, (c_int, Box<isize>)>> = Mutex::new(BTreeMap::new());

/// Returns the C value of a Fortran attribute key.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
pub unsafe fn read_key(argument: Reference) -> c_int {
    // SAFETY: the caller's contract.
    let key: c_int = unsafe { numbers::read(argument) };
    let shifted = key.wrapping_sub(KEY_OFFSET);
    let is_predefined =
        INTEGER_KEYS.contains(&shifted) || [MPI_WIN_BASE, MPI_WIN_SIZE].contains(&shifted);
    if is_predefined { shifted } else { key }
}

/// Stores a Fortran value, and returns its address, which is the attribute's value in C.
pub fn allocate_cell(key: c_int, value: isize) -> usize {
    let cell = Box::new(value);
    let address = (&raw const *cell).expose_provenance();
    CELLS.lock().insert(address, (key, cell));
    address
}

/// The value, if Fortran set it.
pub fn get_cell_value(c_value: usize) -> Option<isize> {
    CELLS.lock().get(&c_value).map(|(_, cell)| **cell)
}

/// Called only for keys created in Fortran. A copy callback in C may share a cell among objects, so
/// the cells of a key created in C are never freed.
pub fn free_cell(key: c_int, c_value: usize) {
    let mut cells = CELLS.lock();
    if cells.get(&c_value).is_some_and(|(owner, _)| *owner == key) {
        cells.remove(&c_value);
    }
}

/// The input value of a `set_attr` function.
pub struct InputValue(c_int, usize);

impl InputValue {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `keyval` and `value`.
    pub unsafe fn new(keyval: Reference, value: Reference, narrow: bool) -> Self {
        // SAFETY: the caller's contract.
        let (key, value) = unsafe { (read_key(keyval), numbers::read_address(value, narrow)) };
        Self(key, allocate_cell(key, value))
    }

    pub fn pointer(&mut self) -> Reference {
        self.1 as Reference
    }

    pub fn finish(self, code: c_int) {
        if code != MPI_SUCCESS {
            free_cell(self.0, self.1);
        }
    }
}

/// The output value of a `get_attr` function.
#[derive(Default)]
pub struct OutputValue(usize);

impl OutputValue {
    pub fn pointer(&mut self) -> *mut usize {
        &mut self.0
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `flag`, `keyval` and `value`.
    pub unsafe fn store(
        self,
        code: c_int,
        flag: Reference,
        keyval: Reference,
        value: Reference,
        narrow: bool,
    ) {
        // SAFETY: the caller's contract. The standard specifies the pointee type of each predefined
        // key.
        unsafe {
            if code != MPI_SUCCESS || numbers::read::<c_int>(flag) == 0 {
                return;
            }
            let number = match read_key(keyval) {
                MPI_WIN_BASE => self.0 as isize,
                MPI_WIN_SIZE => numbers::read(self.0 as Reference),
                key if INTEGER_KEYS.contains(&key) => numbers::read_address(self.0 as _, true),
                _ => get_cell_value(self.0).unwrap_or(self.0 as isize),
            };
            numbers::write_address(value, number, narrow);
        }
    }
}

//! Integers.

use super::Reference;
use crate::abi::constants::MPI_UNDEFINED;
use std::ffi::c_int;

/// # Safety
/// `argument` points to a `T`.
#[inline(always)]
pub unsafe fn read<T>(argument: Reference) -> T {
    // SAFETY: the caller's contract.
    unsafe { argument.cast::<T>().read() }
}

/// # Safety
/// `argument` is valid for writing a `T`.
#[inline(always)]
pub unsafe fn write<T>(argument: Reference, value: T) {
    // SAFETY: the caller's contract.
    unsafe { argument.cast::<T>().write(value) }
}

/// `ierror` is optional in `mpi_f08`.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `ierror`.
#[inline(always)]
pub unsafe fn write_ierror(code: c_int, ierror: Reference) {
    if !ierror.is_null() {
        // SAFETY: the caller's contract.
        unsafe { write(ierror, code) }
    }
}

/// An address-sized integer, or if `narrow` a default one.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
pub unsafe fn read_address(argument: Reference, narrow: bool) -> isize {
    // SAFETY: the caller's contract.
    unsafe { if narrow { read::<c_int>(argument) as isize } else { read(argument) } }
}

/// A narrow variable gets the low bits, so that the differences of addresses stay correct.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
pub unsafe fn write_address(argument: Reference, value: isize, narrow: bool) {
    // SAFETY: the caller's contract.
    unsafe { if narrow { write(argument, value as c_int) } else { write(argument, value) } }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
#[inline(always)]
pub unsafe fn set_undefined(argument: Reference) {
    // SAFETY: the caller's contract.
    unsafe { write(argument, MPI_UNDEFINED) }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `indices`.
#[inline(always)]
pub unsafe fn convert_to_one_based(indices: Reference, count: usize) {
    for position in 0..count {
        // SAFETY: the caller's contract.
        let index = unsafe { &mut *indices.cast::<c_int>().add(position) };
        *index += c_int::from(*index != MPI_UNDEFINED);
    }
}

/// An `MPI_Aint` that C writes, for a default `INTEGER`.
pub struct NarrowedAddress(Reference, isize);

impl NarrowedAddress {
    pub fn new(argument: Reference) -> Self {
        Self(argument, 0)
    }

    pub fn pointer(&mut self) -> *mut isize {
        &mut self.1
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    pub unsafe fn store(self) {
        // SAFETY: the caller's contract.
        unsafe { write_address(self.0, self.1, true) }
    }
}

/// An array of default `INTEGER`s, as `MPI_Aint`s.
pub struct WidenedAddresses(Vec<isize>);

impl WidenedAddresses {
    /// # Safety
    /// The [reference contract](super#reference-contract) holds for `array`.
    pub unsafe fn new(array: Reference, length: usize) -> Self {
        // SAFETY: the caller's contract.
        Self(
            (0..length)
                .map(|index| unsafe { *array.cast::<c_int>().add(index) } as isize)
                .collect(),
        )
    }

    pub fn pointer(&mut self) -> *mut isize {
        self.0.as_mut_ptr()
    }
}

//! The procedures that have no corresponding C function.

use super::sentinels::{self, Sentinel};
use super::{Reference, numbers};
use crate::abi::constants::{MPI_ERR_ARG, MPI_ERR_CONVERSION, MPI_F_STATUS_SIZE, MPI_SUCCESS};
use std::ffi::c_int;

pub const STATUS_SIZE: usize = MPI_F_STATUS_SIZE as usize;

/// `MPI_F_SYNC_REG`, which only needs to be opaque to the Fortran compiler.
pub fn do_nothing() {}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `ierror`.
pub unsafe fn write_success(ierror: Reference) {
    // SAFETY: the caller's contract.
    unsafe { numbers::write_ierror(MPI_SUCCESS, ierror) }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for each pointer.
pub unsafe fn copy_status(from: Reference, to: Reference, ierror: Reference) {
    let is_ignored = |status| {
        sentinels::is_sentinel(Sentinel::StatusIgnore, status)
            || sentinels::is_sentinel(Sentinel::StatusesIgnore, status)
    };
    // SAFETY: the caller's contract.
    unsafe {
        if is_ignored(from) || is_ignored(to) {
            return numbers::write_ierror(MPI_ERR_ARG, ierror);
        }
        copy::<STATUS_SIZE>(from, to);
        write_success(ierror);
    }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for each pointer.
pub unsafe fn duplicate<T>(value: Reference, copy: Reference, flag: Reference, ierror: Reference) {
    // SAFETY: the caller's contract.
    unsafe {
        numbers::write(copy, numbers::read::<T>(value));
        numbers::write::<c_int>(flag, 1);
        write_success(ierror);
    }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `flag` and `ierror`.
pub unsafe fn skip_copy(flag: Reference, ierror: Reference) {
    // SAFETY: the caller's contract.
    unsafe {
        numbers::write::<c_int>(flag, 0);
        write_success(ierror);
    }
}

/// `MPI_CONVERSION_FN_NULL`, which is a marker and converts nothing.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `ierror`.
pub unsafe fn reject_conversion(ierror: Reference) {
    // SAFETY: the caller's contract.
    unsafe { numbers::write_ierror(MPI_ERR_CONVERSION, ierror) }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `size` and `ierror`.
pub unsafe fn write_size(bytes: c_int, size: Reference, ierror: Reference) {
    // SAFETY: the caller's contract.
    unsafe {
        numbers::write(size, bytes);
        write_success(ierror);
    }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `left` and `right`.
pub unsafe fn equal(left: Reference, right: Reference) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { numbers::read::<c_int>(left) == numbers::read::<c_int>(right) }.into()
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `left` and `right`.
pub unsafe fn unequal(left: Reference, right: Reference) -> c_int {
    // SAFETY: the caller's contract.
    1 - unsafe { equal(left, right) }
}

/// # Safety
/// `from` and `to` each point to `WORDS` integers.
pub unsafe extern "C" fn copy<const WORDS: usize>(from: Reference, to: Reference) {
    // SAFETY: the caller's contract.
    unsafe { numbers::write(to, numbers::read::<[c_int; WORDS]>(from)) }
}

/// gfortran's vtable for a derived type of `WORDS` integers.
#[repr(C)]
pub struct Vtable<const WORDS: usize> {
    hash: u32,
    size: usize,
    extends: usize,
    initializer: &'static [c_int; WORDS],
    copy: unsafe extern "C" fn(Reference, Reference),
    finalize: usize,
    deallocate: usize,
}

impl<const WORDS: usize> Vtable<WORDS> {
    /// `SAME_TYPE_AS` compares this hash of the module's and the type's names.
    pub const fn new(name: &str, initializer: &'static [c_int; WORDS]) -> Self {
        let (mut hash, mut index) = (0u32, 0);
        while index < name.len() {
            hash = hash.wrapping_mul(65599).wrapping_add(name.as_bytes()[index] as u32);
            index += 1;
        }
        let (hash, size) = (hash % 100_000_000, std::mem::size_of::<[c_int; WORDS]>());
        Self {
            hash,
            size,
            extends: 0,
            initializer,
            copy: copy::<WORDS>,
            finalize: 0,
            deallocate: 0,
        }
    }
}

//! `LOGICAL` inputs. Only the lowest bit is significant: Intel's and NVIDIA's compilers write -1
//! for true and may write -2 for false. Outputs need no conversion, since every compiler reads 1 as
//! true.

use super::{Reference, numbers};
use std::ffi::c_int;

#[inline(always)]
pub fn convert_to_c(logical: c_int) -> c_int {
    logical & 1
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `argument`.
#[inline(always)]
pub unsafe fn read_logical(argument: Reference) -> c_int {
    // SAFETY: the caller's contract.
    convert_to_c(unsafe { numbers::read(argument) })
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `array`.
pub unsafe fn read_array(array: Reference, length: usize) -> Vec<c_int> {
    // SAFETY: the caller's contract.
    (0..length).map(|index| convert_to_c(unsafe { *array.cast::<c_int>().add(index) })).collect()
}

//! Calls about the process and its ABI.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::ArgumentPointer;
use ferry_mpi::datatype::{Datatype, sized};
use ferry_mpi::info::Info;
use ferry_mpi::{Result, environment};
use std::ffi::c_int;
use std::rc::Rc;

pub fn get_version<A: Abi>(_: Call<A>) -> Result<(c_int, c_int)> {
    Ok(A::VALUES.version)
}

pub fn get_abi_version<A: Abi>(_: Call<A>) -> Result<(c_int, c_int)> {
    Ok(A::VALUES.abi_version)
}

/// A vendor's header of any version may be in use, so the application's Fortran types are unknown.
pub fn get_fortran_info<A: Abi>(call: Call<A>) -> Result<Option<Rc<Info>>> {
    A::VALUES.is_standard().then(|| environment::abi::get_fortran_info(call.mpi)).transpose()
}

/// The vendors have only the named pairs, and mpi4py fails on any other.
pub fn get_value_index<A: Abi>(
    call: Call<A>,
    value_type: &Rc<Datatype>,
    index_type: &Rc<Datatype>,
) -> Result<Option<Rc<Datatype>>> {
    sized::get_value_index(call.mpi, value_type, index_type, A::VALUES.is_standard())
}

/// # Safety
/// `logical_true` and `logical_false` are each valid for writes of `logical_size` bytes.
pub unsafe fn get_fortran_booleans<A: Abi>(
    call: Call<A>,
    logical_size: i32,
    logical_true: ArgumentPointer<u8>,
    logical_false: ArgumentPointer<u8>,
) -> Result<bool> {
    let (true_bytes, false_bytes, is_set) =
        environment::abi::get_fortran_booleans(call.mpi, logical_size)?;
    for (bytes, output) in [(true_bytes, logical_true), (false_bytes, logical_false)] {
        // SAFETY: each buffer has `logical_size` bytes, which is the length of `bytes`.
        unsafe { output.pointer().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    Ok(is_set)
}

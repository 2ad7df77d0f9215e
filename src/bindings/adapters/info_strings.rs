//! Info keys and values, truncated to the application's buffers.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::ArgumentPointer;
use ferry_mpi::Result;
use ferry_mpi::comm;
use ferry_mpi::comm::Comm;
use ferry_mpi::info;
use ferry_mpi::info::Info;
use std::ffi::c_char;
use std::rc::Rc;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `value`.
pub unsafe fn info_get<A: Abi>(
    call: Call<A>,
    info: &Rc<Info>,
    key: &str,
    valuelen: usize,
    value: *mut c_char,
) -> Result<bool> {
    // SAFETY: `valuelen` excludes the terminator, for which the buffer has one more byte.
    unsafe { info_get_string(call, info, key, &mut (valuelen + 1), value) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `value`.
pub unsafe fn info_get_string<A: Abi>(
    call: Call<A>,
    info: &Rc<Info>,
    key: &str,
    buflen: &mut usize,
    value: *mut c_char,
) -> Result<bool> {
    let Some(text) = info::get(call.mpi, info, key)? else { return Ok(false) };
    // SAFETY: `value` has `buflen` bytes.
    unsafe { call.write_string_and_required_size(&text, value, buflen, "value") }.map(|()| true)
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `key`.
pub unsafe fn info_get_nthkey<A: Abi>(
    call: Call<A>,
    info: &Rc<Info>,
    n: i32,
    key: *mut c_char,
) -> Result<()> {
    let text = info::get_nthkey(call.mpi, info, n)?;
    // SAFETY: the standard requires a buffer of `MPI_MAX_INFO_KEY` bytes.
    unsafe { call.write_string(&text, ArgumentPointer::new(key, "key")?, A::VALUES.max_info_key) };
    Ok(())
}

/// Omits keys that `MPI_Info_get_nthkey` would truncate: Open MPI's have at most 35 bytes.
pub fn get_comm_info<A: Abi>(call: Call<A>, comm: &Rc<Comm>) -> Result<Rc<Info>> {
    let info = comm::get_info(call.mpi, comm)?;
    info.retain(|key| key.len() < A::VALUES.max_info_key);
    Ok(info)
}

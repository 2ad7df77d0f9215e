//! The names of process sets, truncated to the application's buffers.

use crate::abi::Abi;
use crate::call::Call;
use ferry_mpi::{Result, session};
use std::ffi::c_char;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `pset_name`.
pub unsafe fn get_nth_process_set<A: Abi>(
    call: Call<A>,
    n: usize,
    pset_len: &mut usize,
    pset_name: *mut c_char,
) -> Result<()> {
    let name = session::process_set_name(n)?;
    // SAFETY: `pset_name` has `pset_len` bytes.
    unsafe { call.write_string_and_required_size(name, pset_name, pset_len, "pset_name") }
}

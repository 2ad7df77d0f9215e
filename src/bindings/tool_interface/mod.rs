//! The C form of the tool interface, whose handles, strings and errors have their own conventions.

mod categories;
mod control;
mod performance;

pub use categories::*;
pub use control::*;
pub use ferry_mpi::tool::performance::Action;
pub use performance::*;

use super::call::{Call, CallPhase};
use super::pointers::ArgumentPointer;
use crate::abi::Abi;
use ferry_mpi::lifecycle::ThreadLevel;
use ferry_mpi::tool::Tools;
use ferry_mpi::tool::{ToolError, ToolResult};
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

type ToolHandle = *mut c_void;

fn run_anytime<A: Abi>(body: impl Fn(Call<A>) -> ToolResult) -> c_int {
    let result = Cell::new(Ok(()));
    let store_result = |call: Call<A>| {
        result.set(body(call).map_err(|error| call.encode_enum(error)));
        Ok(())
    };
    // SAFETY: each `body` is in this module, and passes out only numbers and strings.
    let success =
        unsafe { Call::run("the tool interface", CallPhase::Anytime, None, store_result) };
    result.get().err().unwrap_or(success)
}

fn run_initialized<A: Abi>(body: impl Fn(Call<A>) -> ToolResult) -> c_int {
    run_anytime(|call: Call<A>| {
        Tools::get_global(call.mpi).require_started().and_then(|()| body(call))
    })
}

/// Rejects a null `pointer`.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `T`.
unsafe fn require_pointer<T: Copy>(pointer: *mut T) -> ToolResult<ArgumentPointer<T>> {
    // SAFETY: the caller's contract.
    unsafe { ArgumentPointer::new(pointer, "") }.map_err(|_| ToolError::Invalid)
}

/// Writes `value` unless `pointer` is null.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `T`.
unsafe fn write_optional<T: Copy>(pointer: *mut T, value: T) {
    // SAFETY: the caller's contract.
    if let Ok(output) = unsafe { require_pointer(pointer) } {
        output.set(value);
    }
}

/// Writes `text`, truncated to `length`, and sets `length` to the bytes written with the
/// terminator. With no buffer, sets it to the size that all of `text` requires.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `start` and `length`.
unsafe fn write_optional_string<A: Abi>(
    call: Call<A>,
    text: &str,
    start: *mut c_char,
    length: *mut c_int,
) {
    // SAFETY: the caller's contract, by which `length` is the capacity of `start`.
    unsafe {
        let Ok(length) = require_pointer(length) else { return };
        let written = match (require_pointer(start), length.get()) {
            (Ok(start), capacity @ 1..) => call.write_string(text, start, capacity as usize),
            _ => text.len(),
        };
        length.set(written as c_int + 1);
    }
}

/// `search` returns the index for a name.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A` and `index`.
unsafe fn find_index<A: Abi>(
    name: *mut c_char,
    index: *mut c_int,
    search: impl Fn(Call<A>, &str) -> Option<usize>,
) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the caller's contract.
        let (name, index) = unsafe { (call.read_string(name, ""), require_pointer(index)?) };
        let found = search(call, &name.map_err(|_| ToolError::Invalid)?);
        index.set(found.ok_or(ToolError::InvalidName)? as c_int);
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
unsafe fn write_count<A: Abi>(
    number: *mut c_int,
    value: impl Fn(Call<A>) -> ToolResult<usize>,
) -> c_int {
    run_initialized(|call| {
        // SAFETY: the caller's contract.
        unsafe { require_pointer(number) }?.set(value(call)? as c_int);
        Ok(())
    })
}

/// Frees a handle with `close`, and sets it to null.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
unsafe fn free_handle<A: Abi>(
    handle: *mut ToolHandle,
    close: impl Fn(Call<A>, usize) -> ToolResult,
) -> c_int {
    run_initialized(|call| {
        // SAFETY: the caller's contract.
        let handle = unsafe { require_pointer(handle) }?;
        close(call, handle.get().addr()).map(|()| handle.set(std::ptr::null_mut()))
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `provided`.
pub unsafe fn initialize<A: Abi>(required: c_int, provided: *mut c_int) -> c_int {
    run_anytime(|call: Call<A>| {
        call.decode_enum::<ThreadLevel>(required, "").map_err(|_| ToolError::Invalid)?;
        // SAFETY: the caller's contract.
        unsafe { require_pointer(provided) }?.set(required);
        Tools::get_global(call.mpi).start();
        Ok(())
    })
}

pub fn finalize<A: Abi>() -> c_int {
    run_initialized(|call: Call<A>| {
        Tools::get_global(call.mpi).finish();
        Ok(())
    })
}

/// Ferry has no enumerations, events or sources, so no index, name or handle of one is valid.
pub fn return_error<A: Abi>(error: ToolError) -> c_int {
    run_initialized::<A>(|_| Err(error))
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn write_zero<A: Abi>(number: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { write_count::<A>(number, |_| Ok(0)) }
}

//! Control variables.

use super::{
    ToolError, ToolHandle, find_index, free_handle, require_pointer, run_initialized, write_count,
    write_optional, write_optional_string,
};
use crate::abi::Abi;
use crate::call::Call;
use ferry_config::{DECLARATIONS, ValueKind};
use ferry_mpi::datatype::Predefined;
use ferry_mpi::tool::{ToolResult, control, get_by_index};
use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::str::FromStr;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn get_cvar_count<A: Abi>(number: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { write_count::<A>(number, |_| Ok(DECLARATIONS.len())) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A` and `index`.
pub unsafe fn get_cvar_index<A: Abi>(name: *mut c_char, index: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        find_index::<A>(name, index, |_, name| DECLARATIONS.iter().position(|d| d.name() == name))
    }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for each pointer.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn get_cvar_info<A: Abi>(
    index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    datatype: *mut A::Handle,
    enumtype: *mut ToolHandle,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    scope: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        let setting = get_by_index(DECLARATIONS, index)?;
        let element = match setting.form {
            ValueKind::Flag => Predefined::Int,
            ValueKind::Number => Predefined::Unsigned,
            ValueKind::Bytes => Predefined::UnsignedLong,
            ValueKind::Seconds => Predefined::Double,
            ValueKind::Text => Predefined::Char,
        };
        // SAFETY: the caller's contract.
        unsafe {
            write_optional_string(call, setting.name(), name, name_len);
            write_optional_string(call, setting.help(), desc, desc_len);
            write_optional(verbosity, A::VALUES.tool_verbosity);
            write_optional(datatype, A::encode(element.handle()));
            write_optional(enumtype, null_mut());
            write_optional(bind, A::VALUES.tool_no_object);
            write_optional(scope, A::VALUES.tool_scope);
        }
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `handle` and `count`.
pub unsafe fn allocate_cvar_handle<A: Abi>(
    index: c_int,
    handle: *mut ToolHandle,
    count: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the caller's contract.
        let (handle, count) = unsafe { (require_pointer(handle)?, require_pointer(count)?) };
        let (number, elements) = control::allocate_handle(call.mpi, index)?;
        handle.set(without_provenance_mut(number));
        count.set(elements as c_int);
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn free_cvar_handle<A: Abi>(handle: *mut ToolHandle) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { free_handle::<A>(handle, |call, handle| control::free_handle(call.mpi, handle)) }
}

/// # Safety
/// `buf` is null or valid for writing a `T`.
unsafe fn store<T: Copy + FromStr>(text: &str, buf: *mut c_void) -> ToolResult {
    // SAFETY: the caller's contract.
    unsafe { require_pointer(buf.cast::<T>()) }?.set(text.parse().map_err(|_| ToolError::Invalid)?);
    Ok(())
}

/// # Safety
/// `buf` is null or points to a `T`.
unsafe fn load<T: Copy + ToString>(buf: *mut c_void) -> ToolResult<String> {
    // SAFETY: the caller's contract.
    Ok(unsafe { require_pointer(buf.cast::<T>()) }?.get().to_string())
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `buf`.
pub unsafe fn read_cvar<A: Abi>(handle: ToolHandle, buf: *mut c_void) -> c_int {
    run_initialized(|call: Call<A>| {
        let form = control::get_declaration(call.mpi, handle.addr())?.form;
        let text = control::read(call.mpi, handle.addr())?;
        // SAFETY: the buffer has the datatype and count that MPI_T reported for the variable.
        unsafe {
            match form {
                ValueKind::Flag => store::<c_int>(&text, buf),
                ValueKind::Number => store::<c_uint>(&text, buf),
                ValueKind::Bytes => store::<c_ulong>(&text, buf),
                ValueKind::Seconds => store::<f64>(&text, buf),
                ValueKind::Text => {
                    call.write_string(&text, require_pointer(buf.cast())?, control::MAX_TEXT_BYTES);
                    Ok(())
                }
            }
        }
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `buf`.
pub unsafe fn write_cvar<A: Abi>(handle: ToolHandle, buf: *mut c_void) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the buffer has the datatype that MPI_T reported for the variable.
        let text = unsafe {
            match control::get_declaration(call.mpi, handle.addr())?.form {
                ValueKind::Flag => load::<c_int>(buf),
                ValueKind::Number => load::<c_uint>(buf),
                ValueKind::Bytes => load::<c_ulong>(buf),
                ValueKind::Seconds => load::<f64>(buf),
                ValueKind::Text => call.read_string(buf.cast(), "").map_err(|_| ToolError::Invalid),
            }
        };
        control::write(call.mpi, handle.addr(), text?)
    })
}

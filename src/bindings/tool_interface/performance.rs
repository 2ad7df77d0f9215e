//! Performance variables.

use super::{
    ToolHandle, find_index, free_handle, require_pointer, run_initialized, write_count,
    write_optional, write_optional_string,
};
use crate::abi::Abi;
use crate::call::Call;
use ferry_mpi::datatype::Predefined;
use ferry_mpi::tool::get_by_index;
use ferry_mpi::tool::performance;
use ferry_mpi::tool::performance::{Action, Class, Variable, list_variables};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

/// `MPI_T_PVAR_ALL_HANDLES` is the last of these in Open MPI's ABI, and the first in the others.
const ALL_HANDLES: [usize; 2] = [1, usize::MAX];

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn get_pvar_count<A: Abi>(number: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { write_count::<A>(number, |call| Ok(list_variables(call.mpi).len())) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A` and `index`.
pub unsafe fn get_pvar_index<A: Abi>(name: *mut c_char, class: c_int, index: *mut c_int) -> c_int {
    let search = |call: Call<A>, name: &str| {
        let is_match = |it: &Variable| it.name == name && call.encode_enum(it.class) == class;
        list_variables(call.mpi).iter().position(is_match)
    };
    // SAFETY: the caller's contract.
    unsafe { find_index(name, index, search) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for each pointer.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn get_pvar_info<A: Abi>(
    index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    class: *mut c_int,
    datatype: *mut A::Handle,
    enumtype: *mut ToolHandle,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    readonly: *mut c_int,
    continuous: *mut c_int,
    atomic: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        let variable = get_by_index(list_variables(call.mpi), index)?;
        let is_watermark = variable.class == Class::HighWatermark;
        // SAFETY: the caller's contract.
        unsafe {
            write_optional_string(call, variable.name, name, name_len);
            write_optional_string(call, &variable.description, desc, desc_len);
            write_optional(verbosity, A::VALUES.tool_verbosity);
            write_optional(class, call.encode_enum(variable.class));
            write_optional(datatype, A::encode(Predefined::UnsignedLongLong.handle()));
            write_optional(enumtype, null_mut());
            write_optional(bind, A::VALUES.tool_no_object);
            write_optional(readonly, is_watermark.into());
            write_optional(continuous, is_watermark.into());
            write_optional(atomic, (!is_watermark).into());
        }
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn session_create<A: Abi>(session: *mut ToolHandle) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the caller's contract.
        let session = unsafe { require_pointer(session) }?;
        session.set(without_provenance_mut(performance::create_session(call.mpi)));
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn session_free<A: Abi>(session: *mut ToolHandle) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        free_handle::<A>(session, |call, session| performance::free_session(call.mpi, session))
    }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `handle` and `count`.
pub unsafe fn allocate_pvar_handle<A: Abi>(
    session: ToolHandle,
    index: c_int,
    handle: *mut ToolHandle,
    count: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the caller's contract.
        let (handle, count) = unsafe { (require_pointer(handle)?, require_pointer(count)?) };
        handle.set(without_provenance_mut(performance::allocate_handle(
            call.mpi,
            session.addr(),
            index,
        )?));
        count.set(1);
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `handle`.
pub unsafe fn free_pvar_handle<A: Abi>(session: ToolHandle, handle: *mut ToolHandle) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        free_handle::<A>(handle, |call, handle| {
            performance::free_handle(call.mpi, session.addr(), handle)
        })
    }
}

pub fn apply_pvar_action<A: Abi>(action: Action, session: ToolHandle, handle: ToolHandle) -> c_int {
    run_initialized(|call: Call<A>| match ALL_HANDLES.contains(&handle.addr()) {
        true => performance::apply_to_all(call.mpi, session.addr(), action),
        false => performance::apply(call.mpi, session.addr(), handle.addr(), action).map(drop),
    })
}

/// Reads the value from before `action`.
///
/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `buf`.
pub unsafe fn read_pvar<A: Abi>(
    action: Action,
    session: ToolHandle,
    handle: ToolHandle,
    buf: *mut c_void,
) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the buffer has the datatype that MPI_T reported for the variable.
        let buf = unsafe { require_pointer(buf.cast()) }?;
        performance::apply(call.mpi, session.addr(), handle.addr(), action).map(|old| buf.set(old))
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `buf`.
pub unsafe fn write_pvar<A: Abi>(
    session: ToolHandle,
    handle: ToolHandle,
    buf: *mut c_void,
) -> c_int {
    run_initialized(|call: Call<A>| {
        // SAFETY: the buffer has the datatype that MPI_T reported for the variable.
        let action = Action::Write(unsafe { require_pointer(buf.cast()) }?.get());
        performance::apply(call.mpi, session.addr(), handle.addr(), action).map(drop)
    })
}

pub const RESET: Action = Action::Write(0);

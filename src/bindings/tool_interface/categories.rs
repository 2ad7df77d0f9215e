//! Categories of variables.

use super::{
    ToolError, find_index, require_pointer, run_initialized, write_count, write_optional,
    write_optional_string,
};
use crate::abi::Abi;
use crate::call::Call;
use ferry_mpi::tool::{Category, get_by_index, list_categories};
use std::ffi::{c_char, c_int};

/// Returns a category's number of members of one kind.
pub type MemberCount = fn(&Category) -> usize;
pub const CVAR_COUNT: MemberCount = |category| category.controls;
pub const PVAR_COUNT: MemberCount = |category| category.counters;
pub const ZERO_COUNT: MemberCount = |_| 0;

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A`.
pub unsafe fn get_category_count<A: Abi>(number: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { write_count::<A>(number, |call| Ok(list_categories(call.mpi).len())) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `number`.
pub unsafe fn get_category_event_count<A: Abi>(index: c_int, number: *mut c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        write_count::<A>(number, |call| {
            get_by_index(&list_categories(call.mpi), index).map(ZERO_COUNT)
        })
    }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `A` and `index`.
pub unsafe fn get_category_index<A: Abi>(name: *mut c_char, index: *mut c_int) -> c_int {
    let search =
        |call: Call<A>, name: &str| list_categories(call.mpi).iter().position(|c| c.name == name);
    // SAFETY: the caller's contract.
    unsafe { find_index(name, index, search) }
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for each pointer.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn get_category_info<A: Abi>(
    index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    desc: *mut c_char,
    desc_len: *mut c_int,
    num_cvars: *mut c_int,
    num_pvars: *mut c_int,
    num_categories: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        let category = get_by_index(list_categories(call.mpi), index)?;
        // SAFETY: the caller's contract.
        unsafe {
            write_optional_string(call, category.name, name, name_len);
            write_optional_string(call, category.description, desc, desc_len);
            write_optional(num_cvars, category.controls as c_int);
            write_optional(num_pvars, category.counters as c_int);
            write_optional(num_categories, 0);
        }
        Ok(())
    })
}

/// # Safety
/// The [pointer contract](crate#pointer-contract) holds for `indices`.
pub unsafe fn get_category_members<A: Abi>(
    members: MemberCount,
    index: c_int,
    len: c_int,
    indices: *mut c_int,
) -> c_int {
    run_initialized(|call: Call<A>| {
        let capacity = usize::try_from(len).map_err(|_| ToolError::Invalid)?;
        for member in 0..capacity.min(members(&get_by_index(list_categories(call.mpi), index)?)) {
            // SAFETY: `indices` has `len` elements.
            unsafe { require_pointer(indices)?.pointer().add(member).write(member as c_int) };
        }
        Ok(())
    })
}

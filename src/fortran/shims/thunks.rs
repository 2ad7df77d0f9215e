//! Reductions and error handlers, which C calls with pointers only, much as Fortran would.
//!
//! Where a C handle starts with its Fortran number, C calls the Fortran procedure directly.
//! Elsewhere the handle needs converting, and since these callbacks have no `extra_state`, each
//! distinct procedure is assigned one of a fixed set of thunks.

use super::Reference;
use super::handles::{HandleKind, Raw};
use crate::abi;
use std::ffi::c_void;
use std::mem::transmute;
use std::sync::OnceLock;

type Callback = unsafe extern "C" fn(Reference, Reference, Reference, Reference);

#[derive(Clone, Copy, PartialEq)]
struct Target {
    procedure: usize,
    kind: HandleKind,
    /// The index of the handle argument.
    handle_index: usize,
}

const MAX_PROCEDURE_COUNT: usize = 256;

static TARGETS: [OnceLock<Target>; MAX_PROCEDURE_COUNT] = [const { OnceLock::new() }; _];

pub fn wrap_reduction(procedure: Reference) -> *mut c_void {
    get_c_callback(Target {
        procedure: procedure as usize,
        kind: HandleKind::Datatype,
        handle_index: 3,
    })
}

pub fn wrap_error_handler(kind: HandleKind, procedure: Reference) -> *mut c_void {
    get_c_callback(Target { procedure: procedure as usize, kind, handle_index: 0 })
}

fn get_c_callback(target: Target) -> *mut c_void {
    macro_rules! thunks {
        ($($row:literal)*) => { [$(thunks!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
        ($row:literal: $($column:literal)*) => { [$(thunk::<{ $row * 16 + $column }> as Callback),*] };
    }
    if abi::conversions(target.kind).is_none() {
        return target.procedure as *mut c_void;
    }
    let thunks = const { &thunks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    match TARGETS.iter().position(|slot| *slot.get_or_init(|| target) == target) {
        Some(slot) => thunks.as_flattened()[slot] as *mut c_void,
        None => {
            eprintln!(
                "ferry: an application built on Open MPI can have at most {MAX_PROCEDURE_COUNT} different Fortran reductions and error handlers; rebuild it with Ferry's mpifort"
            );
            // The C function rejects this through the error handler.
            std::ptr::null_mut()
        }
    }
}

/// # Safety
/// `SLOT` is assigned, and C passes the arguments of its kind of callback.
unsafe extern "C" fn thunk<const SLOT: usize>(
    a: Reference,
    b: Reference,
    c: Reference,
    d: Reference,
) {
    // SAFETY: C passes the arguments that the standard specifies for the callback.
    unsafe { call(a, b, c, d, SLOT) }
}

/// # Safety
/// As for [`thunk`], with `slot`.
#[inline(never)]
unsafe fn call(a: Reference, b: Reference, c: Reference, d: Reference, slot: usize) {
    let (target, mut arguments) = (TARGETS[slot].wait(), [a, b, c, d]);
    // SAFETY: C passes a pointer to the handle, and the application guarantees the procedure's
    // type. An error handler ignores the last two arguments.
    unsafe {
        let mut handle =
            arguments[target.handle_index].cast::<usize>().read().to_fortran(target.kind);
        arguments[target.handle_index] = (&raw mut handle).cast();
        let [a, b, c, d] = arguments;
        transmute::<usize, Callback>(target.procedure)(a, b, c, d);
    }
}

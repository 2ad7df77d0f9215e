//! The symbols that MPICH's `mpi.h` imports besides MPI functions.

#![allow(non_upper_case_globals)]

use ferry_bindings::abi::mpich;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicPtr;

type Variable<T> = AtomicPtr<T>;

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: Variable<c_int> = Variable::new(mpich::MPI_UNWEIGHTED);
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: Variable<c_int> = Variable::new(mpich::MPI_WEIGHTS_EMPTY);
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: Variable<c_void> = Variable::new(std::ptr::dangling_mut());

// Fortran's sentinels are the addresses of statuses that nothing reads or writes.
type Status = [c_int; mpich::constants::MPI_F_STATUS_SIZE as usize];

static mut F_STATUS_IGNORE: Status = [0; _];
static mut F_STATUSES_IGNORE: Status = [0; _];
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: Status = [0; _];
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: Status = [0; _];

#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: Variable<Status> = Variable::new(&raw mut F_STATUS_IGNORE);
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: Variable<Status> = Variable::new(&raw mut F_STATUSES_IGNORE);
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: Variable<Status> =
    Variable::new(&raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ);
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: Variable<Status> =
    Variable::new(&raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ);

/// `MPI_DUP_FN` and its variants.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value: *mut c_void,
    copy: &mut *mut c_void,
    flag: &mut c_int,
) -> c_int {
    (*copy, *flag) = (value, 1);
    mpich::constants::MPI_SUCCESS
}

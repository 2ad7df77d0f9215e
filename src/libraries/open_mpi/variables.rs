//! The symbols that Open MPI's headers import besides MPI functions and predefined handles.

#![allow(non_upper_case_globals)]

use ferry_constants::open_mpi::{MPI_F_STATUS_SIZE, MPI_SUCCESS};
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicPtr;

type Status = [c_int; MPI_F_STATUS_SIZE as usize];

// Fortran's common blocks. Only their addresses matter, but the loader warns if the size differs.
macro_rules! sentinels {
    ($($symbol:ident: $content:ty = $zero:expr;)*) => {$(
        #[unsafe(no_mangle)]
        static mut $symbol: $content = $zero;
    )*};
}

sentinels! {
    mpi_fortran_argv_null_: u8 = 0;
    mpi_fortran_argvs_null_: u8 = 0;
    mpi_fortran_bottom_: c_int = 0;
    mpi_fortran_errcodes_ignore_: c_int = 0;
    mpi_fortran_in_place_: c_int = 0;
    mpi_fortran_status_ignore_: Status = [0; _];
    mpi_fortran_statuses_ignore_: Status = [0; _];
    mpi_fortran_unweighted_: c_int = 0;
    mpi_fortran_weights_empty_: c_int = 0;
}

macro_rules! pointers {
    ($($symbol:ident = $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        static $symbol: AtomicPtr<Status> = AtomicPtr::new(&raw mut $target);
    )*};
}

pointers! {
    MPI_F_STATUS_IGNORE = mpi_fortran_status_ignore_;
    MPI_F_STATUSES_IGNORE = mpi_fortran_statuses_ignore_;
    MPI_F08_STATUS_IGNORE = mpi_fortran_status_ignore_;
    MPI_F08_STATUSES_IGNORE = mpi_fortran_statuses_ignore_;
}

macro_rules! attribute_callbacks {
    ($($dup:ident $null_copy:ident $null_delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $dup(
            _object: usize,
            _keyval: c_int,
            _extra_state: *mut c_void,
            value: *mut c_void,
            copy: &mut *mut c_void,
            flag: &mut c_int,
        ) -> c_int {
            (*copy, *flag) = (value, 1);
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $null_copy(
            _object: usize,
            _keyval: c_int,
            _extra_state: *mut c_void,
            _value: *mut c_void,
            _copy: *mut c_void,
            flag: &mut c_int,
        ) -> c_int {
            *flag = 0;
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $null_delete(
            _object: usize,
            _keyval: c_int,
            _value: *mut c_void,
            _extra_state: *mut c_void,
        ) -> c_int {
            MPI_SUCCESS
        }
    )*};
}

attribute_callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN;
}

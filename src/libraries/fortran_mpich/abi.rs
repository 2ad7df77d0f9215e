//! Fortran as MPICH's `mpif.h` and modules declare it.

#![allow(non_upper_case_globals)]

#[allow(dead_code)]
pub use ferry_constants::mpich as constants;
#[allow(dead_code)]
use ferry_constants::standard;

use crate::shims::Reference;
use crate::shims::handles::{Conversions, HandleKind};
use crate::shims::sentinels::Sentinel;
pub use constants::MPI_BUFFER_AUTOMATIC;
pub use standard::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicPtr};

pub type RawHandle = c_int;

/// A predefined attribute key's value in Fortran minus its value in C.
pub const KEY_OFFSET: i32 = 1;

/// A handle has the same value in C and in Fortran.
#[inline(always)]
pub fn conversions(_: HandleKind) -> Option<Conversions> {
    None
}

crate::define_sentinels! {
    include_str!("sentinels.s");
    Bottom: mpipriv1_ + 0, MPIR_F08_MPI_BOTTOM;
    InPlace: mpipriv1_ + 4, MPIR_F08_MPI_IN_PLACE;
    StatusIgnore: mpipriv1_ + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    StatusesIgnore: mpipriv2_ + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    ErrcodesIgnore: mpipriv2_ + 20, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
    BufferAutomatic: mpifcmba_ + 0, __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
    Unweighted: mpifcmb5_ + 0, __mpi_f08_link_constants_MOD_mpi_unweighted;
    WeightsEmpty: mpifcmb9_ + 0, __mpi_f08_link_constants_MOD_mpi_weights_empty;
    ArgvsNull: mpiprivc_ + 0, __mpi_f08_link_constants_MOD_mpi_argvs_null;
    ArgvNull: mpiprivc_ + 1, __mpi_f08_link_constants_MOD_mpi_argv_null;
}

// Profiling libraries that were built on MPICH look for the sentinels here.
macro_rules! export_sentinel_pointers {
    ($($symbol:ident = $sentinel:ident;)*) => {$(
        #[unsafe(no_mangle)]
        static $symbol: AtomicPtr<c_void> = AtomicPtr::new(addresses(Sentinel::$sentinel)[0]);
    )*};
}

export_sentinel_pointers! {
    MPIR_F_MPI_BOTTOM = Bottom;
    MPIR_F_MPI_IN_PLACE = InPlace;
    MPIR_F_MPI_BUFFER_AUTOMATIC = BufferAutomatic;
    MPIR_F_MPI_UNWEIGHTED = Unweighted;
    MPIR_F_MPI_WEIGHTS_EMPTY = WeightsEmpty;
    MPI_F_ARGV_NULL = ArgvNull;
    MPI_F_ARGVS_NULL = ArgvsNull;
    MPI_F_ERRCODES_IGNORE = ErrcodesIgnore;
}

#[unsafe(no_mangle)]
static MPIR_F_NeedInit: AtomicI32 = AtomicI32::new(0);

/// The C library defines these two variables, but lacks the common blocks' addresses.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    unsafe extern "C" {
        static mut MPI_F_STATUS_IGNORE: Reference;
        static mut MPI_F_STATUSES_IGNORE: Reference;
    }
    extern "C" fn set_c_status_sentinels() {
        // SAFETY: the loader runs this before any code that could read them.
        unsafe {
            MPI_F_STATUS_IGNORE = addresses(Sentinel::StatusIgnore)[0];
            MPI_F_STATUSES_IGNORE = addresses(Sentinel::StatusesIgnore)[0];
        }
    }
    set_c_status_sentinels
};

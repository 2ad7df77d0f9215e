//! Fortran as Open MPI's `mpif.h` and modules declare it.

#[allow(dead_code)]
pub use ferry_constants::open_mpi as constants;

use crate::shims::Reference;
use crate::shims::handles::{Conversions, HandleKind};
use crate::shims::sentinels::Sentinel;
pub use constants::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use std::ffi::c_int;

pub type RawHandle = usize;

/// A predefined attribute key's value in Fortran minus its value in C.
pub const KEY_OFFSET: i32 = 0;

/// Open MPI 5.0 has none, so this is an address that no application passes.
pub const MPI_BUFFER_AUTOMATIC: Reference = std::ptr::without_provenance_mut(usize::MAX);

macro_rules! conversions {
    ($($kind:ident: $f2c:ident $c2f:ident;)*) => {
        unsafe extern "C" {$(
            safe fn $f2c(number: c_int) -> usize;
            safe fn $c2f(handle: usize) -> c_int;
        )*}

        #[inline(always)]
        pub fn conversions(kind: HandleKind) -> Option<Conversions> {
            Some(match kind {
                $(HandleKind::$kind => ($f2c, $c2f),)*
                HandleKind::Keyval => return None,
            })
        }
    };
}

conversions! {
    Comm: PMPI_Comm_f2c PMPI_Comm_c2f;
    Datatype: PMPI_Type_f2c PMPI_Type_c2f;
    Errhandler: PMPI_Errhandler_f2c PMPI_Errhandler_c2f;
    File: PMPI_File_f2c PMPI_File_c2f;
    Group: PMPI_Group_f2c PMPI_Group_c2f;
    Info: PMPI_Info_f2c PMPI_Info_c2f;
    Message: PMPI_Message_f2c PMPI_Message_c2f;
    Op: PMPI_Op_f2c PMPI_Op_c2f;
    Request: PMPI_Request_f2c PMPI_Request_c2f;
    Session: PMPI_Session_f2c PMPI_Session_c2f;
    Win: PMPI_Win_f2c PMPI_Win_c2f;
}

crate::define_sentinels! {
    include_str!("sentinels.s");
    Bottom: mpi_fortran_bottom_ + 0, mpi_fortran_bottom_;
    InPlace: mpi_fortran_in_place_ + 0, mpi_fortran_in_place_;
    BufferAutomatic: mpi_fortran_buffer_automatic + 0, mpi_fortran_buffer_automatic;
    StatusIgnore: mpi_fortran_status_ignore_ + 0, mpi_fortran_status_ignore_;
    StatusesIgnore: mpi_fortran_statuses_ignore_ + 0, mpi_fortran_statuses_ignore_;
    ErrcodesIgnore: mpi_fortran_errcodes_ignore_ + 0, mpi_fortran_errcodes_ignore_;
    Unweighted: mpi_fortran_unweighted_ + 0, mpi_fortran_unweighted_;
    WeightsEmpty: mpi_fortran_weights_empty_ + 0, mpi_fortran_weights_empty_;
    ArgvNull: mpi_fortran_argv_null_ + 0, mpi_fortran_argv_null_;
    ArgvsNull: mpi_fortran_argvs_null_ + 0, mpi_fortran_argvs_null_;
}

//! The ABI that MPICH, Intel MPI, MVAPICH and Cray MPICH share.

pub use ferry_constants::mpich as constants;

use super::Abi;
use super::handles::HandleKind;
use super::status::{Field, RawStatus, public_fields};
use super::values::{Values, values};
use constants::*;
use ferry_mpi::datatype::Bounds;
use std::ffi::c_int;

#[derive(Clone, Copy)]
pub struct Mpich;

// Applications read these two from the library's variables, so any values are compatible.
pub use ferry_constants::standard::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};

/// The fault tolerance error classes, which Ferry never raises.
const EXTENSION_CLASSES: &[c_int] = &[101, 102, 103];
const MPI_ABI_VERSION: c_int = -1;
const MPI_ABI_SUBVERSION: c_int = -1;

/// Bits 26 to 29 of a handle give its kind, as in the null handle, and the two above are never
/// both set in a constant.
const fn first_dynamic(kind: HandleKind) -> usize {
    const DYNAMIC: usize = 3 << 30;
    match kind {
        HandleKind::Comm => DYNAMIC | MPI_COMM_NULL,
        HandleKind::Datatype => DYNAMIC | MPI_DATATYPE_NULL,
        HandleKind::Errhandler => DYNAMIC | MPI_ERRHANDLER_NULL,
        HandleKind::Group => DYNAMIC | MPI_GROUP_NULL,
        HandleKind::Info => DYNAMIC | MPI_INFO_NULL,
        HandleKind::Keyval => DYNAMIC | MPI_KEYVAL_INVALID as usize,
        HandleKind::Op => DYNAMIC | MPI_OP_NULL,
        HandleKind::Request => DYNAMIC | MPI_REQUEST_NULL,
        HandleKind::Session => DYNAMIC | MPI_SESSION_NULL,
        HandleKind::Win => DYNAMIC | MPI_WIN_NULL,
        // A file is a pointer in C, and must stay a positive `int` in Fortran.
        HandleKind::File => 1 << 30,
        // Messages have the same kind bits as requests.
        HandleKind::Message => 2 << 30 | MPI_MESSAGE_NULL,
    }
}

impl Abi for Mpich {
    type Handle = c_int;
    type Status = MPI_Status;

    const VALUES: &Values = &values!();
    const BOUNDS: Bounds = Bounds::Mpich;
}

impl RawStatus for MPI_Status {
    public_fields!();

    fn bytes(&self) -> usize {
        (self.count_hi_and_cancelled as u32 as usize >> 1) << 32 | self.count_lo as u32 as usize
    }

    fn cancelled(&self) -> bool {
        self.count_hi_and_cancelled & 1 != 0
    }

    #[inline(always)]
    fn set_private_fields(&mut self, bytes: usize, cancelled: bool) {
        self.count_lo = bytes as c_int;
        self.count_hi_and_cancelled = ((bytes >> 32) << 1) as c_int | c_int::from(cancelled);
    }
}

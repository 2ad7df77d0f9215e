//! The MPI 5.0 standard ABI.

pub use ferry_constants::standard as constants;

use super::Abi;
use super::handles::HandleKind;
use super::status::{Field, RawStatus, public_fields};
use super::values::{Values, values};
use constants::*;
use ferry_mpi::datatype::Bounds;
use ferry_mpi::handle::MAX_HANDLE_COUNT;
use std::ffi::c_int;

#[derive(Clone, Copy)]
pub struct Standard;

// Not in `mpi.h`. Old Fortran needs them, so `mpif.h` has numbers that the standard does not use.
pub const MPI_LB: usize = 0x2fe;
pub const MPI_UB: usize = 0x2ff;

// The datatypes that only MPICH has.
const MPIX_C_FLOAT16: usize = MPI_DATATYPE_NULL;
const MPIX_BFLOAT16: usize = MPI_DATATYPE_NULL;

/// Above the 4096 values that the standard reserves, and within an `int` for `MPI_*_toint`.
pub(super) const fn first_dynamic(kind: HandleKind) -> usize {
    kind as usize * MAX_HANDLE_COUNT
}

const EXTENSION_CLASSES: &[c_int] = &[];

impl Abi for Standard {
    type Handle = usize;
    type Status = MPI_Status;

    const VALUES: &Values = &values!();
    const BOUNDS: Bounds = Bounds::Standard;
}

impl RawStatus for MPI_Status {
    public_fields!();

    fn bytes(&self) -> usize {
        let [low, high, ..] = self.MPI_internal;
        (high as usize) << 32 | low as u32 as usize
    }

    fn cancelled(&self) -> bool {
        self.MPI_internal[2] != 0
    }

    #[inline(always)]
    fn set_private_fields(&mut self, bytes: usize, cancelled: bool) {
        let words = [bytes as c_int, (bytes >> 32) as c_int, cancelled.into()];
        self.MPI_internal[..3].copy_from_slice(&words);
    }
}

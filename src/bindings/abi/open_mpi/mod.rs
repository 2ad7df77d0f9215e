//! The ABI of Open MPI 3 to 5.
//!
//! [`Values`] has each handle's number, which is what Fortran and `MPI_*_c2f` use. In C, a
//! predefined handle is the address of a global, and any other is twice its number plus one.

pub use ferry_constants::open_mpi as constants;
mod globals;

use super::Abi;
use super::handles::{Bits, HandleKind};
use super::standard::first_dynamic;
use super::status::{Field, RawStatus, public_fields};
use super::values::{Values, values};
use constants::*;
use ferry_mpi::datatype::Bounds;
use std::ffi::{c_int, c_void};

#[derive(Clone, Copy)]
pub struct OpenMpi;

/// The fault tolerance error classes, which Ferry never raises.
const EXTENSION_CLASSES: &[c_int] = &[75, 76, 77];
const MPI_ABI_VERSION: c_int = -1;
const MPI_ABI_SUBVERSION: c_int = -1;

// Open MPI 5.0 has no constants for these, so they get numbers that it does not use.
pub const MPI_BUFFER_AUTOMATIC: *mut c_void = std::ptr::without_provenance_mut(4);
pub const MPI_COMBINER_VALUE_INDEX: c_int = 19;
pub const MPI_COMM_TYPE_RESOURCE_GUIDED: c_int = 14;
pub const MPI_ERR_ABI: c_int = 81;
pub const MPI_T_ERR_NOT_SUPPORTED: c_int = 82;
pub const MPI_T_ERR_NOT_ACCESSIBLE: c_int = 83;
/// What Open MPI raises for a bad error handler.
pub const MPI_ERR_ERRHANDLER: c_int = MPI_ERR_ARG;
pub const MPI_LOGICAL16: usize = MPI_DATATYPE_NULL;
pub const MPIX_BFLOAT16: usize = MPI_DATATYPE_NULL;
/// `ompi_mpi_short_float`, which only `mpi-ext.h` names.
pub const MPIX_C_FLOAT16: usize = 74;

impl Abi for OpenMpi {
    type Handle = usize;
    type Status = MPI_Status;

    const VALUES: &Values = &values!();
    const BOUNDS: Bounds = Bounds::Standard;

    #[inline(always)]
    fn to_number<Raw: Bits>(kind: HandleKind, raw: Raw) -> Option<usize> {
        match raw.bits() {
            number if !is_pointer::<Raw>() => Some(number),
            tagged if tagged & 1 != 0 => Some(tagged >> 1),
            address => globals::find_number(kind, address),
        }
    }

    #[inline(always)]
    fn from_number<Raw: Bits>(kind: HandleKind, number: usize) -> Raw {
        Raw::from_bits(match globals::addresses(kind).get(number) {
            _ if !is_pointer::<Raw>() => number,
            Some(global) => global.addr(),
            None => number << 1 | 1,
        })
    }
}

const fn is_pointer<Raw>() -> bool {
    size_of::<Raw>() > size_of::<c_int>()
}

impl RawStatus for MPI_Status {
    public_fields!();

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn cancelled(&self) -> bool {
        self.cancelled != 0
    }

    #[inline(always)]
    fn set_private_fields(&mut self, bytes: usize, cancelled: bool) {
        self.bytes = bytes;
        self.cancelled = cancelled.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ferry_mpi::Handle;
    use ferry_mpi::comm::Comm;
    use ferry_mpi::datatype::Datatype;

    #[test]
    fn handle_round_trips_in_c_and_fortran_encodings() {
        for handle in (0..300).map(Handle::<Datatype>::new) {
            let (c, fortran): (usize, c_int) = (OpenMpi::encode(handle), OpenMpi::encode(handle));
            assert_eq!(OpenMpi::to_number(HandleKind::Datatype, c), Some(fortran as usize));
            let expected = if fortran == 0 { Handle::NULL } else { handle };
            assert!(OpenMpi::decode(c) == expected && OpenMpi::decode(fortran) == expected);
            assert!(OpenMpi::decode(c) == Handle::<Comm>::from_invalid_bits(c));
        }
    }

    #[test]
    fn wild_pointer_decodes_as_invalid_and_round_trips() {
        for wild in [0usize, 8, 0x1235, 0x7f12_3456_7800] {
            let handle = OpenMpi::decode::<Datatype>(wild);
            assert!(handle == Handle::from_invalid_bits(wild));
            assert_eq!(OpenMpi::encode::<_, usize>(handle), wild);
        }
    }
}

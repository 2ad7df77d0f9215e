//! The differences between the ABIs: constants, handle encodings, and `MPI_Status`.

pub mod callbacks;
pub mod file_callbacks;
pub(crate) mod handles;
pub mod mpich;
pub mod open_mpi;
pub mod standard;
pub(crate) mod status;
pub(crate) mod values;

pub use mpich::Mpich;
pub use open_mpi::OpenMpi;
pub use standard::Standard;

use ferry_mpi::Handle;
use ferry_mpi::datatype::Bounds;
use ferry_mpi::handle::MAX_HANDLE_COUNT;
use handles::{Bits, Encoded, HandleKind};
use status::RawStatus;
use values::Values;

pub trait Abi: Copy + 'static {
    /// The C type of every handle but `MPI_File`.
    type Handle: Bits;
    type Status: RawStatus;

    const VALUES: &Values;
    const BOUNDS: Bounds;

    /// The number that identifies a handle in [`Values`]. An `int` always holds that number itself.
    #[inline(always)]
    fn to_number<Raw: Bits>(_kind: HandleKind, raw: Raw) -> Option<usize> {
        Some(raw.bits())
    }

    /// The inverse of [`Self::to_number`].
    #[inline(always)]
    fn from_number<Raw: Bits>(_kind: HandleKind, number: usize) -> Raw {
        Raw::from_bits(number)
    }

    /// Returns an invalid handle if `raw` is not a handle of this kind.
    #[inline(always)]
    fn decode<T: Encoded>(raw: impl Bits) -> Handle<T> {
        let number = Self::to_number(T::KIND, raw);
        match number.map(|number| T::encoding(Self::VALUES).decode(number)) {
            Some(handle) if handle.index() < MAX_HANDLE_COUNT => handle,
            _ => Handle::from_invalid_bits(raw.bits()),
        }
    }

    #[inline(always)]
    fn encode<T: Encoded, Raw: Bits>(handle: Handle<T>) -> Raw {
        let encoded = T::encoding(Self::VALUES).encode(handle);
        match handle.index() {
            ..MAX_HANDLE_COUNT => Self::from_number(T::KIND, encoded),
            _ => Raw::from_bits(encoded),
        }
    }
}

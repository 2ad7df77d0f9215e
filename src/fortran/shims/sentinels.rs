//! `MPI_IN_PLACE` and the other sentinels: Fortran variables that are identified by their
//! addresses.

use super::{Reference, numbers, sentinel_copies};
use crate::abi::constants::{MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE};
use crate::abi::{self, MPI_BUFFER_AUTOMATIC, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

pub use super::sentinel::Sentinel;

/// Takes the assembly that defines an ABI's symbols, and for each sentinel its common block and
/// byte offset in `mpif.h` and its symbol in `mpi_f08`. The application may define the symbols too,
/// so they are declared as foreign and the loader decides where they are.
#[macro_export]
macro_rules! define_sentinels {
    ($assembly:expr; $($sentinel:ident: $block:ident + $offset:literal, $variable:ident;)*) => {
        std::arch::global_asm!(include_str!("../../fortran/shims/sentinels.s"), $assembly);

        /// Each sentinel with a symbol, and its byte offset there.
        pub const SENTINEL_SYMBOLS: &[(Sentinel, &str, usize)] = &[$(
            (Sentinel::$sentinel, stringify!($block), $offset),
            (Sentinel::$sentinel, stringify!($variable), 0),
        )*];

        /// A sentinel's address in `mpif.h` and in `mpi_f08`.
        #[inline(always)]
        pub const fn addresses(sentinel: Sentinel) -> [Reference; 2] {
            match sentinel {$(
                Sentinel::$sentinel => [
                    {
                        unsafe extern "C" { static mut $block: [u8; 0]; }
                        (&raw mut $block).wrapping_byte_add($offset).cast()
                    },
                    {
                        unsafe extern "C" { static mut $variable: [u8; 0]; }
                        (&raw mut $variable).cast()
                    },
                ],
            )*}
        }
    };
}

/// Which of `candidates` the argument is, if any.
#[inline(always)]
fn find_sentinel<const N: usize>(
    candidates: [Sentinel; N],
    argument: Reference,
) -> Option<Sentinel> {
    if sentinel_copies::is_ruled_out(argument) {
        return None;
    }
    let is_bound = |&sentinel: &Sentinel| {
        let [in_mpif_h, in_mpi_f08] = abi::addresses(sentinel);
        argument == in_mpif_h || argument == in_mpi_f08
    };
    let find_copy =
        || sentinel_copies::find_sentinel(argument).filter(|it| candidates.contains(it));
    candidates.into_iter().find(is_bound).or_else(find_copy)
}

#[inline(always)]
pub fn is_sentinel(sentinel: Sentinel, argument: Reference) -> bool {
    find_sentinel([sentinel], argument).is_some()
}

#[inline(always)]
pub fn convert_choice_buffer(buffer: Reference) -> *mut c_void {
    match find_sentinel([Sentinel::InPlace, Sentinel::Bottom], buffer) {
        None => buffer,
        Some(Sentinel::InPlace) => MPI_IN_PLACE,
        Some(_) => MPI_BOTTOM,
    }
}

pub fn convert_attached_buffer(buffer: Reference) -> *mut c_void {
    if is_sentinel(Sentinel::BufferAutomatic, buffer) {
        MPI_BUFFER_AUTOMATIC
    } else {
        convert_choice_buffer(buffer)
    }
}

/// A status has the same layout as in C. Applications confuse the two sentinels, and C has only
/// one.
#[inline(always)]
pub fn convert_status(status: Reference) -> *mut c_void {
    let ignored =
        find_sentinel([Sentinel::StatusIgnore, Sentinel::StatusesIgnore], status).is_some();
    if ignored { MPI_STATUS_IGNORE.cast() } else { status }
}

pub fn convert_weights(weights: Reference) -> *mut c_int {
    match weights {
        _ if is_sentinel(Sentinel::Unweighted, weights) => MPI_UNWEIGHTED,
        _ if is_sentinel(Sentinel::WeightsEmpty, weights) => MPI_WEIGHTS_EMPTY,
        _ => weights.cast(),
    }
}

pub fn convert_error_codes(codes: Reference) -> *mut c_int {
    if is_sentinel(Sentinel::ErrcodesIgnore, codes) { null_mut() } else { codes.cast() }
}

/// The address of a detached buffer, for a `TYPE(C_PTR)` that may be absent.
pub struct DetachedAddress(Reference, *mut c_void);

impl DetachedAddress {
    pub fn new(argument: Reference) -> Self {
        Self(argument, null_mut())
    }

    pub fn pointer(&mut self) -> *mut *mut c_void {
        &mut self.1
    }

    /// # Safety
    /// The [reference contract](super#reference-contract) holds for the wrapped argument.
    pub unsafe fn store(self) {
        let [_, automatic] = abi::addresses(Sentinel::BufferAutomatic);
        let address = if self.1 == MPI_BUFFER_AUTOMATIC { automatic } else { self.1 };
        if !self.0.is_null() {
            // SAFETY: the caller's contract.
            unsafe { numbers::write(self.0, address) }
        }
    }
}

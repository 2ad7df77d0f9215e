//! Functions that take their C arguments unconverted, and whose entry points take no lock.

use crate::abi::Abi;
use crate::abi::handles::{Bits, HandleKind};
use crate::adapters::reject_extension;
use crate::call::{Call, CallPhase};
use ferry_mpi::request::completion::{self, Mode};
use ferry_mpi::snapshot;
use std::cell::Cell;
use std::ffi::c_int;

/// `toint` and `c2f`. Every handle has a number that fits in an `int`.
pub fn to_int<A: Abi>(kind: HandleKind, handle: impl Bits) -> c_int {
    A::to_number(kind, handle).map_or(-1, c_int::from_bits)
}

/// `fromint` and `f2c`.
pub fn from_int<A: Abi, Raw: Bits>(kind: HandleKind, number: c_int) -> Raw {
    A::from_number(kind, number.bits())
}

/// Ignores the communicator, since it must be async-signal-safe.
pub fn abort(errorcode: c_int) -> c_int {
    snapshot::abort(errorcode)
}

pub fn query_cuda_support() -> c_int {
    ferry_memory::cuda::is_available().into()
}

/// The vendors' queries for each other kind of GPU.
pub fn query_gpu_support() -> c_int {
    0
}

/// `MPIX_Request_is_complete`, whose result is the flag.
pub fn is_request_complete<A: Abi>(request: A::Handle) -> c_int {
    let result = Cell::new(false);
    let inspect = |call: Call<A>| {
        let (mut request, mut is_complete) = (A::decode(request), false);
        // SAFETY: the address is a sentinel.
        let mut status =
            unsafe { call.decode_status_array(A::VALUES.status_ignore.cast(), 1, "") }?;
        let outcome = completion::complete_one(
            call.mpi,
            Mode::Inspect,
            &mut request,
            &mut is_complete,
            &mut status,
        );
        result.set(is_complete);
        outcome
    };
    // SAFETY: only a flag leaves the closure.
    unsafe { Call::run("MPIX_Request_is_complete", CallPhase::WhileRunning, None, inspect) };
    result.get().into()
}

pub fn raise_unsupported<A: Abi>(name: &'static str) -> c_int {
    // SAFETY: the function stores nothing.
    unsafe { Call::<A>::run(name, CallPhase::Anytime, None, reject_extension) }
}

//! `MPI_Waitsome` and its variants, and `MPI_Grequest_start`.

use crate::abi::Abi;
use crate::call::Call;
use crate::pointers::{ArgumentArray, ArgumentPointer};
use ferry_mpi::arguments::{HandleArray, Statuses};
use ferry_mpi::request::generalized;
use ferry_mpi::request::generalized::{Callbacks, CancelFn, FreeFn, QueryFn};
use ferry_mpi::request::{Request, completion};
use ferry_mpi::{Handle, Result};
use std::ffi::c_int;

/// Sets `outcount` and the indices after an error too: they identify the failed request's status.
#[inline(always)]
pub fn complete_some<A: Abi>(
    call: Call<A>,
    mode: completion::Mode,
    requests: &mut impl HandleArray<Request>,
    statuses: &mut impl Statuses,
    outcount: ArgumentPointer<c_int>,
    array_of_indices: ArgumentArray<c_int>,
) -> Result<()> {
    let mut indices = None;
    let result = completion::complete_some(call.mpi, mode, requests, &mut indices, statuses);
    outcount.set(call.encode_or_undefined(indices.as_ref().map(Vec::len)));
    array_of_indices.write(indices.unwrap_or_default(), |index, _| Ok(index as c_int))?;
    result
}

pub fn start_generalized<A: Abi>(
    call: Call<A>,
    query: QueryFn,
    free: FreeFn,
    cancel: CancelFn,
) -> Result<Handle<Request>> {
    generalized::start(call.mpi, Callbacks { query, free, cancel })
}

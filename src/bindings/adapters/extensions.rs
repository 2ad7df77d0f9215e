//! The vendors' `MPIX_` functions.

use crate::abi::Abi;
use crate::buffers::make_argument_names;
use crate::call::Call;
use crate::pointers::ArgumentPointer;
use ferry_memory::Scratch;
use ferry_mpi::arguments::{Address, ArgumentNames, BufferArguments};
use ferry_mpi::collective::{self, Collective};
use ferry_mpi::comm::Comm;
use ferry_mpi::datatype::Predefined;
use ferry_mpi::group::{self, Group};
use ferry_mpi::request::Request;
use ferry_mpi::{Class, Error, Handle, Result, op};
use std::ffi::c_int;
use std::rc::Rc;

/// For a query whose result is always 0 or false.
pub fn get_default<A: Abi, T: Default>(_: Call<A>) -> Result<T> {
    Ok(T::default())
}

pub fn query_gpu_type<A: Abi>(_: Call<A>, gpu_type: c_int) -> Result<bool> {
    const MPIX_GPU_SUPPORT_CUDA: c_int = 0;
    Ok(gpu_type == MPIX_GPU_SUPPORT_CUDA && ferry_memory::cuda::is_available())
}

pub fn get_empty_group<A: Abi>(call: Call<A>) -> Result<Rc<Group>> {
    Group::table(call.mpi).get(group::EMPTY, "MPI_GROUP_EMPTY")
}

pub fn reject_extension<A: Abi>(_: Call<A>) -> Result<()> {
    let message =
        "Ferry does not implement this vendor extension: disable its use in the application";
    Err(Error::new(Class::UnsupportedOperation, message))
}

/// The bitwise AND of `flag` over the group, or over the remote group of an intercommunicator.
///
/// # Safety
/// `flag` stays valid until the operation completes.
unsafe fn create_agreement<A: Abi>(
    call: Call<A>,
    comm: &Rc<Comm>,
    flag: ArgumentPointer<c_int>,
) -> Result<impl Collective + use<A>> {
    const NAMES: &ArgumentNames = &make_argument_names(&["flag", "count", "datatype"]);
    // An intercommunicator has no reduction in place.
    let copy = Scratch::from_bytes(&flag.get().to_ne_bytes());
    // SAFETY: the caller's contract, and the operation keeps `copy` alive.
    let (input, output) = unsafe {
        let output = Address::new(flag.pointer().cast());
        (
            Address::new(copy.address()),
            BufferArguments::new(output, 1, Predefined::Int.handle(), NAMES),
        )
    };
    let operation =
        collective::allreduce(call.mpi, input, output, op::Predefined::Band.handle(), comm)?;
    collective::retain_scratch(operation, copy)
}

pub fn agree<A: Abi>(call: Call<A>, comm: &Rc<Comm>, flag: ArgumentPointer<c_int>) -> Result<()> {
    // SAFETY: the operation completes before this function returns.
    collective::run(call.mpi, unsafe { create_agreement(call, comm, flag) }?)
}

/// # Safety
/// `flag` stays valid until the request completes.
pub unsafe fn start_agreement<A: Abi>(
    call: Call<A>,
    comm: &Rc<Comm>,
    flag: ArgumentPointer<c_int>,
) -> Result<Handle<Request>> {
    // SAFETY: the caller's contract.
    collective::start(call.mpi, unsafe { create_agreement(call, comm, flag) }?)
}

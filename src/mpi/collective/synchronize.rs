//! The barriers inside other calls, such as constructors and `MPI_Finalize`.

use super::context::CollectiveContext;
use super::match_key::{CollectiveMatchKey, ContextClass, Kind};
use super::{Collective, allreduce, barrier};
use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::collective::SelectionOverrides;
use crate::comm::Comm;
use crate::{Mpi, Result, datatype, op, request};
use ferry_memory::Scratch;
use std::rc::Rc;

fn run_with_match_key(
    mpi: &Mpi,
    match_key: CollectiveMatchKey,
    operation: impl Collective,
) -> Result<()> {
    let comm = operation.comm();
    let mut context = CollectiveContext::from_comm(mpi, comm, match_key, true);
    if !match_key.is_setup() {
        context = context.with_segment_slot(comm, &comm.segments.blocking);
    }
    request::block_on(mpi, operation.execute(&context));
    context.take_result()
}

/// Counts as one collective call on `comm`, and does not match `MPI_Barrier`.
pub fn synchronize(mpi: &Mpi, comm: &Rc<Comm>) -> Result<()> {
    run_with_match_key(
        mpi,
        CollectiveMatchKey::next(comm, ContextClass::Blocking),
        barrier(mpi, comm)?,
    )
}

/// For a communicator that has no parent to synchronize on, as the last step of its creation.
pub fn synchronize_new_comm(mpi: &Mpi, comm: &Rc<Comm>) -> Result<()> {
    // Sessions on one node have no fence at which to compare settings. With this tag, ranks whose
    // overrides differ never match, and are reported as deadlocked before they exchange any data.
    let spans_jobs = comm.group().has_remote_job_members() || comm.peers().has_remote_job_members();
    let tag = if spans_jobs { 0 } else { SelectionOverrides::get_global(mpi).fingerprint() };
    run_with_match_key(
        mpi,
        CollectiveMatchKey::new(comm.context(), ContextClass::Setup, tag),
        barrier(mpi, comm)?,
    )
}

/// Logical OR of `flag` over all ranks. It matches even if their collective call counts differ.
pub fn reduce_or_in_finalize(mpi: &Mpi, world: &Rc<Comm>, flag: bool) -> Result<bool> {
    const NAMES: &ArgumentNames =
        &ArgumentNames { buffer: "", count: "", displacements: "", datatype: "" };
    let match_key = CollectiveMatchKey::new(world.context(), ContextClass::Setup, i32::MAX)
        .with_signature(Kind::Finalize.into());
    let (byte, datatype) = (Scratch::from_bytes(&[flag.into()]), datatype::Predefined::Byte);
    let address = Address::At(byte.address());
    let data = BufferArguments { address, count: 1, datatype: datatype.handle(), names: NAMES };
    let operation = allreduce(mpi, Address::InPlace, data, op::Predefined::Bor.handle(), world)?;
    run_with_match_key(mpi, match_key, operation).map(|()| byte.buffer().to_vec() == [1])
}

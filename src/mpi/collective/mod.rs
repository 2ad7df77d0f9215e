//! Each function validates its arguments and returns the operation, whose algorithm is an `async`
//! closure over messages or shared memory. [`run`], [`start`] and [`create_persistent`] provide its
//! blocking, nonblocking and persistent forms.

mod agreement;
mod all_to_all;
mod broadcast;
mod context;
mod elements;
mod gather;
mod hierarchical;
mod local_reduction;
mod match_key;
mod neighbor;
mod overrides;
mod reduce;
mod reduction_tree;
#[cfg(test)]
mod scale;
mod selection;
mod shared;
mod sparse;
mod synchronize;
mod team;
mod tree;
mod windowed;

pub use agreement::broadcast_from_leader;
pub use all_to_all::{alltoall, alltoall as alltoallv};
pub use broadcast::{barrier, bcast};
pub use gather::{
    allgather, allgather as allgatherv, gather, gather as gatherv, scatter, scatter as scatterv,
};
pub use match_key::{CollectiveMatchKey, RecentMatchKeys};
pub use neighbor::{
    neighbor_allgather, neighbor_allgather as neighbor_allgatherv, neighbor_alltoall,
    neighbor_alltoall as neighbor_alltoallv,
};
pub use overrides::SelectionOverrides;
pub use reduce::{allreduce, exscan, reduce, reduce_scatter, reduce_scatter_block, scan};
pub use shared::{SharedFastPath, find_mismatched_step, find_unread_step};
pub use synchronize::{reduce_or_in_finalize, synchronize, synchronize_new_comm};
pub use team::{Team, sendrecv_with_peer};
pub(super) use {
    broadcast::broadcast, context::CollectiveContext, gather::allgather_blocks,
    match_key::ContextClass,
};

use crate::comm::{Comm, SegmentSlot};
use crate::request::{self, Request, persistent};
use crate::status::Status;
use crate::{Handle, Mpi, PROC_NULL, ROOT, Result};
use ferry_memory::Scratch;
use ferry_sys::float_mode::FloatMode;
use match_key::Signature;
use std::pin::pin;
use std::rc::Rc;

/// An operation bound to its arguments. It can be executed any number of times.
pub trait Collective: 'static {
    fn comm(&self) -> &Rc<Comm>;
    fn signature(&self) -> Signature;
    fn execute(&self, context: &CollectiveContext<'_>) -> impl Future<Output = ()>;
}

struct Operation<F> {
    comm: Rc<Comm>,
    signature: Signature,
    algorithm: F,
}

impl<F: AsyncFn(&CollectiveContext<'_>) + 'static> Collective for Operation<F> {
    #[inline(always)]
    fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    #[inline(always)]
    fn signature(&self) -> Signature {
        self.signature
    }

    #[inline(always)]
    fn execute(&self, context: &CollectiveContext<'_>) -> impl Future<Output = ()> {
        (self.algorithm)(context)
    }
}

#[inline(always)]
fn create_operation<F: AsyncFn(&CollectiveContext<'_>) + 'static>(
    comm: &Rc<Comm>,
    signature: impl Into<Signature>,
    algorithm: F,
) -> Result<Operation<F>> {
    Ok(Operation { comm: comm.clone(), signature: signature.into(), algorithm })
}

/// The same operation, which also keeps `scratch` alive.
pub fn retain_scratch<C: Collective>(
    operation: C,
    scratch: Scratch,
) -> Result<impl Collective + use<C>> {
    let (comm, signature) = (operation.comm().clone(), operation.signature());
    create_operation(&comm, signature, async move |context| {
        let _owner = &scratch;
        operation.execute(context).await
    })
}

#[inline(always)]
fn next_match_key(operation: &impl Collective, class: ContextClass) -> CollectiveMatchKey {
    CollectiveMatchKey::next(operation.comm(), class).with_signature(operation.signature())
}

#[inline]
fn spawn_request(
    mpi: &Mpi,
    signature: Signature,
    future: impl Future<Output = request::RequestResult> + 'static,
) -> Result<Handle<Request>> {
    let request = request::spawn(mpi, future)?;
    if signature.has_user_op() {
        request::bind_to_current_thread(mpi, request);
    }
    Ok(request)
}

#[inline(always)]
pub fn run(mpi: &Mpi, operation: impl Collective) -> Result<()> {
    let comm = operation.comm();
    let context = CollectiveContext::from_comm(
        mpi,
        comm,
        next_match_key(&operation, ContextClass::Blocking),
        true,
    )
    .with_segment_slot(comm, &comm.segments.blocking);
    request::block_on(mpi, operation.execute(&context));
    context.take_result()
}

#[inline]
pub fn start(mpi: &'static Mpi, operation: impl Collective) -> Result<Handle<Request>> {
    let match_key = next_match_key(&operation, ContextClass::Nonblocking);
    spawn_request(mpi, operation.signature(), async move {
        execute_nonblocking(mpi, &operation, match_key, &operation.comm().segments.nonblocking)
            .await
    })
}

/// Ranks may start persistent collectives in different orders, so each has a match key and a
/// segment of its own.
pub fn create_persistent(mpi: &'static Mpi, operation: impl Collective) -> Result<Handle<Request>> {
    let match_key = next_match_key(&operation, ContextClass::Nonblocking);
    let shared_state = Rc::new((operation, SegmentSlot::default()));
    persistent::create(mpi, move || {
        let state = shared_state.clone();
        spawn_request(mpi, state.0.signature(), async move {
            execute_nonblocking(mpi, &state.0, match_key, &state.1).await
        })
    })
}

async fn execute_nonblocking(
    mpi: &Mpi,
    operation: &impl Collective,
    match_key: CollectiveMatchKey,
    slot: &SegmentSlot,
) -> request::RequestResult {
    let comm = operation.comm();
    let context =
        CollectiveContext::from_comm(mpi, comm, match_key, false).with_segment_slot(comm, slot);
    // The first poll runs in the call that starts the operation. Later polls may run on any thread.
    FloatMode::get_current().run_future(pin!(operation.execute(&context))).await;
    (Status::EMPTY, context.take_result().map_err(|error| error.on_comm(operation.comm())))
}

/// This rank's role in a rooted collective.
#[derive(Clone, Copy)]
enum Role {
    /// The root of an intracommunicator, which also has a block of its own.
    Root,
    /// The root of an intercommunicator.
    IntercommRoot,
    /// Transfers to or from the root, whose rank in the peer group is the value.
    NonRoot(usize),
    /// In the root's group of an intercommunicator, with `root` equal to `MPI_PROC_NULL`.
    NonParticipant,
}

impl Role {
    #[inline(always)]
    fn from_root(comm: &Comm, root: i32) -> Self {
        match root {
            ROOT => Self::IntercommRoot,
            PROC_NULL => Self::NonParticipant,
            _ if !comm.is_inter() && root as usize == comm.rank() => Self::Root,
            _ => Self::NonRoot(root as usize),
        }
    }
}

//! The reductions and their arguments.

use super::broadcast::broadcast;
use super::context::CollectiveContext;
use super::elements::{Elements, Reduction};
use super::local_reduction::LocalReduction;
use super::match_key::{Kind, Signature};
use super::{Collective, Role, create_operation};
use crate::arguments::{Address, ArgumentNames, Array, BufferArguments};
use crate::buffers::TypedBuffer;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::device_memory::{OperandCopies, PendingResult};
use crate::handle::Object;
use crate::op::Op;
use crate::{Class, Error, Handle, Mpi, Result};
use std::rc::Rc;

/// Argument names for errors about `sendbuf`, which has no count or datatype of its own.
const SEND_NAMES: &ArgumentNames =
    &ArgumentNames { buffer: "sendbuf", count: "count", displacements: "", datatype: "datatype" };

/// A reduction's checked arguments.
struct Operands {
    reduction: Reduction,
    input: TypedBuffer,
    output: TypedBuffer,
    host_copies: Option<Box<OperandCopies>>,
}

impl Operands {
    /// `send` contains `send_count` elements. If it is `MPI_IN_PLACE`, they are in `receive`.
    #[inline(always)]
    fn new(
        mpi: &Mpi,
        send: Address,
        send_count: i64,
        receive: BufferArguments,
        op: Handle<Op>,
        comm: &Comm,
    ) -> Result<Self> {
        let out = receive.to_typed_buffer(mpi)?;
        let input = match send {
            Address::InPlace if !comm.is_inter() => {
                BufferArguments { count: send_count, ..receive }
            }
            _ if send == receive.address && out.count > 0 && !out.address.is_null() => {
                return Err(make_aliasing_error(out.address));
            }
            _ => BufferArguments { address: send, count: send_count, names: SEND_NAMES, ..receive },
        };
        let input = input.to_typed_buffer(mpi)?;
        Self::from_buffers(mpi, [input, out], true, op)
    }

    #[inline(always)]
    fn from_buffers(
        mpi: &Mpi,
        [mut input, mut output]: [TypedBuffer; 2],
        has_result: bool,
        op: Handle<Op>,
    ) -> Result<Self> {
        let reduction = Reduction::new(mpi, op, output.datatype.clone())?;
        // SAFETY: the copies are stored with the operands.
        let host_copies = unsafe { OperandCopies::substitute(&mut input, &mut output, has_result) };
        Ok(Self { reduction, input, output, host_copies })
    }

    /// The result must be kept until the reduction is complete.
    #[inline(always)]
    fn load_from_device(&self) -> Option<PendingResult<'_>> {
        self.host_copies.as_deref().map(OperandCopies::load)
    }

    /// For a rank that only sends or only receives.
    fn from_single_buffer(
        mpi: &Mpi,
        data: BufferArguments,
        has_result: bool,
        op: Handle<Op>,
    ) -> Result<Self> {
        let typed = data.to_typed_buffer(mpi)?;
        Self::from_buffers(mpi, [typed.clone(), typed], has_result, op)
    }

    #[inline(always)]
    fn get_output(&self) -> Elements<'_> {
        Elements::from_typed(&self.output)
    }

    #[inline(always)]
    fn bind_context<'a>(&'a self, context: &'a CollectiveContext<'a>) -> LocalReduction<'a> {
        LocalReduction {
            context,
            reduction: &self.reduction,
            input: Elements::from_typed(&self.input),
        }
    }

    /// Reduces over the local group of an intercommunicator. The leader sends the result to remote
    /// rank `to`, and receives `remote_result` from it.
    async fn reduce_to_remote_group(
        &self,
        context: &CollectiveContext<'_>,
        to: usize,
        remote_result: Option<Elements<'_>>,
    ) {
        let reduction = &self.reduction;
        let temporary =
            reduction.allocate_temporary(if context.rank == 0 { self.input.count } else { 0 });
        let result = temporary.get_array(0);
        self.bind_context(context).reduce(result, 0).await;
        if context.rank == 0 {
            context.send(context.peer_process(to), &result.buffer());
            remote_result.inspect(|&remote_result| {
                context.receive(context.peer_process(to), remote_result.buffer())
            });
            context.flush().await;
        }
    }
}

#[cold]
fn make_aliasing_error(address: *mut u8) -> Error {
    let value = format_args!("{address:p}, the same as recvbuf");
    Error::argument(Class::Buffer, "sendbuf", value, "pass MPI_IN_PLACE to reduce in place")
}

#[inline]
pub fn reduce(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    let (role, is_inter) = (Role::from_root(comm, root), comm.is_inter());
    let operands = match role {
        Role::Root => Some(Operands::new(mpi, send, receive.count, receive, op, comm)?),
        Role::IntercommRoot => Some(Operands::from_single_buffer(mpi, receive, true, op)?),
        Role::NonRoot(_) => Some(Operands::from_single_buffer(
            mpi,
            BufferArguments { address: send, names: SEND_NAMES, ..receive },
            false,
            op,
        )?),
        Role::NonParticipant => None,
    };
    create_operation(
        comm,
        Signature::from_root(Kind::Reduce, root, comm).with_op(op),
        async move |context| {
            let Some(operands) = &operands else { return };
            let out = operands.get_output();
            context.require_exact_length();
            let _pending_result = operands.load_from_device();
            match role {
                Role::IntercommRoot => {
                    context.receive_and_flush(context.peer_process(0), out.buffer()).await
                }
                Role::NonRoot(root) if is_inter => {
                    Box::pin(operands.reduce_to_remote_group(context, root, None)).await
                }
                _ => operands.bind_context(context).reduce(out, root as usize).await,
            }
        },
    )
}

#[inline(always)]
pub fn allreduce(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    let (operands, is_inter) =
        (Operands::new(mpi, send, receive.count, receive, op, comm)?, comm.is_inter());
    create_operation(comm, Signature::from(Kind::Allreduce).with_op(op), async move |context| {
        context.require_exact_length();
        let _pending_result = operands.load_from_device();
        if !is_inter {
            return operands.bind_context(context).allreduce(operands.get_output()).await;
        }
        let intercomm_allreduce = async {
            operands.reduce_to_remote_group(context, 0, Some(operands.get_output())).await;
            broadcast(context, &operands.get_output().buffer(), 0).await;
        };
        Box::pin(intercomm_allreduce).await;
    })
}

pub fn reduce_scatter_block(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    create_reduce_scatter(
        mpi,
        send,
        receive,
        std::iter::repeat_n(receive.count, comm.size()).collect(),
        op,
        comm,
    )
}

pub fn reduce_scatter(
    mpi: &Mpi,
    send: Address,
    receive: Address,
    counts: Array<i64>,
    datatype: &Rc<Datatype>,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    let counts: Vec<_> = counts.read_elements(comm.size())?.collect();
    let names = &const { ArgumentNames { buffer: "recvbuf", count: "recvcounts", ..*SEND_NAMES } };
    let receive = BufferArguments {
        address: receive,
        count: counts[comm.rank()],
        datatype: datatype.handle().get(),
        names,
    };
    create_reduce_scatter(mpi, send, receive, counts, op, comm)
}

fn create_reduce_scatter(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    counts: Vec<i64>,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    let mut starts = vec![0i64];
    for count in counts {
        let end = starts[starts.len() - 1].checked_add(count).filter(|_| count >= 0);
        let rule = "counts cannot be negative, or add up to more than 2^63";
        starts.push(
            end.ok_or_else(|| Error::argument(Class::Count, receive.names.count, count, rule))?,
        );
    }
    let operands = Operands::new(mpi, send, starts[comm.size()], receive, op, comm)?;
    let (is_inter, is_in_place) = (comm.is_inter(), send == Address::InPlace);
    create_operation(comm, Signature::from(Kind::ReduceScatter).with_op(op), async move |context| {
        let (Operands { reduction, input, .. }, out) = (&operands, operands.get_output());
        let slice = |rank: usize| starts[rank] as usize..starts[rank + 1] as usize;
        context.require_exact_length();
        let _pending_result = operands.load_from_device();
        if is_inter {
            let temporary =
                reduction.allocate_temporary(if context.rank == 0 { input.count } else { 0 });
            let all = temporary.get_array(0);
            operands.reduce_to_remote_group(context, 0, Some(all)).await;
            for rank in (0..context.size).filter(|_| context.rank == 0) {
                context.send(context.local_process(rank), &all.slice(slice(rank)).buffer());
            }
            context.receive_and_flush(context.local_process(0), out.buffer()).await;
        } else if is_in_place {
            let temporary = reduction.allocate_temporary(out.count());
            let result = temporary.get_array(0);
            operands.bind_context(context).reduce_scatter(slice, result).await;
            out.fill_from(result);
        } else {
            operands.bind_context(context).reduce_scatter(slice, out).await;
        }
    })
}

pub fn scan(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    create_scan(mpi, send, receive, op, comm, true)
}

pub fn exscan(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    create_scan(mpi, send, receive, op, comm, false)
}

fn create_scan(
    mpi: &Mpi,
    send: Address,
    receive: BufferArguments,
    op: Handle<Op>,
    comm: &Rc<Comm>,
    inclusive: bool,
) -> Result<impl Collective + use<>> {
    comm.require_intra("comm")?;
    let operands = match !inclusive && comm.rank() == 0 && send != Address::InPlace {
        // Rank 0 of an exclusive scan has no result, so its `recvbuf` is ignored.
        true => Operands::from_single_buffer(
            mpi,
            BufferArguments { address: send, names: SEND_NAMES, ..receive },
            false,
            op,
        )?,
        false => Operands::new(mpi, send, receive.count, receive, op, comm)?,
    };
    create_operation(
        comm,
        Signature::from(if inclusive { Kind::Scan } else { Kind::Exscan }).with_op(op),
        async move |context| {
            context.require_exact_length();
            let _pending_result = operands.load_from_device();
            operands.bind_context(context).scan(operands.get_output(), inclusive).await;
        },
    )
}

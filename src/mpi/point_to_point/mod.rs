//! Sends and receives between two ranks.

pub mod buffered;
pub mod fast_path;
pub mod partitioned;
pub mod probe;
pub mod sendrecv;
pub(crate) mod strict;

use crate::arguments::{BufferArguments, Statuses};
use crate::comm::Comm;
use crate::request::{self, Request, RequestResult, persistent};
use crate::status::Status;
use crate::{Handle, Mpi, PROC_NULL, Result, lifecycle, progress};
use fast_path::{Destination, Source};
use ferry_memory::{Buffer, SendBuffer};
use ferry_protocol::{Envelope, SendFlags, TransferId};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
    /// Sent as a standard send is, which the standard allows.
    Ready,
}

#[inline(always)]
fn make_envelope(comm: &Comm, source: i32, tag: i32) -> Envelope {
    Envelope { context: comm.context(), source, tag }
}

/// Returns the transfer to wait for, unless the send is already complete.
#[inline(always)]
fn start_send<const IS_NONBLOCKING: bool>(
    mpi: &Mpi,
    mode: Mode,
    data: &SendBuffer,
    dest: i32,
    tag: i32,
    comm: &Comm,
) -> Option<TransferId> {
    if dest == PROC_NULL {
        return None;
    }
    let Destination { peer, envelope } = Destination::new(comm, dest, tag);
    if lifecycle::settings(mpi).strict_sends {
        return strict::start_send(mpi, mode, data, Destination { peer, envelope });
    }
    let is_synchronous = mode == Mode::Synchronous;
    let flags = SendFlags { is_synchronous, is_exchange: false, is_nonblocking: IS_NONBLOCKING };
    mpi.engine().send_with_flags(flags, peer, envelope, data)
}

#[inline(always)]
fn start_any_send<const IS_NONBLOCKING: bool>(
    mpi: &'static Mpi,
    mode: Mode,
    data: &SendBuffer,
    dest: i32,
    tag: i32,
    comm: &Comm,
) -> Result<Option<TransferId>> {
    match mode {
        Mode::Buffered => buffered::send(mpi, data, dest, tag, comm).map(|()| None),
        _ => Ok(start_send::<IS_NONBLOCKING>(mpi, mode, data, dest, tag, comm)),
    }
}

#[inline(always)]
fn finish_send(mpi: &Mpi, transfer: Option<TransferId>) {
    if let Some(transfer) = transfer {
        progress::wait_for(mpi, transfer);
        mpi.engine().transfers.finish(transfer);
    }
}

#[inline(always)]
fn start_send_request(
    mpi: &'static Mpi,
    mode: Mode,
    data: &SendBuffer,
    dest: i32,
    tag: i32,
    comm: &Comm,
) -> Result<Handle<Request>> {
    start_any_send::<true>(mpi, mode, data, dest, tag, comm)?
        .map_or(Ok(request::COMPLETED), request::from_transfer)
}

#[inline(always)]
pub fn send(
    mpi: &'static Mpi,
    mode: Mode,
    data: BufferArguments,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<()> {
    finish_send(mpi, start_any_send::<false>(mpi, mode, &data.send_buffer(mpi)?, dest, tag, comm)?);
    Ok(())
}

#[inline(always)]
pub fn isend(
    mpi: &'static Mpi,
    mode: Mode,
    data: BufferArguments,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    start_send_request(mpi, mode, &data.send_buffer(mpi)?, dest, tag, comm)
}

pub fn send_init(
    mpi: &'static Mpi,
    mode: Mode,
    data: BufferArguments,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (data, comm) = (data.send_buffer(mpi)?, comm.clone());
    persistent::create(mpi, move || start_send_request(mpi, mode, &data, dest, tag, &comm))
}

fn receive(mpi: &Mpi, data: BufferArguments, source: i32, tag: i32, comm: &Comm) -> RequestResult {
    match data.buffer(mpi) {
        Ok(buffer) => finish_receive(mpi, start_receive(mpi, buffer, source, tag, comm)),
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

#[inline(always)]
fn finish_receive(mpi: &Mpi, transfer: Option<TransferId>) -> RequestResult {
    let Some(transfer) = transfer else { return (Status::FROM_PROC_NULL, Ok(())) };
    progress::wait_for(mpi, transfer);
    request::finish(mpi, transfer)
}

#[inline(always)]
fn report_result((status, result): RequestResult, statuses: &mut impl Statuses) -> Result<()> {
    statuses.set(0, status);
    result
}

#[inline(always)]
pub fn recv(
    mpi: &Mpi,
    data: BufferArguments,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<()> {
    report_result(receive(mpi, data, source, tag, comm), status)
}

/// Returns the transfer to wait for, unless the source is `MPI_PROC_NULL`.
#[inline(always)]
fn start_receive(
    mpi: &Mpi,
    buffer: Buffer,
    source: i32,
    tag: i32,
    comm: &Comm,
) -> Option<TransferId> {
    if source == PROC_NULL {
        return None;
    }
    let Source { peer, pattern } = Source::new(comm, source, tag);
    Some(mpi.engine().receive_from(peer, pattern, buffer.into()))
}

#[inline(always)]
fn make_receive_request(transfer: Option<TransferId>) -> Result<Handle<Request>> {
    transfer.map_or(Ok(request::FROM_PROC_NULL), request::from_transfer)
}

#[inline(always)]
pub fn irecv(
    mpi: &Mpi,
    data: BufferArguments,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    make_receive_request(start_receive(mpi, data.buffer(mpi)?, source, tag, comm))
}

pub fn recv_init(
    mpi: &'static Mpi,
    data: BufferArguments,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (buffer, comm) = (data.buffer(mpi)?, comm.clone());
    persistent::create(mpi, move || {
        make_receive_request(start_receive(mpi, buffer.clone(), source, tag, &comm))
    })
}

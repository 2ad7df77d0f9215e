//! Probes and matched receives.

use super::{finish_receive, make_envelope, make_receive_request, report_result};
use crate::arguments::{BufferArguments, Statuses};
use crate::comm::Comm;
use crate::handle::{MAX_HANDLE_COUNT, make_exhausted_error};
use crate::progress::Awaited;
use crate::request::{Message, Request};
use crate::status::Status;
use crate::{Handle, Mpi, PROC_NULL, Result, progress};
use ferry_protocol::{MessageId, TransferId};
use std::rc::Rc;

const NO_PROC: Handle<Message> = Handle::new(1);
const FIRST_HANDLE: usize = 2;

/// The message that a handle would name, if there is such a message.
#[inline(always)]
pub(crate) fn get_message_id(message: Handle<Message>) -> Option<MessageId> {
    let is_message = (FIRST_HANDLE..MAX_HANDLE_COUNT).contains(&message.index());
    is_message.then(|| MessageId((message.index() - FIRST_HANDLE) as u32))
}

/// Returns whether there is a matching message.
fn probe_message(
    mpi: &Mpi,
    is_blocking: bool,
    source: i32,
    tag: i32,
    comm: &Comm,
    status: &mut impl Statuses,
) -> bool {
    if source == PROC_NULL {
        status.set(0, Status::FROM_PROC_NULL);
        return true;
    }
    let mut found = None;
    let has_arrived = || {
        found = mpi.engine().probe(make_envelope(comm, source, tag));
        found.is_some()
    };
    let awaited = move || vec![Awaited::Message(make_envelope(comm, source, tag))];
    if is_blocking {
        progress::wait_on(mpi, &awaited, has_arrived);
    } else {
        progress::poll(mpi, awaited, has_arrived);
    }
    let Some((envelope, bytes)) = found else { return false };
    status.set(0, Status::from_message(envelope, bytes));
    true
}

/// Claims the message that [`probe_message`] has just found.
fn claim_message(mpi: &Mpi, source: i32, tag: i32, comm: &Comm) -> Result<Handle<Message>> {
    if source == PROC_NULL {
        return Ok(NO_PROC);
    }
    let message = mpi
        .engine()
        .claim(make_envelope(comm, source, tag))
        .expect("the lock was held since the probe");
    match FIRST_HANDLE + message.0 as usize {
        index @ ..MAX_HANDLE_COUNT => Ok(Handle::new(index)),
        _ => Err(make_exhausted_error::<Message>()),
    }
}

pub fn probe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<()> {
    probe_message(mpi, true, source, tag, comm, status);
    Ok(())
}

pub fn iprobe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<bool> {
    Ok(probe_message(mpi, false, source, tag, comm, status))
}

pub fn mprobe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<Handle<Message>> {
    probe_message(mpi, true, source, tag, comm, status);
    claim_message(mpi, source, tag, comm)
}

pub fn improbe(
    mpi: &Mpi,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<(bool, Handle<Message>)> {
    let found = probe_message(mpi, false, source, tag, comm, status);
    Ok((found, if found { claim_message(mpi, source, tag, comm)? } else { Handle::NULL }))
}

/// Returns the transfer to wait for, unless the message is from `MPI_PROC_NULL`.
fn start_receive(
    mpi: &Mpi,
    data: BufferArguments,
    message: &mut Handle<Message>,
) -> Result<Option<TransferId>> {
    let buffer = data.buffer(mpi)?;
    let mut engine = mpi.engine();
    let transfer = match get_message_id(*message) {
        Some(id) if engine.is_claimed(id) => Some(engine.receive_claimed(id, buffer.into())),
        _ if *message == NO_PROC => None,
        _ => return Err(message.make_invalid_error("message")),
    };
    *message = Handle::NULL;
    Ok(transfer)
}

pub fn mrecv(
    mpi: &Mpi,
    data: BufferArguments,
    message: &mut Handle<Message>,
    status: &mut impl Statuses,
) -> Result<()> {
    if let Some((id, span)) = get_message_id(*message).zip(data.span(mpi))
        && let Some((envelope, bytes)) = mpi.engine().try_copy_claimed(id, span)
    {
        *message = Handle::NULL;
        status.set(0, Status::from_message(envelope, bytes));
        return Ok(());
    }
    report_result(finish_receive(mpi, start_receive(mpi, data, message)?), status)
}

pub fn imrecv(
    mpi: &Mpi,
    data: BufferArguments,
    message: &mut Handle<Message>,
) -> Result<Handle<Request>> {
    make_receive_request(start_receive(mpi, data, message)?)
}

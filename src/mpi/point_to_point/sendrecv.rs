//! A send and a receive as one operation.
#![expect(clippy::too_many_arguments, reason = "the standard's own argument lists")]

use super::{Mode, finish_send, receive, report_result, start_receive, start_send};
use crate::arguments::{BufferArguments, Statuses};
use crate::comm::Comm;
use crate::request;
use crate::request::{Request, RequestResult};
use crate::status::Status;
use crate::{Handle, Mpi, Result};
use ferry_memory::{Buffer, Scratch, SendBuffer};
use std::rc::Rc;

/// A rank and a tag.
type RankAndTag = (i32, i32);

#[inline(always)]
fn exchange(
    mpi: &Mpi,
    send_buffer: &SendBuffer,
    to: RankAndTag,
    receive_buffer: BufferArguments,
    from: RankAndTag,
    comm: &Comm,
) -> RequestResult {
    let send = start_send::<false>(mpi, Mode::Standard, send_buffer, to.0, to.1, comm);
    let result = receive(mpi, receive_buffer, from.0, from.1, comm);
    finish_send(mpi, send);
    result
}

fn start_exchange(
    mpi: &'static Mpi,
    send_buffer: &SendBuffer,
    to: RankAndTag,
    receive_buffer: Buffer,
    from: RankAndTag,
    comm: &Comm,
) -> Result<Handle<Request>> {
    let receive = start_receive(mpi, receive_buffer, from.0, from.1, comm);
    let send = start_send::<false>(mpi, Mode::Standard, send_buffer, to.0, to.1, comm);
    request::spawn(mpi, async move {
        let mut result = (Status::FROM_PROC_NULL, Ok(()));
        if let Some(receive) = receive {
            request::wait_for_transfer(mpi, receive).await;
            result = request::finish(mpi, receive);
        }
        if let Some(send) = send {
            request::wait_for_transfer(mpi, send).await;
            mpi.engine().transfers.finish(send);
        }
        result
    })
}

#[inline]
pub fn sendrecv(
    mpi: &Mpi,
    send_buffer: BufferArguments,
    dest: i32,
    send_tag: i32,
    receive_buffer: BufferArguments,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<()> {
    // Nothing is sent unless the receive's arguments are valid too.
    receive_buffer.to_typed_buffer(mpi)?;
    let send_buffer = send_buffer.send_buffer(mpi)?;
    report_result(
        exchange(mpi, &send_buffer, (dest, send_tag), receive_buffer, (source, receive_tag), comm),
        status,
    )
}

pub fn sendrecv_replace(
    mpi: &Mpi,
    data: BufferArguments,
    dest: i32,
    send_tag: i32,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
    status: &mut impl Statuses,
) -> Result<()> {
    let copy = Scratch::copy_of(&data.send_buffer(mpi)?);
    report_result(
        exchange(mpi, &copy.buffer(), (dest, send_tag), data, (source, receive_tag), comm),
        status,
    )
}

pub fn isendrecv(
    mpi: &'static Mpi,
    send_buffer: BufferArguments,
    dest: i32,
    send_tag: i32,
    receive_buffer: BufferArguments,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (send_buffer, receive_buffer) =
        (send_buffer.send_buffer(mpi)?, receive_buffer.buffer(mpi)?);
    start_exchange(mpi, &send_buffer, (dest, send_tag), receive_buffer, (source, receive_tag), comm)
}

pub fn isendrecv_replace(
    mpi: &'static Mpi,
    data: BufferArguments,
    dest: i32,
    send_tag: i32,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let buffer = data.buffer(mpi)?;
    let copy = Scratch::copy_of(&buffer);
    start_exchange(mpi, &copy.buffer(), (dest, send_tag), buffer, (source, receive_tag), comm)
}

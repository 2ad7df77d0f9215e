//! The fast path: standard sends and receives of contiguous memory, with validated arguments.

use super::{finish_receive, finish_send, make_envelope, report_result};
use crate::arguments::Statuses;
use crate::comm::Comm;
use crate::request;
use crate::request::{Request, RequestResult};
use crate::{ANY_SOURCE, Handle, Mpi, Result, lifecycle, progress};
use ferry_memory::{Buffer, SendSpan, Span};
use ferry_protocol::{Envelope, SendFlags, TransferId, TransferResult};
use ferry_transport::Peer;

/// Polls of one peer that a blocking receive makes before it is posted: a few microseconds.
const MAX_POLL_COUNT: u32 = 128;
const MAX_OVERSUBSCRIBED_POLL_COUNT: u32 = 16 * progress::POLLS_PER_YIELD;

#[derive(Clone, Copy)]
pub struct Destination {
    pub(super) peer: Peer,
    pub(super) envelope: Envelope,
}

impl Destination {
    #[inline(always)]
    pub fn new(comm: &Comm, dest: i32, tag: i32) -> Self {
        Self {
            peer: comm.peer(dest as usize),
            envelope: make_envelope(comm, comm.rank() as i32, tag),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Source {
    /// The peer to poll first.
    pub(super) peer: Peer,
    pub(super) pattern: Envelope,
}

impl Source {
    #[inline(always)]
    pub fn new(comm: &Comm, source: i32, tag: i32) -> Self {
        let rank =
            if source == ANY_SOURCE { usize::from(comm.rank() == 0) } else { source as usize };
        let peer = comm.peer(if rank < comm.peer_count() { rank } else { 0 });
        Self { peer, pattern: make_envelope(comm, source, tag) }
    }
}

/// Returns the transfer to wait for, unless the send is already complete.
#[inline(always)]
fn start_send<const IS_EXCHANGE: bool, const IS_NONBLOCKING: bool>(
    mpi: &Mpi,
    span: SendSpan<'static>,
    to: Destination,
) -> Option<TransferId> {
    if mpi.engine().send_short(to.peer, to.envelope, span) {
        return None;
    }
    start_send_slow::<IS_EXCHANGE, IS_NONBLOCKING>(
        mpi,
        span,
        to.peer,
        to.envelope.context,
        to.envelope.source,
        to.envelope.tag,
    )
}

/// Its arguments all fit in registers, so the common case stores none.
#[cold]
#[inline(never)]
fn start_send_slow<const IS_EXCHANGE: bool, const IS_NONBLOCKING: bool>(
    mpi: &Mpi,
    span: SendSpan<'static>,
    to: Peer,
    context: u64,
    source: i32,
    tag: i32,
) -> Option<TransferId> {
    let flags = SendFlags {
        is_synchronous: lifecycle::settings(mpi).strict_sends,
        is_exchange: IS_EXCHANGE,
        is_nonblocking: IS_NONBLOCKING,
    };
    mpi.engine().send_with_flags(flags, to, Envelope { context, source, tag }, &span.into())
}

#[inline(always)]
pub fn send(mpi: &Mpi, span: SendSpan<'static>, to: Destination) {
    finish_send(mpi, start_send::<false, false>(mpi, span, to));
}

#[inline(always)]
pub fn isend(mpi: &Mpi, span: SendSpan<'static>, to: Destination) -> Result<Handle<Request>> {
    start_send::<false, true>(mpi, span, to).map_or(Ok(request::COMPLETED), request::from_transfer)
}

/// Polls briefly to receive a message directly from the transport. The caller would block anyway,
/// and this saves posting a receive.
#[inline(always)]
pub fn receive_directly(
    mpi: &Mpi,
    from: Peer,
    pattern: Envelope,
    may_block: bool,
    copy_payload: impl Fn(&[u8]) + Copy,
) -> Option<(Envelope, usize)> {
    let mut engine = mpi.engine();
    if !engine.can_receive_direct(from) {
        return None;
    }
    let poll_count = if progress::is_oversubscribed(mpi) {
        MAX_OVERSUBSCRIBED_POLL_COUNT
    } else {
        MAX_POLL_COUNT
    };
    progress::poll_direct(
        mpi,
        if may_block { poll_count } else { 0 },
        #[inline(always)]
        || engine.try_receive_direct(from, pattern, copy_payload),
    )
}

#[inline(always)]
fn receive(mpi: &Mpi, span: Span, from: Source) -> RequestResult {
    let Source { peer, pattern } = from;
    // With any source, the message is too likely to come from elsewhere to wait for this peer.
    let Some((envelope, len)) = receive_directly(
        mpi,
        peer,
        pattern,
        pattern.source != ANY_SOURCE,
        #[inline(always)]
        |bytes| span.fill(bytes),
    ) else {
        return receive_posted(mpi, span, from);
    };
    let transfer_result =
        TransferResult { envelope, len, capacity: span.len(), is_send: false, is_cancelled: false };
    request::to_request_result(mpi, transfer_result)
}

#[cold]
#[inline(never)]
fn receive_posted(mpi: &Mpi, span: Span, from: Source) -> RequestResult {
    finish_receive(mpi, Some(post_receive(mpi, span, from)))
}

#[inline(always)]
fn post_receive(mpi: &Mpi, span: Span, from: Source) -> TransferId {
    mpi.engine().receive_from(from.peer, from.pattern, Buffer::from(span).into())
}

#[inline(always)]
pub fn recv(mpi: &Mpi, span: Span, from: Source, status: &mut impl Statuses) -> Result<()> {
    report_result(receive(mpi, span, from), status)
}

#[inline(always)]
pub fn irecv(mpi: &Mpi, span: Span, from: Source) -> Result<Handle<Request>> {
    request::from_transfer(post_receive(mpi, span, from))
}

#[inline(always)]
pub fn sendrecv(
    mpi: &Mpi,
    (send_span, to): (SendSpan<'static>, Destination),
    (receive_span, from): (Span, Source),
    status: &mut impl Statuses,
) -> Result<()> {
    let send = start_send::<true, false>(mpi, send_span, to);
    let result = receive(mpi, receive_span, from);
    finish_send(mpi, send);
    report_result(result, status)
}

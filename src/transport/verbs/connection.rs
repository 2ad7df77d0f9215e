//! Sending on one reliable connection, within its credit, its queue and its share of the buffers.

use super::Verbs;
use super::bulk::Pipeline;
use super::datagram::ConnectionStatus;
use super::frame::{self, HEADER_BYTES, kind};
use super::one_sided::OneSidedQueue;
use crate::{ADVISORY, ErrorKind, Header, Peer};
use ferry_memory::pinned::Pin;
use ferry_memory::{Scratch, SendBuffer};
use ferry_verbs_interface::{
    Address, MAX_INLINE_BYTES, MemoryRegion, Operation, QueuePair, ScatterGatherEntry, WorkRequest,
};
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::time::Duration;

/// Flag in a receive's work request ID, whose low bits are its buffer index. A send's ID is its
/// connection index.
pub const RECEIVE_ID_FLAG: u64 = 1 << 63;

/// What to do when a work request, and so every earlier one, has finished.
pub enum CompletionAction {
    None,
    FreeBuffer(u32),
    WriteDone { send: u32, len: usize, pin: Pin<MemoryRegion> },
    ReadDone { fragment_id: u32, offer: u32 },
    OneSidedDone { part_count: usize, buffer: Option<u32> },
    Drained,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConnectionState {
    /// One end has shut down, so packets are discarded.
    Finalized,
    #[default]
    Closed,
    /// It waits in the pool for a queue pair.
    Waiting,
    /// It has a queue pair, and has sent its connection request.
    RequestSent,
    /// It has also received the peer's request, and can receive.
    ReadyToReceive,
    /// Both ends can receive.
    Established,
    /// It posts nothing further but its empty send.
    Closing,
    CloseSent,
    /// The empty send has completed.
    Drained,
}

/// The ordered stream to one peer, which outlives its successive queue pairs.
#[derive(Default)]
pub struct Connection {
    pub peer: Peer,
    pub address: Address,
    /// Valid from [`ConnectionState::RequestSent`] on.
    pub queue_pair: QueuePair,
    pub state: ConnectionState,
    /// That of the queue pair, or else of the next one.
    pub epoch: u32,
    pub peer_status: ConnectionStatus,
    /// Frames that this end may still send.
    pub credits: u32,
    /// Credits for consumed frames that have not yet been returned to the peer.
    pub pending_credits: u32,
    pub pipeline: Pipeline,
    pub one_sided: OneSidedQueue,
    /// Frames that could not be posted at once.
    pub outbox: VecDeque<(Header, Scratch)>,
    /// The pool's clock at the last completion.
    pub last_use: u64,
    pub lifecycle: Lifecycle,
    /// Work requests that occupy a send queue slot.
    posted_count: usize,
    unsignaled_count: usize,
    /// Each outstanding completion, and how many work requests it retires.
    signaled: VecDeque<(CompletionAction, usize)>,
    buffer_count: usize,
    pub waits_for_buffer: bool,
    has_backlog: bool,
}

/// The state of one epoch that only opening and closing need.
#[derive(Default)]
pub struct Lifecycle {
    /// Its key in the pool's queues while it waits.
    pub ticket: u64,
    /// The pool's clock when it got its queue pair.
    pub opened_at: u64,
    /// Which share of the receive buffers it has, if there is no shared receive queue.
    pub slot: u32,
    pub contended_since: Option<Duration>,
    /// Present once either end has begun to close it.
    pub closing_since: Option<Duration>,
    pub lingering_since: Option<Duration>,
    pub has_received_close: bool,
}

impl Connection {
    pub fn new(peer: Peer, address: Address) -> Self {
        Self { peer, address, epoch: 1, ..Self::default() }
    }

    pub fn has_work(&self) -> bool {
        !self.outbox.is_empty() || self.pipeline.has_work() || self.one_sided.has_work()
    }

    pub fn has_only_advisory_frames(&self) -> bool {
        self.outbox.iter().all(|(header, _)| header.kind == ADVISORY) && !self.one_sided.has_work()
    }

    /// Whether its queue pair has carried a frame, and nothing is in progress on it.
    pub fn is_idle_after_use(&self) -> bool {
        (self.posted_count > 0 || self.last_use > self.lifecycle.opened_at)
            && !self.has_work()
            && self.pipeline.transfer_count == 0
            && self.signaled.is_empty()
    }

    /// Frees the memory of its empty queues, since a rank may have many closed connections.
    pub fn shrink_queues(&mut self) {
        self.outbox.shrink_to_fit();
        self.signaled.shrink_to_fit();
        self.one_sided.shrink_to_fit();
        if !self.pipeline.has_work() {
            self.pipeline.discard_work();
        }
    }

    fn can_signal(&self, max_signaled_requests: usize) -> bool {
        self.signaled.len() - self.buffer_count < max_signaled_requests
    }

    fn fits_inline(&self, payload: usize) -> bool {
        HEADER_BYTES + payload <= self.queue_pair.max_inline_bytes as usize
    }
}

/// What a work request consumes besides a send queue slot.
#[derive(Clone, Copy)]
pub struct RequiredResources {
    pub credit: bool,
    pub buffer: bool,
}

impl Verbs {
    /// If not, a later completion, credit or connection request calls
    /// [`Self::progress_connection`].
    pub(super) fn can_post(&mut self, index: usize, required: RequiredResources) -> bool {
        let connection = &mut self.connections[index];
        if connection.state != ConnectionState::Established
            || connection.posted_count == self.plan.queue_depth
            || required.credit && connection.credits == 0
        {
            return false;
        }
        if !required.buffer {
            return connection.can_signal(self.plan.max_signaled_requests);
        }
        // A computing peer keeps buffers in use, so the last half are limited to one per peer.
        if connection.buffer_count > 0 {
            return self.free_buffers.len() > self.send_buffers.count() / 2;
        }
        if self.free_buffers.is_empty() && !connection.waits_for_buffer {
            connection.waits_for_buffer = true;
            self.waiting_for_buffers.push_back(index);
        }
        !self.free_buffers.is_empty()
    }

    /// How many work requests can be posted with only the last one signaled.
    pub(super) fn compute_max_batch_len(&self, index: usize) -> usize {
        let (connection, depth) = (&self.connections[index], self.plan.queue_depth);
        (depth / 4 - connection.unsignaled_count).min(depth - connection.posted_count).max(1)
    }

    /// # Safety
    /// `local` and `operation` meet the contract of `Device::post` until `action` runs.
    pub(super) unsafe fn post_work_request(
        &mut self,
        index: usize,
        operation: Operation,
        local: ScatterGatherEntry,
        action: CompletionAction,
    ) {
        let connection = &mut self.connections[index];
        connection.posted_count += 1;
        connection.unsignaled_count += 1;
        let is_signaled = !matches!(action, CompletionAction::None)
            || connection.unsignaled_count >= self.plan.queue_depth / 4;
        if is_signaled {
            connection
                .signaled
                .push_back((action, std::mem::take(&mut connection.unsignaled_count)));
        }
        self.counts.count_operation(operation);
        let work = WorkRequest { id: index as u64, operation, local, is_signaled };
        // SAFETY: this device created the queue pair, and the caller guarantees the memory.
        if let Err(error) = unsafe { self.device.post(connection.queue_pair, &work) }.into_result()
        {
            self.record_connection_error(
                index,
                |_| ErrorKind::Device,
                format_args!("the adapter rejected a work request: {error}"),
            );
        }
    }

    /// Returns a bounce buffer and its first `len` bytes. A signaled request must use and free it.
    pub(super) fn take_send_buffer(
        &mut self,
        index: usize,
        len: usize,
    ) -> (u32, ScatterGatherEntry) {
        assert!(len <= frame::BUFFER_BYTES);
        let buffer = self.free_buffers.pop().expect("can_post found a free buffer");
        self.connections[index].buffer_count += 1;
        let (address, key) =
            (self.send_buffers.address(buffer), self.send_buffers.region.local_key);
        (buffer, ScatterGatherEntry { address: address as u64, len: len as u32, key })
    }

    /// Posts `len` bytes that `fill` puts in a bounce buffer.
    pub(super) fn post_bounced(
        &mut self,
        index: usize,
        operation: Operation,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) {
        let (buffer, local) = self.take_send_buffer(index, len);
        // SAFETY: the buffer is that long, and nothing else uses it until its completion.
        fill(unsafe { std::slice::from_raw_parts_mut(local.address as _, len) });
        // SAFETY: the buffer is registered, and is freed by the completion. A remote range is one
        // that the peer has requested.
        unsafe {
            self.post_work_request(index, operation, local, CompletionAction::FreeBuffer(buffer))
        };
    }

    /// Posts a frame, ahead of any in the outbox, if resources allow.
    pub(super) fn try_send_frame(
        &mut self,
        index: usize,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> bool {
        let payload = prefix.len() + data.len();
        let is_inline = self.connections[index].fits_inline(payload);
        let credit = header.kind != kind::CREDIT;
        if !self.can_post(index, RequiredResources { credit, buffer: !is_inline }) {
            return false;
        }
        let connection = &mut self.connections[index];
        connection.credits -= u32::from(credit);
        let header_bytes = frame::encode(header, std::mem::take(&mut connection.pending_credits));
        let fill = |out: &mut [MaybeUninit<u8>]| {
            out[..HEADER_BYTES].write_copy_of_slice(&header_bytes);
            out[HEADER_BYTES..][..prefix.len()].write_copy_of_slice(prefix);
            data.read(0, &mut out[HEADER_BYTES + prefix.len()..]);
        };
        let len = HEADER_BYTES + payload;
        if is_inline {
            let mut inline_buffer = [MaybeUninit::uninit(); MAX_INLINE_BYTES];
            fill(&mut inline_buffer[..len]);
            let local = ScatterGatherEntry {
                address: inline_buffer.as_ptr() as u64,
                len: len as u32,
                key: 0,
            };
            // SAFETY: `inline_buffer` outlives the call.
            unsafe {
                self.post_work_request(index, Operation::SendInline, local, CompletionAction::None)
            };
        } else {
            self.post_bounced(index, Operation::Send, len, fill);
        }
        true
    }

    /// Posts a frame now, or queues a copy in the outbox.
    pub(super) fn send_frame(
        &mut self,
        index: usize,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) {
        if self.connections[index].outbox.is_empty()
            && self.try_send_frame(index, header, prefix, data)
        {
            return;
        }
        let payload = Scratch::new(prefix.len() + data.len());
        payload.buffer().write(0, prefix);
        payload.buffer().slice(prefix.len()..prefix.len() + data.len()).fill_from(data);
        self.connections[index].outbox.push_back((header, payload));
        self.update_backlog(index);
    }

    /// Without a connection, one fragment goes to the outbox, which requests a queue pair.
    pub(super) fn can_send_fragment(&mut self, index: usize) -> bool {
        let connection = &self.connections[index];
        connection.outbox.is_empty()
            && (connection.state != ConnectionState::Established
                || self.can_post(index, RequiredResources { credit: true, buffer: true }))
    }

    /// Posts the empty send that ends a closing connection, if its queue has capacity.
    pub(super) fn try_send_close(&mut self, index: usize) -> bool {
        let connection = &self.connections[index];
        let can_post = connection.posted_count < self.plan.queue_depth
            && connection.can_signal(self.plan.max_signaled_requests);
        if can_post {
            let (local, action) = (ScatterGatherEntry::default(), CompletionAction::Drained);
            // SAFETY: the request refers to no memory.
            unsafe { self.post_work_request(index, Operation::SendEmpty, local, action) };
        }
        can_post
    }

    /// Posts all queued work that resources allow.
    pub(super) fn progress_connection(&mut self, index: usize) {
        while let Some((header, payload)) = self.connections[index].outbox.front() {
            if !self.try_send_frame(index, *header, &[], &payload.buffer()) {
                break;
            }
            self.connections[index].outbox.pop_front();
        }
        self.progress_pipeline(index);
        self.progress_one_sided(index);
        let connection = &self.connections[index];
        if connection.pending_credits >= self.receive_window.div_ceil(2) {
            let credit = Header { kind: kind::CREDIT, words: [0; 2] };
            self.counts.credit_frames +=
                u64::from(self.try_send_frame(index, credit, &[], &SendBuffer::EMPTY));
        }
        self.update_backlog(index);
    }

    pub(super) fn on_send_completion(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        let (action, request_count) =
            connection.signaled.pop_front().expect("completions come in order");
        connection.posted_count -= request_count;
        match action {
            CompletionAction::None => {}
            CompletionAction::FreeBuffer(buffer) => self.free_buffer(index, buffer),
            CompletionAction::WriteDone { send, len, pin } => self.on_fragment_sent(send, len, pin),
            CompletionAction::ReadDone { fragment_id, offer } => {
                self.on_fragment_read(index, fragment_id, offer)
            }
            CompletionAction::OneSidedDone { part_count, buffer } => {
                self.on_one_sided_done(index, part_count, buffer)
            }
            CompletionAction::Drained => self.on_drained(index),
        }
    }

    /// Connections that wait for a buffer have priority over the one that frees `buffer`.
    pub(super) fn free_buffer(&mut self, index: usize, buffer: u32) {
        self.connections[index].buffer_count -= 1;
        self.free_buffers.push(buffer);
        while !self.free_buffers.is_empty()
            && let Some(next) = self.waiting_for_buffers.pop_front()
        {
            self.connections[next].waits_for_buffer = false;
            self.progress_connection(next);
        }
    }

    pub(super) fn update_backlog(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        let has_backlog = connection.has_work();
        self.backlog_count += usize::from(has_backlog);
        self.backlog_count -=
            usize::from(std::mem::replace(&mut connection.has_backlog, has_backlog));
        if has_backlog && connection.state <= ConnectionState::Closed {
            self.request_queue_pair(index);
        }
    }
}

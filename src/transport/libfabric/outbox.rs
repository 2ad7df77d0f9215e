//! Sending frames, and queueing what the provider does not accept.

use super::endpoint::{Operation, PostError, Segment};
use super::frame::{
    FRAME_HEADER_BYTES, FrameHeader, RECORD_HEADER_BYTES, Record, WORD_BYTES, locate_frame,
};
use super::{Action, Libfabric};
use crate::{ADVISORY, Header, SendOutcome};
use ferry_memory::SendBuffer;
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// The bytes of records that a peer may have unconsumed before its send window closes.
pub const WINDOW_BYTES: usize = 2 << 20;
/// A peer that is outside MPI holds at most this many send buffers.
const MAX_POSTED_FRAMES: usize = 16;
/// Above this, a provider that accepts an inject makes a second copy.
const MAX_INJECT_BYTES: usize = 512;
/// Below this, a copy is faster than waiting for the provider's completion.
const MIN_UNCOPIED_BYTES: usize = 8 << 10;

/// How a frame counts, and how it may be posted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// It is part of the backlog.
    Required,
    /// It may be lost if the peer has exited. It is not injected, so that an error names the peer.
    Advisory,
    /// It is part of the backlog until the provider reports its completion.
    Confirmed,
}

/// The rest of a frame, which is not copied, and the token that its completion returns.
struct Payload {
    parts: [*const [u8]; 2],
    token: u32,
}

struct QueuedFrame {
    records: Vec<u8>,
    delivery: Delivery,
}

#[derive(Default)]
pub struct Outbox {
    queue: VecDeque<QueuedFrame>,
    next_sequence_number: u32,
    pub uncredited_bytes: usize,
    /// Frames and chunks: all that were posted, and those that have not completed.
    pub sent_message_count: u32,
    incomplete_count: usize,
    /// How many of them the peer had received when it sent its latest frame.
    pub acknowledged_message_count: u32,
    pub posted_frame_count: usize,
    /// Whether the channel is in `Sender::pending_indices`.
    is_pending: bool,
    /// Whether the provider has accepted nothing since it last returned `FI_EAGAIN`.
    pub is_refused: bool,
}

impl Outbox {
    #[inline]
    pub fn has_window(&self) -> bool {
        self.queue.is_empty() && self.uncredited_bytes < WINDOW_BYTES
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.incomplete_count == 0
    }
}

/// The sending state that all channels share.
#[derive(Default)]
pub struct Sender {
    pub free_buffers: Vec<u32>,
    /// The queued or incomplete frames and chunks that are part of the backlog.
    pub required_count: usize,
    incomplete_count: usize,
    /// The channels with queued frames, unserved requests or unposted operations.
    pending_indices: VecDeque<usize>,
    spare_records: Vec<u8>,
}

impl Sender {
    pub fn has_work(&self) -> bool {
        self.incomplete_count > 0 || !self.pending_indices.is_empty()
    }
}

impl Libfabric {
    /// Sends a packet of the protocol layer.
    #[inline]
    pub(super) fn send_packet(&mut self, index: usize, record: Record) {
        self.end_burst();
        if record.header.kind == ADVISORY {
            return self.send_record(index, record, Delivery::Advisory);
        }
        self.mark_used(index);
        // The replies to a batch of RTS packets share a frame too. Their receives are incomplete.
        if std::mem::take(&mut self.transfers.is_cts_next) && self.receiver.has_more_records() {
            return self.enqueue_record(index, record, Delivery::Required);
        }
        self.send_record(index, record, Delivery::Required);
    }

    /// With a `token`, a long payload is sent from the application's buffer.
    #[inline]
    pub(super) fn send_now(
        &mut self,
        index: usize,
        record: Record,
        token: Option<u32>,
    ) -> SendOutcome {
        if record.data.len() >= MIN_UNCOPIED_BYTES
            && let Some(token) = token
            && self.try_send_without_copy(index, record, token)
        {
            return SendOutcome::Deferred;
        }
        self.send_record(index, record, Delivery::Required);
        SendOutcome::Sent
    }

    fn try_send_without_copy(&mut self, index: usize, record: Record, token: u32) -> bool {
        let outbox = &self.channels[index].outbox;
        // A send into a full socket would not complete while the peer is outside MPI.
        let has_socket_capacity =
            outbox.sent_message_count.wrapping_sub(outbox.acknowledged_message_count) <= 1;
        let Some(start) = record.data.as_contiguous() else { return false };
        if !(has_socket_capacity && self.endpoint.is_native_tcp() && record.prefix.is_empty()) {
            return false;
        }
        let Some(buffer) = self.reserve_send_buffer(index) else { return false };
        let len = record.data.len();
        let padding = &(&[0; WORD_BYTES])[..len.next_multiple_of(WORD_BYTES) - len];
        let payload =
            Payload { parts: [std::ptr::slice_from_raw_parts(start, len), padding], token };
        // SAFETY: the buffer is reserved, and the data is valid until `token` completes.
        unsafe {
            record.encode_header(&mut self.get_record_space(buffer)[..RECORD_HEADER_BYTES]);
            self.post_buffer(index, buffer, RECORD_HEADER_BYTES, Some(payload), Delivery::Required)
                .is_ok()
        }
    }

    /// Returns `None` if the channel has failed or has a backlog, or no buffer is free.
    pub(super) fn reserve_send_buffer(&mut self, index: usize) -> Option<u32> {
        self.poll_if_short_of_buffers(index);
        let channel = &self.channels[index];
        let may_post = channel.outbox.queue.is_empty()
            && !channel.liveness.has_failed()
            && self.has_free_buffer(index);
        self.sender.free_buffers.pop_if(|_| may_post)
    }

    /// # Safety
    /// The caller has reserved `buffer`, and drops the slice before it posts or frees that.
    #[inline]
    pub(super) unsafe fn get_record_space<'a>(&self, buffer: u32) -> &'a mut [MaybeUninit<u8>] {
        let start = locate_frame(&self.send_buffers, buffer).wrapping_add(FRAME_HEADER_BYTES);
        // SAFETY: each buffer holds a frame of the maximum length.
        unsafe { std::slice::from_raw_parts_mut(start.cast(), self.max_records_len) }
    }

    /// Posts the reserved `buffer`, or else queues its records.
    ///
    /// # Safety
    /// The caller has written `len` bytes of records into it.
    pub(super) unsafe fn send_filled_buffer(&mut self, index: usize, buffer: u32, len: usize) {
        let delivery = Delivery::Required;
        // SAFETY: a buffer that was not posted keeps its contents until the next is reserved.
        unsafe {
            if self.channels[index].liveness.has_failed() {
                self.sender.free_buffers.push(buffer);
            } else if let Err(PostError::Busy) =
                self.post_buffer(index, buffer, len, None, delivery)
            {
                let records = self.get_record_space(buffer)[..len].assume_init_ref().to_vec();
                self.channels[index].outbox.queue.push_back(QueuedFrame { records, delivery });
                self.sender.required_count += 1;
                self.mark_pending(index);
            }
        }
    }

    pub(super) fn send_control_record(
        &mut self,
        index: usize,
        kind: u8,
        word: u64,
        delivery: Delivery,
    ) {
        let header = Header { kind, words: [word, 0] };
        self.send_record(index, Record { header, prefix: &[], data: &SendBuffer::EMPTY }, delivery);
    }

    #[inline]
    pub(super) fn send_record(&mut self, index: usize, record: Record, delivery: Delivery) {
        let is_posted = self.channels[index].outbox.queue.is_empty()
            && self.post_frame(index, record.get_encoded_len(), delivery, |out| record.encode(out));
        if !is_posted {
            self.enqueue_record(index, record, delivery);
            self.post_queued_frames(index);
        }
    }

    /// The record leaves with the next send to the peer, or at the next poll.
    pub(super) fn enqueue_record(&mut self, index: usize, record: Record, delivery: Delivery) {
        if self.channels[index].liveness.has_failed() {
            return;
        }
        let max_used_len =
            RECORD_HEADER_BYTES + self.capabilities.max_fragment_bytes - record.get_encoded_len();
        let queue = &mut self.channels[index].outbox.queue;
        if queue
            .back()
            .is_none_or(|last| last.delivery != delivery || last.records.len() > max_used_len)
        {
            queue.push_back(QueuedFrame {
                records: std::mem::take(&mut self.sender.spare_records),
                delivery,
            });
            self.sender.required_count += usize::from(delivery != Delivery::Advisory);
        } else {
            self.counters.batched_packets += 1;
        }
        record.append_to(&mut queue.back_mut().expect("the queue has a frame").records);
        self.mark_pending(index);
    }

    pub(super) fn mark_pending(&mut self, index: usize) {
        if !std::mem::replace(&mut self.channels[index].outbox.is_pending, true) {
            self.sender.pending_indices.push_back(index);
        }
    }

    /// Posts as many frames as the provider accepts.
    fn post_queued_frames(&mut self, index: usize) {
        self.poll_if_short_of_buffers(index);
        while let Some(mut frame) = self.channels[index].outbox.queue.pop_front() {
            let copy_records = |out: &mut [_]| _ = out.write_copy_of_slice(&frame.records);
            if !self.post_frame(index, frame.records.len(), frame.delivery, copy_records) {
                return self.channels[index].outbox.queue.push_front(frame);
            }
            self.sender.required_count -= usize::from(frame.delivery != Delivery::Advisory);
            frame.records.clear();
            self.sender.spare_records = frame.records;
        }
    }

    /// Retries pending channels in turn, until `max_blocked_count` of them have stayed blocked.
    #[inline]
    pub(super) fn flush_pending_channels(&mut self, max_blocked_count: usize) {
        let mut blocked_count = 0;
        for _ in 0..self.sender.pending_indices.len() {
            let Some(index) = self.sender.pending_indices.pop_front() else { return };
            let sent_count = self.channels[index].outbox.sent_message_count;
            self.post_queued_frames(index);
            self.serve_requests(index);
            self.post_operations(index);
            let channel = &mut self.channels[index];
            if channel.outbox.sent_message_count != sent_count {
                self.progressed_peer = Some(channel.peer);
            }
            channel.outbox.is_pending = !channel.outbox.queue.is_empty()
                || channel.pipeline.has_requests()
                || channel.operations.has_work();
            if channel.outbox.is_pending {
                self.sender.pending_indices.push_back(index);
                blocked_count += 1;
                if blocked_count == max_blocked_count {
                    return;
                }
            }
        }
    }

    pub(super) fn discard_queued_frames(&mut self, index: usize) {
        let frames = self.channels[index].outbox.queue.drain(..);
        self.sender.required_count -=
            frames.filter(|frame| frame.delivery != Delivery::Advisory).count();
    }

    /// No peer takes more buffers than it leaves for the others.
    fn has_free_buffer(&self, index: usize) -> bool {
        let limit = MAX_POSTED_FRAMES.min(self.sender.free_buffers.len());
        self.channels[index].outbox.posted_frame_count < limit
    }

    /// A process that only sends has not polled for free buffers.
    fn poll_if_short_of_buffers(&mut self, index: usize) {
        if !self.has_free_buffer(index) {
            self.poll_completions();
        }
    }

    pub(super) fn post_probe(&mut self, index: usize) -> bool {
        self.post_frame(index, 0, Delivery::Advisory, |_| ())
    }

    /// `encode` fills its `len` bytes with records. Returns false if the frame must be retried.
    #[inline]
    fn post_frame(
        &mut self,
        index: usize,
        len: usize,
        delivery: Delivery,
        encode: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> bool {
        let channel = &self.channels[index];
        if channel.liveness.has_failed() {
            return true;
        }
        let frame_len = FRAME_HEADER_BYTES + len;
        let result = if delivery == Delivery::Required
            && frame_len <= self.endpoint.max_inject_bytes.min(MAX_INJECT_BYTES)
        {
            let mut storage = [MaybeUninit::uninit(); MAX_INJECT_BYTES];
            let frame = &mut storage[..frame_len];
            let (header, records) = frame.split_at_mut(FRAME_HEADER_BYTES);
            self.make_frame_header(index, len).encode(header);
            encode(records);
            // SAFETY: the frame is filled, and a channel without a failure has an address.
            let result = unsafe { self.endpoint.inject(channel.address, frame.assume_init_ref()) };
            self.record_frame_result(index, len, result)
        } else if self.has_free_buffer(index)
            && let Some(buffer) = self.sender.free_buffers.pop()
        {
            // SAFETY: the buffer is reserved, and `encode` fills it.
            unsafe {
                encode(&mut self.get_record_space(buffer)[..len]);
                self.post_buffer(index, buffer, len, None, delivery)
            }
        } else {
            return false;
        };
        !matches!(result, Err(PostError::Busy))
    }

    #[inline]
    fn make_frame_header(&self, index: usize, records_len: usize) -> FrameHeader {
        let super::Channel { outbox, inbox, .. } = &self.channels[index];
        FrameHeader {
            job_key: self.job_key,
            sender: self.rank,
            sequence_number: match records_len {
                0 => outbox.sent_message_count,
                _ => outbox.next_sequence_number,
            },
            received_message_count: inbox.received_message_count,
        }
    }

    /// Frees `buffer` after an error.
    ///
    /// # Safety
    /// The channel has not failed. `buffer` is reserved and has `len` bytes of records. Any
    /// `payload` is valid until its token is returned.
    unsafe fn post_buffer(
        &mut self,
        index: usize,
        buffer: u32,
        len: usize,
        payload: Option<Payload>,
        delivery: Delivery,
    ) -> Result<(), PostError> {
        let (address, is_required) = (self.channels[index].address, delivery != Delivery::Advisory);
        let (start, region) = (locate_frame(&self.send_buffers, buffer), self.send_buffers.region);
        let (operation, token, payload_len) = match payload {
            None => (Operation::Send { address }, None, 0),
            Some(Payload { parts, token }) => (
                Operation::SendWithParts { address, parts },
                Some(token),
                parts[0].len() + parts[1].len(),
            ),
        };
        // SAFETY: guaranteed by the caller. The buffer is not used again before the completion.
        let result = unsafe {
            let header = std::slice::from_raw_parts_mut(start.cast(), FRAME_HEADER_BYTES);
            self.make_frame_header(index, len).encode(header);
            let segment = Segment { start, len: FRAME_HEADER_BYTES + len, region };
            let action = Action::FrameSent { index, buffer, is_required, token };
            self.endpoint.post(operation, segment, action).map_err(|(error, _)| error)
        };
        if result.is_ok() {
            self.channels[index].outbox.posted_frame_count += 1;
            self.count_incomplete(index, is_required);
        } else {
            self.sender.free_buffers.push(buffer);
        }
        self.record_frame_result(index, len + payload_len, result)
    }

    #[inline]
    fn record_frame_result(
        &mut self,
        index: usize,
        records_len: usize,
        result: Result<(), PostError>,
    ) -> Result<(), PostError> {
        // A probe does not count.
        if result.is_ok() && records_len > 0 {
            let outbox = &mut self.channels[index].outbox;
            outbox.next_sequence_number = outbox.next_sequence_number.wrapping_add(1);
            outbox.sent_message_count = outbox.sent_message_count.wrapping_add(1);
            outbox.uncredited_bytes += records_len;
            self.counters.frames += 1;
        }
        self.check_post_result(index, result);
        result
    }

    /// Returns false if the operation must be retried.
    #[inline]
    pub(super) fn check_post_result(
        &mut self,
        index: usize,
        result: Result<(), PostError>,
    ) -> bool {
        let is_refused = matches!(result, Err(PostError::Busy));
        self.channels[index].outbox.is_refused = is_refused;
        if let Err(PostError::Failed(code)) = result {
            self.record_provider_error(index, code);
        }
        !is_refused
    }

    pub(super) fn count_incomplete(&mut self, index: usize, is_required: bool) {
        self.channels[index].outbox.incomplete_count += 1;
        self.sender.incomplete_count += 1;
        self.sender.required_count += usize::from(is_required);
    }

    /// `buffer` is that of a frame, and `None` for a chunk.
    pub(super) fn count_complete(&mut self, index: usize, is_required: bool, buffer: Option<u32>) {
        let outbox = &mut self.channels[index].outbox;
        outbox.incomplete_count -= 1;
        outbox.posted_frame_count -= usize::from(buffer.is_some());
        self.sender.free_buffers.extend(buffer);
        self.sender.incomplete_count -= 1;
        self.sender.required_count -= usize::from(is_required);
    }
}

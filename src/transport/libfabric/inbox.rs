//! Processing completions, and turning received frames into packets.

use super::endpoint::{Operation, PostError, Segment};
use super::frame::{self, FRAME_HEADER_BYTES, FrameHeader, kind, locate_frame};
use super::outbox::{Delivery, WINDOW_BYTES};
use super::{Action, Libfabric};
use crate::{ADVISORY, BULK_DONE, ErrorKind, Header, Packet, TransportError};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::time::Instant;

const CREDIT_BATCH_BYTES: usize = WINDOW_BYTES / 2;
/// Bounds the time that a poll spends on peers that accept nothing.
const MAX_BLOCKED_CHANNELS_PER_POLL: usize = 2;
const POLLS_PER_CLOCK_READ: u32 = 256;

enum Storage {
    Buffer(u32),
    Copy(#[expect(dead_code, reason = "it owns the records")] Vec<u8>),
}

/// A frame whose predecessors have all arrived.
struct ReceivedFrame {
    index: usize,
    storage: Storage,
    len: usize,
    /// Points into `storage`.
    unread_records: *const [u8],
}

#[derive(Default)]
pub struct Inbox {
    next_sequence_number: u32,
    /// `FI_ORDER_SAS` orders the matching of messages, and not their completions.
    early_frames: FxHashMap<u32, Vec<u8>>,
    uncredited_bytes: usize,
    /// Frames and chunks.
    pub received_message_count: u32,
}

impl Inbox {
    /// Passes each frame that is now in sequence to `deliver`. Returns whether `buffer` is among them.
    #[inline]
    fn accept_frame(
        &mut self,
        sequence_number: u32,
        records: &[u8],
        buffer: u32,
        mut deliver: impl FnMut(*const [u8], Storage),
    ) -> bool {
        self.received_message_count = self.received_message_count.wrapping_add(1);
        if sequence_number != self.next_sequence_number {
            // Keeping the buffer could leave none for the missing frame.
            self.early_frames.insert(sequence_number, records.to_vec());
            return false;
        }
        deliver(records, Storage::Buffer(buffer));
        loop {
            self.next_sequence_number = self.next_sequence_number.wrapping_add(1);
            let Some(copy) = self.early_frames.remove(&self.next_sequence_number) else {
                return true;
            };
            deliver(&raw const copy[..], Storage::Copy(copy));
        }
    }
}

/// The receiving state that all channels share.
#[derive(Default)]
pub struct Receiver {
    pub unposted_buffers: Vec<u32>,
    frames: VecDeque<ReceivedFrame>,
    /// Whether the protocol layer is processing a packet.
    pub is_packet_held: bool,
    poll_count: u32,
}

impl Receiver {
    /// Whether the packet that is being processed is not the last of its frame.
    pub fn has_more_records(&self) -> bool {
        self.is_packet_held
            && self.frames.front().is_some_and(|frame| !frame.unread_records.is_empty())
    }
}

impl Libfabric {
    #[inline]
    pub(super) fn poll_packet(&mut self) -> Option<Packet> {
        self.end_burst();
        if let Some(packet) = self.read_packet() {
            return Some(packet);
        }
        self.post_receive_buffers();
        self.poll_completions();
        self.flush_pending_channels(MAX_BLOCKED_CHANNELS_PER_POLL);
        self.receiver.poll_count = self.receiver.poll_count.wrapping_add(1);
        if self.receiver.poll_count.is_multiple_of(POLLS_PER_CLOCK_READ) {
            self.cache.invalidate_unmapped();
            let now = Instant::now();
            self.check_channels(now);
            self.unwatch_if_awake(now);
        }
        let (packet, progressed_peer) = (self.read_packet(), self.progressed_peer.take());
        let packet = packet.or(progressed_peer.map(Packet::bulk_progress));
        self.idle_since.take_if(|_| packet.is_some());
        packet
    }

    /// The next packet among those that have arrived. It frees the frame of the previous one.
    #[inline]
    fn read_packet(&mut self) -> Option<Packet> {
        loop {
            if let Some((peer, token)) = self.transfers.completed.pop_front() {
                return Some(Packet::bulk_done(peer, token));
            }
            let frame = self.receiver.frames.front_mut()?;
            // SAFETY: the frame keeps its storage until it is freed, at a later call.
            let (index, records) = (frame.index, unsafe { &*frame.unread_records });
            let Some((header, payload, rest)) = frame::decode_record(records) else {
                self.free_frame(!records.is_empty());
                continue;
            };
            frame.unread_records = rest;
            let peer = self.channels[index].peer;
            if header.kind < BULK_DONE {
                if header.kind != ADVISORY {
                    self.on_required_packet(index);
                }
                self.receiver.is_packet_held = true;
                // SAFETY: as above.
                return Some(unsafe { Packet::new(peer, header, payload) });
            }
            self.progressed_peer = Some(peer);
            if self.on_internal_record(index, header, payload).is_none() {
                self.reject_frame(index);
            }
        }
    }

    /// Returns `None` if the record is malformed.
    fn on_internal_record(&mut self, index: usize, header: Header, payload: &[u8]) -> Option<()> {
        match header.kind {
            kind::CREDIT => {
                let uncredited_bytes = &mut self.channels[index].outbox.uncredited_bytes;
                *uncredited_bytes = uncredited_bytes.checked_sub(header.words[0] as usize)?;
            }
            kind::REQUEST => self.on_request(index, header.words, payload)?,
            kind::DATA => self.on_data(index, header.words, payload)?,
            kind::DISCONNECT => self.on_disconnect(index),
            kind::PAUSE => self.channels[index].liveness.is_paused = true,
            _ => return None,
        }
        Some(())
    }

    #[cold]
    pub(super) fn reject_frame(&mut self, index: usize) {
        let peer = self.channels[index].peer;
        let message = format!(
            "{}: a malformed frame arrived. The network corrupts data, or that rank has \
             overwritten MPI's memory",
            self.describe_channel(index)
        );
        self.pending_error.record(TransportError::new(ErrorKind::MalformedFrame(peer), message));
    }

    #[inline]
    fn free_frame(&mut self, is_malformed: bool) {
        let Some(ReceivedFrame { index, storage, len, .. }) = self.receiver.frames.pop_front()
        else {
            return;
        };
        if let Storage::Buffer(buffer) = storage {
            self.receiver.unposted_buffers.push(buffer);
        }
        if is_malformed {
            self.reject_frame(index);
        }
        let uncredited_bytes = &mut self.channels[index].inbox.uncredited_bytes;
        *uncredited_bytes += len;
        if *uncredited_bytes >= CREDIT_BATCH_BYTES {
            let credit = std::mem::take(uncredited_bytes) as u64;
            self.send_control_record(index, kind::CREDIT, credit, Delivery::Required);
        }
    }

    #[inline]
    pub(super) fn post_receive_buffers(&mut self) {
        while let Some(&buffer) = self.receiver.unposted_buffers.last() {
            let segment = Segment {
                start: locate_frame(&self.receive_buffers, buffer),
                len: FRAME_HEADER_BYTES + self.max_records_len,
                region: self.receive_buffers.region,
            };
            // SAFETY: the buffer has that length, and nothing else refers to it.
            match unsafe {
                self.endpoint.post(Operation::Receive, segment, Action::FrameReceived { buffer })
            } {
                Ok(()) => _ = self.receiver.unposted_buffers.pop(),
                Err((PostError::Busy, _)) => return,
                Err((PostError::Failed(code), _)) => {
                    return self.record_device_error("fi_recv", code);
                }
            }
        }
    }

    #[cold]
    fn record_device_error(&mut self, call: &str, code: c_int) {
        let offer = &self.endpoint.offer;
        let (provider, cause) = (offer.get_provider_name(), offer.library.describe_error(code));
        let message = format_args!("{call} failed in libfabric's provider {provider}: {cause}");
        self.pending_error.record(TransportError::new(ErrorKind::Device, message));
    }

    /// Sends nothing and frees no frame, so a send may call it.
    #[inline]
    pub(super) fn poll_completions(&mut self) {
        if let Err(code) =
            self.endpoint.clone().poll(|action, result| self.complete(action, result))
        {
            self.record_device_error("fi_cq_read", code);
        }
    }

    #[inline]
    fn complete(&mut self, action: Action, result: Result<usize, c_int>) {
        let index = match action {
            // A message that is too long is a stranger's. A probe detects any other lost frame.
            Action::FrameReceived { buffer } => return self.on_frame(buffer, result.unwrap_or(0)),
            Action::FrameSent { index, buffer, is_required, token } => {
                self.count_complete(index, is_required, Some(buffer));
                let peer = self.channels[index].peer;
                self.transfers.completed.extend(token.map(|token| (peer, token)));
                index
            }
            Action::ChunkSent { index, send, len, pin } => {
                self.count_complete(index, true, None);
                self.on_chunk_sent(send, if result.is_ok() { len } else { 0 }, pin);
                index
            }
            Action::PartDone { index, part } => {
                self.on_part_done(index, part, result.is_ok());
                index
            }
            Action::ChunkReceived { index, chunk_id } => {
                if let Ok(len) = result {
                    self.on_chunk_received(index, chunk_id, self.endpoint.get_tagged_data_len(len));
                }
                index
            }
        };
        self.progressed_peer = Some(self.channels[index].peer);
        if let Err(code) = result {
            self.record_provider_error(index, code);
        }
    }

    #[inline]
    fn on_frame(&mut self, buffer: u32, len: usize) {
        // SAFETY: the provider has written `len` bytes, and the buffer is not posted again before
        // its frame is freed.
        let frame =
            unsafe { std::slice::from_raw_parts(locate_frame(&self.receive_buffers, buffer), len) };
        let Some((header, records)) = FrameHeader::decode(frame).filter(|(header, _)| {
            header.job_key == self.job_key && header.sender < self.lifecycle.rank_count
        }) else {
            self.counters.rejected_frames += 1;
            return self.receiver.unposted_buffers.push(buffer);
        };
        let index = self.get_or_add_channel(header.sender);
        let channel = &mut self.channels[index];
        channel.outbox.acknowledged_message_count = header.received_message_count;
        if records.is_empty() {
            channel.liveness.announced_message_count = Some(header.sequence_number);
            return self.receiver.unposted_buffers.push(buffer);
        }
        let is_buffer_held = channel.inbox.accept_frame(
            header.sequence_number,
            records,
            buffer,
            |records, storage| {
                let frame =
                    ReceivedFrame { index, storage, len: records.len(), unread_records: records };
                self.receiver.frames.push_back(frame);
            },
        );
        if !is_buffer_held {
            self.receiver.unposted_buffers.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reordered_frames_are_delivered_in_sequence() {
        let first_number = u32::MAX - 50;
        let mut inbox = Inbox { next_sequence_number: first_number, ..Inbox::default() };
        let (mut offsets, mut delivered) = (Vec::from_iter(0..100u8), Vec::new());
        fastrand::Rng::with_seed(1).shuffle(&mut offsets);
        for offset in offsets {
            let (number, is_next) =
                (first_number.wrapping_add(offset.into()), usize::from(offset) == delivered.len());
            // SAFETY: the storage outlives the read.
            let deliver = |records: *const [u8], _storage| delivered.push(unsafe { (*records)[0] });
            assert_eq!(inbox.accept_frame(number, &[offset], 0, deliver), is_next);
        }
        assert!(delivered.into_iter().eq(0..100));
    }
}

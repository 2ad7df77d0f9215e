//! Polling completions in batches, and dispatching received frames.

use super::Verbs;
use super::connection::RECEIVE_ID_FLAG;
use super::frame::{self, BUFFER_BYTES, kind};
use crate::{BULK_DONE, ErrorKind, Packet};
use ferry_verbs_interface::{Completion, CompletionBatch, CompletionStatus, ScatterGatherEntry};
use std::ffi::CStr;
use std::mem::MaybeUninit;

/// A frame in a receive buffer.
#[derive(Clone, Copy)]
pub struct ReceivedFrame {
    pub connection_index: usize,
    pub buffer: u32,
    len: usize,
}

impl Verbs {
    pub(super) fn next_packet(&mut self) -> Option<Packet> {
        loop {
            if let Some((peer, token)) = self.transfers.completed.pop_front() {
                self.progressed_peer = None;
                return Some(Packet::bulk_done(peer, token));
            }
            if let Some(received) = self.received_frames.pop_front() {
                self.unreleased_frame = Some(received);
                let (header, _, payload) = frame::decode(self.frame_bytes(received));
                // SAFETY: the buffer is not posted again until the packet is released.
                return Some(unsafe {
                    Packet::new(self.connections[received.connection_index].peer, header, payload)
                });
            }
            if let Some(peer) = self.progressed_peer.take() {
                return Some(Packet::bulk_progress(peer));
            }
            if !self.poll_completions() && self.transfers.completed.is_empty() {
                return None;
            }
        }
    }

    /// Returns whether anything completed.
    pub(super) fn poll_completions(&mut self) -> bool {
        self.handle_connection_events();
        self.manage_connections();
        self.cache.invalidate_unmapped();
        let has_rail_completions = !self.striping.rails.is_empty() && self.poll_secondary_rails();
        let mut batch: CompletionBatch = [MaybeUninit::uninit(); _];
        let count = self.device.poll(&mut batch).into_result().unwrap_or_else(|error| {
            self.record_adapter_error(error);
            0
        });
        for completion in &batch[..count] {
            if self.pending_error.is_set() {
                return false;
            }
            // SAFETY: the device filled that many.
            self.on_completion(unsafe { completion.assume_init() });
        }
        count > 0 || has_rail_completions
    }

    fn on_completion(&mut self, Completion { id, queue_pair, status: outcome }: Completion) {
        let (is_receive, buffer) = (id & RECEIVE_ID_FLAG != 0, id as u32);
        let index = match is_receive {
            true => self.index_by_queue_pair.get(&queue_pair).copied(),
            false => Some(id as usize),
        };
        // A provider may flush the receives of a queue pair that it destroys.
        let Some(index) = index else { return };
        self.connections[index].last_use = self.pool.clock;
        match outcome {
            CompletionStatus::SendCompleted => self.on_send_completion(index),
            CompletionStatus::Received { len } => {
                self.on_frame(ReceivedFrame { connection_index: index, buffer, len: len as usize })
            }
            CompletionStatus::ReceivedImmediate(fragment_id) => {
                self.on_fragment_received(index, fragment_id);
                self.recycle_buffer(index, buffer);
            }
            CompletionStatus::Failed { description, vendor_code } => {
                // SAFETY: the description is a static C string.
                let status = unsafe { CStr::from_ptr(description) }.to_string_lossy();
                return self.record_connection_error(
                    index,
                    ErrorKind::PeerLost,
                    format_args!("the adapter reports \"{status}\" (vendor code {vendor_code:#x})"),
                );
            }
        }
        self.progress_connection(index);
    }

    fn on_frame(&mut self, received: ReceivedFrame) {
        let ReceivedFrame { connection_index: index, buffer, .. } = received;
        if received.len < frame::HEADER_BYTES {
            return self.on_short_frame(received);
        }
        let (header, credits, payload) = frame::decode(self.frame_bytes(received));
        self.on_peer_connected(index);
        self.connections[index].credits += credits;
        match header.kind {
            ..BULK_DONE => return self.received_frames.push_back(received),
            kind::CREDIT => return self.post_receive(index, buffer),
            kind => self
                .on_pipeline_frame(index, header, payload)
                .unwrap_or_else(|| self.reject_frame(index, kind)),
        }
        self.recycle_buffer(index, buffer);
    }

    #[cold]
    fn on_short_frame(
        &mut self,
        ReceivedFrame { connection_index: index, buffer, len }: ReceivedFrame,
    ) {
        if len > 0 {
            let reason = "a frame arrived that is shorter than its header";
            return self.record_connection_error(index, ErrorKind::MalformedFrame, reason);
        }
        self.post_receive(index, buffer);
        self.on_close_received(index);
    }

    #[cold]
    pub(super) fn reject_frame(&mut self, index: usize, kind: u8) {
        self.record_connection_error(
            index,
            ErrorKind::MalformedFrame,
            format_args!("a malformed frame arrived (kind {kind})"),
        )
    }

    /// Valid until the buffer is posted again.
    fn frame_bytes<'a>(&self, received: ReceivedFrame) -> &'a [u8] {
        let address = self.receive_buffers.address(received.buffer);
        // SAFETY: the adapter wrote that many bytes, and is done with the buffer.
        unsafe { std::slice::from_raw_parts(address, received.len.min(BUFFER_BYTES)) }
    }

    /// Reposts `buffer`, and records a credit for the peer that filled it.
    pub(super) fn recycle_buffer(&mut self, index: usize, buffer: u32) {
        self.post_receive(index, buffer);
        self.connections[index].pending_credits += 1;
    }

    /// A shared receive queue ignores `index`.
    pub(super) fn post_receive(&mut self, index: usize, buffer: u32) {
        let address = self.receive_buffers.address(buffer) as u64;
        let destination = ScatterGatherEntry {
            address,
            len: BUFFER_BYTES as u32,
            key: self.receive_buffers.region.local_key,
        };
        let id = RECEIVE_ID_FLAG | u64::from(buffer);
        // SAFETY: the buffer is registered, and is not read again until its completion. A queue
        // pair is destroyed only once its frames have been released.
        let posted = unsafe {
            match self.queue_pair_config.receive_depth {
                0 => self.device.post_receive(id, destination),
                _ => self.device.post_queue_pair_receive(
                    self.connections[index].queue_pair,
                    id,
                    destination,
                ),
            }
        };
        posted.into_result().unwrap_or_else(|error| self.record_adapter_error(error));
    }
}

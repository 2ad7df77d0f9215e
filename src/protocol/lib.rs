//! Matching, eager and rendezvous transfers and flow control: state machines without I/O or clocks.
//!
//! [`Engine`] is one process's side of the protocol, over any [`Router`]. Start with `wire.rs`
//! for the packets, then `send.rs` and `receive.rs`.

mod annotations;
mod buffering;
mod cancel;
pub mod deadlock;
mod detector_messages;
mod flow_control;
mod inspect;
mod matching;
mod rdma;
mod receive;
mod send;
#[cfg(test)]
mod shm_tests;
#[cfg(feature = "simulation")]
mod simulation;
mod stats;
mod streams;
#[cfg(test)]
mod tests;
mod transfer;
#[cfg(test)]
mod verbs_tests;
mod window_lock;
mod wire;

pub use annotations::AnnotatedMatch;
pub use inspect::{UnexpectedMessageInfo, Unmatched};
pub use matching::{ANY_SOURCE, ANY_TAG, Envelope, INTERNAL_BITS, MessageId};
pub use rdma::RdmaTarget;
pub use receive::PollResult;
pub use send::SendFlags;
pub use stats::{NamedTrafficCounter, Stats, TrafficCounter};
pub use transfer::{TransferId, TransferResult, Transfers};
pub use window_lock::{LockQueue, LockRequest, LockType, LockUpdate, LockWords};

use buffering::Buffering;
use detector_messages::DetectorMessageQueue;
use ferry_memory::{SendBuffer, SendSpan};
use ferry_transport::{BULK_DONE, BULK_PROGRESS, Header, Packet, Peer, Router, TransportError};
use flow_control::FlowControl;
use matching::{Posted, Unexpected};
use rustc_hash::{FxHashMap, FxHashSet};
use streams::Streams;
use wire::Kind;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The unreceived eager bytes that a process accepts from all others together.
    pub eager_cap: usize,
    /// The bytes of unmatched rendezvous messages that a process buffers to resolve a deadlock.
    pub deadlock_buffering_cap: usize,
}

pub struct Engine<T> {
    pub transport: T,
    pub transfers: Transfers,
    pub stats: Stats,
    rank: Peer,
    /// The size of this job. Higher peer numbers belong to other jobs.
    rank_count: Peer,
    limits: Limits,
    flow_control: FlowControl,
    pub detector_messages: DetectorMessageQueue,
    pub buffering: Buffering,
    /// Messages shorter than this may use [`Self::send_short`].
    short_send_limit: usize,
    posted: Posted,
    unexpected: Unexpected,
    /// The destination of the remaining fragments of each peer's partially received eager message.
    fragment_destinations: FxHashMap<Peer, receive::Destination>,
    streams: Streams,
    /// The peers that had not posted a receive for the last rendezvous, and so would probably
    /// discard speculative data.
    late_receivers: FxHashSet<Peer>,
    annotated_matches: Option<Vec<AnnotatedMatch>>,
}

impl<T: Router> Engine<T> {
    pub fn new(transport: T, rank: Peer, rank_count: usize, limits: Limits) -> Self {
        Self {
            short_send_limit: transport.fast_path_eager_limit().saturating_add(1),
            transport,
            transfers: Transfers::default(),
            stats: Stats::default(),
            rank,
            rank_count: rank_count as Peer,
            limits,
            flow_control: FlowControl::new(rank_count, limits.eager_cap),
            detector_messages: DetectorMessageQueue::default(),
            buffering: Buffering::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            fragment_destinations: FxHashMap::default(),
            streams: Streams::default(),
            late_receivers: FxHashSet::default(),
            annotated_matches: None,
        }
    }

    /// Grows the per-peer tables to `peer_count`, after connecting to processes of other jobs.
    pub fn resize_peer_table(&mut self, peer_count: usize) {
        self.flow_control.resize_peer_table(peer_count);
        self.transport.resize_peer_table(peer_count);
    }

    /// Receives at most one packet, and sends at most one fragment. Returns whether it made
    /// progress. Polling for a second packet would cost a waiting caller a cache miss.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let has_received = self.process_packet(None);
        has_received | (!self.streams.is_empty() && self.send_next_fragment(has_received))
    }

    /// Processes the next packet, from `preferred_peer` if it has one. Returns whether there was any.
    #[inline(always)]
    fn process_packet(&mut self, preferred_peer: Option<Peer>) -> bool {
        // SAFETY: `on_packet` sends, but neither receives nor peeks, and the packet is then released.
        unsafe {
            let packet = match preferred_peer.and_then(|peer| self.transport.peek(peer)) {
                Some(packet) => packet,
                None => match self.transport.receive() {
                    Ok(Some(packet)) => packet,
                    Ok(None) => return false,
                    Err(error) => abort_job(error),
                },
            };
            self.on_packet(&packet);
            self.transport.release(packet);
        }
        true
    }

    #[inline(always)]
    fn on_packet(&mut self, packet: &Packet) {
        let header = packet.header;
        if header.kind == Kind::Eager as u8 && packet.sender < self.rank_count {
            self.flow_control.count_received(packet.sender);
            self.on_eager(packet.sender, Envelope::from_words(header.words), packet.payload());
        } else {
            self.on_other_packet(packet);
            if self.buffering.has_deferred_receives() {
                self.complete_deferred_receives();
            }
        }
    }

    #[inline(never)]
    fn on_other_packet(&mut self, packet: &Packet) {
        let (from, header, payload) = (packet.sender, packet.header, packet.payload());
        let [first, second] = header.words;
        if header.kind == BULK_DONE {
            return self.transfers.complete(TransferId(first as u32));
        }
        if header.kind == BULK_PROGRESS {
            return;
        }
        if header.kind != Kind::DetectorMessage as u8 {
            self.flow_control.count_received(from);
        }
        let envelope = || Envelope::from_words(header.words).with_sender(from);
        match Kind::from(header.kind) {
            Kind::DetectorMessage => self.detector_messages.on_fragment(from, payload, first != 0),
            Kind::Eager => self.on_eager(from, envelope(), payload),
            Kind::Rts => self.on_rts(from, envelope(), payload),
            Kind::EagerFragment => self.on_eager_fragment(from, payload),
            Kind::Cts => self.on_cts(from, wire::Cts::from_words(header.words)),
            Kind::Fragment => {
                self.on_fragment(TransferId(first as u32), Some(second as usize), payload)
            }
            Kind::Ack => self.transfers.complete(TransferId(first as u32)),
            Kind::Credit => self.flow_control.add_credit(from, second as usize),
            Kind::Cancel => self.on_cancel(from, TransferId(first as u32)),
            Kind::Cancelled => self.transfers.complete_cancelled(TransferId(first as u32)),
        }
        if matches!(Kind::from(header.kind), Kind::Cts | Kind::Ack | Kind::Cancelled)
            && let Some(bulk_transfer) = self.transport.bulk_transfer(from)
        {
            bulk_transfer.end_rendezvous(first as u32);
        }
    }

    /// Starts a transfer that completes after `peer` has processed all earlier packets from this
    /// process.
    ///
    /// It is a cancelled send that no receive can match, which the peer's engine answers in order.
    pub fn flush_peer(&mut self, peer: Peer) -> TransferId {
        let envelope = Envelope { context: INTERNAL_BITS, source: self.rank as i32, tag: 0 };
        let send = self
            .send(peer, envelope, &SendBuffer::EMPTY, true)
            .expect("a synchronous send has a transfer");
        self.cancel(send);
        send
    }

    /// Sends a packet that is only a header.
    fn send_control_packet(&mut self, to: Peer, kind: Kind, words: [u64; 2]) {
        match self.transport.send_short(to, kind.header(words), SendSpan::EMPTY) {
            true => self.flow_control.count_sent(to),
            false => self.send_packet(to, kind.header(words), &[], &SendBuffer::EMPTY),
        }
    }

    fn send_packet(&mut self, to: Peer, header: Header, prefix: &[u8], data: &SendBuffer) {
        self.flow_control.count_sent(to);
        self.transport.send(to, header, prefix, data).unwrap_or_else(|error| abort_job(error));
    }
}

/// Packets may have been lost, so no transfer can complete reliably after a transport error.
#[cold]
#[inline(never)]
fn abort_job(error: TransportError) -> ! {
    ferry_sys::fatal(error)
}

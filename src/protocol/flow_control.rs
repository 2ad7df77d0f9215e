//! Per-peer flow control state: eager credit and packet counts.
//!
//! Credit bounds the unreceived eager data at a peer. Without credit a sender uses rendezvous, so
//! matching continues. Packet counts show whether any packet is in flight.

use ferry_transport::Peer;

/// The receiver's memory cost per message, excluding its payload.
const MESSAGE_OVERHEAD_BYTES: usize = 160;
const MIN_PEER_CREDIT_BYTES: usize = 256 * 1024;

/// Indices into a peer's counters.
const CONSUMED_CREDIT: usize = 0;
const SENT_PACKETS: usize = 1;
const DEFERRED_CREDIT: usize = 2;
const RECEIVED_PACKETS: usize = 3;

pub struct FlowControl {
    /// Zero-initialized, so that the pages of idle peers are never touched.
    peer_counters: Vec<[usize; 4]>,
    /// Credit is returned in batches of at least this size.
    credit_batch_bytes: usize,
    /// A peer's share of the eager cap, plus the batch that it may have deferred.
    credit_limit_bytes: usize,
}

impl FlowControl {
    pub fn new(rank_count: usize, eager_cap: usize) -> Self {
        let peer_credit_bytes = (eager_cap / (rank_count - 1).max(1)).max(MIN_PEER_CREDIT_BYTES);
        let credit_batch_bytes = peer_credit_bytes / 16;
        Self {
            peer_counters: vec![[0; 4]; rank_count],
            credit_batch_bytes,
            credit_limit_bytes: peer_credit_bytes.saturating_add(credit_batch_bytes),
        }
    }

    pub fn resize_peer_table(&mut self, peer_count: usize) {
        self.peer_counters.resize(peer_count, [0; 4]);
    }

    /// While any credit remains, a message of any size may be sent.
    #[inline(always)]
    pub fn has_credit(&self, peer: Peer) -> bool {
        self.peer_counters[peer as usize][CONSUMED_CREDIT] < self.credit_limit_bytes
    }

    #[inline(always)]
    pub fn consume_credit(&mut self, peer: Peer, len: usize) {
        self.peer_counters[peer as usize][CONSUMED_CREDIT] += len + MESSAGE_OVERHEAD_BYTES;
    }

    pub fn add_credit(&mut self, peer: Peer, credit_bytes: usize) {
        self.peer_counters[peer as usize][CONSUMED_CREDIT] -= credit_bytes;
    }

    /// Consumes credit for a single-packet eager message, if any remains and `send` succeeds.
    #[inline(always)]
    pub fn try_send_with_credit(
        &mut self,
        peer: Peer,
        len: usize,
        send: impl FnOnce() -> bool,
    ) -> bool {
        let counters = &mut self.peer_counters[peer as usize];
        let is_sent = counters[CONSUMED_CREDIT] < self.credit_limit_bytes && send();
        if is_sent {
            counters[CONSUMED_CREDIT] += len + MESSAGE_OVERHEAD_BYTES;
            counters[SENT_PACKETS] += 1;
        }
        is_sent
    }

    /// Records a received eager message of `len` bytes. Returns the credit that is due to be
    /// returned.
    #[inline(always)]
    pub fn defer_credit(&mut self, peer: Peer, len: usize) -> Option<usize> {
        let deferred_bytes = &mut self.peer_counters[peer as usize][DEFERRED_CREDIT];
        *deferred_bytes += len + MESSAGE_OVERHEAD_BYTES;
        (*deferred_bytes >= self.credit_batch_bytes).then(|| std::mem::take(deferred_bytes))
    }

    /// [`Self::defer_credit`] for a message of one packet, which is counted too.
    #[inline(always)]
    pub fn count_eager_receive(&mut self, peer: Peer, len: usize) -> Option<usize> {
        self.count_received(peer);
        self.defer_credit(peer, len)
    }

    #[inline(always)]
    pub fn count_sent(&mut self, peer: Peer) {
        self.peer_counters[peer as usize][SENT_PACKETS] += 1;
    }

    #[inline(always)]
    pub fn count_received(&mut self, peer: Peer) {
        self.peer_counters[peer as usize][RECEIVED_PACKETS] += 1;
    }

    pub fn get_packet_counts(&self) -> Vec<(Peer, [u32; 2])> {
        let counts = self
            .peer_counters
            .iter()
            .map(|counters| [counters[SENT_PACKETS] as u32, counters[RECEIVED_PACKETS] as u32]);
        (0..).zip(counts).filter(|(_, counts)| *counts != [0; 2]).collect()
    }
}

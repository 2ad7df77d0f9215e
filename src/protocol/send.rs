//! Starting a send: eager if its size and the credit allow, or else by rendezvous.

use super::transfer::State;
use super::wire::{Kind, MessageHeader};
use super::{Engine, Envelope, TransferId, abort_job};
use ferry_memory::{SendBuffer, SendSpan, Sink, cuda};
use ferry_transport::{
    Capabilities, Deferral, Header, MAX_SHORT_PACKET_BYTES, Peer, RemoteKey, Router, SendOutcome,
};

const MAX_PROGRESS_STEPS_AFTER_RTS: usize = 8;
const MAX_CONGESTED_RECEIVE_COUNT: usize = 8;

#[derive(Clone, Copy)]
pub struct SendFlags {
    pub is_synchronous: bool,
    /// Whether the receiver is known to be sending too.
    pub is_exchange: bool,
    /// Whether the application may start another send before it waits for this one.
    pub is_nonblocking: bool,
}

impl<T: Router> Engine<T> {
    /// Sends a short message in standard mode, if that takes only a few instructions.
    #[inline(always)]
    pub fn send_short(&mut self, to: Peer, envelope: Envelope, data: SendSpan<'_>) -> bool {
        let header = Kind::Eager.header(envelope.to_words());
        let is_sent = data.len() < self.short_send_limit
            && self.flow_control.try_send_with_credit(
                to,
                data.len(),
                #[inline(always)]
                || self.transport.send_short(to, header, data),
            );
        if is_sent {
            self.stats.count_send(T::ROUTE, true, data.len());
        }
        is_sent
    }

    /// Makes [`Self::send_short`] always return false.
    pub fn disable_short_sends(&mut self) {
        self.short_send_limit = 0;
    }

    /// Enables `stats.index_by_peer`, which the short-send fast path does not update.
    pub fn enable_peer_counters(&mut self) {
        self.disable_short_sends();
        self.stats.by_peer = Some(Default::default());
    }

    #[inline(always)]
    pub(super) fn count_for_peer_if_enabled(&mut self, to: Peer, len: usize) {
        if self.stats.by_peer.is_some() {
            self.count_for_peer(to, len);
        }
    }

    #[cold]
    #[inline(never)]
    fn count_for_peer(&mut self, to: Peer, len: usize) {
        self.stats.by_peer.get_or_insert_default().entry(to).or_default().add(len);
    }

    /// Returns the transfer to wait for, unless the send is already complete.
    #[inline(always)]
    pub fn send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &SendBuffer,
        is_synchronous: bool,
    ) -> Option<TransferId> {
        let flags = SendFlags { is_synchronous, is_exchange: false, is_nonblocking: false };
        self.send_with_flags(flags, to, envelope, data)
    }

    #[inline(never)]
    pub fn send_with_flags(
        &mut self,
        SendFlags { is_synchronous, is_exchange, is_nonblocking }: SendFlags,
        to: Peer,
        envelope: Envelope,
        data: &SendBuffer,
    ) -> Option<TransferId> {
        if !is_synchronous && data.as_span().is_some_and(|span| self.send_short(to, envelope, span))
        {
            return None;
        }
        self.count_for_peer_if_enabled(to, data.len());
        if to == self.rank {
            self.transport.wake_local_threads();
            return self.send_to_self(envelope, data, is_synchronous);
        }
        let len = data.len();
        let is_congested = len > MAX_SHORT_PACKET_BYTES && self.receive_while_congested(to);
        let is_eager =
            len <= self.transport.capabilities(to).eager_limit && self.try_consume_credit(to, len);
        let capabilities = self.transport.capabilities(to);
        self.stats.count_send(capabilities.route, is_eager, len);
        // Small fragments let the receiver start sooner, which has no benefit while it is sending
        // too.
        let is_exchange = is_exchange || self.transfers.are_pending();
        let fragment_size = match is_exchange {
            true => capabilities.max_fragment_bytes,
            // Each fragment waits for the GPU.
            false if data.is_on_device() => capabilities.max_fragment_bytes,
            false => capabilities.get_fragment_size(len, data.as_contiguous().is_none()),
        };
        if is_eager && !is_synchronous && len <= fragment_size {
            if capabilities.defers_sends && (is_nonblocking || len > MAX_SHORT_PACKET_BYTES) {
                return self.send_deferrable_eager(to, envelope, data, is_nonblocking);
            }
            self.send_packet(to, Kind::Eager.header(envelope.to_words()), &[], data);
            return None;
        }
        let mut message_header =
            self.prepare_message_header(to, envelope, data, is_eager, is_synchronous);
        if !is_eager
            && data.is_on_device()
            && self.try_send_device_rts(to, envelope, message_header, data)
        {
            return message_header.send;
        }
        if let Some(send) = message_header.send.filter(|_| !is_eager) {
            message_header.key = self.begin_rendezvous(to, send, data);
            message_header.has_speculative_data =
                self.transport.capabilities(to).speculative_lengths.contains(&len)
                    && !is_congested
                    && !self.late_receivers.contains(&to)
                    && self.transport.has_send_window(to);
        }
        let header = Kind::Rts.header(envelope.to_words());
        if is_eager && MessageHeader::SIZE + len <= MAX_SHORT_PACKET_BYTES {
            self.send_packet(to, header, &message_header.to_bytes(), data);
            return message_header.send;
        }
        let (prefix, empty) = (&message_header.to_bytes(), &SendBuffer::EMPTY);
        if is_nonblocking && !is_eager && self.transport.capabilities(to).defers_sends {
            let deferral = Deferral { token: None, is_nonblocking };
            if self.send_deferrable(to, header, prefix, empty, deferral) != SendOutcome::Sent {
                return message_header.send;
            }
        } else {
            self.send_packet(to, header, prefix, empty);
        }
        let end = if is_eager || message_header.has_speculative_data { len } else { 0 };
        for start in (0..end).step_by(fragment_size) {
            let fragment = data.slice(start..end.min(start + fragment_size));
            self.send_packet(to, Kind::EagerFragment.header([0; 2]), &[], &fragment);
        }
        if end == 0 && is_exchange && self.transport.capabilities(to).buffers_long_messages {
            // An earlier message can be sent now, while it is still in the cache.
            (0..MAX_PROGRESS_STEPS_AFTER_RTS).take_while(|_| self.progress()).for_each(drop);
        }
        message_header.send
    }

    /// Returns the transfer to wait for, if the transport has deferred the message.
    #[inline(never)]
    fn send_deferrable_eager(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &SendBuffer,
        is_nonblocking: bool,
    ) -> Option<TransferId> {
        let memory = Sink::from_source(data.clone());
        let send = self.transfers.start(memory, envelope, to, State::AwaitingMatch);
        // It needs no match, and cannot be cancelled.
        self.transfers[send].state = State::Transferring;
        let header = Kind::Eager.header(envelope.to_words());
        let deferral = Deferral { token: Some(send.0), is_nonblocking };
        if self.send_deferrable(to, header, &[], data, deferral) == SendOutcome::Deferred {
            return Some(send);
        }
        self.transfers.complete_and_free(send);
        None
    }

    fn send_deferrable(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
        deferral: Deferral,
    ) -> SendOutcome {
        self.flow_control.count_sent(to);
        let result = self.transport.send_deferrable(to, header, prefix, data, deferral);
        result.unwrap_or_else(|error| abort_job(error))
    }

    /// Returns the key by which the receiver can read `data`, if it can.
    #[inline(always)]
    pub(super) fn begin_rendezvous(
        &mut self,
        to: Peer,
        send: TransferId,
        data: &SendBuffer,
    ) -> Option<RemoteKey> {
        if let Some(bulk_transfer) = self.transport.bulk_transfer(to) {
            bulk_transfer.begin_rendezvous(send.0, data);
        }
        self.transport.remote_access(to).and_then(|access| access.create_key(data))
    }

    /// Sends an RTS with which a receiver on this node can copy `data` from GPU to GPU.
    #[cold]
    fn try_send_device_rts(
        &mut self,
        to: Peer,
        envelope: Envelope,
        message_header: MessageHeader,
        data: &SendBuffer,
    ) -> bool {
        let is_local = self.transport.capabilities(to).shares_memory;
        let Some(descriptor) = is_local.then(|| cuda::ipc::export(data)).flatten() else {
            return false;
        };
        let header = Kind::Rts.header(envelope.to_words());
        let message_header = MessageHeader { has_ipc_descriptor: true, ..message_header };
        self.send_packet(to, header, &message_header.to_bytes(), &descriptor.buffer());
        true
    }

    /// Processes that all send to each other free each other's memory only by receiving. Returns
    /// whether the transport to `to` is still congested.
    fn receive_while_congested(&mut self, to: Peer) -> bool {
        for _ in 0..MAX_CONGESTED_RECEIVE_COUNT {
            if self.transport.check_congestion(to).is_none() {
                return false;
            }
            if !self.process_packet(None) {
                break;
            }
        }
        true
    }

    /// A process that only sends has not polled for returned credit yet.
    fn try_consume_credit(&mut self, to: Peer, len: usize) -> bool {
        while !self.flow_control.has_credit(to) {
            if !self.process_packet(Some(to)) {
                return false;
            }
        }
        self.flow_control.consume_credit(to, len);
        true
    }

    /// Starts a transfer if the send must wait for its match.
    pub(super) fn prepare_message_header(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &SendBuffer,
        is_eager: bool,
        is_synchronous: bool,
    ) -> MessageHeader {
        let send = (is_synchronous || !is_eager).then(|| {
            self.transfers.start(
                Sink::from_source(data.clone()),
                envelope,
                to,
                State::AwaitingMatch,
            )
        });
        if let Some(send) = send {
            self.transfers[send].is_synchronous = is_synchronous;
        }
        MessageHeader {
            len: data.len(),
            send,
            is_eager,
            is_synchronous,
            has_speculative_data: false,
            has_ipc_descriptor: false,
            key: None,
        }
    }

    fn send_to_self(
        &mut self,
        envelope: Envelope,
        data: &SendBuffer,
        is_synchronous: bool,
    ) -> Option<TransferId> {
        let len = data.len();
        let Capabilities { route, eager_limit, .. } = *self.transport.capabilities(self.rank);
        let is_short = len <= eager_limit && !is_synchronous;
        if let Some(receive) = self.posted.take_match(envelope) {
            self.stats.count_send(route, is_short, len);
            self.deliver_from_self(receive, envelope, data);
            return None;
        }
        let is_eager = is_short && self.flow_control.has_credit(self.rank);
        self.stats.count_send(route, is_eager, len);
        let message_header =
            self.prepare_message_header(self.rank, envelope, data, is_eager, is_synchronous);
        let message = self.unexpected.add(self.rank, envelope, message_header, &[]);
        self.buffering.add_candidate(message);
        if is_eager {
            self.flow_control.consume_credit(self.rank, len);
            data.append_to_small_vec(&mut self.unexpected[message].data);
        }
        message_header.send
    }
}

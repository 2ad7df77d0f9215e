//! The receive path: matching messages with receives, whichever arrives first.

use super::matching::Message;
use super::transfer::State;
use super::wire::{Cts, Kind, MessageHeader, PayloadKind};
use super::{Engine, Envelope, MessageId, TransferId};
use ferry_memory::{ReceiveSpan, SendBuffer, Sink, cuda};
use ferry_transport::{BulkTokens, Packet, Peer, Router};

#[derive(Clone, Copy)]
pub enum Destination {
    Receive(TransferId),
    Unexpected(MessageId),
    /// For speculative data that has no posted receive.
    Discard,
}

/// The result of polling one peer for its next packet.
pub enum PollResult {
    /// A message, with its length.
    Received(Envelope, usize),
    Empty,
    /// A packet that requires a posted receive and general progress.
    NeedsProgress,
}

#[inline(always)]
fn match_eager_packet(packet: &Packet, pattern: Envelope) -> Option<Envelope> {
    let envelope = Envelope::from_words(packet.header.words);
    (packet.header.kind == Kind::Eager as u8 && pattern.matches(envelope)).then_some(envelope)
}

impl<T: Router> Engine<T> {
    #[inline(always)]
    pub fn receive(&mut self, pattern: Envelope, sink: Sink) -> TransferId {
        self.receive_from(self.rank, pattern, sink)
    }

    /// [`Self::receive`], with the peer for [`Self::try_receive_posted`] to poll.
    #[inline(always)]
    pub fn receive_from(
        &mut self,
        expected_peer: Peer,
        pattern: Envelope,
        sink: Sink,
    ) -> TransferId {
        let receive = self.transfers.start(sink, pattern, expected_peer, State::Posted);
        match self.unexpected.claim(pattern) {
            None => self.posted.add(pattern, receive),
            Some(message) => self.accept_unexpected(receive, message),
        }
        receive
    }

    /// Whether [`Self::try_receive_direct`] may be used: no earlier message or receive could match first, and
    /// no other transfer needs progress.
    #[inline(always)]
    pub fn can_receive_direct(&self, from: Peer) -> bool {
        self.transport.has_fast_path(from)
            && self.transfers.is_empty()
            && self.unexpected.is_empty()
    }

    /// Receives the next packet from `from` without a transfer, if it is a whole matching message.
    #[inline(always)]
    pub fn try_receive_direct(
        &mut self,
        from: Peer,
        pattern: Envelope,
        copy_payload: impl FnOnce(&[u8]),
    ) -> PollResult {
        let received = self.transport.consume_if(
            from,
            #[inline(always)]
            |packet| {
                let envelope = match_eager_packet(packet, pattern)?;
                copy_payload(packet.payload());
                Some((envelope, packet.payload().len()))
            },
        );
        self.account_direct_receive(from, received)
    }

    /// [`Self::try_receive_direct`] for the oldest posted receive, which is then freed. A message
    /// on which the receive would fail stays in the transport.
    #[inline(always)]
    pub fn try_receive_posted(&mut self, receive: TransferId) -> PollResult {
        if !self.posted.is_first(receive) || !self.streams.is_empty() {
            return PollResult::NeedsProgress;
        }
        let transfer = &self.transfers[receive];
        let from = transfer.peer;
        let received = self.transport.consume_if(
            from,
            #[inline(always)]
            |packet| {
                let (envelope, len) =
                    (match_eager_packet(packet, transfer.envelope)?, packet.payload().len());
                envelope.fits(len, transfer.memory.capacity()).then_some(())?;
                transfer.memory.write_message(packet.payload());
                Some((envelope, len))
            },
        );
        if let Some(Some(_)) = received {
            self.posted.remove_first();
            self.transfers.complete_and_free(receive);
        }
        match received {
            None if !self.transport.has_fast_path(from) => PollResult::NeedsProgress,
            _ => self.account_direct_receive(from, received),
        }
    }

    #[inline(always)]
    fn account_direct_receive(
        &mut self,
        from: Peer,
        received: Option<Option<(Envelope, usize)>>,
    ) -> PollResult {
        let Some(received) = received else { return PollResult::Empty };
        let Some((envelope, len)) = received else { return PollResult::NeedsProgress };
        if let Some(credit_bytes) = self.flow_control.count_eager_receive(from, len) {
            self.send_credit(from, credit_bytes);
        }
        PollResult::Received(envelope, len)
    }

    /// The envelope and length of the message that a receive for `pattern` would match now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<(Envelope, usize)> {
        let message = self.unexpected.find(pattern)?;
        self.get_envelope_and_len(message)
    }

    /// Removes the oldest match of `pattern` from matching, for [`Self::receive_claimed`].
    pub fn claim(&mut self, pattern: Envelope) -> Option<MessageId> {
        self.unexpected.claim(pattern)
    }

    /// The envelope and length of a message that has not been received.
    pub fn get_envelope_and_len(&self, message: MessageId) -> Option<(Envelope, usize)> {
        self.unexpected.get(message).map(|message| (message.envelope, message.message_header.len))
    }

    pub fn is_claimed(&self, message: MessageId) -> bool {
        self.unexpected.get(message).is_some_and(|message| message.is_claimed)
    }

    pub fn receive_claimed(&mut self, message: MessageId, sink: Sink) -> TransferId {
        let receive =
            self.transfers.start(sink, self.unexpected[message].envelope, 0, State::Posted);
        self.accept_unexpected(receive, message);
        receive
    }

    /// [`Self::receive_claimed`] without a transfer, if the message is whole and fits `destination`.
    /// Returns its envelope and length.
    #[inline(always)]
    pub fn try_copy_claimed(
        &mut self,
        message: MessageId,
        destination: ReceiveSpan<'_>,
    ) -> Option<(Envelope, usize)> {
        let Message { data, .. } = self.unexpected.get(message).filter(|message| {
            message.is_claimed && message.is_whole() && message.data.len() <= destination.len()
        })?;
        destination.fill(data);
        let Message { sender, envelope, data, .. } = self.unexpected.remove(message);
        self.return_credit(sender, data.len());
        Some((envelope, data.len()))
    }

    #[inline(always)]
    pub(super) fn on_eager(&mut self, from: Peer, envelope: Envelope, data: &[u8]) {
        let Some(receive) = self.posted.take_match(envelope) else {
            self.unexpected.add(from, envelope, MessageHeader::eager(data.len()), data);
            return;
        };
        self.deliver_eager(receive, from, envelope, data);
    }

    #[inline(always)]
    fn deliver_eager(&mut self, receive: TransferId, from: Peer, envelope: Envelope, data: &[u8]) {
        let transfer = &mut self.transfers[receive];
        (transfer.envelope, transfer.len) = (envelope, data.len());
        transfer.memory.write_message(data);
        self.transfers.complete(receive);
        self.return_credit(from, data.len());
    }

    pub(super) fn on_rts(&mut self, from: Peer, envelope: Envelope, payload: &[u8]) {
        let (mut message_header, data) = MessageHeader::split_from(payload);
        let receive = self.posted.take_match(envelope);
        if message_header.has_speculative_data {
            let fitting_receive =
                receive.filter(|&it| self.transfers[it].memory.capacity() >= message_header.len);
            self.fragment_destinations
                .insert(from, fitting_receive.map_or(Destination::Discard, Destination::Receive));
            message_header.has_speculative_data = fitting_receive.is_some();
        }
        if let Some(receive) = receive {
            return self.accept(receive, from, envelope, message_header, data, true);
        }
        let message = self.unexpected.add(from, envelope, message_header, data);
        self.buffering.add_candidate(message);
        if message_header.is_eager && data.len() < message_header.len {
            self.fragment_destinations.insert(from, Destination::Unexpected(message));
        }
    }

    pub(super) fn on_eager_fragment(&mut self, from: Peer, fragment: &[u8]) {
        match self.fragment_destinations[&from] {
            Destination::Receive(receive) => self.on_fragment(receive, None, fragment),
            Destination::Unexpected(message) => {
                self.unexpected[message].data.extend_from_slice_copy(fragment)
            }
            Destination::Discard => {}
        }
    }

    /// Without an `offset`, the fragment follows the one before.
    pub(super) fn on_fragment(
        &mut self,
        receive: TransferId,
        offset: Option<usize>,
        fragment: &[u8],
    ) {
        let transfer = &mut self.transfers[receive];
        transfer.memory.write_fragment(offset.unwrap_or(transfer.transferred_bytes), fragment);
        transfer.transferred_bytes += fragment.len();
        if transfer.transferred_bytes == transfer.expected_bytes {
            self.transfers.complete(receive);
        }
    }

    #[inline(never)]
    fn accept_unexpected(&mut self, receive: TransferId, message: MessageId) {
        let message = self.unexpected.remove(message);
        let is_whole = message.is_whole();
        let Message { sender, envelope, message_header, data, buffered_by, .. } = message;
        match buffered_by {
            None if is_whole => self.deliver_eager(receive, sender, envelope, &data),
            None => self.accept(receive, sender, envelope, message_header, &data, false),
            Some(buffering_transfer) => {
                if message_header.get_payload_kind() == PayloadKind::Annotation {
                    self.record_match(receive, envelope, &data);
                }
                self.attach_receive(receive, buffering_transfer)
            }
        }
    }

    pub(super) fn deliver_from_self(
        &mut self,
        receive: TransferId,
        envelope: Envelope,
        data: &SendBuffer,
    ) {
        let transfer = &mut self.transfers[receive];
        (transfer.envelope, transfer.len) = (envelope, data.len());
        transfer.memory.write_from_buffer(data);
        self.transfers.complete(receive);
    }

    /// Matches `receive` with a message, of which `initial_data` has already arrived.
    pub(super) fn accept(
        &mut self,
        receive: TransferId,
        from: Peer,
        envelope: Envelope,
        message_header: MessageHeader,
        initial_data: &[u8],
        was_posted: bool,
    ) {
        let MessageHeader { len, send, is_eager, has_speculative_data, key, .. } = message_header;
        if let Some(send) = send {
            if message_header.get_payload_kind() == PayloadKind::Annotation
                && !initial_data.is_empty()
            {
                self.record_match(receive, envelope, initial_data);
            }
            if from == self.rank {
                let source = self.transfers[send].source().clone();
                self.deliver_from_self(receive, envelope, &source);
                self.transfers.complete(send);
                return self.transport.wake_local_threads();
            }
        }
        let transfer = &mut self.transfers[receive];
        (transfer.envelope, transfer.len, transfer.state) = (envelope, len, State::Transferring);
        transfer.peer = from;
        if is_eager {
            transfer.expected_bytes = len;
            if let Some(send) = send {
                self.send_control_packet(from, Kind::Ack, [send.0.into(), 0]);
            }
            if initial_data.len() < len {
                self.fragment_destinations.insert(from, Destination::Receive(receive));
            }
            self.on_fragment(receive, None, initial_data);
            return self.return_credit(from, len);
        }
        let send = send.expect("a rendezvous has a pending send");
        let len = len.min(transfer.memory.capacity());
        transfer.expected_bytes = len;
        let direct_buffer = transfer.memory.as_direct_buffer().map(|buffer| buffer.slice(0..len));
        let cts = Cts { send, receive, len, is_bulk: false, was_posted };
        if has_speculative_data {
            return self.send_control_packet(from, Kind::Ack, [send.0.into(), 0]);
        }
        // SAFETY: the RTS carried the descriptor of the message, which is valid until the ACK.
        let copy_by_ipc = |buffer| unsafe { cuda::ipc::try_read(from, initial_data, buffer) };
        if len > 0
            && !(message_header.get_payload_kind() == PayloadKind::IpcDescriptor
                && direct_buffer.as_ref().is_some_and(copy_by_ipc))
        {
            let is_read = len >= self.transport.capabilities(from).min_single_copy_bytes
                && key.zip(direct_buffer.as_ref()).is_some_and(|(key, buffer)| {
                    let access = self.transport.remote_access(from);
                    // SAFETY: the RTS carried the key of the message, which is valid until the ACK.
                    access.is_some_and(|access| unsafe { access.get(from, key, 0, buffer) })
                });
            if !is_read {
                let bulk = BulkTokens { send: send.0, receive: receive.0 };
                let is_bulk = direct_buffer
                    .zip(self.transport.bulk_transfer(from))
                    .is_some_and(|(buffer, transfer)| transfer.expect_bulk(from, bulk, &buffer));
                return self.send_control_packet(
                    from,
                    Kind::Cts,
                    Cts { is_bulk, ..cts }.to_words(),
                );
            }
            self.stats.single_copy.add(len);
        }
        self.send_control_packet(from, Kind::Ack, [send.0.into(), 0]);
        self.transfers.complete(receive);
    }

    #[inline(always)]
    pub(super) fn return_credit(&mut self, to: Peer, len: usize) {
        if let Some(credit_bytes) = self.flow_control.defer_credit(to, len) {
            self.send_credit(to, credit_bytes);
        }
    }

    #[cold]
    fn send_credit(&mut self, to: Peer, credit_bytes: usize) {
        if to == self.rank {
            self.flow_control.add_credit(to, credit_bytes);
        } else {
            self.send_control_packet(to, Kind::Credit, [0, credit_bytes as u64]);
        }
    }
}

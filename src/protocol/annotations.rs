//! Annotations: a few bytes that describe a message to the checks of its receiver.
//!
//! An annotated message is a rendezvous whose RTS has the annotation in place of eager data. So it
//! stays with its message through matching and cancellation, and the send waits for its receive.

use super::wire::{Kind, PayloadKind};
use super::{Engine, Envelope, MessageId, TransferId};
use ferry_memory::{Scratch, SendBuffer};
use ferry_transport::{Peer, Router};

/// An annotated message, and the receive that has matched it.
pub struct AnnotatedMatch {
    pub pattern: Envelope,
    pub capacity: usize,
    pub envelope: Envelope,
    pub annotation: Vec<u8>,
}

impl<T: Router> Engine<T> {
    /// `annotation` is not empty, and fits in one fragment.
    pub fn send_annotated(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &SendBuffer,
        is_synchronous: bool,
        annotation: &[u8],
    ) -> TransferId {
        self.count_for_peer_if_enabled(to, data.len());
        self.stats.count_send(self.transport.capabilities(to).route, false, data.len());
        let mut header = self.prepare_message_header(to, envelope, data, false, is_synchronous);
        let send = header.send.expect("a rendezvous has a pending send");
        if to == self.rank {
            self.transport.wake_local_threads();
            self.on_rts(to, envelope, &[&header.to_bytes(), annotation].concat());
            return send;
        }
        header.key = self.begin_rendezvous(to, send, data);
        let payload = Scratch::from_bytes(annotation).buffer();
        self.send_packet(to, Kind::Rts.header(envelope.to_words()), &header.to_bytes(), &payload);
        send
    }

    /// Returns the matches since the last call, in their order. The first call starts the record.
    pub fn take_annotated_matches(&mut self) -> Vec<AnnotatedMatch> {
        self.annotated_matches.replace(Vec::new()).unwrap_or_default()
    }

    /// `receive` still has its pattern. An empty `annotation` is none.
    #[cold]
    pub(super) fn record_match(
        &mut self,
        receive: TransferId,
        envelope: Envelope,
        annotation: &[u8],
    ) {
        if let Some(matches) = self.annotated_matches.as_mut().filter(|_| !annotation.is_empty()) {
            let receive = &self.transfers[receive];
            let (pattern, capacity) = (receive.envelope, receive.memory.capacity());
            matches.push(AnnotatedMatch {
                pattern,
                capacity,
                envelope,
                annotation: annotation.into(),
            });
        }
    }

    /// The message that a receive for `pattern` would match now.
    pub fn find_message(&mut self, pattern: Envelope) -> Option<MessageId> {
        self.unexpected.find(pattern)
    }

    /// The envelope and annotation of a message that has not been received.
    pub fn get_annotation(&self, message: MessageId) -> Option<(Envelope, &[u8])> {
        let message = self.unexpected.get(message)?;
        let is_annotated = message.message_header.get_payload_kind() == PayloadKind::Annotation
            && !message.data.is_empty();
        is_annotated.then_some((message.envelope, &message.data))
    }

    /// The match of `message` will not be recorded.
    pub fn remove_annotation(&mut self, message: MessageId) {
        if self.get_annotation(message).is_some() {
            self.unexpected[message].data.clear();
        }
    }

    /// The envelopes and annotations of the messages that have not been received.
    pub fn iter_annotations(&self) -> impl Iterator<Item = (Envelope, &[u8])> {
        self.unexpected.iter().filter_map(|(message, _)| self.get_annotation(message))
    }
}

//! Sending and receiving deadlock detector messages. They are excluded from the packet counts.

use super::Engine;
use super::deadlock::DetectorMessage;
use super::wire::Kind;
use ferry_memory::SendBuffer;
use ferry_transport::{MAX_SHORT_PACKET_BYTES, Peer, Router};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct DetectorMessageQueue {
    received: Vec<(Peer, DetectorMessage)>,
    partial: FxHashMap<Peer, Vec<u8>>,
}

impl DetectorMessageQueue {
    pub(super) fn on_fragment(&mut self, from: Peer, fragment: &[u8], is_last: bool) {
        self.partial.entry(from).or_default().extend_from_slice(fragment);
        if let Some(bytes) = is_last.then(|| self.partial.remove(&from)).flatten() {
            self.add(from, postcard::from_bytes(&bytes).expect("ranks run one version"));
        }
    }

    /// A rank that never waits long never drains the queue, so only each peer's latest probe is
    /// kept.
    fn add(&mut self, from: Peer, message: DetectorMessage) {
        if matches!(message, DetectorMessage::Probe { .. }) {
            self.received.retain(|(peer, older)| {
                *peer != from || !matches!(older, DetectorMessage::Probe { .. })
            });
        }
        self.received.push((from, message));
    }

    pub fn is_empty(&self) -> bool {
        self.received.is_empty()
    }

    pub fn take_all(&mut self) -> Vec<(Peer, DetectorMessage)> {
        std::mem::take(&mut self.received)
    }
}

impl<T: Router> Engine<T> {
    pub fn send_detector_message(&mut self, to: Peer, message: DetectorMessage) {
        if to == self.rank {
            return self.detector_messages.add(to, message);
        }
        let bytes = postcard::to_vec(&message).expect("every detector message can be encoded");
        let mut fragments = bytes.chunks(MAX_SHORT_PACKET_BYTES);
        while let Some(fragment) = fragments.next() {
            let header = Kind::DetectorMessage.header([u64::from(fragments.len() == 0), 0]);
            self.transport
                .send(to, header, fragment, &SendBuffer::EMPTY)
                .unwrap_or_else(|error| crate::abort_job(error));
        }
    }
}

//! Deadlock buffering: receiving an unmatched rendezvous message, so that its send can complete.
//!
//! This unblocks an application that deadlocks only because its messages are above the eager limit.

use super::matching::Message;
use super::transfer::State;
use super::{Engine, MessageId, TransferId};
use ferry_memory::Scratch;
use ferry_transport::Router;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

#[derive(Default)]
pub struct Buffering {
    /// Set once a deadlock has shown that the application needs it.
    is_enabled: bool,
    /// Messages whose RTS has arrived since then, and that may still await buffering. A set, since
    /// ids are reused, and an application that only polls never empties it.
    candidates: IndexSet<MessageId, FxBuildHasher>,
    /// The buffer of each buffered message, keyed by its buffering transfer.
    buffers: FxHashMap<u32, Scratch>,
    /// Application receives, each with the incomplete buffering transfer that it has matched.
    deferred_receives: Vec<(TransferId, TransferId)>,
    buffered_bytes: usize,
}

impl Buffering {
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub(super) fn add_candidate(&mut self, message: MessageId) {
        self.candidates.extend(self.is_enabled.then_some(message));
    }

    #[inline(always)]
    pub(super) fn has_deferred_receives(&self) -> bool {
        !self.deferred_receives.is_empty()
    }
}

impl<T: Router> Engine<T> {
    /// A message within the eager limit uses rendezvous only because its sender is out of credit.
    /// To keep unexpected-message flow control, such messages are also limited to `eager_cap`
    /// bytes.
    fn has_capacity_for(&self, message: &Message) -> bool {
        let len = message.message_header.len;
        let is_small = len <= self.transport.capabilities(message.sender).eager_limit;
        let cap = if is_small {
            self.limits.eager_cap.min(self.limits.deadlock_buffering_cap)
        } else {
            self.limits.deadlock_buffering_cap
        };
        self.buffering.buffered_bytes + get_buffer_cost(len) <= cap
    }

    pub fn can_buffer(&self) -> bool {
        self.unexpected
            .iter()
            .any(|(_, message)| message.awaits_buffering() && self.has_capacity_for(message))
    }

    pub fn start_buffering(&mut self) {
        self.buffering.is_enabled = true;
        self.buffering.candidates = self.unexpected.iter().map(|(id, _)| id).collect();
        self.buffer_blocked_sends();
    }

    /// Starts buffering every message that fits. Returns whether there was any.
    #[inline(never)]
    pub fn buffer_blocked_sends(&mut self) -> bool {
        let buffered_bytes = self.buffering.buffered_bytes;
        for id in std::mem::take(&mut self.buffering.candidates) {
            let Some(message) =
                self.unexpected.get(id).filter(|message| message.awaits_buffering())
            else {
                continue;
            };
            if !self.has_capacity_for(message) {
                // The next deadlock, if any, makes it a candidate again.
                continue;
            }
            let &Message { sender, envelope, message_header, .. } = message;
            let buffer = Scratch::new(message_header.len);
            let buffering_transfer =
                self.transfers.start(buffer.buffer().into(), envelope, sender, State::Posted);
            self.buffering.buffers.insert(buffering_transfer.0, buffer);
            self.buffering.buffered_bytes += get_buffer_cost(message_header.len);
            self.unexpected[id].buffered_by = Some(buffering_transfer);
            self.unexpected[id].message_header.send = None;
            self.accept(buffering_transfer, sender, envelope, message_header, &[], false);
        }
        self.buffering.buffered_bytes != buffered_bytes
    }

    /// Delivers the message of `buffering_transfer` to `receive`, once that transfer completes.
    pub(super) fn attach_receive(&mut self, receive: TransferId, buffering_transfer: TransferId) {
        self.transfers[receive].state = State::Transferring;
        self.transfers[receive].peer = self.transfers[buffering_transfer].peer;
        self.buffering.deferred_receives.push((receive, buffering_transfer));
        self.complete_deferred_receives();
    }

    pub(super) fn complete_deferred_receives(&mut self) {
        while let Some(index) = self
            .buffering
            .deferred_receives
            .iter()
            .position(|entry| self.transfers.is_done(entry.1))
        {
            let (receive, buffering_transfer) = self.buffering.deferred_receives.swap_remove(index);
            let buffer = self
                .buffering
                .buffers
                .remove(&buffering_transfer.0)
                .expect("a buffering transfer has a buffer");
            let result = self.transfers.finish(buffering_transfer);
            self.buffering.buffered_bytes -= get_buffer_cost(result.len);
            self.deliver_from_self(receive, result.envelope, &buffer.buffer());
        }
    }
}

/// The bytes charged for a message of `len` bytes, including bookkeeping overhead.
fn get_buffer_cost(len: usize) -> usize {
    len + 512
}

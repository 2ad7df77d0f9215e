//! The record of each send and receive that is in progress.

use super::Envelope;
use ferry_memory::{Buffer, SendBuffer, Sink};
use ferry_transport::Peer;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransferId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// A receive that no message has matched.
    Posted,
    /// A send that has not been notified of its match.
    AwaitingMatch,
    /// Matched, with fragments still to transfer.
    Transferring,
    Done,
    Cancelled,
    /// The slot contains no transfer.
    Vacant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CompletionListener {
    /// The caller that started the transfer polls it.
    Owner,
    /// The result is discarded.
    Detached,
    Token(u32),
}

pub struct Transfer {
    /// A receive's destination, or a send's source.
    pub(super) memory: Sink,
    /// For a receive, its pattern until it matches.
    pub(super) envelope: Envelope,
    /// The length of the message received, which may exceed the buffer.
    pub(super) len: usize,
    /// Bytes that have been sent or received.
    pub(super) transferred_bytes: usize,
    /// How many bytes a receive expects.
    pub(super) expected_bytes: usize,
    /// A send's destination, or a receive's sender. That is only a guess until it matches.
    pub(super) peer: Peer,
    pub(super) state: State,
    /// Valid only for a send.
    pub(super) is_synchronous: bool,
    pub(super) is_send: bool,
    listener: CompletionListener,
}

impl Transfer {
    pub(super) fn is_abandoned(&self) -> bool {
        self.listener == CompletionListener::Detached
    }

    pub(super) fn source(&self) -> &SendBuffer {
        self.memory.as_source()
    }
}

/// The result of a completed transfer.
#[derive(Clone, Copy)]
pub struct TransferResult {
    pub envelope: Envelope,
    /// The length of the message received. Only the first `capacity` bytes of it were kept.
    pub len: usize,
    pub capacity: usize,
    pub is_send: bool,
    pub is_cancelled: bool,
}

#[derive(Default)]
pub struct Transfers {
    /// Not a `Slab`, whose insertion and removal move each record through the stack.
    slots: Vec<Transfer>,
    free_slots: Vec<TransferId>,
    ready_tokens: Vec<u32>,
    start_count: u64,
    completion_count: u64,
}

impl Transfers {
    #[inline(always)]
    pub(super) fn start(
        &mut self,
        memory: Sink,
        envelope: Envelope,
        peer: Peer,
        state: State,
    ) -> TransferId {
        let id = match self.free_slots.pop() {
            Some(id) => id,
            None => self.add_slot(),
        };
        self.start_count += 1;
        let transfer = &mut self[id];
        // The previous value owns no resources: see `free_slot`.
        std::mem::forget(std::mem::replace(&mut transfer.memory, memory));
        (transfer.envelope, transfer.peer, transfer.transferred_bytes) = (envelope, peer, 0);
        (transfer.state, transfer.is_send) = (state, state == State::AwaitingMatch);
        transfer.listener = CompletionListener::Owner;
        id
    }

    #[cold]
    fn add_slot(&mut self) -> TransferId {
        self.slots.push(Transfer {
            memory: Buffer::EMPTY.into(),
            envelope: Envelope::from_words([0; 2]),
            len: 0,
            transferred_bytes: 0,
            expected_bytes: 0,
            peer: 0,
            state: State::Vacant,
            is_send: false,
            is_synchronous: false,
            listener: CompletionListener::Owner,
        });
        TransferId(self.slots.len() as u32 - 1)
    }

    #[inline(always)]
    fn free_slot(&mut self, id: TransferId) {
        let transfer = &mut self[id];
        transfer.state = State::Vacant;
        if transfer.memory.has_backing() {
            std::hint::cold_path();
            transfer.memory = Buffer::EMPTY.into();
        }
        self.free_slots.push(id);
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, id: TransferId) {
        self.complete_with_state(id, State::Done);
    }

    pub(super) fn complete_cancelled(&mut self, id: TransferId) {
        self.complete_with_state(id, State::Cancelled);
    }

    #[inline(always)]
    fn complete_with_state(&mut self, id: TransferId, state: State) {
        self.completion_count += 1;
        let transfer = &mut self[id];
        transfer.state = state;
        if transfer.listener != CompletionListener::Owner {
            self.notify_listener(id);
        }
    }

    fn notify_listener(&mut self, id: TransferId) {
        match self[id].listener {
            CompletionListener::Token(token) => self.ready_tokens.push(token),
            _ => self.free_slot(id),
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.free_slots.len() == self.slots.len()
    }

    #[inline(always)]
    pub fn contains(&self, id: TransferId) -> bool {
        self.slots.get(id.0 as usize).is_some_and(|transfer| transfer.state != State::Vacant)
    }

    #[inline(always)]
    pub fn is_done(&self, id: TransferId) -> bool {
        matches!(self[id].state, State::Done | State::Cancelled)
    }

    #[inline(always)]
    pub fn get_result(&self, id: TransferId) -> TransferResult {
        let Transfer { ref memory, envelope, len, state, is_send, .. } = self[id];
        TransferResult {
            envelope,
            len,
            capacity: memory.capacity(),
            is_send,
            is_cancelled: state == State::Cancelled,
        }
    }

    /// [`Self::finish`] for the common case, a successful receive. Returns its envelope and length.
    #[inline(always)]
    pub fn finish_if_received(&mut self, id: TransferId) -> Option<(Envelope, usize)> {
        let Transfer { ref memory, envelope, len, state, is_send, .. } =
            *self.slots.get(id.0 as usize)?;
        if state != State::Done || is_send || !envelope.fits(len, memory.capacity()) {
            return None;
        }
        self.free_slot(id);
        Some((envelope, len))
    }

    /// Completes and frees a transfer whose owner already has the result.
    #[inline(always)]
    pub(super) fn complete_and_free(&mut self, id: TransferId) {
        self.completion_count += 1;
        self.free_slot(id);
    }

    /// Frees a transfer that is done.
    #[inline(always)]
    pub fn finish(&mut self, id: TransferId) -> TransferResult {
        let result = self.get_result(id);
        self.free_slot(id);
        result
    }

    /// Frees transfer `id` as soon as it completes.
    pub fn abandon(&mut self, id: TransferId) {
        self[id].listener = CompletionListener::Detached;
        if self.is_done(id) {
            self.notify_listener(id);
        }
    }

    /// Makes [`Self::take_ready_token_if`] return `token` once the incomplete transfer `id`
    /// completes.
    #[inline]
    pub fn set_completion_token(&mut self, id: TransferId, token: u32) {
        self[id].listener = CompletionListener::Token(token);
    }

    /// Adds a token that belongs to no transfer.
    pub fn push_ready_token(&mut self, token: u32) {
        self.ready_tokens.push(token);
    }

    pub fn get_ready_tokens(&self) -> &[u32] {
        &self.ready_tokens
    }

    pub fn take_ready_token_if(&mut self, predicate: impl Fn(u32) -> bool) -> Option<u32> {
        let index = self.ready_tokens.iter().rposition(|&token| predicate(token))?;
        Some(self.ready_tokens.swap_remove(index))
    }

    #[inline(always)]
    pub fn has_ready_tokens(&self) -> bool {
        !self.ready_tokens.is_empty()
    }

    /// Whether any transfer is incomplete.
    pub fn are_pending(&self) -> bool {
        self.start_count != self.completion_count
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Transfer> {
        self.slots.iter()
    }

    /// The incomplete transfers that have a completion token.
    pub fn iter_with_tokens(&self) -> impl Iterator<Item = TransferId> {
        let is_watched = |&id: &TransferId| {
            self.contains(id)
                && !self.is_done(id)
                && matches!(self[id].listener, CompletionListener::Token(_))
        };
        (0..self.slots.len() as u32).map(TransferId).filter(is_watched)
    }

    /// Changes whenever any transfer completes.
    #[inline(always)]
    pub fn completion_count(&self) -> u64 {
        self.completion_count
    }
}

impl Index<TransferId> for Transfers {
    type Output = Transfer;

    #[inline(always)]
    fn index(&self, id: TransferId) -> &Transfer {
        &self.slots[id.0 as usize]
    }
}

impl IndexMut<TransferId> for Transfers {
    #[inline(always)]
    fn index_mut(&mut self, id: TransferId) -> &mut Transfer {
        &mut self.slots[id.0 as usize]
    }
}

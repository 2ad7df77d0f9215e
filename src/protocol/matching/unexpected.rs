//! The unexpected queue: messages that no receive has matched.

use super::chains::Chains;
use super::{ALL_WILDCARDS, Envelope, MAX_LINEAR_SEARCH_ENTRIES, SHAPE_COUNT, Shape};
use crate::TransferId;
use crate::wire::MessageHeader;
use ferry_transport::Peer;
use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId(pub u32);

pub struct Message {
    pub sender: Peer,
    pub envelope: Envelope,
    pub message_header: MessageHeader,
    /// The bytes received so far of an eager message, or the annotation of a rendezvous.
    pub data: SmallVec<u8, 24>,
    /// Whether it has been removed from matching.
    pub is_claimed: bool,
    /// The internal receive that buffers its data before the application's receive is posted.
    pub buffered_by: Option<TransferId>,
}

impl Message {
    /// Whether its sender is blocked only for lack of a destination buffer.
    pub fn awaits_buffering(&self) -> bool {
        self.message_header.send.is_some() && !self.message_header.is_synchronous
    }

    /// Whether all its data is here, and its sender awaits no reply.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        let MessageHeader { is_eager, send, len, .. } = self.message_header;
        is_eager && send.is_none() && self.data.len() == len
    }

    fn get_send_key(&self) -> Option<SendKey> {
        self.message_header.send.map(|send| (self.sender, send.0))
    }
}

/// A sender, and the id of its transfer.
type SendKey = (Peer, u32);

#[derive(Default)]
pub struct Unexpected {
    messages: Slab<Message>,
    /// All newer than any indexed message.
    newest: VecDeque<(Envelope, u32)>,
    /// An index for each shape of pattern that has been searched for; each holds all indexed
    /// messages. The one for two wildcards always exists, and the others are built from it.
    indexes: [Option<Chains>; SHAPE_COUNT],
    indexed_count: usize,
    /// The indexed messages with pending sends, built at the first cancellation. A buffered message
    /// leaves a stale entry.
    by_send: Option<FxHashMap<SendKey, u32>>,
}

impl Unexpected {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.newest.is_empty() && self.indexed_count == 0
    }

    #[inline(never)]
    pub fn add(
        &mut self,
        sender: Peer,
        envelope: Envelope,
        message_header: MessageHeader,
        initial_data: &[u8],
    ) -> MessageId {
        let mut data =
            SmallVec::with_capacity(if message_header.is_eager { message_header.len } else { 0 });
        data.extend_from_slice_copy(initial_data);
        let id = self.messages.insert(Message {
            sender,
            envelope,
            message_header,
            data,
            is_claimed: false,
            buffered_by: None,
        }) as u32;
        self.newest.push_back((envelope, id));
        MessageId(id)
    }

    pub fn get(&self, id: MessageId) -> Option<&Message> {
        self.messages.get(id.0 as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = (MessageId, &Message)> {
        self.messages.iter().map(|(id, message)| (MessageId(id as u32), message))
    }

    /// Frees a message that has been claimed.
    pub fn remove(&mut self, id: MessageId) -> Message {
        self.messages.remove(id.0 as usize)
    }

    /// The oldest message that matches `pattern`.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<MessageId> {
        self.locate_match(pattern).map(|(id, _)| MessageId(id))
    }

    /// Removes the oldest message that matches `pattern` from matching.
    #[inline(always)]
    pub fn claim(&mut self, pattern: Envelope) -> Option<MessageId> {
        if self.is_empty() {
            return None;
        }
        self.claim_located(pattern)
    }

    #[inline(never)]
    fn claim_located(&mut self, pattern: Envelope) -> Option<MessageId> {
        let (id, position) = self.locate_match(pattern)?;
        Some(self.dequeue(id, position))
    }

    /// Removes the message of transfer `send` of `sender` from matching.
    pub fn claim_by_send(&mut self, sender: Peer, send: TransferId) -> Option<MessageId> {
        self.index_all();
        let by_send = self.by_send.get_or_insert_with(|| {
            let messages = self.messages.iter().filter(|(_, message)| !message.is_claimed);
            messages.filter_map(|(id, it)| Some((it.get_send_key()?, id as u32))).collect()
        });
        let key = (sender, send.0);
        let id = by_send.remove(&key)?;
        let message = self.messages.get(id as usize)?;
        (!message.is_claimed && message.get_send_key() == Some(key)).then(|| self.dequeue(id, None))
    }

    /// The oldest match, and its position in `newest` unless it is indexed.
    #[inline(always)]
    fn locate_match(&mut self, pattern: Envelope) -> Option<(u32, Option<usize>)> {
        if self.indexed_count == 0 {
            let &(envelope, id) = self.newest.front()?;
            if pattern.matches(envelope) {
                return Some((id, Some(0)));
            }
        }
        self.search_match(pattern)
    }

    #[inline(never)]
    fn search_match(&mut self, pattern: Envelope) -> Option<(u32, Option<usize>)> {
        if let Some(id) = self.find_first_indexed(pattern) {
            return Some((id, None));
        }
        let mut search_window = self.newest.iter().take(MAX_LINEAR_SEARCH_ENTRIES);
        if let Some(position) = search_window.position(|&(message, _)| pattern.matches(message)) {
            return Some((self.newest[position].1, Some(position)));
        }
        if self.newest.len() <= MAX_LINEAR_SEARCH_ENTRIES {
            return None;
        }
        self.index_all();
        Some((self.find_first_indexed(pattern)?, None))
    }

    fn find_first_indexed(&mut self, pattern: Envelope) -> Option<u32> {
        if self.indexed_count == 0 {
            return None;
        }
        if self.indexes[pattern.shape()].is_none() {
            self.build_index(pattern.shape());
        }
        self.iter_indexed(pattern).next()
    }

    fn iter_indexed(&self, pattern: Envelope) -> impl Iterator<Item = u32> {
        self.indexes[pattern.shape()].as_ref().expect("the index is built").iter_items(pattern)
    }

    #[cold]
    fn build_index(&mut self, shape: Shape) {
        let mut index = Chains::default();
        for id in self.indexes[ALL_WILDCARDS].iter().flat_map(Chains::iter_all_items) {
            index.push(self.messages[id as usize].envelope.to_pattern(shape), id);
        }
        self.indexes[shape] = Some(index);
    }

    fn index_all(&mut self) {
        self.indexes[ALL_WILDCARDS].get_or_insert_default();
        self.indexed_count += self.newest.len();
        for (envelope, id) in self.newest.drain(..) {
            for_each_index(&mut self.indexes, envelope, |index, pattern| index.push(pattern, id));
            if let Some(by_send) = &mut self.by_send {
                by_send.extend(self.messages[id as usize].get_send_key().map(|key| (key, id)));
            }
        }
    }

    fn dequeue(&mut self, id: u32, position: Option<usize>) -> MessageId {
        let message = &mut self.messages[id as usize];
        message.is_claimed = true;
        if position == Some(0) {
            self.newest.pop_front();
        } else if let Some(position) = position {
            self.newest.remove(position);
        } else {
            self.indexed_count -= 1;
            if let Some((by_send, key)) = self.by_send.as_mut().zip(message.get_send_key()) {
                by_send.remove(&key);
            }
            for_each_index(&mut self.indexes, message.envelope, |index, pattern| {
                index.remove(pattern, id)
            });
        }
        MessageId(id)
    }
}

/// Visits each index that exists, with the pattern that is its key for `message`.
fn for_each_index(
    indexes: &mut [Option<Chains>],
    message: Envelope,
    visit: impl Fn(&mut Chains, Envelope),
) {
    for (shape, index) in indexes.iter_mut().enumerate() {
        if let Some(index) = index {
            visit(index, message.to_pattern(shape));
        }
    }
}

impl Index<MessageId> for Unexpected {
    type Output = Message;

    fn index(&self, id: MessageId) -> &Message {
        &self.messages[id.0 as usize]
    }
}

impl IndexMut<MessageId> for Unexpected {
    fn index_mut(&mut self, id: MessageId) -> &mut Message {
        &mut self.messages[id.0 as usize]
    }
}

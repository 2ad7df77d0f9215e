//! The matching queues: posted receives and unexpected messages.
//!
//! Each keeps its newest entries in a linear list, since they usually match in order. Entries move
//! to a hash index only when a search would be long, so the cost is flat at any depth.

mod chains;
mod posted;
mod unexpected;

use ferry_transport::Peer;
pub use posted::Posted;
use std::hash::{Hash, Hasher};
pub use unexpected::{Message, MessageId, Unexpected};

pub const ANY_SOURCE: i32 = -1;
pub const ANY_TAG: i32 = -2;

/// The maximum length of a list that is searched linearly rather than indexed.
const MAX_LINEAR_SEARCH_ENTRIES: usize = 12;

/// The matching key of a message. As a receive's pattern it may contain wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub context: u64,
    pub source: i32,
    pub tag: i32,
}

impl Hash for Envelope {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_words().into_iter().for_each(|word| state.write_u64(word));
    }
}

/// Which wildcards a pattern has: bit 0 for the source, bit 1 for the tag.
type Shape = usize;
const SHAPE_COUNT: usize = 4;
const ALL_WILDCARDS: Shape = 3;

/// Where a context has any of these, the source is a [`Peer`] and not a rank in a communicator.
pub const INTERNAL_BITS: u64 = 0b11;

impl Envelope {
    /// Translates an internal source, since a process of another job numbers itself differently.
    pub fn with_sender(self, sender: Peer) -> Self {
        if self.is_internal() { Self { source: sender as i32, ..self } } else { self }
    }

    #[inline(always)]
    pub fn is_internal(self) -> bool {
        self.context & INTERNAL_BITS != 0
    }

    /// Whether `len` is valid for a buffer of `capacity` bytes. For an internal message they must
    /// be equal.
    #[inline(always)]
    pub fn fits(self, len: usize, capacity: usize) -> bool {
        len == capacity || len < capacity && !self.is_internal()
    }

    #[inline(always)]
    pub fn matches(self, message: Self) -> bool {
        self.context == message.context
            && (self.to_words()[1] == message.to_words()[1]
                || (self.source == message.source || self.source == ANY_SOURCE)
                    && (self.tag == message.tag || self.tag == ANY_TAG))
    }

    fn shape(self) -> Shape {
        usize::from(self.source == ANY_SOURCE) | usize::from(self.tag == ANY_TAG) << 1
    }

    /// The one pattern of `shape` that matches this message.
    fn to_pattern(self, shape: Shape) -> Self {
        let source = if shape & 1 != 0 { ANY_SOURCE } else { self.source };
        Self { source, tag: if shape & 2 != 0 { ANY_TAG } else { self.tag }, ..self }
    }

    #[inline(always)]
    pub(super) fn to_words(self) -> [u64; 2] {
        [self.context, u64::from(self.source as u32) | u64::from(self.tag as u32) << 32]
    }

    #[inline(always)]
    pub(super) fn from_words([context, rest]: [u64; 2]) -> Self {
        Self { context, source: rest as i32, tag: (rest >> 32) as i32 }
    }
}

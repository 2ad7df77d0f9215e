//! The layout of a channel in shared memory.
//!
//! A channel is a chain of pages that one rank writes and one reads. A page holds records, each
//! starting a cache line, so a message of up to 40 bytes crosses cores as a single line. The reader
//! polls the first word of the next record; the writer zeroes that word before it publishes the
//! record in front of it.

use super::arena::Offset;
use super::pool::BLOCK_SKEW_BYTES;
use crate::MAX_SHORT_PACKET_BYTES;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_sys::primitives::{AtomicU32, AtomicU64};

/// Created by the writer on its first send.
#[repr(C, align(128))]
pub struct Channel {
    /// How many of the writer's pages and blocks the reader has released.
    pub released_count: AtomicU64,
    pub first_page: AtomicU64,
    /// The next channel on the reader's stack of ready channels.
    pub next_ready_channel: AtomicU64,
    pub writer: AtomicU32,
    pub notification_request: NotificationRequest,
}

/// Set by a reader that stops polling. Each send reads it, so it has its own cache line.
#[repr(align(128))]
pub struct NotificationRequest(pub AtomicU32);

/// Followed by the payload, or by the offset of the block that holds it.
#[repr(C)]
pub struct Record {
    pub header: AtomicU64,
    pub words: [u64; 2],
}

/// Flag in the offset of a block whose ownership passes to the reader.
pub const OWNERSHIP_TRANSFER: Offset = 1;

/// The maximum size of one record.
pub const MAX_RECORD_BYTES: usize = record_size(MAX_SHORT_PACKET_BYTES);

#[inline(always)]
pub const fn record_size(inline_bytes: usize) -> usize {
    (size_of::<Record>() + inline_bytes + (CACHE_LINE_BYTES - 1)) & !(CACHE_LINE_BYTES - 1)
}

/// A record's first word, never zero. From the low end: a one, 7 bits of kind, 17 bits of payload
/// length, and the offset of the next record's page, if that is not this page.
#[derive(Clone, Copy)]
pub struct RecordHeader(pub u64);

impl RecordHeader {
    #[inline(always)]
    pub fn new(kind: u8, len: usize) -> Self {
        Self(1 | u64::from(kind << 1) | (len as u64) << 8)
    }

    #[inline(always)]
    pub fn with_next_page(self, page: Offset) -> Self {
        Self(self.0 | (page / BLOCK_SKEW_BYTES) << 25)
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.0 as u8 >> 1
    }

    #[inline(always)]
    pub fn payload_len(self) -> usize {
        (self.0 >> 8) as usize & ((1 << 17) - 1)
    }

    #[inline(always)]
    pub fn is_inline(self) -> bool {
        self.payload_len() <= MAX_SHORT_PACKET_BYTES
    }

    /// Inline, and followed by a record in the same page.
    #[inline(always)]
    pub fn is_inline_in_same_page(self) -> bool {
        self.0 >> 8 <= MAX_SHORT_PACKET_BYTES as u64
    }

    #[inline(always)]
    pub fn record_size(self) -> usize {
        if self.is_inline() { record_size(self.payload_len()) } else { CACHE_LINE_BYTES }
    }

    #[inline(always)]
    pub fn next_page(self) -> Option<Offset> {
        Some((self.0 >> 25) * BLOCK_SKEW_BYTES).filter(|&page| page != 0)
    }
}

//! The blocks that one rank sends from. All its channels share them, so an idle peer holds none.
//!
//! The reader either returns a block or takes ownership of it. A block that this rank has just read
//! is in its cache, and much faster to write than one that a peer has read, so ranks in a
//! request-reply pattern circulate a few blocks.

use super::adopted::AdoptedBlocks;
use super::arena::{Arena, Offset, SEGMENT_BYTES};
use crate::TransportError;
use std::collections::VecDeque;

pub const PAGE_BYTES: usize = 4096;
pub const MAX_BLOCK_BYTES: usize = 64 * 1024;
/// The offset within a page of blocks of a page or more. Application buffers tend to start near a
/// page boundary, and a string copy is slow to an address just past its source, modulo a page.
pub const BLOCK_SKEW_BYTES: u64 = PAGE_BYTES as u64 / 2;
const MIN_BLOCK_BYTES: usize = 128;
const SIZE_CLASS_COUNT: usize = (MAX_BLOCK_BYTES / MIN_BLOCK_BYTES).ilog2() as usize + 1;

/// Free bytes of one size class after a refill. Reclaiming blocks costs a cache miss for each
/// reader, so it should be rare.
const REFILL_BYTES: usize = 128 * 1024;

/// A pool of this size discards the free blocks of one size class before it grows another.
const RESIDENT_BUDGET_BYTES: usize = 7 << 20;

/// Free bytes of one size that an idle rank keeps.
const MAX_IDLE_BYTES: usize = 1 << 20;

/// The total number of blocks of one size class whose ownership a rank transfers.
const MAX_TRANSFERRED_BLOCKS: u8 = 16;

#[derive(Clone, Copy)]
pub struct Block {
    pub offset: Offset,
    /// A power of two.
    pub size: usize,
}

/// Who owns a block that is being sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    /// The reader returns it.
    Retained,
    /// The reader keeps it.
    Transferred,
    /// This rank was its last reader, and the next reader keeps it.
    Adopted,
}

/// The size of the block that holds a payload.
#[inline(always)]
pub fn block_size(len: usize) -> usize {
    len.next_power_of_two().max(PAGE_BYTES)
}

#[derive(Default)]
pub struct Pool {
    /// In the order of their last use, which keeps a message's blocks next to each other, so that
    /// its reader's prefetching runs on from one to the next.
    free: [VecDeque<Offset>; SIZE_CLASS_COUNT],
    adopted: [AdoptedBlocks; SIZE_CLASS_COUNT],
    /// The union of the sizes of the blocks that this rank has read. Transferring another size would
    /// only cost page faults, since such blocks do not come back.
    read_sizes: usize,
    /// How many of its own blocks this rank has transferred to readers.
    transferred_counts: [u8; SIZE_CLASS_COUNT],
    /// Blocks whose memory was returned to the kernel.
    discarded: [Vec<Offset>; SIZE_CLASS_COUNT],
    /// The start of the unused part of the newest segment.
    unused_offset: Offset,
    /// The bytes of the allocated blocks that readers are to return.
    backlog_bytes: usize,
    /// The bytes of all blocks that this rank has created and not discarded.
    resident_bytes: usize,
}

#[inline(always)]
fn size_class(size: usize) -> usize {
    (size / MIN_BLOCK_BYTES).trailing_zeros() as usize
}

impl Pool {
    #[inline(always)]
    pub fn try_allocate(&mut self, size: usize) -> Option<Block> {
        let offset = self.free[size_class(size)].pop_front()?;
        self.backlog_bytes += size;
        Some(Block { offset, size })
    }

    #[inline(always)]
    pub fn free_block(&mut self, block: Block) {
        self.backlog_bytes -= block.size;
        self.free[size_class(block.size)].push_back(block.offset);
    }

    #[inline(always)]
    pub fn take_adopted_block(&mut self, size: usize) -> Option<Block> {
        self.adopted[size_class(size)].take().map(|offset| Block { offset, size })
    }

    /// The block that [`Self::try_allocate`] would return.
    #[inline(always)]
    pub fn peek_free_block(&self, size: usize) -> Option<Offset> {
        self.free[size_class(size)].front().copied()
    }

    /// Records that this rank has read `block`.
    #[inline(always)]
    pub fn record_read(&mut self, block: Block, is_adopted: bool) {
        self.read_sizes |= block.size;
        if is_adopted {
            self.adopted[size_class(block.size)].add(block.offset);
        }
    }

    /// Decides whether to transfer a block that was just allocated, and counts it if so.
    #[inline(always)]
    pub fn select_ownership(&mut self, size: usize) -> Ownership {
        let transferred_count = &mut self.transferred_counts[size_class(size)];
        if *transferred_count == MAX_TRANSFERRED_BLOCKS || self.read_sizes & size == 0 {
            return Ownership::Retained;
        }
        *transferred_count += 1;
        self.exclude_from_backlog(size);
        Ownership::Transferred
    }

    #[inline(always)]
    pub fn get_backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    /// Declares that `bytes` of the allocated blocks will never be freed.
    #[inline(always)]
    pub fn exclude_from_backlog(&mut self, bytes: usize) {
        self.backlog_bytes -= bytes;
    }

    /// Makes sure that several blocks of `size` are free.
    pub fn refill(&mut self, arena: &mut Arena, size: usize) -> Result<(), TransportError> {
        let (class, count) = (size_class(size), (REFILL_BYTES / size.max(PAGE_BYTES)).max(2));
        if self.free[class].len() < count && self.resident_bytes >= RESIDENT_BUDGET_BYTES {
            self.shrink_other_class(arena, size);
        }
        while self.free[class].len() < count {
            let run = size.max(PAGE_BYTES);
            let offset = match self.discarded[class].pop() {
                Some(offset) => offset,
                None => self.extend(arena, run as u64)?,
            };
            self.free[class].extend((offset..offset + run as u64).step_by(size));
            if size >= PAGE_BYTES {
                arena.populate(offset, size);
            }
            self.resident_bytes += run;
        }
        Ok(())
    }

    /// The offset of `len` bytes that have never been used.
    fn extend(&mut self, arena: &mut Arena, len: u64) -> Result<Offset, TransportError> {
        if self.unused_offset.next_multiple_of(SEGMENT_BYTES) - self.unused_offset < len {
            self.unused_offset = arena.allocate_segment()? + BLOCK_SKEW_BYTES;
        }
        self.unused_offset += len;
        Ok(self.unused_offset - len)
    }

    /// Returns the memory allocated during a burst to the kernel.
    pub fn shrink(&mut self, arena: &Arena) {
        iter_discardable_sizes().for_each(|size| self.shrink_class(arena, size, MAX_IDLE_BYTES));
    }

    /// Shrinks the class with the most free bytes, apart from that of `growing_size`.
    fn shrink_other_class(&mut self, arena: &Arena, growing_size: usize) {
        let size = iter_discardable_sizes()
            .filter(|&size| size != growing_size)
            .max_by_key(|&size| self.free[size_class(size)].len() * size);
        self.shrink_class(arena, size.expect("there are several sizes"), 2 * REFILL_BYTES);
    }

    fn shrink_class(&mut self, arena: &Arena, size: usize, kept_bytes: usize) {
        let free = &mut self.free[size_class(size)];
        let mut excess: Vec<_> =
            free.drain(..free.len().saturating_sub(kept_bytes / size)).collect();
        excess.sort_unstable();
        for run in excess.chunk_by(|a, b| a + size as u64 == *b) {
            arena.discard(run[0], run.len() * size);
        }
        self.resident_bytes -= excess.len() * size;
        self.discarded[size_class(size)].append(&mut excess);
    }
}

fn iter_discardable_sizes() -> impl Iterator<Item = usize> {
    (PAGE_BYTES.ilog2()..=MAX_BLOCK_BYTES.ilog2()).map(|power| 1 << power)
}

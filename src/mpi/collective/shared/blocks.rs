//! A collective's buffer argument, as one block for each rank.

use ferry_memory::{Buffer, ReceiveSpan, SendSpan};
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// Blocks of `len` packed bytes that start `stride` bytes apart.
    Strided {
        buffer: &'a Buffer,
        len: usize,
        stride: usize,
    },
    List(&'a [Buffer]),
}

impl<'a> Blocks<'a> {
    /// The same block for every rank.
    #[inline(always)]
    pub fn repeat(buffer: &'a Buffer) -> Self {
        Self::Strided { buffer, len: buffer.len(), stride: 0 }
    }

    #[inline(always)]
    fn locate_block(self, rank: usize) -> (&'a Buffer, Range<usize>) {
        match self {
            Self::Strided { buffer, len, stride } => (buffer, rank * stride..rank * stride + len),
            Self::List(blocks) => (&blocks[rank], 0..blocks[rank].len()),
        }
    }

    #[inline(always)]
    pub fn get_len(self, rank: usize) -> usize {
        let range = self.locate_block(rank).1;
        range.end - range.start
    }

    /// The buffer, start and length of up to `len` bytes of a block, from `offset` on.
    #[inline(always)]
    fn clip_range(self, rank: usize, offset: usize, len: usize) -> (&'a Buffer, usize, usize) {
        let (buffer, block) = self.locate_block(rank);
        let start = block.end.min(block.start + offset);
        (buffer, start, len.min(block.end - start))
    }

    /// Up to `len` bytes of a block, from `offset` on.
    #[inline(always)]
    pub fn get_fragment(self, rank: usize, offset: usize, len: usize) -> Buffer {
        let (buffer, start, len) = self.clip_range(rank, offset, len);
        buffer.slice(start..start + len)
    }

    #[inline(always)]
    pub fn get_block(self, rank: usize) -> Buffer {
        self.get_fragment(rank, 0, usize::MAX)
    }

    /// Copies as much of a block from `offset` on as fits into `cell`.
    #[inline(always)]
    pub fn pack(self, rank: usize, offset: usize, cell: ReceiveSpan<'_>) {
        let (buffer, start, len) = self.clip_range(rank, offset, cell.len());
        buffer.read_to_span(start, cell.slice(0..len));
    }

    /// Whether the blocks of `ranks` all have `len` bytes.
    pub fn have_len(self, mut ranks: Range<usize>, len: usize) -> bool {
        match self {
            Self::Strided { len: block_len, .. } => ranks.is_empty() || block_len == len,
            Self::List(_) => ranks.all(|rank| self.get_len(rank) == len),
        }
    }

    /// Calls `copy` with the buffer and offset of each run of adjacent blocks of `ranks`, and with
    /// its range in their concatenation. Each block has `len` bytes.
    #[inline(always)]
    pub fn for_each_run(
        self,
        ranks: Range<usize>,
        len: usize,
        copy: impl Fn(&Buffer, usize, Range<usize>),
    ) {
        let is_dense = matches!(self, Self::Strided { stride, .. } if stride == len);
        let run_count = if is_dense { 1 } else { ranks.len() };
        let run_len = if is_dense { ranks.len() * len } else { len };
        for index in 0..run_count {
            let (buffer, block) = self.locate_block(ranks.start + index);
            copy(buffer, block.start, index * run_len..(index + 1) * run_len);
        }
    }

    /// Stores as much of `cell` as fits into a block at `offset`.
    #[inline(always)]
    pub fn unpack(self, rank: usize, offset: usize, cell: SendSpan<'_>, is_streaming: bool) {
        let (buffer, start, len) = self.clip_range(rank, offset, cell.len());
        buffer.write_span(start, cell.slice(0..len), is_streaming);
    }
}

/// Whether `bytes` on each of `rank_count` ranks would be evicted before they are read, so that
/// non-temporal stores are faster.
#[inline(always)]
pub fn should_stream(bytes: usize, rank_count: usize) -> bool {
    const MIN_STREAMING_BYTES: usize = 1 << 20;
    bytes >= MIN_STREAMING_BYTES
        && ferry_sys::cpu_cache::get_last_level_cache().is_some_and(|cache| {
            bytes.saturating_mul(rank_count.min(cache.core_count)) > cache.bytes
        })
}

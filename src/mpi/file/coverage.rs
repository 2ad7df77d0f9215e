//! The union of the byte ranges that the ranks' batches access in a collective buffer.

use ferry_memory::layout::StridedBlock;
use std::ops::Range;

/// Above this mean distance between blocks, sorting is faster than a bitmap.
const MIN_SPARSE_STRIDE_BYTES: usize = 512;

/// The union of `blocks`, which end before `len`, as ascending extents.
pub fn compute_union(blocks: &[StridedBlock], len: usize) -> Vec<Range<usize>> {
    let block_count: usize = blocks.iter().map(|block| block.count).sum();
    if block_count * MIN_SPARSE_STRIDE_BYTES < len {
        union_by_sorting(blocks)
    } else {
        union_by_bitmap(blocks, len)
    }
}

fn union_by_sorting(blocks: &[StridedBlock]) -> Vec<Range<usize>> {
    let mut extents: Vec<_> = blocks.iter().flat_map(|block| block.runs()).collect();
    extents.sort_by_key(|extent| extent.start);
    extents.dedup_by(|next, previous| {
        let is_mergeable = next.start <= previous.end;
        if is_mergeable {
            previous.end = previous.end.max(next.end);
        }
        is_mergeable
    });
    extents
}

/// The bitmap's granularity is the largest power of two that divides every offset and length.
fn union_by_bitmap(blocks: &[StridedBlock], len: usize) -> Vec<Range<usize>> {
    let bits =
        blocks.iter().fold(len, |bits, block| bits | block.offset | block.len | block.stride);
    let shift = bits.trailing_zeros();
    let mut bitmap = vec![0u8; len >> shift];
    for block in blocks {
        let starts = block.runs().map(|extent| extent.start >> shift);
        match block.len >> shift {
            1 => starts.for_each(|start| bitmap[start] = 1),
            width => starts.for_each(|start| bitmap[start..start + width].fill(1)),
        }
    }
    let min_offset = blocks.iter().map(|block| block.offset).min().unwrap_or(len);
    if !bitmap[min_offset >> shift..].contains(&0) {
        return std::iter::once(min_offset..len).collect();
    }
    let mut end = 0;
    let extents = bitmap.chunk_by(|left, next| left == next).filter_map(|run| {
        let start = end;
        end += run.len() << shift;
        (run[0] == 1).then_some(start..end)
    });
    extents.collect()
}

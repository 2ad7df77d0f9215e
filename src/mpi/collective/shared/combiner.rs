//! Combining operands that are all at hand, in the canonical order.

use super::levels::{iter_ranks, list_operand_order};
use crate::collective::reduction_tree::Leaves;
use crate::comm::Segment;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_memory::{Buffer, Kernel, ReceiveSpan, Scratch, SendSpan};
use std::ops::Range;

/// Operands are combined in tiles of this size, whose partial results stay in the L1 cache.
pub const TILE_BYTES: usize = 4096;
/// Up to this size, operands are copied into one array, which takes one kernel call for each level.
const MAX_FOLDED_BYTES: usize = 512;
/// Up to this size, all operands are fetched before the first is used.
pub const MAX_PREFETCHED_BYTES: usize = 1024;

/// A predefined operation on packed elements.
#[derive(Clone, Copy)]
pub struct Operation {
    pub kernel: Kernel,
    pub element_size: usize,
}

impl Operation {
    /// Slices are multiples of this: whole elements and whole cache lines.
    #[inline(always)]
    pub fn get_unit(self) -> usize {
        let shift = CACHE_LINE_BYTES.ilog2().saturating_sub(self.element_size.trailing_zeros());
        self.element_size << shift
    }
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Span(ReceiveSpan<'a>),
    Scattered(&'a Buffer),
}

impl<'a> Destination<'a> {
    #[inline(always)]
    pub fn from_buffer(buffer: &'a Buffer) -> Self {
        buffer.as_receive_span().map_or(Self::Scattered(buffer), Self::Span)
    }

    #[inline(always)]
    pub fn fill_from(self, result: SendSpan) {
        match self {
            Self::Span(span) => span.fill_from(result),
            Self::Scattered(buffer) => buffer.write_span(0, result, false),
        }
    }

    #[inline(always)]
    fn get_len(self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Scattered(buffer) => buffer.len(),
        }
    }
}

/// One tile for each level of the tree.
#[inline(always)]
fn get_temporaries(segment: &Segment) -> ReceiveSpan<'_> {
    let allocate = || {
        let level_count = segment.processes.len().next_power_of_two().ilog2() as usize + 2;
        Scratch::new(level_count * (TILE_BYTES + CACHE_LINE_BYTES))
    };
    segment.temporaries.get_or_init(allocate).as_aligned_span()
}

#[inline(always)]
pub fn get_temporary(segment: &Segment, level: usize, len: usize) -> ReceiveSpan<'_> {
    let start = level * (TILE_BYTES + CACHE_LINE_BYTES);
    get_temporaries(segment).slice(start..start + len)
}

#[derive(Clone, Copy)]
pub struct Combiner<'a> {
    operation: Operation,
    segment: &'a Segment,
}

impl<'a> Combiner<'a> {
    #[inline(always)]
    pub fn new(segment: &'a Segment, operation: Operation) -> Self {
        Self { operation, segment }
    }

    /// Combines the operands of `ranks`, which are in the order of [`list_operand_order`], and
    /// together fit in the temporaries. Returns the result, which is at their start.
    #[inline(always)]
    pub fn fold<'s>(
        self,
        ranks: &[u16],
        len: usize,
        get_operand: impl Fn(usize) -> SendSpan<'s>,
    ) -> SendSpan<'a> {
        let (array, mut count) = (get_temporaries(self.segment), ranks.len());
        for (index, rank) in iter_ranks(ranks).enumerate() {
            array.slice(index * len..(index + 1) * len).fill_from(get_operand(rank));
        }
        while count > 1 {
            let middle = count.next_power_of_two() / 2;
            let left = array.slice(0..(count - middle) * len);
            left.combine(self.operation.kernel, *left, *array.slice(middle * len..count * len));
            count = middle;
        }
        *array.slice(0..len)
    }

    /// Combines two or more `ranks` into `output`, and may overwrite the temporaries from `level`
    /// on. `output` is written last, so it may be an operand.
    pub fn combine_subtree<'s>(
        self,
        ranks: Range<usize>,
        get_operand: &dyn Fn(usize) -> SendSpan<'s>,
        level: usize,
        output: ReceiveSpan,
    ) where
        'a: 's,
    {
        let middle = Leaves::Ranks.find_split_index(ranks.clone());
        let evaluate = |ranks: Range<usize>, level| {
            if ranks.len() == 1 {
                return get_operand(ranks.start);
            }
            let result = get_temporary(self.segment, level, output.len());
            self.combine_subtree(ranks, get_operand, level, result);
            result.into()
        };
        let left = evaluate(ranks.start..middle, level);
        output.combine(self.operation.kernel, left, evaluate(middle..ranks.end, level + 1));
    }

    /// Combines the operands of all ranks, which are as long as `output` or longer.
    #[inline(always)]
    pub fn combine_all<'s>(
        self,
        get_operand: impl Fn(usize) -> SendSpan<'s> + Copy,
        output: Destination,
    ) where
        'a: 's,
    {
        let (rank_count, len) = (self.segment.processes.len(), output.get_len());
        if len > MAX_FOLDED_BYTES || len * rank_count > get_temporaries(self.segment).len() {
            return self.combine_tiles(&{ get_operand }, output);
        }
        if len > CACHE_LINE_BYTES {
            (0..rank_count).for_each(|rank| get_operand(rank).slice(0..len).prefetch());
        }
        let list_ranks = || list_operand_order(0..rank_count, rank_count);
        let result =
            self.fold(self.segment.operand_order.get_or_init(list_ranks), len, get_operand);
        output.fill_from(result);
    }

    fn combine_tiles<'s>(self, get_operand: &dyn Fn(usize) -> SendSpan<'s>, output: Destination)
    where
        'a: 's,
    {
        let (rank_count, len, unit) =
            (self.segment.processes.len(), output.get_len(), self.operation.get_unit());
        let prefetched = 0..len.min(MAX_PREFETCHED_BYTES);
        (0..rank_count).for_each(|rank| get_operand(rank).slice(prefetched.clone()).prefetch());
        let tile_bytes = TILE_BYTES / unit * unit;
        for offset in (0..len).step_by(tile_bytes) {
            let tile = offset..len.min(offset + tile_bytes);
            let result = match output {
                Destination::Span(span) => span.slice(tile.clone()),
                Destination::Scattered(_) => get_temporary(self.segment, 0, tile.len()),
            };
            self.combine_subtree(
                0..rank_count,
                &|rank| get_operand(rank).slice(tile.clone()),
                0,
                result,
            );
            if let Destination::Scattered(buffer) = output {
                buffer.write_span(offset, result.into(), false);
            }
        }
    }
}

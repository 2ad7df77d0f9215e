//! How a rank divides its blocks among the steps and cells of an exchange.

use super::{Exchange, Outgoing, Pattern};
use crate::collective::context::CollectiveContext;
use crate::collective::shared::Blocks;
use crate::collective::shared::MAX_TWO_RANK_BYTES;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_memory::{ReceiveSpan, SendSpan};
use ferry_transport::segment::{MAX_STAGED_BYTES, Publication};
use std::ops::Range;

/// A broadcast is pipelined in about this many steps, each within `PIPELINE_CELL_BYTES`.
const PIPELINE_STEP_COUNT: usize = 4;
const PIPELINE_CELL_BYTES: Range<usize> = 8 * 1024..32 * 1024;
/// A block with a single reader gains nothing from staging, once messages would be pipelined.
const MAX_UNPIPELINED_BYTES: usize = 32 * 1024;
/// A table entry has a block's length above its cell's offset.
pub const ENTRY_BYTES: usize = 8;
const OFFSET_BITS: u32 = 19;
const FORMAT_BITS: u32 = 3;
/// Up to this total, blocks within [`get_max_short_len`] take one step in every pattern.
pub const MAX_SHORT_TOTAL_BYTES: usize = MAX_STAGED_BYTES / 2;

/// How a payload is divided. It is in the low bits of the published value.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// One cell for all ranks. The value is the block's length. In a leader's payload, the blocks of
    /// the rest of its subtree may follow its own.
    Shared,
    /// Equal cells in rank order. The value is each block's length.
    Uniform,
    /// A table, followed by cells. The value is the step count.
    Table,
    Messages,
    /// As `Uniform`, in the first step of an all-to-all on two levels.
    Relayed,
}

/// One rank's publications in an exchange.
#[derive(Clone, Copy)]
pub struct Plan {
    pub format: Format,
    pub value: usize,
    pub staged_bytes: usize,
}

/// The part of a publication that is for one rank.
pub struct Cell<'a> {
    pub bytes: SendSpan<'a>,
    pub block_len: usize,
}

#[inline(always)]
pub fn get_table_cell_len(block_len: usize, step_count: usize) -> usize {
    match step_count {
        1 => block_len,
        _ => block_len.div_ceil(step_count).next_multiple_of(CACHE_LINE_BYTES),
    }
}

/// Long cells start on a cache line, so that no line has two readers.
#[inline(always)]
fn align_cell(offset: usize, cell_len: usize) -> usize {
    if cell_len < 4 * CACHE_LINE_BYTES { offset } else { offset.next_multiple_of(CACHE_LINE_BYTES) }
}

impl Plan {
    const MESSAGES: Self = Self { format: Format::Messages, value: 0, staged_bytes: 0 };

    #[inline(always)]
    pub fn from_publication(Publication { value, payload }: Publication) -> Self {
        use Format::*;
        let formats = [Shared, Uniform, Table, Messages, Relayed, Relayed, Relayed, Relayed];
        Self {
            format: formats[value as usize % formats.len()],
            value: value as usize >> FORMAT_BITS,
            staged_bytes: payload.len(),
        }
    }

    #[inline(always)]
    pub fn encode_value(self) -> u64 {
        (self.value as u64) << FORMAT_BITS | self.format as u64
    }

    /// The length of a cell in the formats that have equal cells.
    #[inline(always)]
    pub fn get_cell_len(self, rank_count: usize) -> usize {
        match self.format {
            Format::Uniform if self.value * rank_count == self.staged_bytes => self.value,
            Format::Uniform => self.staged_bytes / rank_count,
            _ => self.staged_bytes,
        }
    }

    #[inline(always)]
    pub fn count_steps(self, rank_count: usize) -> usize {
        let cell_len = self.get_cell_len(rank_count);
        match self.format {
            Format::Table => self.value,
            _ if self.value <= cell_len => 1,
            _ => self.value.div_ceil(cell_len),
        }
    }

    #[inline(always)]
    pub fn find_cell<'a>(self, payload: SendSpan<'a>, rank: usize, rank_count: usize) -> Cell<'a> {
        let (offset, len, block_len) = match self.format {
            Format::Table => {
                let entry = u64::from_ne_bytes(payload.read_array(rank * ENTRY_BYTES)) as usize;
                let (block_len, offset) = (entry >> OFFSET_BITS, entry & ((1 << OFFSET_BITS) - 1));
                (offset, get_table_cell_len(block_len, self.value), block_len)
            }
            Format::Uniform => {
                let len = self.get_cell_len(rank_count);
                (rank * len, len, self.value)
            }
            _ => (0, self.staged_bytes, self.value),
        };
        Cell { bytes: payload.slice(offset..offset + len), block_len }
    }
}

impl Exchange<'_> {
    /// `None` if this rank publishes nothing.
    #[inline(always)]
    pub(super) fn create_plan(&self, rank: usize, rank_count: usize) -> Option<Plan> {
        let (format, value, total_bytes, max_block_len) = match self.outgoing {
            _ if self.destinations.is_empty() => return None,
            Outgoing::Nothing => return None,
            Outgoing::Shared(blocks) => {
                let len = blocks.get_len(rank);
                (Format::Shared, len, len, len)
            }
            Outgoing::Uniform(blocks) => {
                let len = blocks.get_len(rank);
                (Format::Uniform, len, len * rank_count, len)
            }
            Outgoing::Varying(blocks) => return Some(self.plan_table(blocks, rank, rank_count)),
        };
        let plan = Plan { format, value, staged_bytes: total_bytes };
        if max_block_len <= get_max_short_len(rank_count) && total_bytes <= MAX_SHORT_TOTAL_BYTES {
            return Some(plan);
        }
        Some(self.plan_long_blocks(plan, rank_count))
    }

    /// Between two ranks, messages pass blocks back and forth, which saves cache misses.
    fn prefers_messages(
        &self,
        rank_count: usize,
        max_block_len: usize,
        total_bytes: usize,
    ) -> bool {
        match self.pattern {
            _ if self.is_in_place_alltoall() => false,
            _ if rank_count == 2 => max_block_len > MAX_TWO_RANK_BYTES,
            Pattern::Rooted | Pattern::UniformGather { .. } => {
                max_block_len > MAX_UNPIPELINED_BYTES || total_bytes > MAX_STAGED_BYTES
            }
            _ => false,
        }
    }

    #[inline(never)]
    fn plan_long_blocks(&self, plan: Plan, rank_count: usize) -> Plan {
        if self.prefers_messages(rank_count, plan.value, plan.staged_bytes) {
            return Plan::MESSAGES;
        }
        let max_bytes = match self.pattern {
            Pattern::Broadcast => (plan.value / PIPELINE_STEP_COUNT)
                .next_multiple_of(CACHE_LINE_BYTES)
                .clamp(PIPELINE_CELL_BYTES.start, PIPELINE_CELL_BYTES.end),
            Pattern::Rooted | Pattern::UniformGather { .. } => MAX_STAGED_BYTES,
            Pattern::Allgather => MAX_STAGED_BYTES / 2,
            Pattern::Alltoall => {
                MAX_STAGED_BYTES / rank_count / CACHE_LINE_BYTES * CACHE_LINE_BYTES * rank_count
            }
        };
        Plan { staged_bytes: plan.staged_bytes.min(max_bytes), ..plan }
    }

    /// Every block is spread evenly over the steps.
    #[inline(never)]
    fn plan_table(&self, blocks: Blocks, rank: usize, rank_count: usize) -> Plan {
        let lengths = (0..rank_count).filter(|&it| it != rank).map(|it| blocks.get_len(it));
        let (total_bytes, max_block_len) =
            lengths.clone().fold((0, 0), |(sum, max), len| (sum + len, len.max(max)));
        let capacity = MAX_STAGED_BYTES - rank_count * (ENTRY_BYTES + 2 * CACHE_LINE_BYTES);
        let step_count = total_bytes.div_ceil(capacity).max(self.min_step_count);
        if self.prefers_messages(rank_count, max_block_len, step_count * MAX_STAGED_BYTES) {
            return Plan::MESSAGES;
        }
        let cells = lengths.map(|len| get_table_cell_len(len, step_count));
        let staged_bytes =
            cells.fold(rank_count * ENTRY_BYTES, |end, len| align_cell(end, len) + len);
        Plan { format: Format::Table, value: step_count, staged_bytes }
    }

    #[inline(always)]
    pub(super) fn fill_outbox(
        &self,
        context: &CollectiveContext,
        plan: Plan,
        step: usize,
        outbox: ReceiveSpan,
    ) {
        let (blocks, cell_len) = (self.outgoing.get_blocks(), plan.get_cell_len(context.size));
        match plan.format {
            Format::Shared => blocks.pack(context.rank, step * cell_len, outbox),
            Format::Uniform => context.other_ranks().for_each(|rank| {
                blocks.pack(
                    rank,
                    step * cell_len,
                    outbox.slice(rank * cell_len..(rank + 1) * cell_len),
                )
            }),
            Format::Table => fill_table(context, blocks, plan.value, step, outbox),
            Format::Messages | Format::Relayed => {}
        }
    }
}

/// The value that a rank publishes with whole blocks of `len` bytes: one for all ranks, or one each.
#[inline(always)]
pub fn describe_blocks(len: usize, has_block_per_rank: bool) -> u64 {
    let format = if has_block_per_rank { Format::Uniform } else { Format::Shared };
    Plan { format, value: len, staged_bytes: 0 }.encode_value()
}

#[inline(always)]
pub const fn get_max_short_len(rank_count: usize) -> usize {
    if rank_count == 2 { MAX_TWO_RANK_BYTES } else { PIPELINE_CELL_BYTES.start }
}

#[inline(never)]
fn fill_table(
    context: &CollectiveContext,
    blocks: Blocks,
    step_count: usize,
    step: usize,
    outbox: ReceiveSpan,
) {
    let mut end = context.size * ENTRY_BYTES;
    for rank in (0..context.size).filter(|&rank| rank != context.rank) {
        let block_len = blocks.get_len(rank);
        let cell_len = get_table_cell_len(block_len, step_count);
        let offset = align_cell(end, cell_len);
        end = offset + cell_len;
        let entry = (block_len as u64) << OFFSET_BITS | offset as u64;
        outbox.slice(rank * ENTRY_BYTES..(rank + 1) * ENTRY_BYTES).fill(&entry.to_ne_bytes());
        blocks.pack(rank, step * cell_len, outbox.slice(offset..end));
    }
}

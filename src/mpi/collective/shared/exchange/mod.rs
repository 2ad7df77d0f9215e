//! Broadcast, gather, scatter, allgather and all-to-all, which differ only in who publishes what,
//! and who reads it.
//!
//! Data that exceeds one step takes several if all ranks read all publishers, and so know the step
//! count. Otherwise the publisher announces that it sends messages. It also sends those, with no
//! announcement, if a stalled rank has left it no memory for one.

mod plan;
mod two_levels;

pub use plan::{MAX_SHORT_TOTAL_BYTES, describe_blocks, get_max_short_len};

use super::blocks::{Blocks, should_stream};
use super::combiner::MAX_PREFETCHED_BYTES;
use super::step::Steps;
use crate::collective::context::CollectiveContext;
use crate::collective::gather::Direction;
use crate::collective::match_key::{Kind, Signature};
use crate::comm::Levels;
use ferry_memory::{Buffer, ReceiveSpan};
use plan::{Cell, ENTRY_BYTES, Format, Plan, get_table_cell_len};
use std::ops::Range;
use two_levels::Attempt;

/// The data that this rank contributes.
#[derive(Clone, Copy)]
pub enum Outgoing<'a> {
    Nothing,
    /// The block of this rank itself, for every destination.
    Shared(Blocks<'a>),
    /// One block for each rank, all of one length.
    Uniform(Blocks<'a>),
    Varying(Blocks<'a>),
}

#[derive(Clone)]
pub struct Exchange<'a> {
    pub outgoing: Outgoing<'a>,
    pub destinations: Range<usize>,
    pub incoming: Blocks<'a>,
    pub sources: Range<usize>,
    /// Whether `outgoing` has a block for this rank that is not yet in `incoming`.
    pub has_local_copy: bool,
    pub pattern: Pattern,
    /// For `Outgoing::Varying`.
    pub min_step_count: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    Broadcast,
    /// Scatter, or a gather of blocks that may differ in length.
    Rooted,
    UniformGather {
        root: usize,
    },
    Allgather,
    Alltoall,
}

impl<'a> Exchange<'a> {
    /// Gather if `root_direction` is `Receive`, or else scatter. `blocks` is used only on the root,
    /// where `local_block` is `None` if it is in place.
    #[inline(always)]
    pub fn rooted(
        context: &CollectiveContext,
        (root, root_direction): (usize, Direction),
        local_block: Option<&'a Buffer>,
        (blocks, is_uniform): (Blocks<'a>, bool),
    ) -> Self {
        let (is_root, all, only_root) = (context.rank == root, 0..context.size, root..root + 1);
        let local = local_block.map_or(blocks, Blocks::repeat);
        let (outgoing, destinations, incoming, sources) = match (root_direction, is_root) {
            (Direction::Receive, true) => (Outgoing::Shared(local), 0..0, blocks, all),
            (Direction::Receive, false) => (Outgoing::Shared(local), only_root, local, 0..0),
            (Direction::Send, true) => {
                (Outgoing::from_blocks(blocks, is_uniform), all, local, 0..0)
            }
            (Direction::Send, false) => (Outgoing::Nothing, 0..0, local, only_root),
        };
        let has_local_copy = is_root && local_block.is_some();
        let pattern = match root_direction {
            Direction::Receive if is_uniform => Pattern::UniformGather { root },
            _ => Pattern::Rooted,
        };
        Self {
            outgoing,
            destinations,
            incoming,
            sources,
            has_local_copy,
            pattern,
            min_step_count: 1,
        }
    }

    /// If `local_block` is `None`, it is already in `blocks`.
    #[inline(always)]
    pub fn allgather(
        rank_count: usize,
        local_block: Option<&'a Buffer>,
        blocks: Blocks<'a>,
    ) -> Self {
        Self {
            outgoing: Outgoing::Shared(local_block.map_or(blocks, Blocks::repeat)),
            destinations: 0..rank_count,
            incoming: blocks,
            sources: 0..rank_count,
            has_local_copy: local_block.is_some(),
            pattern: Pattern::Allgather,
            min_step_count: 1,
        }
    }

    #[inline(always)]
    pub fn alltoall(
        rank_count: usize,
        outgoing: Outgoing<'a>,
        incoming: Blocks<'a>,
        is_in_place: bool,
    ) -> Self {
        Self {
            outgoing,
            destinations: 0..rank_count,
            incoming,
            sources: 0..rank_count,
            has_local_copy: !is_in_place,
            pattern: Pattern::Alltoall,
            min_step_count: 1,
        }
    }

    /// Each step then overwrites the part of each block that it has just published.
    #[inline(always)]
    fn is_in_place_alltoall(&self) -> bool {
        self.pattern == Pattern::Alltoall && !self.has_local_copy
    }

    #[inline(never)]
    fn send_messages(&self, context: &CollectiveContext) {
        for rank in self.destinations.clone().filter(|&rank| rank != context.rank) {
            let index = if let Outgoing::Shared(_) = self.outgoing { context.rank } else { rank };
            let block = self.outgoing.get_blocks().get_block(index);
            context.post_transfer(Direction::Send, context.local_process(rank), &block);
        }
    }

    /// Copies the part of this rank's own block that step `step` of `step_count` is to copy.
    #[inline(always)]
    fn copy_local_fragment(
        &self,
        context: &CollectiveContext,
        step: usize,
        step_count: usize,
        is_streaming: bool,
    ) {
        let (rank, blocks) = (context.rank, self.outgoing.get_blocks());
        let len = get_table_cell_len(blocks.get_len(rank), step_count);
        let fragment = blocks.get_fragment(rank, step * len, len);
        match fragment.as_span() {
            Some(span) => self.incoming.unpack(rank, step * len, span, is_streaming),
            None => {
                let destination = self.incoming.get_fragment(rank, step * len, fragment.len());
                destination.fill_from(&fragment.slice(0..destination.len()))
            }
        }
    }

    /// Whether this rank waits for `source`. As in other MPIs, it does not for an empty block,
    /// unless that rank's step count matters.
    #[inline(always)]
    fn is_source(&self, source: usize) -> bool {
        matches!(self.pattern, Pattern::Broadcast | Pattern::Alltoall)
            || self.incoming.get_len(source) > 0
    }

    pub async fn run(&self, context: &CollectiveContext<'_>) {
        let steps = Steps::acquire(context).await;
        if self.is_in_place_alltoall() && matches!(self.outgoing, Outgoing::Varying(_)) {
            return Box::pin(self.run_with_common_step_count(context, steps)).await;
        }
        let mut has_begun = false;
        if Levels::are_preferred(context.mpi, context.size) {
            match self.try_two_levels(context, &steps).await {
                Attempt::Complete => return,
                Attempt::Begun => has_begun = true,
                Attempt::NotBegun => {}
            }
        }
        self.run_steps(context, steps, has_begun).await
    }

    /// With fewer steps than this rank, a source would overwrite bytes that are not yet published.
    async fn run_with_common_step_count(&self, context: &CollectiveContext<'_>, steps: Steps<'_>) {
        let plan = self.create_plan(context.rank, context.size).expect("every rank publishes");
        steps.reserve_outbox(0).await;
        // A rank that does not pass `MPI_IN_PLACE` must not take this step for a table.
        let signature = Signature::from(Kind::InPlaceAlltoallv);
        steps.channel.publish(signature.to_bits(), plan.value as u64, 0);
        steps.wait_for(0..context.size).await;
        let step_counts = (0..context.size).map(|it| steps.channel.get_publication(it).value);
        let min_step_count = step_counts.fold(1, u64::max) as usize;
        steps.channel.release();
        Self { min_step_count, ..self.clone() }.run_steps(context, steps, false).await
    }

    /// `None` if this rank is to send messages, because another has stalled.
    #[inline(always)]
    async fn reserve_single_outbox<'s>(steps: &Steps<'s>, len: usize) -> Option<ReceiveSpan<'s>> {
        match steps.call.signature.is_rooted_transfer() {
            true => steps.reserve_outbox_unless_stalled(len).await,
            false => Some(steps.reserve_outbox(len).await),
        }
    }

    /// `has_begun` is true if this rank has published its part of the first step already.
    pub async fn run_steps(
        &self,
        context: &CollectiveContext<'_>,
        steps: Steps<'_>,
        mut has_begun: bool,
    ) {
        let (rank, size) = (context.rank, context.size);
        let plan = self.create_plan(rank, size);
        let own_step_count = plan.map_or(1, |plan| plan.count_steps(size));
        let is_dense = match self.incoming {
            Blocks::Strided { .. } => self.is_source(0),
            Blocks::List(_) => self.sources.clone().all(|source| self.is_source(source)),
        };
        let (mut step, mut step_count, mut is_streaming) = (0, own_step_count, None);
        while step < step_count {
            let mut has_skipped = false;
            if !has_begun || step > 0 {
                let outbox = match plan {
                    Some(plan) if own_step_count == 1 => {
                        Self::reserve_single_outbox(&steps, plan.staged_bytes).await
                    }
                    Some(plan) => Some(steps.reserve_outbox(plan.staged_bytes).await),
                    None => None,
                };
                has_skipped = plan.is_some() && outbox.is_none();
                self.begin_step(context, &steps, step, plan.zip(outbox));
                if has_skipped || plan.is_some_and(|plan| plan.format == Format::Messages) {
                    self.send_messages(context);
                }
            }
            let mut select_streaming = |step_count| {
                step_count > 1 && *is_streaming.get_or_insert_with(|| self.should_stream(size))
            };
            let has_messages = context.has_pending() || plan.is_none();
            if self.has_local_copy && step < own_step_count && !has_messages {
                self.copy_local_fragment(
                    context,
                    step,
                    own_step_count,
                    select_streaming(own_step_count),
                );
            }
            if is_dense {
                steps.wait_for(self.sources.clone()).await;
                if !self.sources.is_empty() {
                    steps.channel.record_arrivals(self.sources.len());
                }
            } else {
                steps.wait_for(self.sources.clone().filter(|&it| self.is_source(it))).await;
            }
            if step == 0 && self.has_source_on_two_levels(&steps) {
                steps.channel.release();
                Box::pin(steps.publish_relay_failure()).await;
                has_begun = false;
                continue;
            }
            if self.prefetch_cells(&steps, is_dense, self.sources.len() > 2) {
                self.prefetch_cells(&steps, is_dense, false);
            }
            let Range { start, end } = self.sources;
            // Rotated, so that the ranks do not all read from the same cache at once.
            let first = if (start..end).contains(&rank) { rank } else { start };
            for source in (start..end)
                .map(|it| it - start + first)
                .map(|it| if it < end { it } else { it + start - end })
            {
                if source == rank || !is_dense && !self.is_source(source) {
                    continue;
                }
                let publication = steps.channel.get_publication(source);
                let source_plan = Plan::from_publication(publication);
                let has_header = steps.channel.has_header(source);
                if !has_header || source_plan.format == Format::Messages {
                    steps.segment.expects_messages.set(!has_header);
                    self.receive_message(context, source);
                    continue;
                }
                let Cell { bytes, block_len } =
                    source_plan.find_cell(publication.payload, rank, size);
                let offset = step * bytes.len();
                if step == 0 {
                    context.check_length(
                        context.local_process(source),
                        block_len,
                        self.incoming.get_len(source),
                    );
                    step_count = step_count.max(source_plan.count_steps(size));
                }
                let bytes = bytes.slice(0..bytes.len().min(block_len.saturating_sub(offset)));
                self.incoming.unpack(source, offset, bytes, select_streaming(step_count));
            }
            steps.channel.release();
            if has_skipped {
                steps.channel.wake_waiters();
            }
            if self.has_local_copy && has_messages {
                self.copy_local_fragment(context, 0, 1, false);
            }
            step += 1;
        }
        drop(steps);
        if self.has_local_copy {
            let len = self.outgoing.get_blocks().get_len(rank);
            context.check_length(context.local_process(rank), len, self.incoming.get_len(rank));
        }
        if context.has_pending() {
            context.flush().await;
        }
    }

    #[inline(always)]
    fn begin_step(
        &self,
        context: &CollectiveContext,
        steps: &Steps,
        step: usize,
        publication: Option<(Plan, ReceiveSpan)>,
    ) {
        let Some((plan, outbox)) = publication else { return steps.begin_step() };
        self.fill_outbox(context, plan, step, outbox);
        steps.publish(plan.encode_value(), plan.staged_bytes);
    }

    #[inline(never)]
    fn receive_message(&self, context: &CollectiveContext, source: usize) {
        let block = self.incoming.get_block(source);
        if context.size == 2 && !block.is_empty() {
            context.receive_or_post(context.local_process(source), block.into());
        } else {
            context.post_transfer(Direction::Receive, context.local_process(source), &block);
        }
    }

    #[inline(never)]
    fn should_stream(&self, rank_count: usize) -> bool {
        let bytes: usize = self.sources.clone().map(|source| self.incoming.get_len(source)).sum();
        // An all-to-all reads as much again.
        should_stream(if self.pattern == Pattern::Alltoall { 2 * bytes } else { bytes }, rank_count)
    }

    /// Overlaps the cache misses for all sources' cells. With `stops_at_tables`, it fetches only the
    /// entry of a source that has a table, and returns whether there was one.
    #[inline(always)]
    fn prefetch_cells(&self, steps: &Steps, is_dense: bool, stops_at_tables: bool) -> bool {
        let (rank, size, mut has_stopped) = (steps.get_rank(), steps.get_rank_count(), false);
        for source in
            self.sources.clone().filter(|&it| it != rank && (is_dense || self.is_source(it)))
        {
            if !steps.channel.has_header(source) {
                continue;
            }
            let publication = steps.channel.get_publication(source);
            let (plan, payload) = (Plan::from_publication(publication), publication.payload);
            let bytes = match plan.format {
                // One cell follows the table, so its address does not depend on the entry.
                Format::Table if size == 2 => payload,
                Format::Table if stops_at_tables => {
                    has_stopped = true;
                    payload.slice(rank * ENTRY_BYTES..(rank + 1) * ENTRY_BYTES)
                }
                _ => plan.find_cell(payload, rank, size).bytes,
            };
            bytes.slice(0..bytes.len().min(MAX_PREFETCHED_BYTES)).prefetch();
        }
        has_stopped
    }
}

impl<'a> Outgoing<'a> {
    #[inline(always)]
    pub fn from_blocks(blocks: Blocks<'a>, is_uniform: bool) -> Self {
        if is_uniform { Self::Uniform(blocks) } else { Self::Varying(blocks) }
    }

    #[inline(always)]
    fn get_blocks(self) -> Blocks<'a> {
        match self {
            Self::Nothing => Blocks::List(&[]),
            Self::Shared(blocks) | Self::Uniform(blocks) | Self::Varying(blocks) => blocks,
        }
    }
}

#[inline(always)]
pub fn bcast<'a>(context: &CollectiveContext, buffer: &'a Buffer, root: usize) -> Exchange<'a> {
    let (blocks, is_root) = (Blocks::repeat(buffer), context.rank == root);
    Exchange {
        outgoing: if is_root { Outgoing::Shared(blocks) } else { Outgoing::Nothing },
        destinations: 0..context.size,
        incoming: blocks,
        sources: if is_root { 0..0 } else { root..root + 1 },
        has_local_copy: false,
        pattern: Pattern::Broadcast,
        min_step_count: 1,
    }
}

//! Gather, allgather and all-to-all of short, equal blocks in a large group.
//!
//! If the ranks' lengths differ, all of them fall back to one level, which reports the error.

use super::plan::{Format, Plan, describe_blocks};
use super::{Exchange, Outgoing, Pattern};
use crate::collective::context::CollectiveContext;
use crate::collective::shared::levels::Forwarding;
use crate::collective::shared::step::Steps;
use crate::comm::Levels;
use ferry_memory::SendSpan;
use std::ops::Range;

/// What remains for the algorithm on one level.
pub enum Attempt {
    Complete,
    /// This rank has published its part of the first step.
    Begun,
    NotBegun,
}

impl Exchange<'_> {
    pub(super) async fn try_two_levels(
        &self,
        context: &CollectiveContext<'_>,
        steps: &Steps<'_>,
    ) -> Attempt {
        let (forwarding, root) = match (self.pattern, self.outgoing) {
            (Pattern::UniformGather { root }, _) => (Forwarding::Concatenate, Some(root)),
            (Pattern::Allgather, _) => (Forwarding::Concatenate, None),
            (Pattern::Alltoall, Outgoing::Uniform(_)) => (Forwarding::Transpose, None),
            _ => return Attempt::NotBegun,
        };
        let len = self.outgoing.get_blocks().get_len(context.rank);
        let levels = Levels::get_or_compute(steps.segment);
        if !levels.save_hops(forwarding, len) || !self.incoming.have_len(self.sources.clone(), len)
        {
            return Attempt::NotBegun;
        }
        match forwarding {
            Forwarding::Transpose => self.transpose_blocks(steps, levels, len).await,
            _ if root == Some(context.rank) => {
                self.gather_on_root(context, steps, levels, len).await
            }
            _ => self.concatenate_blocks(steps, levels, len, root).await,
        }
    }

    /// Stores the adjacent blocks of `ranks`.
    fn unpack_blocks(&self, ranks: Range<usize>, len: usize, bytes: SendSpan) {
        self.incoming.for_each_run(ranks, len, |buffer, offset, range| {
            buffer.write_span(offset, bytes.slice(range), false)
        });
    }

    /// A single step, in which each rank publishes its block as on one level. A leader appends those
    /// of its subtree if they come while it spins, so it never blocks for a late member, and the
    /// readers then need not wait for it once that member arrives.
    async fn concatenate_blocks(
        &self,
        steps: &Steps<'_>,
        levels: &Levels,
        len: usize,
        root: Option<usize>,
    ) -> Attempt {
        let (rank, members) = (steps.get_rank(), levels.get_own_subtree());
        let is_relay = rank == members.start && root.is_none_or(|root| !members.contains(&root));
        let total_len = if is_relay { members.len() * len } else { len };
        let Some(total_outbox) = Self::reserve_single_outbox(steps, total_len).await else {
            return Attempt::NotBegun;
        };
        let (own_outbox, value) = (steps.channel.get_outbox(len), describe_blocks(len, false));
        steps.begin_step();
        let payloads = is_relay.then(|| steps.get_current().spin_for(members.clone(), value, len));
        let outbox = payloads.flatten().map_or(own_outbox, |payloads| {
            for (index, member) in members.enumerate().skip(1) {
                let cell = total_outbox.slice(index * len..(index + 1) * len);
                cell.fill_from(payloads.get_payload(member));
            }
            total_outbox
        });
        self.outgoing.get_blocks().pack(rank, 0, outbox.slice(0..len));
        steps.channel.publish_current_step(value, outbox.len());
        if root.is_none() && !self.read_from_leaders(steps, levels.subtrees.iter(), len).await {
            return Attempt::Begun;
        }
        steps.channel.release();
        Attempt::Complete
    }

    /// The root reads its own subtree while the other leaders read theirs.
    async fn gather_on_root(
        &self,
        context: &CollectiveContext<'_>,
        steps: &Steps<'_>,
        levels: &Levels,
        len: usize,
    ) -> Attempt {
        let members = levels.get_own_subtree();
        let others = levels.subtrees.iter().filter(|ranks| ranks.start != members.start);
        steps.begin_step();
        let value = describe_blocks(len, false);
        let Some(payloads) = steps.get_current().spin_for(members.clone(), value, len) else {
            return Attempt::Begun;
        };
        for member in members.clone().filter(|&member| member != context.rank) {
            self.incoming.unpack(member, 0, payloads.get_payload(member), false);
        }
        if !self.read_from_leaders(steps, others, len).await {
            return Attempt::Begun;
        }
        steps.channel.release();
        if self.has_local_copy {
            self.copy_local_fragment(context, 0, 1, false);
        }
        Attempt::Complete
    }

    /// Stores the blocks of `subtrees`, if each of their leaders has published all its blocks. All
    /// other ranks must be known to have published.
    async fn read_from_leaders<'l>(
        &self,
        steps: &Steps<'_>,
        subtrees: impl Iterator<Item = &'l Range<usize>> + Clone,
        len: usize,
    ) -> bool {
        steps.wait_for(subtrees.clone().map(|ranks| ranks.start)).await;
        let get_cell = |ranks: &Range<usize>| {
            steps.find_payload(ranks.start, describe_blocks(len, false), ranks.len() * len)
        };
        let is_complete = self.read_cells(subtrees.map(|ranks| (ranks, get_cell(ranks))), len);
        if is_complete {
            steps.channel.record_arrivals(steps.get_rank_count());
        }
        is_complete
    }

    /// Stores each cell as the blocks of its ranks. It stores nothing unless all cells are present.
    fn read_cells<'c>(
        &self,
        cells: impl Iterator<Item = (&'c Range<usize>, Option<SendSpan<'c>>)> + Clone,
        len: usize,
    ) -> bool {
        let is_complete = cells.clone().all(|(_, cell)| cell.map(SendSpan::prefetch).is_some());
        for (ranks, cell) in cells.take_while(|_| is_complete) {
            cell.inspect(|&cell| self.unpack_blocks(ranks.clone(), len, cell));
        }
        is_complete
    }

    /// Two steps. Each rank forwards its subtree's blocks for some destinations, by destination. A
    /// rank with another length makes every relay of its subtree fail, so all ranks see that.
    async fn transpose_blocks(&self, steps: &Steps<'_>, levels: &Levels, len: usize) -> Attempt {
        let (members, destinations) = (levels.get_own_subtree(), levels.own_destinations.clone());
        let (total_len, cell_len) = (steps.get_rank_count() * len, members.len() * len);
        let value = Plan { format: Format::Relayed, value: len, staged_bytes: 0 }.encode_value();
        let outbox = steps.reserve_outbox(total_len).await;
        self.outgoing.get_blocks().for_each_run(
            self.sources.clone(),
            len,
            |buffer, offset, range| buffer.read_to_span(offset, outbox.slice(range)),
        );
        steps.publish(value, total_len);

        let (row_start, relayed_len) = (destinations.start * len, destinations.len() * cell_len);
        steps
            .relay_payloads(members.clone(), (value, total_len), relayed_len, |payloads, outbox| {
                let Some(payloads) = payloads else { return };
                let get_row =
                    |it| payloads.get_payload(it).slice(row_start..destinations.end * len);
                members.clone().for_each(|member| get_row(member).prefetch());
                for (column, row) in members.clone().map(get_row).enumerate() {
                    for index in 0..destinations.len() {
                        let start = index * cell_len + column * len;
                        let block = row.slice(index * len..(index + 1) * len);
                        outbox.slice(start..start + len).fill_from(block);
                    }
                }
            })
            .await;

        steps.wait_for(levels.relays.iter().map(|relay| relay.rank)).await;
        let cells = levels.subtrees.iter().zip(&levels.relays).map(|(ranks, relay)| {
            let cell_len = ranks.len() * len;
            let start = (steps.get_rank() - relay.destinations.start) * cell_len;
            let payload =
                steps.find_payload(relay.rank, value, relay.destinations.len() * cell_len);
            (ranks, payload.map(|payload| payload.slice(start..start + cell_len)))
        });
        let is_complete = self.read_cells(cells, len);
        steps.channel.release();
        if !is_complete {
            return Attempt::NotBegun;
        }
        steps.channel.record_relayed_arrivals();
        Attempt::Complete
    }

    /// For a rank on one level that has waited for all sources.
    #[inline(always)]
    pub(super) fn has_source_on_two_levels(&self, steps: &Steps) -> bool {
        let get_plan = |source| Plan::from_publication(steps.channel.get_publication(source));
        Levels::are_preferred(steps.mpi, self.sources.len())
            && self.pattern == Pattern::Alltoall
            && self.sources.clone().any(|source| get_plan(source).format == Format::Relayed)
    }
}

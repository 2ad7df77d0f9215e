//! Short reductions in a large group: relays combine their subtrees' operands, and then each
//! receiver the results of one relay in each subtree.

use super::{PackedReduction, find_mismatch};
use crate::collective::shared::levels::Forwarding;
use crate::collective::shared::step::Steps;
use crate::comm::{Levels, Relay};
use ferry_memory::{Buffer, ReceiveSpan};
use ferry_transport::segment::Expectation;
use std::iter::once;
use std::ops::Range;

/// The operands of a relay in a reduce-scatter must fit in the segment's temporaries.
const MAX_SCATTERED_BYTES: usize = 16 * 1024;

/// Whether a reduce-scatter with blocks of up to `max_len` bytes has two levels.
#[inline(always)]
pub fn can_scatter(steps: &Steps, max_len: usize) -> bool {
    Levels::are_preferred(steps.mpi, steps.get_rank_count())
        && max_len * steps.get_rank_count() <= MAX_SCATTERED_BYTES
        && Levels::get_or_compute(steps.segment).save_hops(Forwarding::Combine, max_len)
}

impl<'a> PackedReduction<'a> {
    /// Ends the first step, and begins the second. If there is a `slice` of the input, this rank
    /// publishes what `combine` makes of its subtree's payloads for it.
    pub(super) async fn relay_subtotal(
        self,
        steps: &Steps<'a>,
        slice: Option<Range<usize>>,
        combine: impl FnOnce(Expectation<'a>, Range<usize>, ReceiveSpan),
    ) {
        let Some(slice) = slice else {
            steps.channel.release();
            return steps.begin_step();
        };
        let members = Levels::get_or_compute(steps.segment).get_own_subtree();
        let (len, slice_len) = (self.input.len(), slice.len());
        let fill = |payloads, outbox| match payloads {
            Some(payloads) => combine(payloads, slice, outbox),
            None => _ = self.check_lengths(steps, members.clone(), len),
        };
        steps.relay_payloads(members.clone(), (len as u64, len), slice_len, fill).await
    }

    /// Reduce or allreduce.
    pub(super) async fn reduce_through_leaders(self, steps: &Steps<'a>, output: Option<&Buffer>) {
        let (levels, all) = (Levels::get_or_compute(steps.segment), 0..self.input.len());
        let is_leader = levels.get_own_subtree().start == steps.get_rank();
        let get_source = |index: usize| (levels.subtrees[index].start, all.clone());
        let output = output.map(|output| (output, all.clone()));
        self.reduce_on_two_levels(steps, is_leader.then(|| all.clone()), &get_source, output).await
    }

    /// Reduce-scatter.
    pub(super) async fn reduce_through_relays(
        self,
        steps: &Steps<'a>,
        get_block: &dyn Fn(usize) -> Range<usize>,
        output: &Buffer,
    ) {
        let levels = Levels::get_or_compute(steps.segment);
        let get_slice = |ranks: &Range<usize>| match ranks.is_empty() {
            true => 0..0,
            false => get_block(ranks.start).start..get_block(ranks.end - 1).end,
        };
        let get_source = |index: usize| {
            let Relay { rank, destinations } = &levels.relays[index];
            (*rank, get_slice(destinations))
        };
        let own_slice = Some(get_slice(&levels.own_destinations));
        let output = Some((output, get_block(steps.get_rank())));
        self.reduce_on_two_levels(steps, own_slice, &get_source, output).await
    }

    /// The ranges are of the input's bytes. This rank is the relay for `own_slice`. `get_source`
    /// returns a subtree's relay with its slice, which contains the range for `output`.
    async fn reduce_on_two_levels(
        self,
        steps: &Steps<'a>,
        own_slice: Option<Range<usize>>,
        get_source: &dyn Fn(usize) -> (usize, Range<usize>),
        output: Option<(&Buffer, Range<usize>)>,
    ) {
        let (levels, len) = (Levels::get_or_compute(steps.segment), self.input.len());
        self.publish_input(steps).await;
        self.relay_subtotal(steps, own_slice, |payloads, slice, outbox| {
            let get_operand = |rank| payloads.get_payload(rank).slice(slice.clone());
            levels.get_own_subtree().for_each(|rank| get_operand(rank).prefetch());
            outbox.fill_from(self.operator.fold(
                steps,
                &levels.member_order,
                slice.len(),
                get_operand,
            ))
        })
        .await;
        if let Some((output, block)) = output {
            let sources = (0..levels.subtrees.len()).map(get_source);
            steps.wait_for(sources.clone().map(|(rank, _)| rank)).await;
            let mut invalid = sources.filter(|(rank, slice)| {
                steps.find_payload(*rank, len as u64, slice.len()).is_none()
            });
            if let Some((rank, slice)) = invalid.next() {
                // If that is this rank, it has recorded the error as a relay.
                let error = find_mismatch(steps.segment, &mut once(rank), len, slice.len());
                error.into_iter().for_each(|error| self.context.record_error(error));
            } else {
                let get_operand = |index| {
                    let (rank, slice) = get_source(index);
                    let payload = steps.channel.get_publication(rank).payload;
                    payload.slice(block.start - slice.start..block.end - slice.start)
                };
                let result =
                    self.operator.fold(steps, &levels.subtree_order, block.len(), get_operand);
                output.write_span(0, result, false);
                steps.channel.record_relayed_arrivals();
            }
        }
        steps.channel.release();
    }
}

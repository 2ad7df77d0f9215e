//! Prefix reductions. On either level, a rank waits only for lower ranks.

use super::PackedReduction;
use crate::collective::elements::Side;
use crate::collective::reduction_tree::TreeNode;
use crate::collective::shared::combiner::get_temporary;
use crate::collective::shared::step::Steps;
use crate::comm::Levels;
use ferry_memory::{Buffer, SendSpan};

impl<'a> PackedReduction<'a> {
    /// The result over all lower ranks, and this one if `is_inclusive`. [`super::can_scan`] holds.
    pub async fn scan(self, output: &Buffer, is_inclusive: bool) {
        let (context, steps) = (self.context, Steps::acquire(self.context).await);
        let levels = Levels::are_preferred(context.mpi, context.size)
            .then(|| Levels::get_or_compute(steps.segment));
        let members = levels.map_or(0..context.size, Levels::get_own_subtree);
        let mut prefix = is_inclusive.then_some(self.publish_input(&steps).await);
        let leaf = (context.rank - members.start, members.len());
        let get_member = |index| members.start + index;
        let mut is_valid = self.prepend_lower_leaves(&steps, leaf, &get_member, &mut prefix).await;
        if let Some(Levels { subtrees, own_index, .. }) = levels {
            // The last member has waited for its whole subtree already.
            let slice = (context.rank == members.end - 1).then_some(0..self.input.len());
            self.relay_subtotal(&steps, slice, |payloads, _, outbox| {
                let get_operand = |rank| payloads.get_payload(rank);
                self.operator.combine_subtree(&steps, members.clone(), &get_operand, outbox)
            })
            .await;
            let (leaf, get_relay) =
                ((*own_index, subtrees.len()), |it: usize| subtrees[it].end - 1);
            is_valid &= self.prepend_lower_leaves(&steps, leaf, &get_relay, &mut prefix).await;
        }
        prefix.filter(|_| is_valid).inspect(|&prefix| output.write_span(0, prefix, false));
        steps.channel.release();
    }

    /// Combines the leaves before `leaf` in a tree of `leaf_count` with `prefix`. `get_rank` returns
    /// the rank that publishes a leaf. The result is whether their lengths match.
    async fn prepend_lower_leaves(
        self,
        steps: &Steps<'a>,
        (leaf, leaf_count): (usize, usize),
        get_rank: &dyn Fn(usize) -> usize,
        prefix: &mut Option<SendSpan<'a>>,
    ) -> bool {
        let (len, ranks) = (self.input.len(), (0..leaf).map(get_rank));
        steps.wait_for(ranks.clone()).await;
        if !self.check_lengths(steps, ranks, len) {
            return false;
        }
        let get_payload = |leaf| steps.channel.get_publication(get_rank(leaf)).payload;
        (0..leaf).for_each(|leaf| get_payload(leaf).prefetch());
        let [result, subtotal] = [0, 1].map(|level| get_temporary(steps.segment, level, len));
        for node in TreeNode::ancestors(leaf, leaf_count).filter(|it| it.side(leaf) == Side::Right)
        {
            let leaves = node.get_lower_half();
            let lower = if leaves.len() == 1 {
                get_payload(leaves.start)
            } else {
                self.operator.combine_subtree(steps, leaves, &get_payload, subtotal);
                subtotal.into()
            };
            match prefix.replace(result.into()) {
                Some(upper) => {
                    self.operator.combine_subtree(steps, 0..2, &|it| [lower, upper][it], result)
                }
                None => result.fill_from(lower),
            }
        }
        true
    }
}

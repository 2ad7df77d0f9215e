//! The two levels of a short collective in a large group, and the cost model that selects them.
//!
//! A rank's data first reaches a relay in its own subtree, which forwards that of the whole
//! subtree. The relay is the leader if all ranks get the same data. If each gets its own block, the
//! members of a subtree share the destinations among them.

use crate::Mpi;
use crate::collective::overrides::SelectionOverrides;
use crate::collective::reduction_tree::Leaves;
use crate::comm::{Levels, Relay, Segment};
use ferry_sys::cpu_cache;
use ferry_transport::segment::Channel;
use std::ops::{Range, RangeInclusive};

/// Up to this many ranks, each reads all others' lines at once.
pub const MAX_SINGLE_LEVEL_RANKS: usize = 24;
/// The limits on a subtree's size, which otherwise follows the L3 cache.
const SUBTREE_SIZES: RangeInclusive<usize> = 8..=16;
/// The independent cache misses that a core overlaps, and that so count as one hop.
const MISSES_PER_HOP: usize = 16;
/// For a longer block, the relay's copy costs more than the model's gain.
const MAX_RELAYED_BLOCK_BYTES: usize = 128;

/// What the relays of a subtree do with its blocks.
#[derive(Clone, Copy, Debug)]
pub enum Forwarding {
    /// Gather and allgather.
    Concatenate,
    /// All-to-all.
    Transpose,
    /// Reduce-scatter.
    Combine,
}

/// The hops in which a rank reads `read_len` bytes of the payloads of the others of `rank_count`.
fn count_hops(rank_count: usize, payload_len: usize, read_len: usize) -> usize {
    let line_counts = Channel::count_lines(payload_len, read_len).into_iter();
    line_counts.map(|line_count| ((rank_count - 1) * line_count).div_ceil(MISSES_PER_HOP)).sum()
}

impl Levels {
    /// Under oversubscription, a second level would cost every rank a time slice.
    #[inline(always)]
    pub fn are_preferred(mpi: &Mpi, rank_count: usize) -> bool {
        rank_count > MAX_SINGLE_LEVEL_RANKS
            && !SelectionOverrides::get_global(mpi).is_oversubscribed.get()
    }

    pub fn get_or_compute(segment: &Segment) -> &Self {
        segment.levels.get_or_init(|| {
            let core_count = cpu_cache::get_last_level_cache().map_or(0, |cache| cache.core_count);
            Self::compute(segment.channel.get_own_member(), segment.processes.len(), core_count)
        })
    }

    #[cold]
    fn compute(rank: usize, rank_count: usize, core_count: usize) -> Self {
        let max_size = core_count.clamp(*SUBTREE_SIZES.start(), *SUBTREE_SIZES.end());
        let count = rank_count.div_ceil(max_size.max(rank_count.isqrt())).next_power_of_two();
        let subtree_order = list_operand_order(0..count, count);
        // The order reverses the bits of an index, so it also maps an index to its path.
        let subtrees: Box<[_]> =
            iter_ranks(&subtree_order).map(|it| find_subtree(0..rank_count, it, count)).collect();
        let own_index = subtrees.partition_point(|ranks| ranks.end <= rank);
        let own = subtrees[own_index].clone();
        let get_share = |ranks: &Range<usize>| rank_count.div_ceil(ranks.len());
        let get_relay = |ranks: &Range<usize>, index: usize| {
            let get_start = |index| rank_count.min(index * get_share(ranks));
            Relay {
                rank: ranks.start + index,
                destinations: get_start(index)..get_start(index + 1),
            }
        };
        Self {
            member_order: list_operand_order(own.clone(), own.len()),
            relays: subtrees.iter().map(|it| get_relay(it, rank / get_share(it))).collect(),
            own_destinations: get_relay(&own, rank - own.start).destinations,
            subtrees,
            own_index,
            subtree_order,
        }
    }

    pub fn get_own_subtree(&self) -> Range<usize> {
        self.subtrees[self.own_index].clone()
    }

    pub fn iter_leaders(&self) -> impl Iterator<Item = usize> + Clone {
        self.subtrees.iter().map(|ranks| ranks.start)
    }

    /// Whether two levels take fewer hops than one for blocks of `len` bytes. The same on all ranks.
    pub fn save_hops(&self, forwarding: Forwarding, len: usize) -> bool {
        let get_hop_counts = || self.count_hops_by_level_count(forwarding, len);
        (1..=MAX_RELAYED_BLOCK_BYTES).contains(&len)
            && matches!(get_hop_counts(), [one, two] if two < one)
    }

    /// With one level and with two.
    fn count_hops_by_level_count(&self, forwarding: Forwarding, len: usize) -> [usize; 2] {
        let (subtree_count, subtree_size) = (self.subtrees.len(), self.subtrees[0].len());
        let rank_count = self.subtrees[subtree_count - 1].end;
        let (input_len, share) = match forwarding {
            Forwarding::Concatenate => (len, 1),
            _ => (rank_count * len, rank_count.div_ceil(subtree_size)),
        };
        let cell_len = if let Forwarding::Combine = forwarding { len } else { subtree_size * len };
        [
            count_hops(rank_count, input_len, len),
            count_hops(subtree_size, input_len, share * len)
                + count_hops(subtree_count, share * cell_len, cell_len),
        ]
    }
}

/// One of `subtree_count` subtrees of equal depth. From the lowest, each bit of `path` selects a half.
fn find_subtree(ranks: Range<usize>, path: usize, subtree_count: usize) -> Range<usize> {
    (0..subtree_count.next_power_of_two().ilog2()).fold(ranks, |ranks, depth| {
        let middle = Leaves::Ranks.find_split_index(ranks.clone());
        if path >> depth & 1 == 0 { ranks.start..middle } else { middle..ranks.end }
    })
}

/// The first ranks of `count` subtrees, which is a power of two or the rank count. In this order,
/// each level of the tree combines the start of an array with the part from its middle on.
pub fn list_operand_order(ranks: Range<usize>, count: usize) -> Box<[u16]> {
    (0..count).map(|path| find_subtree(ranks.clone(), path, count).start as u16).collect()
}

#[inline(always)]
pub fn iter_ranks(ranks: &[u16]) -> impl Iterator<Item = usize> + Clone {
    ranks.iter().map(|&rank| rank.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_tree(ranks: Range<usize>) -> String {
        if ranks.len() == 1 {
            return ranks.start.to_string();
        }
        let middle = Leaves::Ranks.find_split_index(ranks.clone());
        format!("({} {})", format_tree(ranks.start..middle), format_tree(middle..ranks.end))
    }

    fn fold_halves(mut operands: Vec<String>) -> String {
        while operands.len() > 1 {
            let upper = operands.split_off(operands.len().next_power_of_two() / 2);
            operands
                .iter_mut()
                .zip(upper)
                .for_each(|(left, right)| *left = format!("({left} {right})"));
        }
        operands.remove(0)
    }

    fn list_rank_counts() -> impl Iterator<Item = usize> {
        (2..70).chain([96, 128, 192, 255, 257, 768])
    }

    #[test]
    fn folding_on_one_or_two_levels_gives_the_canonical_tree() {
        let fold_ranks = |ranks: &[u16]| fold_halves(ranks.iter().map(u16::to_string).collect());
        for rank_count in list_rank_counts() {
            let expected = format_tree(0..rank_count);
            assert_eq!(fold_ranks(&list_operand_order(0..rank_count, rank_count)), expected);
            for core_count in [8, 12, 16] {
                let Levels { subtrees, subtree_order, .. } =
                    Levels::compute(0, rank_count, core_count);
                let fold_subtree = |index: usize| {
                    let leader = subtrees[index].start;
                    fold_ranks(&Levels::compute(leader, rank_count, core_count).member_order)
                };
                let subtotals = iter_ranks(&subtree_order).map(fold_subtree).collect();
                assert_eq!(fold_halves(subtotals), expected);
            }
        }
    }

    #[test]
    fn each_rank_is_a_destination_of_one_relay_in_each_subtree() {
        for rank_count in list_rank_counts() {
            let views: Vec<_> =
                (0..rank_count).map(|it| Levels::compute(it, rank_count, 8)).collect();
            for (rank, levels) in views.iter().enumerate() {
                assert!(levels.get_own_subtree().contains(&rank));
                for (relay, subtree) in levels.relays.iter().zip(&levels.subtrees) {
                    assert!(subtree.contains(&relay.rank) && relay.destinations.contains(&rank));
                    assert_eq!(relay.destinations, views[relay.rank].own_destinations);
                }
            }
        }
    }

    /// The figures of `docs/collectives.md`.
    #[test]
    fn second_level_saves_hops_for_short_blocks_at_128_ranks() {
        let levels = Levels::compute(0, 128, 16);
        for (forwarding, hop_counts, len_ranges) in [
            (Forwarding::Concatenate, [8, 3], vec![(1, 128)]),
            (Forwarding::Transpose, [16, 4], vec![(1, 52), (65, 88)]),
            (Forwarding::Combine, [16, 3], vec![(1, 128)]),
        ] {
            assert_eq!(levels.count_hops_by_level_count(forwarding, 8), hop_counts);
            for len in 0..1000 {
                let is_expected = len_ranges.iter().any(|&(min, max)| (min..=max).contains(&len));
                assert_eq!(levels.save_hops(forwarding, len), is_expected, "{forwarding:?}, {len}");
            }
        }
    }
}

//! The order in which a rank probes the ranks that it waits for, transitively.
//!
//! Each probe may open a connection, so the ranks that are likely to end the search come first.

use super::WaitSnapshot;
use ferry_transport::Peer;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::ops::Range;

/// A total order in which each rank's nearest predecessor is its parent in a binomial tree. Along
/// a chain of neighbours, a predecessor is a few steps away on average, in either direction.
pub fn precedes(rank: Peer, other: Peer) -> bool {
    rank.reverse_bits() < other.reverse_bits()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Hinted,
    Predecessor {
        distance: u32,
    },
    HasTraffic,
    /// A rank that distributes work is usually the first, which precedes all others, or the last.
    Other(Reverse<Peer>),
}

#[derive(Default)]
pub struct Frontier {
    rank: Peer,
    hints: Vec<Peer>,
    peers_with_traffic: HashSet<Peer>,
    /// Many ranks wait for the same large range of ranks, which is traversed only once.
    visited_ranges: HashSet<Range<Peer>>,
    discovered: HashSet<Peer>,
    unprobed: BinaryHeap<Reverse<(Priority, Peer)>>,
}

impl Frontier {
    pub fn new(rank: Peer, own_snapshot: &WaitSnapshot, hints: Vec<Peer>) -> Self {
        let peers_with_traffic = own_snapshot.packet_counts.iter().map(|&(peer, _)| peer).collect();
        Self { rank, hints, peers_with_traffic, discovered: [rank].into(), ..Self::default() }
    }

    pub fn add_ranges(&mut self, ranges: &[Range<Peer>]) {
        let ranges = ranges.iter().filter(|&range| self.visited_ranges.insert(range.clone()));
        for peer in ranges.cloned().flatten().filter(|&peer| self.discovered.insert(peer)) {
            let priority = if self.hints.contains(&peer) {
                Priority::Hinted
            } else if precedes(peer, self.rank) {
                Priority::Predecessor { distance: peer.abs_diff(self.rank) }
            } else if self.peers_with_traffic.contains(&peer) {
                Priority::HasTraffic
            } else {
                Priority::Other(Reverse(peer))
            };
            self.unprobed.push(Reverse((priority, peer)));
        }
    }

    pub fn take_batch(&mut self, max_count: usize) -> Vec<Peer> {
        let peers = std::iter::from_fn(|| self.unprobed.pop()).map(|Reverse((_, peer))| peer);
        peers.take(max_count).collect()
    }
}

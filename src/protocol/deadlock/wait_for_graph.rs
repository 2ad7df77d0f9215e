//! Analysis of the wait-for graph: which waiting ranks can never continue.
//!
//! A set of ranks is deadlocked if each can be unblocked only by others of the set, and each has
//! received every packet that the others had sent it. The snapshots need not be simultaneous: the
//! first rank to continue afterwards would need a packet from a rank that continued before it.

use ferry_bootstrap::remote_jobs::ProcessIdMap;
use ferry_report::wait_report::WaitInfo;
use ferry_transport::Peer;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

/// The state of a blocked rank, none of whose awaited operations is in progress.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitSnapshot {
    /// Differs from one wait of a rank to the next.
    pub serial: u64,
    /// The rank stays blocked until one of these ranks acts.
    pub waits_for: Vec<Range<Peer>>,
    /// The packets sent to and received from each peer with any traffic, in peer order.
    pub packet_counts: Vec<(Peer, [u32; 2])>,
    /// Whether it waits for a send that more buffering would complete.
    pub needs_buffering: bool,
    /// Whether it has the RTS of such a send, and the capacity to buffer the data.
    pub can_buffer: bool,
    /// Present if it has threads that are not waiting in MPI, and so may yet call it.
    pub other_threads: Option<OtherThreads>,
    /// Whether it has returned from `MPI_Finalize`, so that all ranks in that call will.
    pub has_finalized: bool,
    /// Whether it has reported a suspected deadlock.
    pub has_reported: bool,
    pub wait: WaitInfo,
    /// Present if it knows processes of other jobs, until the peer numbers above are translated to
    /// the reader's.
    pub numbering: Option<Box<ProcessIdMap>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherThreads {
    /// How long they have used no CPU and caused no traffic. Zero if they are busy.
    pub idle_time: Duration,
    /// The peer of the main thread's blocking call, which no other thread can cancel.
    pub blocking_peer: Option<Peer>,
}

pub type WaitSnapshots = BTreeMap<Peer, WaitSnapshot>;

impl WaitSnapshot {
    pub(super) fn get_blocking_peer(&self) -> Option<Peer> {
        self.other_threads.as_ref()?.blocking_peer
    }

    fn get_packet_counts_with(&self, peer: Peer) -> [u32; 2] {
        self.packet_counts
            .binary_search_by_key(&peer, |entry| entry.0)
            .map_or([0; 2], |index| self.packet_counts[index].1)
    }
}

/// The largest deadlocked set, assuming that no other thread calls MPI. Ranks that only wait for
/// others to reach `MPI_Finalize` are not such a set.
pub fn find_deadlocked<'a>(
    snapshots: impl Iterator<Item = (&'a Peer, &'a WaitSnapshot)>,
) -> BTreeSet<Peer> {
    // `collect` would instantiate a sort for each caller.
    let mut by_rank = BTreeMap::new();
    by_rank.extend(snapshots.map(|(&rank, snapshot)| (rank, snapshot)));
    find_deadlocked_in(&by_rank)
}

fn find_deadlocked_in(snapshots: &BTreeMap<Peer, &WaitSnapshot>) -> BTreeSet<Peer> {
    let known_ranks: Vec<_> = snapshots.keys().copied().collect();
    let count_known_below = |end| known_ranks.partition_point(|&rank| rank < end);
    let has_unknown_rank = |ranks: &Range<Peer>| {
        count_known_below(ranks.end) - count_known_below(ranks.start) < ranks.len()
    };
    let has_finalized = snapshots.values().any(|snapshot| snapshot.has_finalized);
    let mut unblocked = BTreeSet::new();
    for (&rank, snapshot) in snapshots {
        unblocked.extend((has_finalized && snapshot.wait.is_finalizing()).then_some(rank));
        unblocked.extend(snapshot.waits_for.iter().any(has_unknown_rank).then_some(rank));
        for &(peer, [sent, received]) in &snapshot.packet_counts {
            let Some([peer_sent, peer_received]) =
                snapshots.get(&peer).map(|other| other.get_packet_counts_with(rank))
            else {
                continue;
            };
            unblocked.extend((sent != peer_received).then_some(peer));
            unblocked.extend((received != peer_sent).then_some(rank));
        }
    }
    // Iterating in both directions unblocks a chain of neighbours in one pass, whatever its
    // direction.
    let mut previous_count = usize::MAX;
    while std::mem::replace(&mut previous_count, unblocked.len()) != unblocked.len() {
        for (&rank, snapshot) in snapshots.iter().chain(snapshots.iter().rev()) {
            if snapshot
                .waits_for
                .iter()
                .any(|ranks| unblocked.range(ranks.clone()).next().is_some())
            {
                unblocked.insert(rank);
            }
        }
    }
    let deadlocked: BTreeSet<_> =
        snapshots.keys().copied().filter(|rank| !unblocked.contains(rank)).collect();
    if deadlocked.iter().all(|rank| snapshots[rank].wait.is_finalizing()) {
        BTreeSet::new()
    } else {
        deadlocked
    }
}

/// The ranks of a deadlocked set that stay blocked regardless of their other threads.
pub fn find_proven<'a>(
    snapshots: impl Iterator<Item = (&'a Peer, &'a WaitSnapshot)> + Clone,
) -> BTreeSet<Peer> {
    let mut proven =
        find_deadlocked(snapshots.clone().filter(|(_, it)| it.other_threads.is_none()));
    let exiting =
        snapshots.clone().filter(|(_, it)| it.wait.is_finalizing() && it.waits_for.is_empty());
    let exiting: BTreeSet<_> = exiting.map(|(&rank, _)| rank).collect();
    for (&rank, snapshot) in snapshots {
        let idle_threads = snapshot.other_threads.as_ref().filter(|it| !it.idle_time.is_zero());
        let peer = idle_threads.and_then(|it| it.blocking_peer).filter(|it| exiting.contains(it));
        proven.extend(peer.into_iter().flat_map(|peer| [rank, peer]));
    }
    proven
}

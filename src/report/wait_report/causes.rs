//! Heuristics for the cause of a deadlock.

use super::fold::format_ranks;
use super::{Purpose, WaitInfo};
use indexmap::{IndexMap, IndexSet};
use std::collections::{BTreeMap, BTreeSet};

const MAX_CAUSE_COUNT: usize = 3;
const MAX_CYCLE_RANKS_SHOWN: usize = 8;

/// The most specific first.
pub(crate) fn find_likely_causes(waits: &[(u32, WaitInfo)]) -> Vec<String> {
    let hints = waits.iter().flat_map(|(_, wait)| wait.hints.iter().cloned());
    let mut causes: Vec<_> =
        find_collective_mismatch(waits).into_iter().chain(hints).take(MAX_CAUSE_COUNT).collect();
    let by_rank: BTreeMap<_, _> = waits.iter().map(|(rank, wait)| (*rank, wait)).collect();
    causes.extend(find_finalized_peer(&by_rank));
    causes.extend(find_cycle(&by_rank));
    if causes.is_empty() {
        causes.push("every rank that could end one of these waits is waiting too".to_owned());
    }
    causes
}

fn find_collective_mismatch(waits: &[(u32, WaitInfo)]) -> Option<String> {
    let mut slots = IndexMap::<_, (&str, IndexMap<&str, BTreeSet<u32>>)>::new();
    for (rank, wait) in waits {
        for operation in &wait.operations {
            if let Purpose::Collective { name, slot } = &operation.purpose {
                let (_, calls) = slots.entry(slot).or_insert((&operation.comm, IndexMap::new()));
                calls.entry(name).or_default().insert(*rank);
            }
        }
    }
    let (comm, calls) = slots.values().find(|(_, calls)| calls.len() > 1)?;
    let format_call = |(name, ranks): (_, &BTreeSet<u32>)| {
        format!("{} called {name}", format_ranks(&Vec::from_iter(ranks.iter().copied())))
    };
    let calls: Vec<_> = calls.iter().take(MAX_CAUSE_COUNT).map(format_call).collect();
    Some(format!("collective calls on {comm} do not match: {}", calls.join(", but ")))
}

fn iter_awaited_ranks(wait: &WaitInfo) -> impl Iterator<Item = u32> {
    wait.operations
        .iter()
        .filter(|_| !wait.is_finalizing())
        .filter_map(|operation| Some(operation.peer?.1))
}

fn find_finalized_peer(waits: &BTreeMap<u32, &WaitInfo>) -> Option<String> {
    let is_finalizing = |rank: &u32| waits.get(rank).is_some_and(|wait| wait.is_finalizing());
    let blocked_pair = waits
        .iter()
        .find_map(|(rank, wait)| Some((rank, iter_awaited_ranks(wait).find(is_finalizing)?)));
    if let Some((rank, peer)) = blocked_pair {
        return Some(format!(
            "rank {rank} waits for rank {peer}, which is already in MPI_Finalize"
        ));
    }
    let finalizing: Vec<_> = waits.keys().copied().filter(is_finalizing).collect();
    let has_wildcard =
        |wait: &&WaitInfo| wait.operations.iter().any(|operation| operation.peer.is_none());
    (!finalizing.is_empty() && waits.values().any(has_wildcard)).then(|| {
        format!("no sender is left, with {} already in MPI_Finalize", format_ranks(&finalizing))
    })
}

fn find_cycle(waits: &BTreeMap<u32, &WaitInfo>) -> Option<String> {
    let mut visited = BTreeSet::new();
    for &start in waits.keys() {
        let (mut path, mut next) = (IndexSet::new(), Some(start));
        while let Some(rank) = next.filter(|&rank| visited.insert(rank)) {
            path.insert(rank);
            next = waits.get(&rank).and_then(|wait| iter_awaited_ranks(wait).next());
        }
        let Some(first) = next.and_then(|rank| path.get_index_of(&rank)) else { continue };
        if first + 1 == path.len() {
            return Some(format!("rank {} waits for itself", path[first]));
        }
        let mut shown: Vec<_> =
            path[first..].iter().take(MAX_CYCLE_RANKS_SHOWN).map(u32::to_string).collect();
        shown.extend((path.len() - first > MAX_CYCLE_RANKS_SHOWN).then(|| "...".to_owned()));
        return Some(format!(
            "a cycle, in which each rank waits for the next: {} -> {}",
            shown.join(" -> "),
            path[first]
        ));
    }
    None
}

//! Completing transfers whose requests were freed, before processes stop communicating.
//!
//! A barrier is not enough: a message can still be in flight when its receiver leaves the barrier.
//! A transfer that never matches must not block, since other MPIs let such an application finish.

use crate::group::Group;
use crate::{Mpi, Result, progress, request};

/// A barrier among `members`, after which each message that they sent to each other has matched if
/// it can. Only transfers whose context satisfies `has_context` count.
///
/// `reduce_or` is a logical-or allreduce over `members`. It runs once if no transfer is pending.
pub async fn match_transfers(
    mpi: &Mpi,
    members: &Group,
    has_context: impl Fn(u64) -> bool,
    reduce_or: impl AsyncFn(bool) -> Result<bool>,
) -> Result<()> {
    let has_pending = mpi.engine().has_pending_transfer(has_context);
    if !reduce_or(has_pending).await? {
        return Ok(());
    }
    let packet_counts = mpi.engine().get_packet_counts();
    let peers =
        packet_counts.into_iter().filter(|&(peer, [sent, _])| sent > 0 && members.contains(peer));
    let flushes: Vec<_> = peers.map(|(peer, _)| mpi.engine().flush_peer(peer)).collect();
    for flush in flushes {
        request::wait_for_transfer(mpi, flush).await;
        mpi.engine().transfers.finish(flush);
    }
    reduce_or(false).await.map(drop)
}

/// Waits for the matched transfers whose context satisfies `has_context`.
pub fn complete_matched_transfers(mpi: &Mpi, has_context: impl Fn(u64) -> bool) {
    let mut checked_completions = None;
    progress::wait_until(mpi, || {
        if request::has_runnable_task(mpi) {
            return false;
        }
        let engine = mpi.engine();
        // The search is linear, and its result changes only with a completion.
        let completions = Some(engine.transfers.completion_count());
        std::mem::replace(&mut checked_completions, completions) != completions
            && !engine.has_matched_transfer(&has_context)
    });
}

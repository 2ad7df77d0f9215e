//! Likely causes of a deadlock that one rank can find in its unexpected queue.

use super::describe::{find_comm, get_context_name};
use crate::collective::CollectiveMatchKey;
use crate::collective::{RecentMatchKeys, find_mismatched_step, find_unread_step};
use crate::comm::Segment;
use crate::point_to_point::partitioned;
use crate::{ANY_SOURCE, ANY_TAG, Mpi};
use ferry_bootstrap::remote_jobs::DisconnectReason;
use ferry_protocol::{Envelope, UnexpectedMessageInfo};
use ferry_report::wait_report::WaitInfo;
use std::collections::BTreeSet;

/// An unexpected message that differs from `pattern` in just one of tag, source and communicator.
pub fn find_near_match(mpi: &Mpi, pattern: Envelope) -> Option<String> {
    let is_tagged = |envelope: Envelope| {
        let is_partitioned = partitioned::is_partitioned_context(envelope.context)
            && find_comm(mpi, envelope.context).is_none();
        CollectiveMatchKey::from_envelope(envelope).is_none() && !is_partitioned
    };
    if !is_tagged(pattern) {
        return None;
    }
    let find = |relaxed: &dyn Fn(Envelope) -> Envelope| {
        let is_near =
            |message: &Envelope| is_tagged(*message) && relaxed(*message).matches(*message);
        mpi.engine().iter_unexpected().map(|message| message.envelope).find(is_near)
    };
    let (expected, actual) = if let Some(message) = find(&|_| Envelope { tag: ANY_TAG, ..pattern })
    {
        (
            format!("tag {}", pattern.tag),
            format!("with tag {} from rank {}", message.tag, message.source),
        )
    } else if let Some(message) = find(&|_| Envelope { source: ANY_SOURCE, ..pattern }) {
        (
            format!("rank {}", pattern.source),
            format!("with tag {} from rank {}", message.tag, message.source),
        )
    } else {
        let message = find(&|message| Envelope { context: message.context, ..pattern })?;
        let name = |context| get_context_name(mpi, context);
        (
            format!("a message on {}", name(pattern.context)),
            format!("with tag {} on {}", message.tag, name(message.context)),
        )
    };
    let own = mpi.own_process();
    Some(format!("rank {own} waits for {expected}, and holds an unmatched message {actual}"))
}

/// A collective of another rank, where this rank made a different call in that slot.
pub fn find_mismatched_collective(mpi: &Mpi) -> Option<String> {
    let find_step = || find_mismatched_step(mpi).map(|(comm, calls)| (comm.context(), calls));
    let (context, calls) = find_mismatched_message(mpi).or_else(find_step)?;
    Some(format!("collective calls on {} do not match: {calls}", get_context_name(mpi, context)))
}

/// The context of such an unexpected message, and the two calls.
fn find_mismatched_message(mpi: &Mpi) -> Option<(u64, String)> {
    let differs = |message: &UnexpectedMessageInfo| {
        let remote_key = CollectiveMatchKey::from_envelope(message.envelope)?;
        RecentMatchKeys::get_global(mpi)
            .find_by_sequence_id(remote_key.sequence_id())
            .filter(|own| *own != remote_key)
            .map(|own| (message.sender, remote_key, own))
    };
    let (sender, remote_key, own) =
        mpi.engine().iter_unexpected().find_map(|message| differs(&message))?;
    let context = remote_key.envelope(0).context;
    let comm = find_comm(mpi, context);
    let (comm, rank) = (comm.as_deref(), mpi.own_process());
    let calls = format!(
        "rank {sender} called {}, but rank {rank} called {}",
        remote_key.name(comm),
        own.name(comm)
    );
    Some((context, calls))
}

/// A collective call for which another rank made none.
pub fn find_unmatched_collective(mpi: &Mpi) -> Option<String> {
    let find_step = || {
        let (comm, reader, name) = find_unread_step(mpi)?;
        Some((mpi.own_process(), name, comm.context(), reader))
    };
    let Some((sender, name, context, reader)) = find_unmatched_message(mpi).or_else(find_step)
    else {
        let text = "collective calls on a communicator that has been freed did not match";
        return Segment::has_freed_mismatch().then(|| text.to_owned());
    };
    let comm = get_context_name(mpi, context);
    Some(format!(
        "rank {sender} called {name} on {comm}, and no call of rank {reader} received its data"
    ))
}

/// The sender, call, context and receiver of an unexpected message of a collective.
fn find_unmatched_message(mpi: &Mpi) -> Option<(u32, String, u64, u32)> {
    // A rank that has left `MPI_Finalize` may be creating a communicator of a later session.
    let get_match_key = |envelope| {
        CollectiveMatchKey::from_envelope(envelope).filter(|match_key| !match_key.is_setup())
    };
    let (sender, match_key) = mpi
        .engine()
        .iter_unexpected()
        .find_map(|message| Some((message.sender, get_match_key(message.envelope)?)))?;
    let context = match_key.envelope(0).context;
    Some((sender, match_key.name(find_comm(mpi, context).as_deref()), context, mpi.own_process()))
}

pub fn find_buffering_shortage(mpi: &Mpi) -> Option<String> {
    let engine = mpi.engine();
    let UnexpectedMessageInfo { sender, len, .. } = engine
        .iter_unexpected()
        .find(|message| message.awaits_buffering)
        .filter(|_| !engine.can_buffer())?;
    let rank = mpi.own_process();
    Some(format!(
        "rank {rank} has no capacity left to buffer {len} bytes from rank {sender}: post the receive \
         first, or raise FERRY_RESCUE_CAP and FERRY_EAGER_CAP"
    ))
}

/// Lines that identify the processes of other jobs that a report numbers after this job's ranks.
pub fn format_legend(mpi: &Mpi, waits: &[(u32, WaitInfo)]) -> String {
    const MAX_LINE_COUNT: usize = 4;
    let address_table = mpi.job().address_table();
    let awaited = waits.iter().flat_map(|(_, wait)| &wait.operations);
    let named = waits.iter().map(|wait| wait.0).chain(awaited.filter_map(|it| Some(it.peer?.1)));
    let remote_processes = mpi.job().size..address_table.process_count();
    let named: BTreeSet<_> = named.filter(|process| remote_processes.contains(process)).collect();
    let line = |process| {
        let state = match address_table.get_disconnect_reason(process) {
            None => String::new(),
            Some(DisconnectReason::Finalized) => ", which has called MPI_Finalize".to_owned(),
            Some(DisconnectReason::Unreachable(reason) | DisconnectReason::Lost(reason)) => {
                format!(": {reason}")
            }
        };
        format!("  rank {process} stands for {}{state}\n", address_table.describe_process(process))
    };
    named.into_iter().take(MAX_LINE_COUNT).map(line).collect()
}

//! Describing a wait in application-level terms.

use super::{Awaited, Entry, hints};
use crate::collective::CollectiveMatchKey;
use crate::comm::Comm;
use crate::comm::Communicators;
use crate::point_to_point::partitioned;
use crate::{ANY_SOURCE, ANY_TAG, Mpi, file, request, window};
use ferry_protocol::{Envelope, Unmatched};
use ferry_report::wait_report::{Operation, Purpose, WaitInfo};
use ferry_transport::Peer;
use std::rc::Rc;

const MAX_OPERATION_COUNT: usize = 3;

pub fn find_comm(mpi: &Mpi, context: u64) -> Option<Rc<Comm>> {
    Communicators::get_global(mpi).find_by_context(context)
}

/// The name of the communicator, window or file that owns `context`.
pub fn get_context_name(mpi: &Mpi, context: u64) -> String {
    let match_key = CollectiveMatchKey::from_envelope(Envelope { context, source: 0, tag: 0 });
    match find_comm(mpi, context) {
        Some(comm) => window::find_name_by_comm(mpi, &comm)
            .or_else(|| file::find_name_by_comm(mpi, &comm))
            .unwrap_or_else(|| comm.to_string()),
        None if match_key.is_some_and(CollectiveMatchKey::is_setup) => "a group".to_owned(),
        None => "a communicator that this rank does not have".to_owned(),
    }
}

pub fn describe_wait(mpi: &Mpi, entry: &Entry) -> WaitInfo {
    let job = mpi.job();
    let mut wait = WaitInfo {
        host: job.host_of(job.rank).to_owned(),
        call: entry.call.to_owned(),
        ..WaitInfo::default()
    };
    let waits_for_tasks = entry.awaited.iter().any(|awaited| matches!(awaited, Awaited::Tasks));
    let mut task_transfers: Vec<_> =
        mpi.engine().transfers.iter_with_tokens().filter(|_| waits_for_tasks).collect();
    window::remove_server_receives(mpi, &mut task_transfers);
    task_transfers.retain(|&transfer| !file::is_server_receive(mpi, transfer));
    let mut task_waits = if waits_for_tasks { request::list_task_conditions(mpi) } else { vec![] };
    task_waits.extend(task_transfers.into_iter().map(Awaited::Transfer));
    for awaited in entry.awaited.iter().chain(&task_waits) {
        let unmatched = match awaited {
            _ if wait.operations.len() == MAX_OPERATION_COUNT => {
                wait.more += 1;
                continue;
            }
            &Awaited::Transfer(transfer) => mpi.engine().get_unmatched(transfer),
            &Awaited::Message(pattern) => Some(Unmatched::Receive(pattern)),
            Awaited::Step(find_missing) => find_missing().map(Unmatched::Receive),
            Awaited::Members(group, description) => {
                wait.operations.push(make_other_operation(
                    description.clone(),
                    (group.size() == 1).then(|| group.process(0)),
                ));
                continue;
            }
            Awaited::OwnCall(description) => {
                wait.operations.push(make_other_operation(description.clone(), None));
                continue;
            }
            &Awaited::External(description) => {
                wait.operations.push(make_other_operation(description.to_owned(), None));
                continue;
            }
            Awaited::Tasks | Awaited::Unknown => None,
        };
        match unmatched {
            Some(Unmatched::Receive(pattern)) => {
                wait.operations.push(describe_operation(mpi, pattern, None));
                wait.hints.extend(hints::find_near_match(mpi, pattern));
            }
            Some(Unmatched::Send { to, envelope, .. }) => {
                wait.operations.push(describe_operation(mpi, envelope, Some(to)))
            }
            None => {}
        }
    }
    wait.hints.extend(collect_unmatched_hints(mpi));
    wait
}

fn collect_unmatched_hints(mpi: &Mpi) -> impl Iterator<Item = String> {
    hints::find_mismatched_collective(mpi).into_iter().chain(hints::find_buffering_shortage(mpi))
}

fn make_other_operation(description: String, peer: Option<Peer>) -> Operation {
    let peer = peer.map(|process| (process, process));
    Operation { is_send: false, peer, comm: String::new(), purpose: Purpose::Other(description) }
}

/// `destination` is present only for a send.
fn describe_operation(mpi: &Mpi, envelope: Envelope, destination: Option<Peer>) -> Operation {
    let (comm, match_key) =
        (find_comm(mpi, envelope.context), CollectiveMatchKey::from_envelope(envelope));
    if let (None, Some(description)) =
        (&comm, partitioned::describe_wait(mpi, envelope, destination))
    {
        return make_other_operation(description, None);
    }
    let rank_of = |process| {
        comm.as_ref()
            .and_then(|comm| comm.peers().rank_of(process))
            .map_or(process, |rank| rank as u32)
    };
    let source = envelope.source as u32;
    let peer = match destination {
        Some(process) => Some((rank_of(process), process)),
        None if envelope.source == ANY_SOURCE => None,
        None if match_key.is_some() => Some((rank_of(source), source)),
        None => Some((source, comm.as_ref().map_or(source, |comm| comm.peer(source as usize)))),
    };
    let purpose = match match_key {
        Some(match_key) => Purpose::Collective {
            name: match_key.name(comm.as_deref()),
            slot: match_key.sequence_id(),
        },
        None => Purpose::Message { tag: (envelope.tag != ANY_TAG).then_some(envelope.tag) },
    };
    Operation {
        is_send: destination.is_some(),
        peer,
        comm: get_context_name(mpi, envelope.context),
        purpose,
    }
}

//! Computing the ranks that this process waits for, if it provably cannot continue alone.

use super::{Awaited, Entry, describe};
use crate::collective::CollectiveMatchKey;
use crate::group::Group;
use crate::lifecycle;
use crate::lifecycle::ThreadLevel;
use crate::request::Requests;
use crate::stall::BlockedWaits;
use crate::{ANY_SOURCE, Mpi, request};
use ferry_protocol::deadlock::{OtherThreads, WaitSnapshot};
use ferry_protocol::{Envelope, Unmatched};
use ferry_sys::helper_thread;
use ferry_transport::Peer;
use std::collections::HashSet;
use std::time::Duration;

/// The ranks that this process waits for.
struct WaitForSet<'a> {
    mpi: &'a Mpi,
    ranks: Vec<bool>,
    /// The contexts and sources that are in `ranks` already.
    sources: HashSet<(u64, i32)>,
    /// The groups that are in `ranks` already, by address.
    groups: HashSet<*const Group>,
    needs_buffering: bool,
}

impl WaitForSet<'_> {
    fn add_group(&mut self, group: &Group) {
        if self.groups.insert(group) {
            group.processes().for_each(|process| self.ranks[process as usize] = true);
        }
    }

    fn add_source(&mut self, pattern: Envelope) {
        if !self.sources.insert((pattern.context, pattern.source)) {
            return;
        }
        match (find_source(self.mpi, pattern), describe::find_comm(self.mpi, pattern.context)) {
            (Some(source), _) => self.ranks[source as usize] = true,
            (None, Some(comm)) => self.add_group(comm.peers()),
            (None, None) => self.ranks.fill(true),
        }
    }

    /// `None` if the wait may end with no other rank's help. Only the calling thread has just
    /// checked its own condition; another's tasks count if none has completed since it checked.
    fn add(
        &mut self,
        awaited: &Awaited,
        is_own_thread: bool,
        are_tasks_checked: bool,
    ) -> Option<()> {
        match awaited {
            &Awaited::Transfer(transfer) => {
                let unmatched = self.mpi.engine().get_unmatched(transfer)?;
                match unmatched {
                    Unmatched::Receive(pattern) => self.add_source(pattern),
                    Unmatched::Send { to, is_synchronous, .. } => {
                        self.ranks[to as usize] = true;
                        self.needs_buffering |= !is_synchronous;
                    }
                }
            }
            &Awaited::Message(pattern) => {
                self.mpi.engine().probe(pattern).is_none().then_some(())?;
                self.add_source(pattern);
            }
            Awaited::Step(find_missing) => self.add_source(find_missing()?),
            Awaited::Members(group, _) if is_own_thread => self.add_group(group),
            Awaited::OwnCall(_) if is_own_thread => {
                self.ranks[self.mpi.own_process() as usize] = true;
            }
            Awaited::Tasks if are_tasks_checked => {}
            Awaited::Members(..)
            | Awaited::OwnCall(_)
            | Awaited::Tasks
            | Awaited::External(_)
            | Awaited::Unknown => {
                return None;
            }
        }
        Some(())
    }
}

/// The one process that can send a message for `pattern`, if that is known.
fn find_source(mpi: &Mpi, pattern: Envelope) -> Option<Peer> {
    match pattern.source {
        ANY_SOURCE => None,
        process if CollectiveMatchKey::from_envelope(pattern).is_some() => Some(process as Peer),
        rank => Some(describe::find_comm(mpi, pattern.context)?.peer(rank as usize)),
    }
}

/// The peer of a wait of the main thread that has no request to cancel.
fn find_blocking_peer(mpi: &Mpi, entry: &Entry) -> Option<Peer> {
    let unmatched = match entry.awaited[..] {
        _ if !entry.is_main_thread || entry.call.starts_with("MPI_Wait") => return None,
        [Awaited::Transfer(transfer)] => mpi.engine().get_unmatched(transfer)?,
        [Awaited::Step(ref find_missing)] => Unmatched::Receive(find_missing()?),
        [Awaited::Message(pattern)] => Unmatched::Receive(pattern),
        _ => return None,
    };
    match unmatched {
        Unmatched::Receive(pattern) => find_source(mpi, pattern),
        Unmatched::Send { to, .. } => Some(to),
    }
}

/// Whether a thread that is in no long wait may call MPI.
pub fn has_other_threads(mpi: &Mpi) -> bool {
    let waiting_count = BlockedWaits::get_global(mpi).entries.borrow().len();
    lifecycle::highest_thread_level(mpi) == ThreadLevel::Multiple
        && helper_thread::count_application_threads().is_none_or(|count| count > waiting_count)
}

/// `own_key` is the entry of the calling thread. `idle_time` is that of the threads outside MPI.
pub fn take_snapshot(mpi: &Mpi, own_key: usize, idle_time: Duration) -> Option<WaitSnapshot> {
    let entries = BlockedWaits::get_global(mpi).entries.borrow();
    let address_table = mpi.job().address_table();
    let ranks = vec![false; address_table.process_count() as usize];
    let (sources, groups) = Default::default();
    let mut waits_for = WaitForSet { mpi, ranks, sources, groups, needs_buffering: false };
    let wait = describe::describe_wait(mpi, &entries[own_key]);
    // Such a rank sends nothing new that another could be waiting for, from any thread.
    let is_exiting = wait.is_finalizing() && !lifecycle::has_open_session(mpi);
    for (key, entry) in entries.iter().filter(|_| !is_exiting) {
        let are_tasks_checked =
            entry.task_completion_count == Requests::get_global(mpi).get_completion_count();
        let add = |awaited| waits_for.add(awaited, key == own_key, are_tasks_checked);
        entry.awaited.iter().try_for_each(add)?;
    }
    let other_threads = (!is_exiting && has_other_threads(mpi)).then(|| OtherThreads {
        idle_time,
        blocking_peer: entries.iter().find_map(|(_, entry)| find_blocking_peer(mpi, entry)),
    });
    let needs_buffering = waits_for.needs_buffering;
    // A task acts when its completion occurs, whatever the application waits for.
    let task_transfers: Vec<_> = mpi.engine().transfers.iter_with_tokens().collect();
    let mut task_waits =
        task_transfers.into_iter().map(Awaited::Transfer).chain(request::list_task_conditions(mpi));
    task_waits.try_for_each(|awaited| waits_for.add(&awaited, true, true))?;
    if request::has_runnable_task(mpi) || Requests::get_global(mpi).has_running_task() {
        return None;
    }
    let engine = mpi.engine();
    address_table
        .list_disconnected()
        .into_iter()
        .for_each(|(disconnected, _)| waits_for.ranks[disconnected as usize] = false);
    let mut end = 0;
    let runs = waits_for.ranks.chunk_by(|a, b| a == b).filter_map(|run| {
        end += run.len() as Peer;
        run[0].then_some(end - run.len() as Peer..end)
    });
    let mut all_awaited = entries.iter().flat_map(|(_, entry)| &entry.awaited);
    let waits_for_tasks = all_awaited.any(|awaited| matches!(awaited, Awaited::Tasks));
    Some(WaitSnapshot {
        serial: BlockedWaits::get_global(mpi).serial.get()
            + Requests::get_global(mpi).get_met_condition_count(),
        waits_for: runs.collect(),
        packet_counts: engine.get_packet_counts(),
        needs_buffering: if waits_for_tasks { waits_for.needs_buffering } else { needs_buffering },
        can_buffer: engine.can_buffer(),
        other_threads,
        has_finalized: lifecycle::has_finalized_world(),
        has_reported: BlockedWaits::get_global(mpi).has_reported_suspicion.get(),
        wait,
        numbering: address_table.get_id_map().map(Box::new),
    })
}

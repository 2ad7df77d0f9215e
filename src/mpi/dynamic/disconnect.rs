//! Disconnection from other jobs. Jobs terminate independently, so the loss of a remote process is
//! an error only while it is still connected.

use crate::comm::Comm;
use crate::comm::Communicators;
use crate::dynamic::DynamicProcessState;
use crate::group::ProcessId;
use crate::progress::Awaited;
use crate::{ANY_SOURCE, Mpi, progress};
use ferry_bootstrap::remote_jobs::DisconnectReason;
use ferry_memory::Buffer;
use ferry_protocol::{Envelope, INTERNAL_BITS};
use ferry_sys::fatal;
use rustc_hash::FxHashSet;
use std::time::Duration;

/// If one job spawned the other, its launcher can report the cause, and has this long to abort
/// both.
const ABORT_GRACE_PERIOD: Duration = Duration::from_millis(1500);

fn is_disconnected(mpi: &Mpi, process: ProcessId) -> bool {
    mpi.job().address_table().get_disconnect_reason(process).is_some()
}

/// Ends the job if a process that is still connected is lost, or a message could not be delivered.
pub fn check_disconnected_peers(mpi: &Mpi) {
    let address_table = mpi.job().address_table();
    for (process, reason) in address_table.list_disconnected() {
        let contains_process = |comm: &Comm| {
            !comm.is_disconnecting.get()
                && (comm.group().contains(process) || comm.peers().contains(process))
        };
        let was_sent_to =
            || mpi.engine().get_packet_counts().iter().any(|counters| counters.0 == process);
        let is_in_transfer = || mpi.engine().iter_peers_in_transfer().any(|peer| peer == process);
        match reason {
            DisconnectReason::Lost(message)
                if Comm::table(mpi).find_by(contains_process).is_some() || is_in_transfer() =>
            {
                mpi.with_lock_released(|| std::thread::sleep(ABORT_GRACE_PERIOD));
                fatal(message)
            }
            DisconnectReason::Unreachable(message) if was_sent_to() => fatal(message),
            _ => {}
        }
    }
}

/// Waits until no process of another job can still send to a receive whose request was freed: each
/// has exited, or has sent a marker to signal that it is also finalizing.
fn wait_for_senders(mpi: &Mpi) {
    const FINALIZE_MARKER: Envelope = Envelope { context: INTERNAL_BITS, source: 0, tag: 1 };
    let (mut notified, mut previous_state) = (FxHashSet::default(), None);
    progress::wait_on(mpi, &|| vec![Awaited::External("another job to send")], || {
        let mut engine = mpi.engine();
        let markers = engine
            .iter_unexpected()
            .filter(|message| message.envelope.context == FINALIZE_MARKER.context);
        let finalizing: FxHashSet<_> = markers.map(|message| message.sender).collect();
        let state = (
            finalizing.len(),
            engine.get_packet_counts(),
            mpi.job().address_table().disconnected_count(),
        );
        if previous_state.replace(state.clone()) == Some(state) {
            return false;
        }
        let mut senders = FxHashSet::default();
        for pattern in engine.list_abandoned_receives() {
            let Some(comm) = Communicators::get_global(mpi).find_by_context(pattern.context) else {
                continue;
            };
            match pattern.source {
                ANY_SOURCE => senders.extend(comm.peers().processes()),
                source => senders.extend([comm.peer(source as usize)]),
            }
        }
        senders.retain(|&sender| sender >= mpi.job().size && !is_disconnected(mpi, sender));
        for &peer in senders.union(&finalizing).filter(|&&peer| notified.insert(peer)) {
            let send = engine.send(peer, FINALIZE_MARKER, &Buffer::EMPTY, false);
            send.inspect(|&send| engine.transfers.abandon(send));
        }
        senders.is_subset(&finalizing)
    });
}

/// At finalization: completes buffered and freed transfers with other jobs, and closes the ports.
pub fn disconnect_remote_jobs(mpi: &Mpi) {
    DynamicProcessState::get_global(mpi).published.take();
    DynamicProcessState::get_global(mpi).ports.take();
    let _parent = DynamicProcessState::get_global(mpi).parent.take();
    if DynamicProcessState::get_global(mpi).local_descriptor.get().is_none() {
        return;
    }
    wait_for_senders(mpi);
    let is_remote = |process| process >= mpi.job().size;
    progress::wait_on(mpi, &|| vec![Awaited::External("another job to receive")], || {
        let mut engine = mpi.engine();
        // No receive will match these messages, and their senders may be blocked in this wait too.
        let unmatched = engine
            .iter_unexpected()
            .filter(|message| is_remote(message.sender) && message.awaits_buffering);
        for envelope in unmatched.map(|message| message.envelope).collect::<Vec<_>>() {
            let receive = engine.receive(envelope, Buffer::EMPTY.into());
            engine.transfers.abandon(receive);
        }
        let mut peers = engine.iter_peers_in_transfer();
        !peers.any(|peer| is_remote(peer) && !is_disconnected(mpi, peer))
    });
}

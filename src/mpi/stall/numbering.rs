//! Translating peer numbers in a remote snapshot: each process numbers those of other jobs itself.

use ferry_bootstrap::address_table::AddressTable;
use ferry_protocol::deadlock::{DetectorMessage, WaitSnapshot};
use ferry_transport::Peer;

/// A process that this one has never connected to, and so cannot probe.
const UNKNOWN: Peer = Peer::MAX - 1;

pub fn translate_peer_numbers(message: &mut DetectorMessage, address_table: &AddressTable) {
    let DetectorMessage::Reply { snapshot, .. } = message else { return };
    let Some(numbering) = snapshot.numbering.take() else { return };
    let to_local = |remote_number| {
        address_table.find_process(numbering.global_id_of(remote_number)).unwrap_or(UNKNOWN)
    };
    let WaitSnapshot { waits_for, packet_counts, wait, other_threads, .. } = snapshot;
    *waits_for = waits_for
        .iter()
        .cloned()
        .flatten()
        .map(|peer| to_local(peer)..to_local(peer) + 1)
        .collect();
    other_threads.iter_mut().for_each(|it| it.blocking_peer = it.blocking_peer.map(to_local));
    packet_counts.iter_mut().for_each(|(peer, _)| *peer = to_local(*peer));
    packet_counts.sort_unstable();
    let peers = wait.operations.iter_mut().filter_map(|operation| operation.peer.as_mut());
    peers.for_each(|(_, process)| *process = to_local(*process));
}

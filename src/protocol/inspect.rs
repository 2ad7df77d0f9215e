//! Queries of the engine's state, for wait reports.

use super::transfer::State;
use super::{Engine, Envelope, TransferId};
use ferry_transport::{Peer, Router};

/// The number of transfers that are scanned for peers to wake.
const MAX_WAKEUP_TRANSFER_COUNT: usize = 64;

/// A transfer that only a peer's application can advance.
#[derive(Clone, Copy)]
pub enum Unmatched {
    Receive(Envelope),
    Send { to: Peer, envelope: Envelope, len: usize, is_synchronous: bool },
}

/// A message that no receive has matched.
#[derive(Clone, Copy)]
pub struct UnexpectedMessageInfo {
    pub sender: Peer,
    pub envelope: Envelope,
    pub len: usize,
    /// Whether its sender is blocked for lack of buffering here.
    pub awaits_buffering: bool,
}

impl<T: Router> Engine<T> {
    /// `None` if the transfer has matched, and so will complete by itself.
    pub fn get_unmatched(&self, id: TransferId) -> Option<Unmatched> {
        let transfer = &self.transfers[id];
        let (to, envelope, len) = (transfer.peer, transfer.envelope, transfer.memory.capacity());
        match transfer.state {
            State::Posted => Some(Unmatched::Receive(envelope)),
            State::AwaitingMatch => {
                Some(Unmatched::Send { to, envelope, len, is_synchronous: transfer.is_synchronous })
            }
            _ => None,
        }
    }

    pub fn count_pending_receives_and_sends(&self) -> (usize, usize) {
        let pending = || {
            self.transfers.iter().filter(|transfer| {
                matches!(transfer.state, State::Posted | State::AwaitingMatch | State::Transferring)
            })
        };
        let sends = pending().filter(|transfer| transfer.is_send).count();
        (pending().count() - sends, sends)
    }

    pub fn has_pending_transfer(&self, has_context: impl Fn(u64) -> bool) -> bool {
        self.transfers.iter().any(|transfer| {
            matches!(transfer.state, State::Posted | State::AwaitingMatch | State::Transferring)
                && has_context(transfer.envelope.context)
        })
    }

    pub fn has_matched_transfer(&self, has_context: impl Fn(u64) -> bool) -> bool {
        let mut transfers = self.transfers.iter();
        transfers.any(|it| it.state == State::Transferring && has_context(it.envelope.context))
    }

    /// The patterns of the posted receives whose requests were freed.
    pub fn list_abandoned_receives(&self) -> impl Iterator<Item = Envelope> {
        let posted = self.transfers.iter().filter(|transfer| transfer.state == State::Posted);
        posted.filter(|transfer| transfer.is_abandoned()).map(|transfer| transfer.envelope)
    }

    /// The envelopes of the receives that have not matched, or whose result nobody has taken.
    pub fn iter_uncompleted_receives(&self) -> impl Iterator<Item = Envelope> {
        let receives = self.transfers.iter().filter(|transfer| !transfer.is_send);
        receives.filter(|it| matches!(it.state, State::Posted | State::Done)).map(|it| it.envelope)
    }

    /// The peers of incomplete sends and of matched, incomplete receives.
    pub fn iter_peers_in_transfer(&self) -> impl Iterator<Item = Peer> {
        let transfers = self.transfers.iter();
        transfers
            .filter(|it| matches!(it.state, State::AwaitingMatch | State::Transferring))
            .map(|it| it.peer)
    }

    pub fn iter_unexpected(&self) -> impl Iterator<Item = UnexpectedMessageInfo> {
        self.unexpected.iter().map(|(_, message)| UnexpectedMessageInfo {
            sender: message.sender,
            envelope: message.envelope,
            len: message.message_header.len,
            awaits_buffering: message.awaits_buffering(),
        })
    }

    /// The counts of packets sent to and received from each peer with any traffic.
    pub fn get_packet_counts(&self) -> Vec<(Peer, [u32; 2])> {
        self.flow_control.get_packet_counts()
    }

    /// Wakes the progress threads of the node-local peers of incomplete transfers.
    pub fn wake_remote_progress_threads(&self) {
        for transfer in self.transfers.iter().take(MAX_WAKEUP_TRANSFER_COUNT) {
            if matches!(transfer.state, State::AwaitingMatch | State::Transferring) {
                self.transport.wake_remote_progress_thread(transfer.peer);
            }
        }
    }
}

//! Cancelling a receive or a send that has not matched.

use super::transfer::State;
use super::wire::Kind;
use super::{Engine, TransferId};
use ferry_transport::{Peer, Router};

impl<T: Router> Engine<T> {
    /// Transfer `id` still completes as usual, whether or not the cancellation succeeds.
    pub fn cancel(&mut self, id: TransferId) {
        let (envelope, peer) = (self.transfers[id].envelope, self.transfers[id].peer);
        match self.transfers[id].state {
            State::Posted => {
                self.posted.remove(envelope, id);
                self.transfers.complete_cancelled(id);
            }
            State::AwaitingMatch if peer == self.rank => {
                if self.remove_unmatched_send(peer, id) {
                    self.transfers.complete_cancelled(id);
                }
            }
            State::AwaitingMatch => self.send_control_packet(peer, Kind::Cancel, [id.0.into(), 0]),
            State::Transferring | State::Done | State::Cancelled | State::Vacant => {}
        }
    }

    /// If the message has matched, its sender receives the usual reply instead.
    pub(super) fn on_cancel(&mut self, from: Peer, send: TransferId) {
        if self.remove_unmatched_send(from, send) {
            self.send_control_packet(from, Kind::Cancelled, [send.0.into(), 0]);
        }
    }

    fn remove_unmatched_send(&mut self, from: Peer, send: TransferId) -> bool {
        let Some(message) = self.unexpected.claim_by_send(from, send) else {
            return false;
        };
        let message_header = self.unexpected.remove(message).message_header;
        if message_header.is_eager {
            self.return_credit(from, message_header.len);
        }
        true
    }
}

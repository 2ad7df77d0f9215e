//! The errors for a peer that is lost or unreachable, and their grace period.

use crate::{ErrorKind, Peer, TransportError};
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::remote_jobs::DisconnectReason;
use std::time::{Duration, Instant};

/// A lost peer has usually been killed, which the launcher can diagnose better. This gives the
/// launcher time to report it and abort the job.
const GRACE_PERIOD: Duration = Duration::from_millis(1900);

struct Failure {
    peer: Peer,
    is_connect_failure: bool,
    message: String,
    detected_at: Instant,
}

pub struct Failures {
    rank: Peer,
    address_table: AddressTable,
    pending: Vec<Failure>,
}

impl Failures {
    pub fn new(rank: Peer, address_table: AddressTable) -> Self {
        Self { rank, address_table, pending: Vec::new() }
    }

    fn describe_rank(&self, rank: Peer) -> String {
        self.address_table.describe_process(rank)
    }

    /// The loss of another job's process is only recorded: higher layers decide if it is fatal.
    fn record_failure(&mut self, peer: Peer, is_connect_failure: bool, message: String) {
        if self.address_table.get_remote_peer(peer).is_none() {
            return self.pending.push(Failure {
                peer,
                is_connect_failure,
                message,
                detected_at: Instant::now(),
            });
        }
        let reason =
            if is_connect_failure { DisconnectReason::Unreachable } else { DisconnectReason::Lost };
        self.address_table.set_disconnect_reason(peer, Some(reason(message)));
    }

    pub fn record_lost(&mut self, peer: Peer, cause: &std::io::Error) {
        let (local, remote) = (self.describe_rank(self.rank), self.describe_rank(peer));
        let hint = match cause.raw_os_error() {
            Some(libc::EFAULT) => "A buffer passed to MPI is not all valid memory",
            None if cause.kind() == std::io::ErrorKind::InvalidData => {
                "The network corrupts data, or that rank has overwritten MPI's memory"
            }
            _ => "That rank has ended, or its host or the network between them has failed",
        };
        let message = format!("{local} lost its TCP connection to {remote}: {cause}. {hint}");
        self.record_failure(peer, false, message);
    }

    pub fn record_unreachable(&mut self, peer: Peer, attempts: &str) {
        let (local, remote) = (self.describe_rank(self.rank), self.describe_rank(peer));
        let message = format!(
            "{local} cannot reach {remote} over TCP ({attempts}). If that rank still runs, name a \
             network that both hosts share in FERRY_TCP_INTERFACES, or ports that the firewall \
             lets through in FERRY_TCP_PORTS"
        );
        self.record_failure(peer, true, message);
    }

    /// The peer's own connection attempt succeeded.
    pub fn clear_unreachable(&mut self, peer: Peer) {
        self.pending.retain(|failure| !failure.is_connect_failure || failure.peer != peer);
        self.address_table.set_disconnect_reason(peer, None);
    }

    /// A failed connect counts only if `is_required`: the peer may have finalized and exited.
    pub fn get_due_error(&self, is_required: impl Fn(Peer) -> bool) -> Option<TransportError> {
        let first =
            self.pending.iter().find(|it| !it.is_connect_failure || is_required(it.peer))?;
        let kind =
            if first.is_connect_failure { ErrorKind::Unreachable } else { ErrorKind::PeerLost };
        (first.detected_at.elapsed() >= GRACE_PERIOD)
            .then(|| TransportError::new(kind(first.peer), &first.message))
    }
}

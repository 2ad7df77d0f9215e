//! The status that a rank reports to `ferry status`, and the sockets that serve it.
//!
//! Each rank listens on an abstract Unix socket, and so does `mpirun`, which queries every node.

use super::launcher_protocol::{Secret, decode};
use ferry_report::wait_report::WaitInfo;
use ferry_sys::packet_socket::{PacketSocket, PeerCredentials};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// Followed by the job's name, and for a rank by a slash and its number.
pub const SOCKET_PREFIX: &str = "ferry-status/";

/// Sockets that are open at once during a query.
const MAX_CONCURRENT_QUERIES: usize = 64;
const REPLY_TIMEOUT: Duration = Duration::from_millis(700);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Activity {
    Waiting(WaitInfo),
    /// Making calls, none of which has waited long. Contains the latest call.
    Communicating(String),
    /// Outside MPI, since this call.
    Computing(String),
    Finalized,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankStatus {
    pub host: String,
    pub pid: u32,
    pub activity: Activity,
    pub duration: Duration,
    pub posted_receives: usize,
    pub pending_sends: usize,
    pub unexpected_messages: usize,
    pub unexpected_bytes: usize,
    pub pinned_bytes: usize,
}

/// A rank, and its status if it replied.
pub type RankReply = (u32, Option<RankStatus>);

/// Anyone can list socket names, so this does not reveal the secret.
pub fn derive_job_name(secret: &Secret) -> String {
    hex::encode(&blake3::derive_key("Ferry job name", secret)[..6])
}

pub fn format_rank_socket_name(job: &str, rank: u32) -> String {
    format!("{SOCKET_PREFIX}{job}/{rank}")
}

/// Queries ranks of this node. One that is stopped, or not yet in MPI, does not reply.
pub fn query_ranks(job: &str, ranks: &[u32]) -> Vec<RankReply> {
    let receive_reply = |socket: PacketSocket, deadline: Instant| {
        socket.get_peer_credentials().ok().filter(PeerCredentials::may_be_queried)?;
        let timeout =
            Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()?;
        poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&timeout))
            .ok()
            .filter(|&ready| ready > 0)?;
        decode(&socket.receive().ok()?.0)
    };
    let batches = ranks.chunks(MAX_CONCURRENT_QUERIES).flat_map(|ranks| {
        let sockets: Vec<_> = ranks
            .iter()
            .map(|&rank| PacketSocket::connect(&format_rank_socket_name(job, rank)).ok())
            .collect();
        let deadline = Instant::now() + REPLY_TIMEOUT;
        ranks.iter().zip(sockets).map(move |(&rank, socket)| {
            (rank, socket.and_then(|socket| receive_reply(socket, deadline)))
        })
    });
    batches.collect()
}

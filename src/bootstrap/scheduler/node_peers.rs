//! The ranks of one node, when there is no agent.
//!
//! The leader (first rank) distributes the node's shared memory on an abstract socket, using the
//! agent's protocol. The connections stay open to detect a failed rank: by default, `srun` lets the
//! other ranks wait indefinitely.

use super::KeyValueStore;
use crate::address_table::create_memfd;
use crate::error::BootstrapError;
use crate::launcher_protocol::{FromAgent, FromRank, JoinReply, Notice, VERSION, decode, encode};
use crate::layout::Layout;
use crate::notices;
use crate::own_launcher;
use crate::resources::generate_socket_name;
use ferry_sys::helper_thread;
use ferry_sys::packet_socket::PacketSocket;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

/// The delay before aborting, since a launcher that ends the job itself reports a better cause.
const LAUNCHER_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// The socket on which the leader of a node accepts the other ranks.
pub struct JoinListener {
    name: String,
    listener: PacketSocket,
}

/// A connection to each rank that this one monitors or is monitored by.
pub struct NodePeers {
    ranks: Vec<(u32, PacketSocket)>,
    /// The leader monitors all other ranks, and the second rank monitors the leader.
    is_monitor: bool,
    /// The notices that the leader has printed; `None` on the others.
    printed: Option<Mutex<notices::PrintedNotices>>,
}

impl JoinListener {
    pub fn open() -> Result<Self, BootstrapError> {
        let name = generate_socket_name()?;
        let listener =
            PacketSocket::listen(&name).map_err(BootstrapError::cannot("listen for ranks"))?;
        Ok(Self { name, listener })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn serve(
        self,
        other_ranks: &[u32],
        join_reply: &JoinReply,
        layout: &Layout,
        memory: &OwnedFd,
    ) -> Result<NodePeers, BootstrapError> {
        let serve = || {
            let layout = create_memfd(&encode(layout))?;
            let mut ranks = Vec::new();
            while ranks.len() < other_ranks.len() {
                let Some((rank, socket)) = self.accept_join()? else { continue };
                if other_ranks.contains(&rank) && ranks.iter().all(|(served, _)| *served != rank) {
                    socket.send(
                        &encode(&FromAgent::JoinReply(join_reply.clone())),
                        Some(memory.as_fd()),
                    )?;
                    socket.send(&encode(&FromAgent::Layout), Some(layout.as_fd()))?;
                    ranks.push((rank, socket));
                }
            }
            Ok(NodePeers { ranks, is_monitor: true, printed: Some(Mutex::default()) })
        };
        serve().map_err(BootstrapError::cannot("distribute shared memory"))
    }

    fn accept_join(&self) -> io::Result<Option<(u32, PacketSocket)>> {
        wait_for_readable([&self.listener]);
        let socket = match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            other => other?,
        };
        if !socket.get_peer_credentials()?.is_own_user_or_root() {
            return Ok(None);
        }
        wait_for_readable([&socket]);
        match socket.receive().ok().and_then(|(packet, _)| decode(&packet)) {
            Some(FromRank::Join { version: VERSION, rank }) => Ok(Some((rank, socket))),
            Some(_) => Err(io::Error::other("the ranks have different versions of Ferry")),
            None => Ok(None),
        }
    }
}

impl NodePeers {
    pub fn connect_to_leader(
        socket_name: &str,
        rank: u32,
        local_ranks: &[u32],
    ) -> Result<(Self, JoinReply, Layout, OwnedFd), BootstrapError> {
        let leader = local_ranks[0];
        let socket = PacketSocket::connect(socket_name)
            .map_err(|source| BootstrapError::LeaderUnreachable { leader, source })?;
        let reply = own_launcher::request_join(&socket, rank)?;
        let (join_reply, layout, memory) = reply.ok_or(BootstrapError::LeaderRefused { leader })?;
        Ok((
            Self {
                ranks: vec![(leader, socket)],
                is_monitor: local_ranks[1] == rank,
                printed: None,
            },
            join_reply,
            layout,
            memory,
        ))
    }

    /// Ends the job if a rank of this node exits without finalizing.
    pub(super) fn start_monitor(
        self,
        host: String,
        store: Arc<dyn KeyValueStore>,
    ) -> Result<Arc<Self>, BootstrapError> {
        let node_peers = Arc::new(self);
        if node_peers.is_monitor && !node_peers.ranks.is_empty() {
            let monitored = node_peers.clone();
            let monitor = move || {
                let Some(rank) = monitored.wait_for_failure() else { return };
                std::thread::sleep(LAUNCHER_GRACE_PERIOD);
                notices::print_notice(&format!(
                    "rank {rank} on host {host}: ended without calling MPI_Finalize"
                ));
                store.abort(1);
            };
            helper_thread::spawn_with_signals_blocked("ferry-monitor", monitor)
                .map_err(BootstrapError::cannot("start a thread"))?;
        }
        Ok(node_peers)
    }

    fn wait_for_failure(&self) -> Option<u32> {
        let mut monitored: Vec<_> = self.ranks.iter().collect();
        // A rank whose sessions have all ended may exit without a further message.
        let mut paused = HashSet::new();
        while !monitored.is_empty() {
            let index = wait_for_readable(monitored.iter().map(|(_, socket)| socket));
            let (rank, socket) = monitored[index];
            // A peer that exits with our `Finalized` unread causes a reset, which is reported
            // before its remaining messages.
            match socket.receive().or_else(|_| socket.receive()).map(|(packet, _)| decode(&packet))
            {
                Ok(Some(FromRank::Notice(notice))) => self.print_notice(notice),
                Ok(Some(FromRank::Paused)) => _ = paused.insert(rank),
                Ok(Some(FromRank::Resumed)) => _ = paused.remove(rank),
                Err(_) if !paused.contains(rank) => return Some(*rank),
                _ => _ = monitored.swap_remove(index),
            }
        }
        None
    }

    pub fn print_notice(&self, notice: Notice) {
        match &self.printed {
            Some(printed) => printed.lock().print_once(&notice),
            None => self.send_message(&FromRank::Notice(notice)),
        }
    }

    pub fn report_finalized(&self) {
        self.send_message(&FromRank::Finalized);
    }

    pub fn send_message(&self, message: &FromRank) {
        for (_, socket) in &self.ranks {
            // A send fails only if the peer has exited.
            let _ = socket.send(&encode(message), None);
        }
    }
}

/// The index of a socket that can be read, or is closed.
fn wait_for_readable<'a>(sockets: impl IntoIterator<Item = &'a PacketSocket>) -> usize {
    let mut entries: Vec<_> =
        sockets.into_iter().map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut entries, None))
        .expect("poll fails only when interrupted");
    entries.iter().position(|entry| !entry.revents().is_empty()).expect("poll has no timeout")
}

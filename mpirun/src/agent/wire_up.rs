//! The agent's side of `Job::join`: maps processes to ranks and distributes their shared memory.

use super::descendants::is_descendant_of;
use crate::cpus;
use crate::failure::{Context, Failure};
use crate::link::{CpuShare, Event, EventSender, RankEvent};
use crate::node_plan::NodePlan;
use ferry_bootstrap::address_table::create_memfd;
use ferry_bootstrap::job::{create_shared_memory, generate_socket_name};
use ferry_bootstrap::launcher_protocol::{FromAgent, FromRank, JoinReply, VERSION, decode, encode};
use ferry_sys::packet_socket::PacketSocket;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

struct Connection {
    socket: PacketSocket,
    pid: Option<u32>,
}

#[derive(Default)]
struct RankState {
    /// The connection of the rank's current or most recent MPI process.
    connection: Option<Connection>,
    is_inside_mpi: bool,
    /// How many MPI processes have joined as this rank: a wrapper script may run several in
    /// sequence.
    generation: u32,
    has_exited: bool,
}

/// The shared memory of one generation, kept until every local rank has received it.
struct Generation {
    memory: OwnedFd,
    joined_count: usize,
}

pub struct WireUp<'a> {
    plan: &'a NodePlan,
    reporter: &'a EventSender,
    socket_name: String,
    /// `None` once it has failed.
    listener: Option<PacketSocket>,
    /// Connections that have not yet sent a join request.
    pending_connections: Vec<Connection>,
    /// By rank.
    rank_states: BTreeMap<u32, RankState>,
    generations: HashMap<u32, Generation>,
    /// Whether this node is oversubscribed, and whether any node is.
    oversubscription: OnceCell<(bool, bool)>,
    layout: OwnedFd,
}

impl<'a> WireUp<'a> {
    pub fn listen(plan: &'a NodePlan, reporter: &'a EventSender) -> Result<Self, Failure> {
        let socket_name = generate_socket_name().map_err(Failure::new)?;
        Ok(Self {
            plan,
            reporter,
            listener: Some(PacketSocket::listen(&socket_name).cannot("listen for ranks")?),
            socket_name,
            pending_connections: Vec::new(),
            rank_states: plan
                .ranks()
                .into_iter()
                .map(|rank| (rank, RankState::default()))
                .collect(),
            generations: HashMap::new(),
            oversubscription: OnceCell::new(),
            layout: create_memfd(&encode(&plan.layout)).cannot("share the layout")?,
        })
    }

    pub fn socket_name(&self) -> &str {
        &self.socket_name
    }

    pub fn set_oversubscription(&mut self, shares: &[CpuShare]) {
        let any = shares.iter().any(|share| share.oversubscribed);
        self.oversubscription = (shares[self.plan.node as usize].oversubscribed, any).into();
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let programs = self.rank_states.values().filter_map(|state| state.connection.as_ref());
        let connections =
            programs.chain(&self.pending_connections).map(|connection| &connection.socket);
        connections.chain(&self.listener).map(AsFd::as_fd)
    }

    /// `ready` indicates which of [`Self::sockets`] can be read.
    pub fn handle_ready_sockets(&mut self, ready: &[bool]) {
        let mut ready = ready.iter();
        let connected = self.rank_states.iter().filter(|(_, state)| state.connection.is_some());
        let readable_ranks =
            connected.filter(|_| ready.next() == Some(&true)).map(|(&rank, _)| rank);
        readable_ranks
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|rank| self.forward_rank_messages(rank));
        if ready.any(|&ready| ready) {
            self.accept_connections();
            std::mem::take(&mut self.pending_connections)
                .into_iter()
                .for_each(|new| self.handle_join_request(new));
        }
    }

    /// Call when the rank's process has ended, so that its final messages are reported first.
    pub fn mark_exited(&mut self, rank: u32) {
        self.forward_rank_messages(rank);
        self.rank_states.entry(rank).and_modify(|state| state.has_exited = true);
    }

    pub fn complete_fence(&self, address_file: &[u8]) {
        match create_memfd(address_file) {
            Ok(file) => {
                for connection in
                    self.rank_states.values().filter_map(|state| state.connection.as_ref())
                {
                    connection.send_reply(FromAgent::Addresses, Some(file.as_fd()));
                }
            }
            Err(error) => {
                self.report_failure(format!("cannot share the ranks' addresses: {error}"))
            }
        }
    }

    fn accept_connections(&mut self) {
        while let Some(listener) = &self.listener {
            match listener.accept() {
                Ok(socket) => {
                    let Ok(peer) = socket.get_peer_credentials() else { continue };
                    // A wrapper may have changed user.
                    let is_descendant = |pid| is_descendant_of(pid, std::process::id());
                    if peer.is_own_user_or_root() || peer.pid.is_some_and(is_descendant) {
                        self.pending_connections.push(Connection { socket, pid: peer.pid });
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    self.listener = None;
                    self.report_failure(format!("cannot accept a rank's connection: {error}"));
                }
            }
        }
    }

    fn handle_join_request(&mut self, pending: Connection) {
        let rank = match pending.socket.receive().map(|(packet, _)| decode(&packet)) {
            Ok(Some(FromRank::Join { version: VERSION, rank })) => rank,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return self.pending_connections.push(pending);
            }
            Err(_) => return,
            Ok(_) => {
                return pending.reject("mpirun and the library are different versions of Ferry");
            }
        };
        if !self.rank_states.contains_key(&rank) {
            return pending
                .reject(&format!("this job has no rank {rank} here; leave FERRY_RANK as it is"));
        }
        self.forward_rank_messages(rank);
        let state = &self.rank_states[&rank];
        let pids = pending.pid.zip(state.connection.as_ref().and_then(|connection| connection.pid));
        if pids.is_some_and(|(pending, connection)| is_descendant_of(pending, connection)) {
            pending.send_reply(FromAgent::Singleton, None);
        } else if state.is_inside_mpi {
            pending.reject(&format!(
                "another MPI program is already rank {rank} of this job. Run one at a time, or \
                 start this one with an mpirun of its own"
            ));
        } else if state.has_exited {
            let reason = format!(
                "rank {rank} exited before its MPI program started; a wrapper must wait for it"
            );
            pending.reject(&reason);
            self.report_failure(reason);
        } else if let Err(error) = self.complete_join(pending, rank) {
            self.report_failure(format!("cannot create shared memory: {error}"));
        }
    }

    fn complete_join(&mut self, pending: Connection, rank: u32) -> io::Result<()> {
        let (plan, local_size) = (self.plan, self.rank_states.len());
        let universe_size = plan.slots.unwrap_or(1).max(plan.layout.size());
        let (oversubscribed, any_oversubscribed) = *self
            .oversubscription
            .get_or_init(|| [local_size > cpus::count_usable_cpus(); 2].into());
        let app_number = plan.get_app_context(rank).0 as u32;
        let state = self.rank_states.get_mut(&rank).expect("a rank of this node");
        let mut generation = match self.generations.entry(state.generation) {
            Entry::Occupied(generation) => generation,
            Entry::Vacant(new) => {
                new.insert_entry(Generation { memory: create_shared_memory()?, joined_count: 0 })
            }
        };
        let join_reply = FromAgent::JoinReply(JoinReply {
            app_number,
            universe_size,
            oversubscribed,
            any_oversubscribed,
            secret: plan.secret,
            parent_port: plan.parent_port.clone(),
        });
        pending.send_reply(join_reply, Some(generation.get().memory.as_fd()));
        pending.send_reply(FromAgent::Layout, Some(self.layout.as_fd()));
        generation.get_mut().joined_count += 1;
        if generation.get().joined_count == local_size {
            generation.remove();
        }
        (state.connection, state.is_inside_mpi, state.generation) =
            (Some(pending), true, state.generation + 1);
        self.reporter.report(Event::Rank(rank, RankEvent::Joined));
        Ok(())
    }

    /// Reports all pending messages from the rank's MPI process.
    fn forward_rank_messages(&mut self, rank: u32) {
        let state = self.rank_states.get_mut(&rank).expect("a rank of this node");
        while let Some(connection) = &state.connection {
            let event = match connection.socket.receive().map(|(packet, _)| decode(&packet)) {
                Ok(Some(FromRank::Notice(notice))) => Event::Notice(notice),
                Ok(Some(FromRank::Profile(entries))) => Event::Profile(rank, entries),
                Ok(Some(FromRank::Finding(finding))) => Event::Finding(finding),
                Ok(Some(FromRank::Fence(card))) => Event::Address(rank, card),
                Ok(Some(FromRank::Abort(code))) => Event::Rank(rank, RankEvent::Aborted(code)),
                Ok(Some(FromRank::Paused)) => {
                    state.is_inside_mpi = false;
                    Event::Rank(rank, RankEvent::Paused)
                }
                Ok(Some(FromRank::Resumed)) => {
                    state.is_inside_mpi = true;
                    Event::Rank(rank, RankEvent::Resumed)
                }
                Ok(Some(FromRank::Finalized)) => {
                    state.is_inside_mpi = false;
                    Event::Rank(rank, RankEvent::Finalized)
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Ok(Some(FromRank::Join { .. }) | None) | Err(_) => {
                    state.connection = None;
                    if !state.is_inside_mpi {
                        return;
                    }
                    Event::Rank(rank, RankEvent::Disconnected)
                }
            };
            self.reporter.report(event);
        }
    }

    fn report_failure(&self, message: String) {
        self.reporter.report(Event::Failed(Failure::new(message)));
    }
}

impl Connection {
    fn send_reply(&self, reply: FromAgent, descriptor: Option<BorrowedFd>) {
        if self.socket.send(&encode(&reply), descriptor).is_err() {
            // The process, if still running, then fails instead of waiting for the reply.
            self.socket.shut_down();
        }
    }

    fn reject(self, reason: &str) {
        self.send_reply(FromAgent::Refused(reason.into()), None);
    }
}

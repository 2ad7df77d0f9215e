//! Connecting and accepting, until each required peer has one authenticated socket.

use super::handshake::{Handshake, HandshakeStatus, Identity};
use ferry_bootstrap::remote_jobs::GlobalId;
use ferry_sys::poller::{Interest, Poller};
use ferry_sys::tcp_socket::TcpSocket;
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

/// The delay before also trying the next address. Earlier attempts continue, and may succeed.
pub const CONNECT_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Accepted connections that have not yet sent a valid `Hello`. One more evicts the oldest.
const MAX_UNAUTHENTICATED_CONNECTIONS: usize = 16;
/// How many times a connect is retried after such an eviction.
const MAX_CONNECT_RETRIES: u32 = 40;
/// So that a connection flood does not starve message traffic.
const MAX_ACCEPTS_PER_POLL: usize = 64;

const LISTENER_TOKEN: u64 = u64::MAX;

#[derive(Default)]
struct ConnectAttempt {
    untried_addresses: VecDeque<SocketAddr>,
    pending_count: usize,
    retry_count: u32,
    failures: Vec<String>,
}

pub enum ConnectionEvent {
    Connected(GlobalId, TcpSocket),
    /// With the error for each address.
    Unreachable(GlobalId, String),
}

pub struct ConnectionManager {
    identity: Identity,
    listener: Option<TcpSocket>,
    pub poller: Poller,
    handshakes: Slab<Handshake>,
    unauthenticated: VecDeque<usize>,
    attempts: FxHashMap<GlobalId, ConnectAttempt>,
    connected: FxHashSet<GlobalId>,
    pub events: VecDeque<ConnectionEvent>,
    pub rejected_count: u64,
}

impl ConnectionManager {
    pub fn new(identity: Identity, listener: Option<TcpSocket>) -> io::Result<Self> {
        let poller = Poller::new()?;
        if let Some(listener) = &listener {
            poller.set_interest(listener, LISTENER_TOKEN, Interest::None, Interest::Input)?;
        }
        Ok(Self {
            identity,
            listener,
            poller,
            handshakes: Slab::new(),
            unauthenticated: VecDeque::new(),
            attempts: FxHashMap::default(),
            connected: FxHashSet::default(),
            events: VecDeque::new(),
            rejected_count: 0,
        })
    }

    pub fn connect(&mut self, peer: GlobalId, addresses: Vec<SocketAddr>) {
        self.attempts.insert(
            peer,
            ConnectAttempt { untried_addresses: addresses.into(), ..ConnectAttempt::default() },
        );
        self.try_next_address(peer);
    }

    /// Allows `peer` to connect again.
    pub fn remove_peer(&mut self, peer: GlobalId) {
        self.connected.remove(&peer);
    }

    pub fn has_untried_addresses(&self) -> bool {
        self.attempts.values().any(|attempt| !attempt.untried_addresses.is_empty())
    }

    /// Call this every [`CONNECT_ATTEMPT_DELAY`] while [`Self::has_untried_addresses`].
    pub fn try_more_addresses(&mut self) {
        let peers: Vec<_> = self.attempts.keys().copied().collect();
        peers.into_iter().for_each(|peer| self.try_next_address(peer));
    }

    /// Handles ready sockets. Fails only if this process cannot accept more connections.
    pub fn process_events(&mut self) -> io::Result<()> {
        let mut ready = Vec::new();
        self.poller.poll(&mut ready);
        // First, since accepting gives new sockets the keys of closed ones.
        let has_incoming = ready.contains(&LISTENER_TOKEN);
        for key in ready.into_iter().filter(|&key| key != LISTENER_TOKEN) {
            self.advance_handshake(key as usize);
        }
        for _ in 0..if has_incoming { MAX_ACCEPTS_PER_POLL } else { 0 } {
            match self.listener.as_ref().map_or(Ok(None), TcpSocket::accept) {
                Ok(Some(socket)) => self.accept_connection(socket),
                Ok(None) => break,
                Err(error) if self.unauthenticated.is_empty() => return Err(error),
                Err(_) => self.reject_connection(self.unauthenticated[0]),
            }
        }
        Ok(())
    }

    /// Call this every `CHECK_PERIOD`.
    pub fn check_timeouts(&mut self) {
        let check_timeout = |(key, handshake): (usize, &mut Handshake)| {
            Some((key, handshake.check_timeout().err()?))
        };
        let failed: Vec<_> = self.handshakes.iter_mut().filter_map(check_timeout).collect();
        failed.into_iter().for_each(|(key, error)| self.fail_handshake(key, &error));
    }

    fn try_next_address(&mut self, peer: GlobalId) {
        while let Some(address) = self.attempt_mut(peer).untried_addresses.pop_front() {
            let started = TcpSocket::connect(address).and_then(|socket| {
                self.add_handshake(Handshake::new(socket, address, Some(peer))?, Interest::Output)
            });
            match started {
                Ok(_) => return self.attempt_mut(peer).pending_count += 1,
                Err(error) => self.attempt_mut(peer).failures.push(format!("{address}: {error}")),
            }
        }
        if self.attempt_mut(peer).pending_count == 0 {
            let attempt = self.attempts.remove(&peer).expect("the peer has an attempt");
            self.events.push_back(ConnectionEvent::Unreachable(peer, attempt.failures.join("; ")));
        }
    }

    fn attempt_mut(&mut self, peer: GlobalId) -> &mut ConnectAttempt {
        self.attempts.get_mut(&peer).expect("an attempt outlives its handshakes")
    }

    fn add_handshake(&mut self, handshake: Handshake, interest: Interest) -> io::Result<usize> {
        let key = self.handshakes.vacant_key() as u64;
        self.poller.set_interest(&handshake.socket, key, Interest::None, interest)?;
        Ok(self.handshakes.insert(handshake))
    }

    fn remove_handshake(&mut self, key: usize) -> Handshake {
        self.unauthenticated.retain(|&other_key| other_key != key);
        let handshake = self.handshakes.remove(key);
        // Closing is not enough: a forked child may hold the socket too.
        self.poller.deregister(&handshake.socket);
        handshake
    }

    fn accept_connection(&mut self, socket: TcpSocket) {
        let handshake =
            socket.get_local_address().and_then(|address| Handshake::new(socket, address, None));
        // A rank whose connection is dropped here retries.
        let Ok(key) =
            handshake.and_then(|handshake| self.add_handshake(handshake, Interest::Input))
        else {
            return;
        };
        self.unauthenticated.push_back(key);
        self.advance_handshake(key);
        if self.unauthenticated.len() > MAX_UNAUTHENTICATED_CONNECTIONS {
            self.reject_connection(self.unauthenticated[0]);
        }
    }

    fn reject_connection(&mut self, key: usize) {
        self.remove_handshake(key);
        self.rejected_count += 1;
    }

    fn advance_handshake(&mut self, key: usize) {
        let Some(handshake) = self.handshakes.get_mut(key) else { return };
        match handshake.advance(&self.identity) {
            Ok(HandshakeStatus::Pending) => {}
            Ok(HandshakeStatus::Connected) => {
                let (socket, token) = (&handshake.socket, key as u64);
                if let Err(error) =
                    self.poller.set_interest(socket, token, Interest::Output, Interest::Input)
                {
                    self.fail_handshake(key, &error);
                }
            }
            Ok(HandshakeStatus::Identified) => self.reject_if_duplicate(key),
            Ok(HandshakeStatus::Done) => self.complete_handshake(key),
            Err(error) => self.fail_handshake(key, &error),
        }
    }

    /// Drops an identified initiator if its rank is already connected or its `Hello` is a replay.
    fn reject_if_duplicate(&mut self, key: usize) {
        let Handshake { peer, peer_nonce, .. } = self.handshakes[key];
        let duplicates = self.handshakes.iter().filter(|(_, other)| other.peer_nonce == peer_nonce);
        if duplicates.count() > 1 || peer.is_some_and(|peer| self.connected.contains(&peer)) {
            self.remove_handshake(key);
        }
        self.unauthenticated.retain(|&other_key| other_key != key);
    }

    fn complete_handshake(&mut self, key: usize) {
        let Handshake { socket, peer, .. } = self.remove_handshake(key);
        let redundant = self.handshakes.iter().filter(|(_, other)| other.peer == peer);
        for key in redundant.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove_handshake(key);
        }
        let peer = peer.expect("the peer is authenticated");
        self.attempts.remove(&peer);
        self.connected.insert(peer);
        self.events.push_back(ConnectionEvent::Connected(peer, socket));
    }

    fn fail_handshake(&mut self, key: usize, error: &io::Error) {
        if self.unauthenticated.contains(&key) {
            return self.reject_connection(key);
        }
        let Handshake { peer: Some(peer), is_initiator: true, address, .. } =
            self.remove_handshake(key)
        else {
            return;
        };
        let attempt = self.attempt_mut(peer);
        attempt.pending_count -= 1;
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let was_dropped = matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof);
        if was_dropped && attempt.retry_count < MAX_CONNECT_RETRIES {
            attempt.retry_count += 1;
            return attempt.untried_addresses.push_back(address);
        }
        attempt.failures.push(format!("{address}: {error}"));
        self.try_next_address(peer);
    }
}

//! Mutual authentication of a new socket by rank and job secret, and agreement to use it.
//!
//! The initiator sends `Hello` with its nonce, the acceptor `Response` with its own, and the
//! initiator `Confirm`. Two ranks may have several sockets at this stage, by different addresses or
//! by simultaneous connects, so the lower rank selects one: with `Confirm`, or else with `Select`.

use super::liveness::{self, KeepaliveState};
use ferry_bootstrap::launcher_protocol::Secret;
use ferry_bootstrap::remote_jobs::GlobalId;
use ferry_sys::tcp_socket::TcpSocket;
use std::io;
use std::net::SocketAddr;

/// Changes with the wire format, and separates these MACs from other uses of the secret.
const DOMAIN_SEPARATOR: &[u8] = b"ferry tcp 2";

type Nonce = [u8; 16];

/// Every message is its sender's ID, its sender's nonce and a MAC.
const MESSAGE_BYTES: usize = size_of::<GlobalId>() + size_of::<Nonce>() + blake3::OUT_LEN;

pub struct Identity {
    pub name: GlobalId,
    /// `None` for a process that is not known here.
    pub get_shared_secret: Box<dyn Fn(GlobalId) -> Option<Secret>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Connect,
    Hello,
    Response,
    Confirm,
    Select,
}

#[derive(PartialEq, Eq)]
pub enum HandshakeStatus {
    Pending,
    /// The socket has connected, and from now on waits for input.
    Connected,
    /// An initiator has identified its rank. The message could still be a replay.
    Identified,
    Done,
}

pub struct Handshake {
    pub socket: TcpSocket,
    /// Unknown until the initiator is identified.
    pub peer: Option<GlobalId>,
    pub is_initiator: bool,
    /// The address connected to. MACs cover it, so a listener at another cannot relay them.
    pub address: SocketAddr,
    local_nonce: Nonce,
    pub peer_nonce: Nonce,
    expected_step: Step,
    message: Vec<u8>,
    check_count: u32,
    keepalive: KeepaliveState,
}

impl Handshake {
    /// Has `peer` if this end is the initiator.
    pub fn new(socket: TcpSocket, address: SocketAddr, peer: Option<GlobalId>) -> io::Result<Self> {
        liveness::enable_keepalive(&socket)?;
        let mut local_nonce = Nonce::default();
        getrandom::fill(&mut local_nonce).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            socket,
            peer,
            is_initiator: peer.is_some(),
            address,
            local_nonce,
            peer_nonce: Nonce::default(),
            expected_step: if peer.is_some() { Step::Connect } else { Step::Hello },
            message: Vec::new(),
            check_count: 0,
            keepalive: KeepaliveState::default(),
        })
    }

    /// For when the socket is ready. Reads nothing past the handshake.
    pub fn advance(&mut self, identity: &Identity) -> io::Result<HandshakeStatus> {
        let step = self.expected_step;
        if step != Step::Connect && !self.receive_message(identity)? {
            return Ok(HandshakeStatus::Pending);
        }
        let is_selector = Some(identity.name) < self.peer;
        let (reply, expected_step, status) = match step {
            Step::Connect => (Step::Hello, Step::Response, HandshakeStatus::Connected),
            Step::Hello => (Step::Response, Step::Confirm, HandshakeStatus::Identified),
            Step::Response if is_selector => (Step::Confirm, step, HandshakeStatus::Done),
            Step::Response => (Step::Confirm, Step::Select, HandshakeStatus::Pending),
            Step::Confirm if is_selector => (Step::Select, step, HandshakeStatus::Done),
            Step::Confirm | Step::Select => return Ok(HandshakeStatus::Done),
        };
        let mac = self.compute_mac(identity, reply)?;
        let message =
            [&identity.name.to_le_bytes()[..], &self.local_nonce, mac.as_bytes()].concat();
        // A connect error surfaces here. A new socket always has send buffer space.
        if self.socket.write(&message)? < MESSAGE_BYTES {
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.expected_step = expected_step;
        Ok(status)
    }

    /// Returns whether the expected message is complete, and fails if its MAC is invalid.
    fn receive_message(&mut self, identity: &Identity) -> io::Result<bool> {
        if !self.socket.read_up_to(&mut self.message, MESSAGE_BYTES)? {
            return Ok(false);
        }
        let message = std::mem::take(&mut self.message);
        let (rank, rest) = message.split_first_chunk().expect("the message is complete");
        let (nonce, mac) = rest.split_first_chunk().expect("the message is complete");
        if self.expected_step == Step::Hello {
            self.peer = Some(GlobalId::from_le_bytes(*rank));
        }
        if matches!(self.expected_step, Step::Hello | Step::Response) {
            self.peer_nonce = *nonce;
        }
        // This comparison takes constant time.
        match self.compute_mac(identity, self.expected_step)? == *mac {
            true => Ok(true),
            false => Err(io::Error::other("authentication failed: another process listens there")),
        }
    }

    fn compute_mac(&self, identity: &Identity, step: Step) -> io::Result<blake3::Hash> {
        let peer = self.peer.expect("the peer is identified before any MAC");
        let mut ends = [(identity.name, self.local_nonce), (peer, self.peer_nonce)];
        if !self.is_initiator {
            ends.reverse();
        }
        if step == Step::Hello {
            ends[1].1 = Nonce::default();
        }
        let secret = (identity.get_shared_secret)(peer).ok_or(io::ErrorKind::PermissionDenied)?;
        let mut hasher = blake3::Hasher::new_keyed(&secret);
        hasher.update(DOMAIN_SEPARATOR).update(&[step as u8]);
        for (rank, nonce) in ends {
            hasher.update(&rank.to_le_bytes()).update(&nonce);
        }
        Ok(hasher.update(self.address.to_string().as_bytes()).finalize())
    }

    /// Call this every [`liveness::CHECK_PERIOD`]. A rank may take hours to respond, since it does
    /// so only inside MPI. The TCP connect and an initiator's `Hello` have a timeout.
    pub fn check_timeout(&mut self) -> io::Result<()> {
        self.check_count += 1;
        match self.expected_step {
            Step::Connect | Step::Hello if self.check_count > liveness::MAX_CONNECT_CHECKS => {
                Err(io::Error::new(io::ErrorKind::TimedOut, "no answer"))
            }
            Step::Connect | Step::Hello => Ok(()),
            _ => self.keepalive.check_timeout(&self.socket),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::event::{PollFd, PollFlags, poll};
    use std::net::Ipv4Addr;

    /// Whether both ends finish, when `initiator` connects to `expected_peer` and `acceptor`
    /// accepts.
    fn run_handshake(
        initiator: Identity,
        expected_peer: GlobalId,
        acceptor: Identity,
        is_relayed: bool,
    ) -> bool {
        let listener = TcpSocket::listen(Ipv4Addr::LOCALHOST.into(), 0..=0).unwrap();
        let address = listener.get_local_address().unwrap();
        let target = if is_relayed { "192.0.2.1:9".parse().unwrap() } else { address };
        let outgoing =
            Handshake::new(TcpSocket::connect(address).unwrap(), target, Some(expected_peer));
        poll(&mut [PollFd::new(&listener, PollFlags::IN)], None).unwrap();
        let incoming = Handshake::new(listener.accept().unwrap().unwrap(), address, None);
        let mut ends = vec![(outgoing.unwrap(), initiator), (incoming.unwrap(), acceptor)];
        let mut has_failed = false;
        while !ends.is_empty() && !has_failed {
            ends.retain_mut(|(end, identity)| {
                let status = end.advance(identity);
                has_failed |= status.is_err();
                !matches!(status, Ok(HandshakeStatus::Done))
            });
        }
        !has_failed
    }

    #[test]
    fn handshake_requires_matching_rank_secret_and_address() {
        let rank = |name, secret| Identity {
            name,
            get_shared_secret: Box::new(move |_| Some([secret; 32])),
        };
        assert!(run_handshake(rank(0, 7), 1, rank(1, 7), false));
        assert!(run_handshake(rank(1, 7), 0, rank(0, 7), false));
        assert!(!run_handshake(rank(0, 7), 1, rank(1, 8), false));
        assert!(!run_handshake(rank(0, 7), 1, rank(2, 7), false));
        assert!(!run_handshake(rank(0, 7), 1, rank(1, 7), true));
    }
}

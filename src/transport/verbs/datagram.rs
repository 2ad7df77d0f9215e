//! The signed datagrams in which two ranks exchange the status of their connection.

use super::frame::{pack_u32_pair, unpack_u32_pair};
use crate::Peer;
use ferry_verbs_interface::{Address, Datagram};
use siphasher::sip128::SipHasher24;
use std::time::Duration;

const SIGNED_WORD_COUNT: usize = 7;

/// How far the sender's end of a connection has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Only asks for an acknowledgement, in epoch 0.
    #[default]
    Probe,
    /// It has a queue pair.
    Requested,
    /// It has also received the other end's status, and can receive frames.
    Connected,
    /// It needs the other end to close the connection.
    Closing,
    /// All its work requests have completed, so it needs no further ACK.
    Drained,
    /// It is shutting down, and takes part in neither this epoch nor a later one.
    Refused,
}

#[derive(Clone, Copy, Default)]
pub struct ConnectionStatus {
    /// Numbers the successive connections of two ranks, from 1.
    pub epoch: u32,
    pub phase: Phase,
    pub queue_pair: u32,
    /// How many frames may be in flight to the sender.
    pub window: u32,
    /// The largest fragment that the sender pins for a send.
    pub fragment_bytes: u32,
}

impl ConnectionStatus {
    /// A status implies all those with a lower version.
    pub fn version(&self) -> (u32, Phase) {
        (self.epoch, self.phase)
    }
}

pub struct Message {
    pub sender: Peer,
    pub address: Address,
    pub status: ConnectionStatus,
    /// Whether `status` is the recipient's own, which the sender has received.
    pub is_ack: bool,
}

pub struct DatagramCodec {
    rank: Peer,
    address: Address,
    hasher: SipHasher24,
}

impl DatagramCodec {
    pub fn new(rank: Peer, address: Address, secret: &[u8; 32]) -> Self {
        Self { rank, address, hasher: derive_hasher(secret) }
    }

    pub fn encode(&self, to: Peer, status: ConnectionStatus, is_ack: bool) -> Datagram {
        let [gid_low, gid_high, port] = encode_address(&self.address);
        let ranks = pack_u32_pair(self.rank, to);
        let version = pack_u32_pair(status.epoch, status.phase as u32);
        let queue = pack_u32_pair(status.queue_pair, is_ack.into());
        let sizes = pack_u32_pair(status.window, status.fragment_bytes);
        let mut datagram =
            [ranks, gid_low, gid_high, port, version, queue, sizes, 0, 0].map(u64::to_le);
        let mac = self.compute_mac(&datagram);
        datagram[SIGNED_WORD_COUNT..].copy_from_slice(&mac);
        datagram
    }

    /// Returns `None` unless `datagram` is addressed to this rank and has a valid MAC.
    pub fn verify_and_decode(&self, datagram: &Datagram) -> Option<Message> {
        use Phase::*;
        let ([low, high], [.., received_low, received_high]) =
            (self.compute_mac(datagram), *datagram);
        let [ranks, gid_low, gid_high, port, version, queue, sizes, ..] =
            datagram.map(u64::from_le);
        let [(sender, to), (epoch, phase), (queue_pair, is_ack), (window, fragment_bytes)] =
            [ranks, version, queue, sizes].map(unpack_u32_pair);
        if (low ^ received_low) | (high ^ received_high) != 0 || to != self.rank {
            return None;
        }
        let phase =
            *[Probe, Requested, Connected, Closing, Drained, Refused].get(phase as usize)?;
        let status = ConnectionStatus { epoch, phase, queue_pair, window, fragment_bytes };
        let address = decode_address([gid_low, gid_high, port]);
        Some(Message { sender, address, status, is_ack: is_ack != 0 })
    }

    /// The same at both ends. An adapter reuses queue pair numbers, and rejects a delayed packet of
    /// an earlier connection only by its sequence number.
    pub fn derive_initial_psn(&self, peer: Peer, epoch: u32) -> u32 {
        let words = [self.rank.min(peer), self.rank.max(peer), epoch].map(u32::to_le_bytes);
        self.hasher.hash(words.as_flattened()).h1 as u32 & 0xFF_FFFF
    }

    pub fn derive_jitter(&self, now: Duration) -> u8 {
        let words = [self.rank.into(), now.as_nanos() as u64].map(u64::to_le_bytes);
        self.hasher.hash(words.as_flattened()).h1 as u8
    }

    fn compute_mac(&self, datagram: &Datagram) -> [u64; 2] {
        let words = datagram.map(u64::to_ne_bytes);
        let hash = self.hasher.hash(words[..SIGNED_WORD_COUNT].as_flattened());
        [hash.h1, hash.h2].map(u64::to_le)
    }
}

fn derive_hasher(secret: &[u8; 32]) -> SipHasher24 {
    let (key, rest) = secret.split_first_chunk().expect("the secret is longer than a key");
    let derived = SipHasher24::new_with_key(key).hash(&[rest, b"verbs"].concat());
    SipHasher24::new_with_key(&derived.as_bytes())
}

/// A key that the job's ranks share. It is sent in plaintext, and does not reveal `secret`.
pub fn derive_job_key(secret: &[u8; 32]) -> u32 {
    derive_hasher(secret).hash(b"job key").h1 as u32
}

pub fn encode_address(address: &Address) -> [u64; 3] {
    let Address { gid, ud_queue_pair: datagram_queue, lid, mtu, max_outstanding_reads: reads } =
        *address;
    let [gid_low, gid_high] = super::frame::decode_words(&gid);
    let port = u32::from(lid) | u32::from(mtu) << 16 | u32::from(reads) << 24;
    [gid_low, gid_high, pack_u32_pair(datagram_queue, port)]
}

pub fn decode_address([gid_low, gid_high, rest]: [u64; 3]) -> Address {
    let gid = (u128::from(gid_low) | u128::from(gid_high) << 64).to_le_bytes();
    let (datagram_queue, port) = unpack_u32_pair(rest);
    let (lid, mtu, reads) = (port as u16, (port >> 16) as u8, (port >> 24) as u8);
    Address { gid, ud_queue_pair: datagram_queue, lid, mtu, max_outstanding_reads: reads }
}

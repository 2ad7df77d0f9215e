//! The packets of the protocol.
//!
//! | Message | Packets |
//! |---|---|
//! | eager, one fragment | `Eager` |
//! | eager, longer or synchronous | `Rts`, then `EagerFragment`s; `Ack` back if synchronous |
//! | rendezvous | `Rts`, optionally speculative `EagerFragment`s; then `Cts` back and `Fragment`s or a bulk transfer, or `Ack` back if the speculative data or a remote read was enough |

use super::TransferId;
use ferry_transport::{Header, RemoteKey};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Words: the envelope. Payload: the whole message.
    Eager,
    /// Request to send. Words: the envelope. Payload: a [`MessageHeader`], then the data of a short
    /// eager message, or the annotation or CUDA IPC descriptor of a rendezvous.
    Rts,
    /// Payload: the next fragment of the message of this peer's latest `Rts`.
    EagerFragment,
    /// Clear to send. Words: a [`Cts`].
    Cts,
    /// Words: the receive, and the offset of the fragment that is the payload.
    Fragment,
    /// First word: a send that is matched, and whose buffer is no longer needed.
    Ack,
    /// Second word: eager credit that is returned.
    Credit,
    /// First word: the send to cancel.
    Cancel,
    /// First word: the send that was cancelled.
    Cancelled,
    /// Payload: a fragment of a message between deadlock detectors. First word: whether it is the
    /// last.
    DetectorMessage = ferry_transport::ADVISORY,
}

impl Kind {
    #[inline(always)]
    pub fn header(self, words: [u64; 2]) -> Header {
        Header { kind: self as u8, words }
    }
}

impl From<u8> for Kind {
    fn from(kind: u8) -> Self {
        use Kind::*;
        [Eager, Rts, EagerFragment, Cts, Fragment, Ack, Credit, Cancel, Cancelled, DetectorMessage]
            [kind as usize]
    }
}

#[derive(Clone, Copy)]
pub struct MessageHeader {
    pub len: usize,
    /// The send that awaits a reply to the match, if any.
    pub send: Option<TransferId>,
    /// Whether the data is sent without waiting for a CTS.
    pub is_eager: bool,
    pub is_synchronous: bool,
    /// Whether rendezvous data is sent before the CTS. That saves a round trip if the receive is
    /// posted; otherwise the data is discarded.
    pub has_speculative_data: bool,
    pub has_ipc_descriptor: bool,
    /// Present if the receiver can read the data of a rendezvous message by remote access.
    pub key: Option<RemoteKey>,
}

/// The meaning of the bytes that follow a [`MessageHeader`]. They may be empty.
#[derive(Clone, Copy, PartialEq)]
pub enum PayloadKind {
    /// The start of the message.
    Data,
    Annotation,
    IpcDescriptor,
}

impl MessageHeader {
    pub const SIZE: usize = 24;
    const HAS_SEND: u64 = 1 << 32;
    const IS_EAGER: u64 = 1 << 33;
    const IS_SYNCHRONOUS: u64 = 1 << 34;
    const HAS_SPECULATIVE_DATA: u64 = 1 << 35;
    const HAS_IPC_DESCRIPTOR: u64 = 1 << 36;

    /// The header that an `Eager` packet implies.
    #[inline(always)]
    pub fn eager(len: usize) -> Self {
        Self {
            len,
            send: None,
            is_eager: true,
            is_synchronous: false,
            has_speculative_data: false,
            has_ipc_descriptor: false,
            key: None,
        }
    }

    #[inline(always)]
    pub fn get_payload_kind(self) -> PayloadKind {
        match self {
            Self { is_eager: true, .. } => PayloadKind::Data,
            Self { has_ipc_descriptor: true, .. } => PayloadKind::IpcDescriptor,
            _ => PayloadKind::Annotation,
        }
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let send = self.send.map_or(0, |send| u64::from(send.0) | Self::HAS_SEND);
        let flags = send
            | if self.has_speculative_data { Self::HAS_SPECULATIVE_DATA } else { 0 }
            | if self.has_ipc_descriptor { Self::HAS_IPC_DESCRIPTOR } else { 0 }
            | if self.is_eager { Self::IS_EAGER } else { 0 }
            | if self.is_synchronous { Self::IS_SYNCHRONOUS } else { 0 };
        let words =
            [self.len as u64, flags, self.key.map_or(0, RemoteKey::to_bits)].map(u64::to_le_bytes);
        words.as_flattened().try_into().expect("three words")
    }

    /// The header at the start of `payload`, and the rest.
    #[inline]
    pub fn split_from(payload: &[u8]) -> (Self, &[u8]) {
        let (words, rest) = payload.split_at(Self::SIZE);
        let [len, flags, key] =
            [0, 1, 2].map(|index| u64::from_le_bytes(words.as_chunks().0[index]));
        let send = (flags & Self::HAS_SEND != 0).then_some(TransferId(flags as u32));
        (
            Self {
                len: len as usize,
                send,
                is_eager: flags & Self::IS_EAGER != 0,
                is_synchronous: flags & Self::IS_SYNCHRONOUS != 0,
                has_speculative_data: flags & Self::HAS_SPECULATIVE_DATA != 0,
                has_ipc_descriptor: flags & Self::HAS_IPC_DESCRIPTOR != 0,
                key: RemoteKey::from_bits(key),
            },
            rest,
        )
    }
}

/// Clear to send: a receiver's request for the first `len` bytes of a message.
#[derive(Clone, Copy)]
pub struct Cts {
    pub send: TransferId,
    pub receive: TransferId,
    pub len: usize,
    /// Whether the receiver's transport expects them as a bulk transfer.
    pub is_bulk: bool,
    /// Whether the receive was posted when the RTS arrived, as speculative data needs.
    pub was_posted: bool,
}

impl Cts {
    pub fn to_words(self) -> [u64; 2] {
        [
            u64::from(self.send.0) | u64::from(self.receive.0) << 32,
            (self.len as u64) << 2 | u64::from(self.was_posted) << 1 | u64::from(self.is_bulk),
        ]
    }

    pub fn from_words([ids, len]: [u64; 2]) -> Self {
        Self {
            send: TransferId(ids as u32),
            receive: TransferId((ids >> 32) as u32),
            len: (len >> 2) as usize,
            is_bulk: len & 1 != 0,
            was_posted: len & 2 != 0,
        }
    }
}

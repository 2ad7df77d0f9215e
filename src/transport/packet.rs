//! The unit that transports carry.

use crate::Peer;

/// The part of a packet that the protocol layer fills in and a transport only carries.
#[derive(Clone, Copy)]
pub struct Header {
    /// Below [`BULK_DONE`]. The values above that are for a transport's own use.
    pub kind: u8,
    pub words: [u64; 2],
}

/// The kind of the packets that may be lost if their destination has left the job.
pub const ADVISORY: u8 = 9;
/// The kind of the locally generated packet that completes a bulk transfer. Word 0 is the token.
pub const BULK_DONE: u8 = 64;
/// Also generated locally. It reports progress of a bulk transfer, which keeps a waiter polling.
pub const BULK_PROGRESS: u8 = 65;

/// The maximum combined length of prefix and data in a packet with a prefix.
pub const MAX_SHORT_PACKET_BYTES: usize = 1000;

/// A packet that has arrived, with its payload still in the transport's memory.
pub struct Packet {
    pub sender: Peer,
    pub header: Header,
    payload: *const [u8],
}

impl Packet {
    /// # Safety
    /// `payload` stays valid and unchanged until the packet is released, whatever is sent
    /// meanwhile.
    #[inline(always)]
    pub unsafe fn new(sender: Peer, header: Header, payload: *const [u8]) -> Self {
        Self { sender, header, payload }
    }

    pub(crate) fn bulk_done(peer: Peer, token: u32) -> Self {
        Self {
            sender: peer,
            header: Header { kind: BULK_DONE, words: [token.into(), 0] },
            payload: &[],
        }
    }

    pub(crate) fn bulk_progress(peer: Peer) -> Self {
        Self { sender: peer, header: Header { kind: BULK_PROGRESS, words: [0; 2] }, payload: &[] }
    }

    /// Passing the result to a function, instead of `self`, lets `self` stay in registers on the
    /// paths that do not make the call.
    #[inline(always)]
    pub(crate) fn move_fields(self) -> Self {
        Self { ..self }
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        // SAFETY: `Transport::receive` requires that a packet is used only while it is valid.
        unsafe { &*self.payload }
    }
}

//! The header that goes before each payload in a connection's stream of bytes.

use crate::{Header, MAX_SHORT_PACKET_BYTES};

pub const HEADER_BYTES: usize = 24;

/// Goes between the header and a long payload. On some processors the kernel's copy is several
/// times slower to an address just past its source, modulo a page, and a bare header would often
/// put it there.
const PADDING: [u8; 128 - HEADER_BYTES] = [0; _];

/// The maximum payload that passes through a connection's buffers.
pub const MAX_FRAGMENT_BYTES: usize = 128 * 1024;

/// Word 0: the receive token. The payload is read directly into the receive buffer.
pub const CHUNK: u8 = 128;
/// The sender is past the barrier of `MPI_Finalize`, and needs nothing more.
pub const DISCONNECT: u8 = 129;
/// The sender has ended its last session. It may exit, unless a packet follows.
pub const PAUSE: u8 = 130;

#[derive(Clone, Copy)]
pub struct Frame {
    pub header: Header,
    pub len: usize,
    /// The sender's kernel may delay later frames until this one is acknowledged.
    pub is_in_burst: bool,
}

impl Frame {
    #[inline]
    pub fn padding(self) -> &'static [u8] {
        if self.len > MAX_SHORT_PACKET_BYTES { &PADDING } else { &[] }
    }

    /// In the stream, from the header to the payload's end.
    #[inline]
    pub fn size(self) -> usize {
        HEADER_BYTES + self.padding().len() + self.len
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let Header { kind, words: [first, second] } = self.header;
        let control = u64::from(kind) | u64::from(self.is_in_burst) << 8 | (self.len as u64) << 32;
        [control, first, second]
            .map(u64::to_le_bytes)
            .as_flattened()
            .try_into()
            .expect("three words")
    }

    #[inline]
    pub fn from_bytes(bytes: &[u8; HEADER_BYTES]) -> Self {
        let [control, first, second] =
            [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        Self {
            header: Header { kind: control as u8, words: [first, second] },
            len: (control >> 32) as usize,
            is_in_burst: control & 1 << 8 != 0,
        }
    }
}

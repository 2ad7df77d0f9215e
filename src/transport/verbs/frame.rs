//! What one send on a connection carries: a header, then a payload. An empty send is the last
//! on its queue pair.

use crate::Header;

pub const HEADER_BYTES: usize = 24;
/// The same on all ranks, so it needs no negotiation.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 10;
/// The size of a bounce buffer: whole cache lines.
pub const BUFFER_BYTES: usize = (HEADER_BYTES + MAX_PAYLOAD_BYTES).next_multiple_of(64);

/// The frame kinds that are internal to the link. Any lower kind is the protocol layer's.
pub mod kind {
    /// Only returns credit, and needs none.
    pub const CREDIT: u8 = 128;
    /// Words: the send token and the fragment ID; the offset. Payload: the length and the method,
    /// and the target address and key.
    pub const REQUEST: u8 = 129;
    /// Words: the fragment ID and the offer ID; the address. Payload: the key.
    pub const OFFER: u8 = 130;
    /// Word 0: the ID of an offer that has been read.
    pub const READ_DONE: u8 = 131;
    /// Words: the fragment ID; the offset in that fragment. Payload: data.
    pub const DATA: u8 = 132;
    /// Precedes the CTS of a striped message. Words: the send token; the mask of its rails.
    pub const STRIPES: u8 = 133;
}

/// `credits` is the number of the peer's frames consumed since credit was last returned.
#[inline]
pub fn encode(header: Header, credits: u32) -> [u8; HEADER_BYTES] {
    let words = [pack_u32_pair(header.kind.into(), credits), header.words[0], header.words[1]];
    words.map(u64::to_le_bytes).as_flattened().try_into().expect("three words")
}

#[inline]
pub fn decode(frame: &[u8]) -> (Header, u32, &[u8]) {
    let [first, words @ ..] = decode_words::<3>(frame);
    let (kind, credits) = unpack_u32_pair(first);
    (Header { kind: kind as u8, words }, credits, &frame[HEADER_BYTES..])
}

#[inline]
pub fn decode_words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

pub fn pack_u32_pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn unpack_u32_pair(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

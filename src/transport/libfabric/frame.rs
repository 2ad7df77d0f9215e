//! What one untagged message carries: a frame header, then records.
//!
//! A record is a header and a payload, padded to whole words. A frame without records is a probe.

use crate::{Header, Peer};
use ferry_memory::SendBuffer;
use ferry_memory::pinned::BounceBuffers;
use std::mem::MaybeUninit;

pub const FRAME_HEADER_BYTES: usize = 24;
pub const RECORD_HEADER_BYTES: usize = 24;
pub const WORD_BYTES: usize = 8;
/// The start of a frame in its buffer. It puts the first payload at the start of a cache line.
pub const FRAME_OFFSET: usize = 64 - FRAME_HEADER_BYTES - RECORD_HEADER_BYTES;

#[inline]
pub fn locate_frame<Region>(buffers: &BounceBuffers<Region>, buffer: u32) -> *mut u8 {
    buffers.address(buffer).wrapping_add(FRAME_OFFSET)
}

/// The record kinds that are internal to the link. Any lower kind is the protocol layer's.
pub mod kind {
    /// Word 0: the bytes of records that the sender has consumed since its last credit.
    pub const CREDIT: u8 = 128;
    /// Words: the send token and the chunk ID; the offset. Payload: the length, and whether a tagged
    /// receive is posted.
    pub const REQUEST: u8 = 129;
    /// Words: the chunk ID; the offset in that chunk. Payload: data.
    pub const DATA: u8 = 130;
    /// The sender is past the barrier of `MPI_Finalize`, and needs nothing more.
    pub const DISCONNECT: u8 = 131;
    /// The sender has ended its last session. It may exit, unless a packet follows.
    pub const PAUSE: u8 = 132;
}

#[derive(Clone, Copy)]
pub struct FrameHeader {
    /// Derived from the job's secret.
    pub job_key: u64,
    pub sender: Peer,
    /// The number of earlier frames. In a probe, the number of all earlier frames and chunks.
    pub sequence_number: u32,
    /// The frames and chunks that the sender has received from the destination.
    pub received_message_count: u32,
}

#[inline]
fn decode_words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks().0.first_chunk::<N>()?.map(u64::from_le_bytes))
}

impl FrameHeader {
    #[inline]
    pub fn encode(self, out: &mut [MaybeUninit<u8>]) {
        let words = [
            self.job_key,
            u64::from(self.sender) | u64::from(self.sequence_number) << 32,
            self.received_message_count.into(),
        ];
        out.write_copy_of_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    /// The header at the start of `frame`, and the records.
    #[inline]
    pub fn decode(frame: &[u8]) -> Option<(Self, &[u8])> {
        let [job_key, numbers, count] = decode_words(frame)?;
        let header = Self {
            job_key,
            sender: numbers as u32,
            sequence_number: (numbers >> 32) as u32,
            received_message_count: count as u32,
        };
        Some((header, &frame[FRAME_HEADER_BYTES..]))
    }
}

/// A record to send, whose payload is `prefix`, then `data`.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub header: Header,
    pub prefix: &'a [u8],
    pub data: &'a SendBuffer,
}

impl Record<'_> {
    #[inline]
    pub fn get_encoded_len(&self) -> usize {
        RECORD_HEADER_BYTES + (self.prefix.len() + self.data.len()).next_multiple_of(WORD_BYTES)
    }

    #[inline]
    pub fn encode_header(&self, out: &mut [MaybeUninit<u8>]) {
        let Header { kind, words: [first, second] } = self.header;
        let payload_len = self.prefix.len() + self.data.len();
        let words = [u64::from(kind) | (payload_len as u64) << 32, first, second];
        out.write_copy_of_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    /// Fills all of `out`, which has the encoded length.
    #[inline]
    pub fn encode(&self, out: &mut [MaybeUninit<u8>]) {
        let payload_len = self.prefix.len() + self.data.len();
        // The last word includes the padding.
        *out.last_chunk_mut().expect("a record has a header") = [MaybeUninit::new(0); WORD_BYTES];
        let (header, payload) = out.split_at_mut(RECORD_HEADER_BYTES);
        self.encode_header(header);
        let (prefix, data) = payload[..payload_len].split_at_mut(self.prefix.len());
        prefix.write_copy_of_slice(self.prefix);
        self.data.read(0, data);
    }

    #[inline]
    pub fn append_to(&self, records: &mut Vec<u8>) {
        let len = self.get_encoded_len();
        records.reserve(len);
        self.encode(&mut records.spare_capacity_mut()[..len]);
        // SAFETY: `encode` has filled those bytes.
        unsafe { records.set_len(records.len() + len) };
    }
}

/// The header and payload of the first of `records`, and the other records.
#[inline]
pub fn decode_record(records: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    let [control, words @ ..] = decode_words::<3>(records)?;
    let payload_len = (control >> 32) as usize;
    let (payload, rest) = records[RECORD_HEADER_BYTES..]
        .split_at_checked(payload_len.next_multiple_of(WORD_BYTES))?;
    Some((Header { kind: control as u8, words }, &payload[..payload_len], rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ferry_memory::Scratch;

    #[test]
    fn records_round_trip_and_reject_truncation() {
        let payloads: Vec<Vec<u8>> = (0..20).map(|len| (1..=len).collect()).collect();
        let mut encoded = Vec::new();
        for (kind, payload) in (0..).zip(&payloads) {
            let (prefix, data) = payload.split_at(payload.len() / 3);
            let (header, data) = (Header { kind, words: [7, 9] }, Scratch::from_bytes(data));
            let start = encoded.len();
            Record { header, prefix, data: &data.buffer() }.append_to(&mut encoded);
            assert!(
                (start..encoded.len()).all(|end| decode_record(&encoded[start..end]).is_none())
            );
        }
        let mut records = &encoded[..];
        for (kind, expected) in (0..).zip(&payloads) {
            let (header, payload, rest) = decode_record(records).unwrap();
            assert_eq!((header.kind, header.words, payload), (kind, [7, 9], &expected[..]));
            records = rest;
        }
        assert!(records.is_empty());
    }
}

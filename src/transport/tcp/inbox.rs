//! Turning a connection's incoming bytes into packets and bulk transfers.

use super::frame::{CHUNK, DISCONNECT, Frame, HEADER_BYTES, MAX_FRAGMENT_BYTES, PAUSE};
use crate::{BULK_DONE, Packet, Peer};
use ferry_memory::Buffer;
use ferry_sys::tcp_socket::TcpSocket;
use std::collections::VecDeque;
use std::io;

const CAPACITY_BYTES: usize = 2 * MAX_FRAGMENT_BYTES;
const PAGE_BYTES: usize = 4096;

/// Buffers that no connection uses. A connection keeps one only while it has unread bytes, so
/// memory scales with the traffic and not the number of peers.
pub type SpareBuffers = Vec<Vec<u8>>;

/// Where a buffer's contents start: in the middle of a page, for the reason that frames are padded.
#[inline]
fn data_offset(buffer: &[u8]) -> usize {
    (PAGE_BYTES / 2).wrapping_sub(buffer.as_ptr().addr()) % PAGE_BYTES
}

fn new_buffer() -> Vec<u8> {
    let mut buffer = Vec::with_capacity(PAGE_BYTES + CAPACITY_BYTES);
    buffer.resize(data_offset(&buffer), 0);
    buffer
}

#[cold]
fn make_malformed_error(Frame { header, len, .. }: Frame) -> io::Error {
    let text = format!("a malformed frame arrived (kind {}, {len} bytes)", header.kind);
    io::Error::new(io::ErrorKind::InvalidData, text)
}

/// The part of a bulk transfer's destination that is still to be filled.
pub struct ReceiveRegion {
    token: u32,
    address: *mut u8,
    len: usize,
    /// Keeps the memory at `address` alive.
    _destination: Buffer,
}

impl ReceiveRegion {
    /// Returns `None` unless `destination` is contiguous.
    pub fn new(token: u32, destination: &Buffer) -> Option<Self> {
        let (address, len) = (destination.as_contiguous()?, destination.len());
        Some(Self { token, address, len, _destination: destination.clone() })
    }
}

#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    /// In request order, which is the order of arrival.
    pub receive_regions: VecDeque<ReceiveRegion>,
    /// Bytes of the current chunk that are still in the socket.
    chunk_remaining_bytes: usize,
    is_ack_pending: bool,
    pub has_received_disconnect: bool,
    pub is_peer_paused: bool,
}

impl Inbox {
    /// The next packet that has been read. Its payload lasts until any inbox reads again.
    #[inline]
    pub fn parse_packet(&mut self, from: Peer) -> io::Result<Option<Packet>> {
        loop {
            let Some((header_bytes, rest)) = self.buffer[self.start..].split_first_chunk() else {
                return Ok(None);
            };
            let frame = Frame::from_bytes(header_bytes);
            if frame.header.kind == CHUNK {
                // Since `read` stops after the padding, none of the chunk is in the buffer.
                let is_expected = self.receive_regions.front().is_some_and(|region| {
                    u64::from(region.token) == frame.header.words[0] && frame.len <= region.len
                });
                if !is_expected || rest.len() > frame.padding().len() {
                    return Err(make_malformed_error(frame));
                }
                if rest.len() == frame.padding().len() {
                    self.start = self.buffer.len();
                    self.chunk_remaining_bytes = frame.len;
                }
                return Ok(None);
            }
            if frame.len > MAX_FRAGMENT_BYTES
                || frame.header.kind >= BULK_DONE
                    && ![DISCONNECT, PAUSE].contains(&frame.header.kind)
            {
                return Err(make_malformed_error(frame));
            }
            let Some(payload) = rest.get(frame.padding().len()..frame.size() - HEADER_BYTES) else {
                return Ok(None);
            };
            self.start += frame.size();
            self.is_ack_pending |= frame.is_in_burst;
            self.is_peer_paused = frame.header.kind == PAUSE;
            if frame.header.kind < BULK_DONE {
                // SAFETY: buffers are changed or freed only in `receive`, after the release.
                return Ok(Some(unsafe { Packet::new(from, frame.header, payload) }));
            }
            self.has_received_disconnect |= frame.header.kind == DISCONNECT;
        }
    }

    /// Sends a pending ACK and frees an empty buffer. Call it when [`Self::parse_packet`] is done.
    pub fn finish_batch(&mut self, socket: &TcpSocket, spare_buffers: &mut SpareBuffers) {
        if std::mem::take(&mut self.is_ack_pending) {
            socket.acknowledge_now();
        }
        if self.start == self.buffer.len() && self.buffer.capacity() > 0 {
            self.buffer.truncate(data_offset(&self.buffer));
            self.start = 0;
            spare_buffers.push(std::mem::take(&mut self.buffer));
        }
    }

    pub fn is_in_chunk(&self) -> bool {
        self.chunk_remaining_bytes > 0
    }

    /// Reads into the buffer. Returns whether any bytes were read.
    #[inline]
    pub fn read(
        &mut self,
        socket: &TcpSocket,
        spare_buffers: &mut SpareBuffers,
    ) -> io::Result<bool> {
        if self.buffer.capacity() == 0 {
            self.buffer = spare_buffers.pop().unwrap_or_else(new_buffer);
            self.start = self.buffer.len();
        }
        let origin = data_offset(&self.buffer);
        self.buffer.drain(origin..std::mem::replace(&mut self.start, origin));
        let end = match self.buffer[origin..].first_chunk().map(Frame::from_bytes) {
            _ if self.receive_regions.is_empty() => CAPACITY_BYTES,
            Some(frame) if frame.header.kind == CHUNK => frame.size() - frame.len,
            Some(frame) => frame.size() + HEADER_BYTES,
            None => HEADER_BYTES,
        };
        let buffered_bytes = self.buffer.len();
        let count =
            socket.read(&mut self.buffer.spare_capacity_mut()[..origin + end - buffered_bytes])?;
        // SAFETY: the kernel has just filled that many more bytes.
        unsafe { self.buffer.set_len(buffered_bytes + count) };
        Ok(count > 0)
    }

    /// Reads more of the current chunk into its receive region.
    pub fn read_chunk(&mut self, from: Peer, socket: &TcpSocket) -> io::Result<Option<Packet>> {
        let region = &mut self.receive_regions[0];
        // SAFETY: the chunk fits in the region, whose buffer is alive.
        let destination = unsafe {
            std::slice::from_raw_parts_mut(region.address.cast(), self.chunk_remaining_bytes)
        };
        let count = socket.read(destination)?;
        self.chunk_remaining_bytes -= count;
        region.address = region.address.wrapping_add(count);
        region.len -= count;
        if region.len > 0 {
            return Ok((count > 0).then(|| Packet::bulk_progress(from)));
        }
        Ok(self.receive_regions.pop_front().map(|region| Packet::bulk_done(from, region.token)))
    }
}

//! What waits to be written to a connection: packets, and bulk transfers a chunk at a time.

use super::frame::{CHUNK, Frame, HEADER_BYTES, MAX_FRAGMENT_BYTES};
use crate::{BulkTokens, Header, MAX_SHORT_PACKET_BYTES, Packet, Peer};
use ferry_memory::SendBuffer;
use ferry_sys::tcp_socket::TcpSocket;
use std::collections::VecDeque;
use std::io;

/// Packets are sent between chunks, so this bounds how long a bulk transfer delays them.
const MAX_CHUNK_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Outbox {
    /// Frames, of which the first `written_bytes` have been sent.
    queue: Vec<u8>,
    written_bytes: usize,
    /// Each with the data that is not yet in a chunk.
    bulk_transfers: VecDeque<(BulkTokens, SendBuffer)>,
    /// Of the first bulk transfer. It goes before `queue`.
    chunk: Option<Chunk>,
}

struct Chunk {
    frame: Frame,
    data: SendBuffer,
    /// A copy of `data`, if that is not contiguous.
    packed: Vec<u8>,
    written_bytes: usize,
}

/// The bytes of `data`, if it is contiguous.
fn as_contiguous_bytes(data: &SendBuffer) -> Option<&[u8]> {
    // SAFETY: these are the buffer's own bytes.
    data.as_contiguous().map(|address| unsafe { std::slice::from_raw_parts(address, data.len()) })
}

/// What is left of consecutive parts after `written` bytes.
fn skip_written<const N: usize>(parts: [&[u8]; N], mut written: usize) -> [&[u8]; N] {
    parts.map(|part| {
        let skipped_bytes = written.min(part.len());
        written -= skipped_bytes;
        &part[skipped_bytes..]
    })
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.bulk_transfers.is_empty()
    }

    #[inline]
    pub fn has_packets(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Writes as much of `frame` as `socket` accepts now, and queues the rest.
    #[inline]
    pub fn send(
        &mut self,
        socket: Option<&TcpSocket>,
        frame: Frame,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> io::Result<()> {
        let header_bytes = frame.to_bytes();
        let socket = socket.filter(|_| self.chunk.is_none());
        if let Some(socket) = socket
            && data.len() > MAX_SHORT_PACKET_BYTES
            && self.queue.is_empty()
            && let Some(body) = as_contiguous_bytes(data)
        {
            let parts = [&header_bytes, frame.padding(), body];
            let written = socket.write_vectored(parts)?;
            skip_written(parts, written).iter().for_each(|rest| self.queue.extend(*rest));
            return Ok(());
        }
        self.queue.extend(header_bytes);
        self.queue.extend(frame.padding());
        self.queue.extend(prefix);
        // SAFETY: the closure writes only the queue.
        unsafe { data.for_each_fragment(|_, fragment| self.queue.extend(fragment)) };
        socket.map_or(Ok(()), |socket| self.write_queue(socket))
    }

    pub fn add_bulk(&mut self, bulk: BulkTokens, data: SendBuffer) {
        self.bulk_transfers.push_back((bulk, data));
    }

    /// Writes the packets and at most one chunk. Returns a bulk event if the transfer progressed.
    pub fn flush(&mut self, to: Peer, socket: &TcpSocket) -> io::Result<Option<Packet>> {
        if self.chunk.is_none() && self.has_packets() {
            self.write_queue(socket)?;
        }
        if self.chunk.is_none() && !self.has_packets() {
            self.chunk = self.split_next_chunk();
        }
        let Some(chunk) = &mut self.chunk else { return Ok(None) };
        let body = as_contiguous_bytes(&chunk.data).unwrap_or(&chunk.packed);
        let parts = [&chunk.frame.to_bytes(), chunk.frame.padding(), body];
        let count = socket.write_vectored(skip_written(parts, chunk.written_bytes))?;
        chunk.written_bytes += count;
        if chunk.written_bytes == chunk.frame.size() {
            self.chunk = None;
            if let Some((bulk, _)) = self.bulk_transfers.pop_front_if(|(_, rest)| rest.is_empty()) {
                return Ok(Some(Packet::bulk_done(to, bulk.send)));
            }
        }
        Ok((count > 0).then(|| Packet::bulk_progress(to)))
    }

    fn split_next_chunk(&mut self) -> Option<Chunk> {
        let (bulk, rest) = self.bulk_transfers.front_mut()?;
        let is_contiguous = rest.as_contiguous().is_some();
        let len = rest.len().min(if is_contiguous { MAX_CHUNK_BYTES } else { MAX_FRAGMENT_BYTES });
        let data = rest.slice(0..len);
        *rest = rest.slice(len..rest.len());
        let header = Header { kind: CHUNK, words: [bulk.receive.into(), 0] };
        let frame = Frame { header, len, is_in_burst: false };
        let packed = if is_contiguous { Vec::new() } else { data.to_vec() };
        Some(Chunk { frame, data, packed, written_bytes: 0 })
    }

    #[inline]
    fn write_queue(&mut self, socket: &TcpSocket) -> io::Result<()> {
        self.written_bytes += socket.write(&self.queue[self.written_bytes..])?;
        if self.written_bytes >= self.queue.len() - self.written_bytes {
            self.queue.drain(..std::mem::take(&mut self.written_bytes));
        }
        Ok(())
    }

    /// Releases the memory allocated for a backlog.
    pub fn shrink(&mut self) {
        if self.queue.is_empty() {
            self.queue.shrink_to(HEADER_BYTES + MAX_SHORT_PACKET_BYTES);
        }
    }
}

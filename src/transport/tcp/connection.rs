//! The state of the connection to one peer.
//!
//! A burst of sends is batched by the kernel, with Nagle's algorithm, so no data stays in this
//! process when the application resumes computing. The kernel flushes it at this rank's next poll,
//! or when the peer, having read the rest, acknowledges it.

use super::frame::Frame;
use super::inbox::{Inbox, SpareBuffers};
use super::liveness::KeepaliveState;
use super::outbox::Outbox;
use crate::{ADVISORY, BULK_DONE, Header, Packet, Peer};
use ferry_memory::SendBuffer;
use ferry_sys::poller::Interest;
use ferry_sys::tcp_socket::TcpSocket;
use std::io;

/// This many sends with no poll in between start a burst.
const MIN_BURST_SENDS: u32 = 4;

#[derive(Default)]
pub struct Connection {
    pub peer: Peer,
    /// Present from the end of the handshake until the connection closes.
    pub socket: Option<TcpSocket>,
    pub is_closed: bool,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub keepalive: KeepaliveState,
    /// What the poller watches the socket for.
    pub interest: Interest,
    /// Whether this counts towards the link's backlog.
    pub has_backlog: bool,
    /// Sends since this rank last polled.
    pub burst_send_count: u32,
    /// Whether a packet was sent that must arrive.
    pub has_required_packets: bool,
    is_batching: bool,
}

impl Connection {
    pub fn new(peer: Peer) -> Self {
        Self { peer, ..Self::default() }
    }

    #[inline]
    pub fn send(&mut self, header: Header, prefix: &[u8], data: &SendBuffer) -> io::Result<()> {
        self.burst_send_count = self.burst_send_count.saturating_add(1);
        self.has_required_packets |= header.kind < BULK_DONE && header.kind != ADVISORY;
        let is_in_burst = self.burst_send_count >= MIN_BURST_SENDS;
        let frame = Frame { header, len: prefix.len() + data.len(), is_in_burst };
        self.outbox.send(self.socket.as_ref(), frame, prefix, data)?;
        // Only after a frame with the burst flag is sent, so that the peer acknowledges promptly.
        if is_in_burst && !self.is_batching && self.outbox.is_empty() {
            self.set_batching(true);
        }
        Ok(())
    }

    #[inline]
    pub fn end_burst(&mut self) {
        self.burst_send_count = 0;
        if self.is_batching {
            self.set_batching(false);
        }
    }

    fn set_batching(&mut self, is_batching: bool) {
        self.is_batching = is_batching;
        self.socket.as_ref().inspect(|socket| socket.set_nagle(is_batching));
    }

    /// Returns a bulk event if a bulk transfer progressed.
    #[inline]
    pub fn flush(&mut self) -> io::Result<Option<Packet>> {
        match &self.socket {
            Some(socket) if !self.outbox.is_empty() => self.outbox.flush(self.peer, socket),
            _ => Ok(None),
        }
    }

    /// The next packet, after reading from the socket if `may_read`.
    #[inline]
    pub fn receive(
        &mut self,
        spare_buffers: &mut SpareBuffers,
        may_read: bool,
    ) -> io::Result<Option<Packet>> {
        let Some(socket) = &self.socket else { return Ok(None) };
        let mut packet = self.inbox.parse_packet(self.peer)?;
        while may_read
            && packet.is_none()
            && !self.inbox.is_in_chunk()
            && self.inbox.read(socket, spare_buffers)?
        {
            packet = self.inbox.parse_packet(self.peer)?;
        }
        if packet.is_none() {
            self.inbox.finish_batch(socket, spare_buffers);
            if may_read && self.inbox.is_in_chunk() {
                return self.inbox.read_chunk(self.peer, socket);
            }
        }
        Ok(packet)
    }
}

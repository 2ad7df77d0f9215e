//! The transport interface: [`Transport`], and a trait for each optional set of operations.

use crate::{Capabilities, Header, Packet, Peer, RdmaAccess, Route, TransportError};
use ferry_memory::{Buffer, SendBuffer, SendSpan};
use std::num::NonZeroU64;

/// Reliable packets, in order between each pair of processes.
///
/// Errors are unrecoverable. One that is detected by a method without a `Result` is returned by the
/// next [`Self::send`] or [`Self::receive`].
pub trait Transport {
    /// Constant for each `peer`.
    fn capabilities(&self, peer: Peer) -> &Capabilities;

    /// Queues a packet whose payload is `prefix`, then `data`. It never blocks, so the caller
    /// bounds what it queues. `data` is at most one fragment, and is not retained.
    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError>;

    /// [`Self::send`] for a packet whose send has a transfer, and so may stay incomplete.
    fn send_deferrable(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
        _deferral: Deferral,
    ) -> Result<SendOutcome, TransportError> {
        self.send(to, header, prefix, data).map(|()| SendOutcome::Sent)
    }

    /// Whether the send window to `to` has capacity for another fragment.
    fn has_send_window(&mut self, to: Peer) -> bool;

    /// Progresses queued work, and returns the next packet from any peer. The caller may send while
    /// it holds the packet.
    ///
    /// # Safety
    /// The packet is not used after the next call that receives or peeks, or after the transport
    /// is dropped.
    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError>;

    /// Frees the memory of `packet`. Call it before receiving the next one.
    ///
    /// # Safety
    /// `packet` is the last one that this transport returned, with its `sender` unchanged.
    unsafe fn release(&mut self, packet: Packet);

    fn bulk_transfer(&mut self, _peer: Peer) -> Option<&mut dyn BulkTransfer> {
        None
    }

    fn remote_access(&mut self, _peer: Peer) -> Option<&mut dyn RemoteAccess> {
        None
    }

    fn rdma_access(&mut self) -> Option<&mut dyn RdmaAccess> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Deferral {
    /// If the packet is deferred, its data stays valid until a [`crate::BULK_DONE`] with this token.
    pub token: Option<u32>,
    /// Whether the application may start another send before it waits for this one.
    pub is_nonblocking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    Sent,
    /// It has followed another send without a pause. A poll would end that burst.
    SentInBurst,
    /// It keeps its order among the packets, and leaves without any action by the application.
    Deferred,
}

/// Short packets to and from one peer in a few instructions. It is always dispatched statically.
pub trait FastPath: Transport {
    /// The route of all peers that have the fast path.
    const ROUTE: Route;

    /// [`Capabilities::eager_limit`] of those peers.
    fn fast_path_eager_limit(&self) -> usize;

    /// If not, the other methods send and return nothing for `peer`.
    fn has_fast_path(&self, peer: Peer) -> bool;

    /// [`Transport::send`] for at most [`crate::MAX_SHORT_PACKET_BYTES`]. Returns whether the packet
    /// was sent.
    fn send_short(&mut self, to: Peer, header: Header, data: SendSpan<'_>) -> bool;

    /// The next packet from `from`, which stays queued until it is released. It may miss a packet
    /// that [`Transport::receive`] would return.
    ///
    /// # Safety
    /// As for [`Transport::receive`].
    unsafe fn peek(&mut self, from: Peer) -> Option<Packet>;

    /// Passes the packet from [`Self::peek`], if any, to `consume`, and releases it if `consume`
    /// returns `Some`.
    #[inline(always)]
    fn consume_if<R>(
        &mut self,
        from: Peer,
        consume: impl FnOnce(&Packet) -> Option<R>,
    ) -> Option<Option<R>> {
        // SAFETY: `consume` can neither retain the packet nor access the transport.
        unsafe {
            let packet = self.peek(from)?;
            Some(consume(&packet).inspect(|_| self.release(packet)))
        }
    }
}

/// The tokens of a matched message's send and receive. Each is valid only at its own end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BulkTokens {
    pub send: u32,
    pub receive: u32,
}

/// Asynchronous transfer of a matched message directly into its receive buffer.
pub trait BulkTransfer {
    /// Declares `data` valid until [`Self::end_rendezvous`], so that registrations of it made by
    /// other sends stay cached.
    fn begin_rendezvous(&mut self, _send: u32, _data: &SendBuffer) {}

    /// The send has received its CTS or ACK, with or without a [`Self::begin_rendezvous`].
    fn end_rendezvous(&mut self, _send: u32) {}

    /// Requests direct placement of a matched message in `destination`, instead of fragments. If
    /// this returns true, the sender calls [`Self::send_bulk`] with as many bytes, and each end
    /// later gets a [`crate::BULK_DONE`] packet with its own token. A packet from `from` has
    /// already been received, so the connection is established.
    fn expect_bulk(&mut self, from: Peer, bulk: BulkTokens, destination: &Buffer) -> bool;

    /// `data` is kept until the transfer is done.
    fn send_bulk(&mut self, to: Peer, bulk: BulkTokens, data: SendBuffer);
}

/// Identifies memory of another process. Only the transport that created it interprets its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(NonZeroU64);

impl RemoteKey {
    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    /// Never zero.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }
}

/// One-sided access to a peer's memory, with no progress at that peer.
///
/// An operation is complete when it returns true. After false, its destination has unspecified
/// contents, and the caller falls back to packets.
pub trait RemoteAccess {
    /// The key with which peers can access `memory`, if the transport supports its layout.
    fn create_key(&mut self, memory: &SendBuffer) -> Option<RemoteKey>;

    /// The key of the memory at a peer's virtual `address`, if the transport needs no registration.
    fn get_key_for_address(&self, address: u64) -> Option<RemoteKey>;

    /// Fills `destination` from `offset` bytes into the memory of `key`.
    ///
    /// # Safety
    /// `key` is for memory of `from` that contains the range, and stays valid during the call.
    unsafe fn get(
        &mut self,
        from: Peer,
        key: RemoteKey,
        offset: usize,
        destination: &Buffer,
    ) -> bool;

    /// Copies `data` to `offset` bytes into the memory of `key`.
    ///
    /// # Safety
    /// As for [`Self::get`], and `to` has exposed the range for writing.
    unsafe fn put(&mut self, to: Peer, key: RemoteKey, offset: usize, data: &SendBuffer) -> bool;
}

/// All of a process's transports as one: what the protocol layer runs on.
pub trait Router: FastPath {
    /// Grows the per-peer state to `peer_count` entries, after connecting to another job.
    fn resize_peer_table(&mut self, peer_count: usize);

    /// If the transport to `to` holds more unreceived data, for all its peers together, than it is
    /// meant to, returns the size to which fragments should be limited: a multiple of 4 kB.
    fn check_congestion(&mut self, _to: Peer) -> Option<usize> {
        None
    }

    /// Wakes the progress thread of `peer`, which may be outside MPI, if its transport can.
    fn wake_remote_progress_thread(&self, peer: Peer);

    /// Wakes this process's sleeping threads, as a packet would.
    fn wake_local_threads(&self);
}

//! Asynchronous access to a peer's registered memory, which the peer's adapter serves.

use crate::{Peer, Route};
use ferry_memory::pinned::Side;
use ferry_memory::{Buffer, SendBuffer};

/// The size and alignment of an atomic operation's target.
pub const ATOMIC_WORD_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct RdmaCapabilities {
    /// The route of the peers that it reaches.
    pub route: Route,
    /// An atomic operation excludes only other such operations, and not the target's CPU.
    pub has_atomics: bool,
    /// Whether it also reaches this process and the others of its node, whatever their route.
    pub has_loopback: bool,
    /// How many peers can be connected at once.
    pub max_connections: usize,
}

/// A byte of a peer's exposed memory. `address` is whatever the transport uses, such as an offset.
#[derive(Clone, Copy, Debug)]
pub struct RdmaAddress {
    pub key: u64,
    pub address: u64,
}

impl RdmaAddress {
    pub fn add_offset(self, offset: usize) -> Self {
        Self { address: self.address + offset as u64, ..self }
    }
}

/// A registration that lasts until [`RdmaAccess::withdraw_memory`].
#[must_use]
pub struct ExposedMemory {
    pub start: RdmaAddress,
    pub(crate) handle: usize,
}

/// An atomic's `result` gets the word's previous value, unless it is empty.
pub enum RdmaOperation {
    Write(SendBuffer),
    /// An empty one only connects to the peer.
    Read(Buffer),
    FetchAdd {
        addend: u64,
        result: Buffer,
    },
    CompareAndSwap {
        expected: u64,
        desired: u64,
        result: Buffer,
    },
}

impl RdmaOperation {
    /// `None` for a write.
    pub(crate) fn get_result_buffer(&self) -> Option<&Buffer> {
        match self {
            Self::Write(_) => None,
            Self::Read(result)
            | Self::FetchAdd { result, .. }
            | Self::CompareAndSwap { result, .. } => Some(result),
        }
    }

    pub(crate) fn get_local_buffer(&self) -> &SendBuffer {
        match self {
            Self::Write(data) => data,
            _ => self.get_result_buffer().expect("only a write has no result"),
        }
    }

    pub(crate) fn get_local_side(&self) -> Side {
        if matches!(self, Self::Write(_)) { Side::Send } else { Side::Receive }
    }

    pub(crate) fn is_atomic(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::Read(_))
    }

    /// The bytes of the peer's memory that it accesses.
    pub(crate) fn get_remote_len(&self) -> usize {
        if self.is_atomic() { ATOMIC_WORD_BYTES } else { self.get_local_buffer().len() }
    }
}

/// Operations need no action by their target's process, except to open a connection. A libfabric
/// provider that emulates them needs its polls, which a window's progress thread makes.
///
/// An atomic or a read executes after the earlier atomics on the same peer. Nothing else is ordered,
/// neither among operations nor between an operation and a packet.
pub trait RdmaAccess {
    fn get_rdma_capabilities(&self) -> RdmaCapabilities;

    /// Registers `len` bytes of host memory, which is not zero. If that fails, it tells the user why.
    ///
    /// # Safety
    /// Peers may read and write the bytes until they are withdrawn.
    unsafe fn expose_memory(&mut self, address: usize, len: usize) -> Option<ExposedMemory>;

    /// No operation on `memory` is in flight.
    fn withdraw_memory(&mut self, memory: ExposedMemory);

    /// Never blocks. Local buffers may have any layout, and are kept until the
    /// operation is complete at both ends. That yields a [`crate::BULK_DONE`] packet with `token`,
    /// whose sender is this process.
    ///
    /// # Safety
    /// `peer` has exposed the accessed bytes at `remote`, and does not withdraw them meanwhile. For
    /// an atomic, they are aligned and both ends have [`RdmaCapabilities::has_atomics`].
    unsafe fn start_operation(
        &mut self,
        peer: Peer,
        remote: RdmaAddress,
        operation: RdmaOperation,
        token: u32,
    );
}

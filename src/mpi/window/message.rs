//! The messages of a window.
//!
//! A target serves each origin's requests in FIFO order, so fixed tags suffice to match data and
//! replies to their requests.

use super::Window;
use super::update::AtomicOperation;
use crate::Mpi;
use ferry_memory::{SendBuffer, Sink};
use ferry_protocol::{Envelope, LockRequest, TransferId};
use ferry_sys::float_mode::FloatMode;
use ferry_transport::MAX_SHORT_PACKET_BYTES;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The maximum sizes of a request message and of the serialized request at its start.
pub const MAX_MESSAGE_BYTES: usize = MAX_SHORT_PACKET_BYTES;
pub const MAX_REQUEST_HEADER_BYTES: usize = 128;

/// An atomic's data and replies are sent in fragments of this size, to bound the target's memory.
pub const ATOMIC_FRAGMENT_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub enum Tag {
    Request,
    /// A layout or data that does not fit in its request's message.
    Data,
    /// Empty if the target rejected the access: see [`Window::exposes`].
    Reply,
    Granted,
    Posted,
    Completed,
}

#[derive(Serialize, Deserialize)]
pub enum RmaRequest {
    Put(TargetRegion),
    Get(TargetRegion),
    Update {
        region: TargetRegion,
        effect: AtomicOperation,
        fetches: bool,
        /// The origin's mode, for the same results as in a mapped window.
        float_mode: FloatMode,
    },
    /// Requests a one-byte reply after the origin's earlier requests have been executed.
    Flush,
    /// Executes the origin's entries in the window's queue, and wakes the origin.
    ExecuteQueued,
    Lock(LockRequest),
    /// Delivers the origin's [`Tag::Completed`] after its earlier requests have been executed.
    Complete,
    /// From the target itself, when it frees the window.
    Stop,
}

/// The target memory of a request, and the sizes of its payload: a layout, then data.
#[derive(Serialize, Deserialize)]
pub struct TargetRegion {
    pub address: usize,
    pub len: usize,
    pub address_range: Range<usize>,
    /// The slot of the target's cache that stores the layout, or already contains it.
    pub layout_slot: Option<u8>,
    /// Zero if the region is contiguous or its layout is cached.
    pub layout_len: usize,
    pub data_len: usize,
}

impl TargetRegion {
    /// Whether the layout and data are in the request's own message.
    pub fn is_inline(&self) -> bool {
        self.layout_len + self.data_len <= MAX_MESSAGE_BYTES - MAX_REQUEST_HEADER_BYTES
    }
}

impl Window {
    pub(super) fn make_envelope(&self, source: i32, tag: Tag) -> Envelope {
        Envelope { context: self.comm.context(), source, tag: tag as i32 }
    }

    /// Returns the transfer to wait for, unless the send is already complete.
    pub(super) fn send(
        &self,
        mpi: &Mpi,
        destination: usize,
        tag: Tag,
        data: &SendBuffer,
    ) -> Option<TransferId> {
        let envelope = self.make_envelope(self.comm.rank() as i32, tag);
        mpi.engine().send(self.comm.peer(destination), envelope, data, false)
    }

    /// Does not track completion: `data` must remain valid until it is received.
    pub(super) fn send_detached(&self, mpi: &Mpi, destination: usize, tag: Tag, data: &SendBuffer) {
        if let Some(transfer) = self.send(mpi, destination, tag, data) {
            mpi.engine().transfers.abandon(transfer);
        }
    }

    pub(super) fn receive(
        &self,
        mpi: &Mpi,
        source: usize,
        tag: Tag,
        sink: impl Into<Sink>,
    ) -> TransferId {
        mpi.engine().receive(self.make_envelope(source as i32, tag), sink.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn largest_request_fits_in_header_limit() {
        let max = usize::MAX;
        let region = TargetRegion {
            address: max,
            len: max,
            address_range: max..max,
            layout_slot: Some(u8::MAX),
            layout_len: max,
            data_len: max,
        };
        let request = RmaRequest::Update {
            region,
            effect: AtomicOperation::CompareAndSwap([255; 16]),
            fetches: true,
            float_mode: FloatMode::get_current(),
        };
        assert!(postcard::to_slice(&request, &mut [0; MAX_REQUEST_HEADER_BYTES]).is_ok());
    }
}

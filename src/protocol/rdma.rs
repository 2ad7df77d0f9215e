//! RDMA operations as transfers. They count as matched, since they complete by themselves.

use super::transfer::State;
use super::{Engine, Envelope, TransferId};
use ferry_memory::Buffer;
use ferry_transport::{Peer, RdmaAddress, RdmaOperation, Router};

/// Exposed memory of `peer`.
#[derive(Clone, Copy)]
pub struct RdmaTarget {
    pub peer: Peer,
    pub address: RdmaAddress,
    /// The context that the transfers belong to.
    pub context: u64,
}

impl RdmaTarget {
    pub fn add_offset(self, offset: usize) -> Self {
        Self { address: self.address.add_offset(offset), ..self }
    }
}

impl<T: Router> Engine<T> {
    /// # Safety
    /// As for [`ferry_transport::RdmaAccess::start_operation`].
    pub unsafe fn start_rdma(
        &mut self,
        target: RdmaTarget,
        operation: RdmaOperation,
    ) -> TransferId {
        let RdmaTarget { peer, address, context } = target;
        let envelope = Envelope { context, source: 0, tag: 0 };
        let id = self.transfers.start(Buffer::EMPTY.into(), envelope, peer, State::Transferring);
        self.transfers[id].len = 0;
        let access = self.transport.rdma_access().expect("the transport has RDMA access");
        // SAFETY: the contract is the same.
        unsafe { access.start_operation(peer, address, operation, id.0) };
        id
    }
}

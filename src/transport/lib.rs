//! Byte transfer between processes. Transports do no tag matching.
//!
//! `interface.rs` has the traits, `capabilities.rs` what a transport declares, and `conformance.rs`
//! the tests that every transport passes.

mod capabilities;
#[cfg(test)]
mod conformance;
mod connect;
mod counter;
mod error;
mod interface;
mod libfabric;
mod network;
mod packet;
mod rdma_access;
mod route;
pub mod segment;
mod shm;
#[cfg(any(test, feature = "simulation"))]
pub mod sim;
mod tcp;
mod verbs;

pub use capabilities::{Capabilities, FragmentRule};
pub use connect::{allow_remote_access, connect, open_inter_job_link};
pub use counter::{CounterClass, CounterDeclaration};
pub use error::{ErrorKind, TransportError};
pub use interface::{
    BulkTokens, BulkTransfer, Deferral, FastPath, RemoteAccess, RemoteKey, Router, SendOutcome,
    Transport,
};
pub use network::Network;
pub use packet::{ADVISORY, BULK_DONE, BULK_PROGRESS, Header, MAX_SHORT_PACKET_BYTES, Packet};
pub use rdma_access::{
    ATOMIC_WORD_BYTES, ExposedMemory, RdmaAccess, RdmaAddress, RdmaCapabilities, RdmaOperation,
};
pub use route::{Peer, PerRoute, Route};
pub use tcp::port::Port;

use std::ops::Range;
use std::os::fd::BorrowedFd;

/// A transport that the kernel or an adapter drives.
pub trait Link: Transport {
    /// Readable while [`Transport::receive`] has work to do. The same for the link's life.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Arms the descriptor. The caller polls once more, then sleeps.
    fn prepare_to_sleep(&mut self) {}

    /// Whether anything that was sent still needs this process in order to arrive.
    fn has_backlog(&self) -> bool;

    /// All ranks have entered `MPI_Finalize`, so a peer's disconnect is no longer a failure.
    fn begin_shutdown(&mut self) {}

    /// Tells peers that MPI is inactive, so this process may exit silently. A later send cancels
    /// it.
    fn notify_pause(&mut self) {}

    /// Whether [`Self::begin_shutdown`] has disabled sending.
    fn is_closed(&self) -> bool {
        false
    }

    /// Whether it registers memory, and cannot cache registrations by itself.
    fn needs_block_retention(&self) -> bool {
        false
    }

    /// Declares that `pages` stay mapped until [`Self::release_block`] gets their start.
    fn retain_block(&mut self, _pages: Range<usize>) {}

    fn release_block(&mut self, _start: usize) {}

    fn pinned_bytes(&self) -> usize {
        0
    }

    /// Names and values for `FERRY_STATS`.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// Every counter whose label [`Link::counters`] can return.
pub fn list_counter_declarations() -> impl Iterator<Item = CounterDeclaration> {
    (tcp::COUNTERS.iter().map(|counter| counter.0))
        .chain(verbs::COUNTERS.iter().map(|counter| counter.0))
        .chain(libfabric::COUNTERS.iter().map(|counter| counter.0))
}

/// A counter, and how to read it from a link.
type Counter<L> = (CounterDeclaration, fn(&L) -> u64);

fn read_counters<L>(link: &L, counters: &[Counter<L>]) -> Vec<(&'static str, u64)> {
    counters.iter().map(|(counter, read)| (counter.label, read(link))).collect()
}

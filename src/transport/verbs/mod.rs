//! InfiniBand and RoCE, under any memlock limit.
//!
//! Packets travel as frames through bounce buffers (`connection.rs`, `completions.rs`), and matched
//! messages through the RDMA pipeline (`bulk.rs`), on one or more ports (`striping.rs`). All of it
//! runs on a [`Device`]: the real one in `plugins/verbs`, or a simulated one.

mod adapter;
mod bulk;
mod completions;
mod connection;
mod connection_lifecycle;
mod connection_manager;
mod connection_pool;
mod datagram;
mod frame;
mod manager_thread;
mod memlock_budget;
mod one_sided;
mod open;
mod plugin;
mod port_selection;
mod reachability;
mod report;
mod shared_monitor;
#[cfg(any(test, feature = "simulation"))]
pub mod sim;
mod striping;
#[cfg(test)]
mod tests;

pub(super) use one_sided::format_window_warning;
pub use open::Startup;
pub use reachability::Reachability;
pub(super) use report::{COUNTERS, format_memlock_warning};

use super::{
    BulkTokens, BulkTransfer, Capabilities, Header, Link, Packet, Peer, RdmaAccess, Route,
    Transport, TransportError,
};
use crate::error::PendingError;
use adapter::InitializedDevice;
use completions::ReceivedFrame;
use connection::Connection;
use connection_manager::{ConnectionEvent, ConnectionManager};
use connection_pool::ConnectionPool;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::{RdmaOperations, Settings};
use ferry_memory::pinned::{
    BounceBuffers, MemlockReservation, Registrar, RegistrationCache, Side, UnmapMonitor,
};
use ferry_memory::{Buffer, SendBuffer};
use ferry_verbs_interface::{
    Address, Device, FfiResult, MemoryAccess, MemoryRegion, QueuePairConfig,
};
use memlock_budget::MemlockBudget;
use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use slab::Slab;
use std::collections::VecDeque;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

/// What the link needs besides its device.
trait RuntimeServices {
    fn lookup_address(&self, peer: Peer) -> Result<Address, TransportError>;

    fn get_host_name(&self, rank: Peer) -> String;

    fn warn(&self, notice: Notice);

    /// The clock of the connection manager.
    fn get_time(&self) -> Duration;

    fn lock_connection_manager(&self) -> MutexGuard<'_, ConnectionManager>;

    /// Makes it read its next deadline again.
    fn wake_connection_manager(&self);

    /// Readable at a completion, once the device is armed, and at a connection event.
    fn descriptor(&self) -> BorrowedFd<'_>;

    fn clear_event_signal(&self);
}

pub struct Verbs {
    rank: Peer,
    capabilities: Capabilities,
    pending_error: PendingError,
    device: SharedDevice,
    events: Receiver<ConnectionEvent>,
    services: Box<dyn RuntimeServices>,
    plan: MemlockBudget,
    queue_pair_config: QueuePairConfig,
    receive_window: u32,
    operations: RdmaOperations,
    has_loopback: bool,
    /// The size of the fragments that this end requests, and how many at a time from one peer.
    receive_pipeline: (usize, usize),

    /// One for each peer that has ever been contacted. Those in `pool` have a queue pair.
    connections: Vec<Connection>,
    pool: ConnectionPool,
    index_by_peer: FxHashMap<Peer, usize>,
    index_by_queue_pair: FxHashMap<u32, usize>,
    /// How many connections have a backlog.
    backlog_count: usize,
    is_shutting_down: bool,

    send_buffers: BounceBuffers<MemoryRegion>,
    free_buffers: Vec<u32>,
    waiting_for_buffers: VecDeque<usize>,
    receive_buffers: BounceBuffers<MemoryRegion>,
    received_frames: VecDeque<ReceivedFrame>,
    /// The frame that the protocol layer has not yet released.
    unreleased_frame: Option<ReceivedFrame>,

    cache: RegistrationCache<SharedDevice>,
    reservation: MemlockReservation<MemoryRegion>,
    transfers: bulk::Transfers,
    /// The registrations of windows, each with its pinned bytes.
    exposed_regions: Slab<(MemoryRegion, usize)>,
    /// A peer whose transfer has progressed since the last progress packet.
    progressed_peer: Option<Peer>,

    striping: striping::Striping,
    /// Present if this link is a secondary rail of another.
    secondary_port_name: Option<String>,

    counts: report::Counters,
    has_warned: bool,
    /// Printed at the first large message.
    cache_notice: Option<Notice>,
    latest_port_event: Option<String>,
}

impl Verbs {
    fn new(
        rank: Peer,
        started: InitializedDevice,
        settings: &Settings,
        events: Receiver<ConnectionEvent>,
        watch: Option<Box<dyn UnmapMonitor>>,
        services: Box<dyn RuntimeServices>,
    ) -> Self {
        let InitializedDevice {
            device,
            plan: budget,
            buffers: [send_buffers, receive_buffers],
            reservation,
            queue_pair_config,
            receive_window,
            peer_count,
            has_loopback,
            ..
        } = started;
        let capacities = [Side::Send, Side::Receive].map(|side| budget.cache_bytes(side));
        let mut link = Self {
            rank,
            capabilities: Capabilities::new(
                Route::Verbs,
                settings.verbs_eager_limit,
                frame::MAX_PAYLOAD_BYTES,
            ),
            pending_error: PendingError::default(),
            cache: RegistrationCache::new(device.clone(), capacities, watch),
            device,
            services,
            events,
            queue_pair_config,
            receive_window,
            pool: ConnectionPool::new(budget.max_connections, peer_count, settings),
            receive_pipeline: budget.compute_pipeline_shape(Side::Receive),
            plan: budget,
            operations: settings.verbs_operations,
            has_loopback,
            connections: Vec::new(),
            index_by_peer: FxHashMap::default(),
            index_by_queue_pair: FxHashMap::default(),
            backlog_count: 0,
            is_shutting_down: false,
            free_buffers: (0..send_buffers.count() as u32).collect(),
            send_buffers,
            waiting_for_buffers: VecDeque::new(),
            receive_buffers,
            received_frames: VecDeque::new(),
            unreleased_frame: None,
            reservation,
            transfers: bulk::Transfers::default(),
            exposed_regions: Slab::new(),
            progressed_peer: None,
            striping: striping::Striping::default(),
            secondary_port_name: None,
            counts: report::Counters::default(),
            has_warned: false,
            cache_notice: None,
            latest_port_event: None,
        };
        if queue_pair_config.receive_depth == 0 {
            (0..link.receive_buffers.count() as u32)
                .for_each(|buffer| link.post_receive(0, buffer));
        }
        link
    }
}

impl Transport for Verbs {
    fn capabilities(&self, _peer: Peer) -> &Capabilities {
        &self.capabilities
    }

    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError> {
        // No rank needs the packet any more.
        if self.is_shutting_down {
            return Ok(());
        }
        if let Some(index) = self.get_connection(to)
            && !(self.connections[index].outbox.is_empty()
                && self.try_send_frame(index, header, prefix, data))
        {
            // A process that only sends has not polled for credit or free buffers.
            self.poll_completions();
            self.send_frame(index, header, prefix, data);
            self.manage_connections();
        }
        self.pending_error.take_result()
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        self.get_connection(to).is_some_and(|index| self.can_send_fragment(index))
    }

    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        let packet = self.next_packet();
        self.pending_error.take_result().map(|()| packet)
    }

    unsafe fn release(&mut self, _packet: Packet) {
        if let Some(ReceivedFrame { connection_index: index, buffer, .. }) =
            self.unreleased_frame.take()
        {
            self.recycle_buffer(index, buffer);
            self.progress_connection(index);
        }
    }

    fn bulk_transfer(&mut self, _peer: Peer) -> Option<&mut dyn BulkTransfer> {
        Some(self)
    }

    fn rdma_access(&mut self) -> Option<&mut dyn RdmaAccess> {
        (self.operations.write && self.operations.read).then_some(self)
    }
}

impl BulkTransfer for Verbs {
    fn begin_rendezvous(&mut self, send: u32, data: &SendBuffer) {
        self.activate_send_range(send, data);
        self.striping.iter_links_mut().for_each(|link| link.activate_send_range(send, data));
    }

    fn end_rendezvous(&mut self, send: u32) {
        self.deactivate_send_range(send);
        self.striping.iter_links_mut().for_each(|link| link.deactivate_send_range(send));
    }

    fn expect_bulk(&mut self, from: Peer, bulk: BulkTokens, destination: &Buffer) -> bool {
        !self.is_shutting_down && self.start_receive(from, bulk, destination)
    }

    fn send_bulk(&mut self, to: Peer, bulk: BulkTokens, data: SendBuffer) {
        let len = data.len();
        self.stripe_send(to, bulk, &data);
        self.serve_send(to, bulk, data, len);
    }
}

impl Link for Verbs {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.services.descriptor()
    }

    fn prepare_to_sleep(&mut self) {
        self.services.clear_event_signal();
        self.device.arm();
        self.striping.prepare_to_sleep();
    }

    fn has_backlog(&self) -> bool {
        self.pool.needs_management
            || self.backlog_count > 0 && !self.is_shutting_down
            || self.striping.iter_links().any(Self::has_backlog)
    }

    fn begin_shutdown(&mut self) {
        if !std::mem::replace(&mut self.is_shutting_down, true) {
            self.refuse_further_connections();
            while self.cache.evict_any() {}
            self.striping.iter_links_mut().for_each(Self::begin_shutdown);
        }
    }

    fn needs_block_retention(&self) -> bool {
        !self.cache.has_monitor()
    }

    fn retain_block(&mut self, pages: Range<usize>) {
        self.striping.iter_links_mut().for_each(|link| link.retain_block(pages.clone()));
        self.cache.retain_block(pages);
    }

    fn release_block(&mut self, start: usize) {
        self.striping.iter_links_mut().for_each(|link| link.release_block(start));
        self.cache.release_block(start);
    }

    fn pinned_bytes(&self) -> usize {
        self.cache.pinned_bytes()
            + self.send_buffers.pinned_bytes()
            + self.receive_buffers.pinned_bytes()
            + self.striping.iter_links().map(Self::pinned_bytes).sum::<usize>()
    }

    fn is_closed(&self) -> bool {
        self.is_shutting_down
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let links = || self.striping.iter_links().chain([self]);
        COUNTERS.iter().map(|(counter, read)| (counter.label, links().map(read).sum())).collect()
    }
}

#[derive(Clone)]
struct SharedDevice(Rc<dyn Device>);

impl std::ops::Deref for SharedDevice {
    type Target = dyn Device;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Registrar for SharedDevice {
    type Region = MemoryRegion;

    fn register(&self, pages: Range<usize>, side: Side) -> Result<MemoryRegion, Errno> {
        let access = if side == Side::Receive { MemoryAccess::Write } else { MemoryAccess::Read };
        // SAFETY: the link gives a peer the key only for a buffer that a transfer has lent it.
        match unsafe { Device::register(&**self, pages.start, pages.len(), access) } {
            FfiResult::Ok(region) => Ok(region),
            FfiResult::Err(errno) => Err(Errno::from_raw_os_error(errno)),
        }
    }

    fn deregister(&self, region: MemoryRegion) {
        // SAFETY: the pools deregister each of their regions once.
        unsafe { Device::deregister(&**self, region) };
    }
}

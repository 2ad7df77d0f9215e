//! EFA, Slingshot, Omni-Path and libfabric's other providers, through one connectionless endpoint.
//!
//! Packets travel as records in untagged messages, through bounce buffers (`outbox.rs`, `inbox.rs`).
//! Matched messages travel in tagged messages, between the application's buffers (`bulk.rs`).
//! One-sided operations use the provider's own, where an adapter executes them (`one_sided.rs`).

mod abi;
mod bulk;
mod burst;
mod endpoint;
mod frame;
mod inbox;
mod library;
mod liveness;
mod one_sided;
mod open;
mod outbox;
mod process_guard;
mod remote_memory;
mod selection;

#[cfg(test)]
pub use open::open_on_loopback;
pub use open::{is_open_on_all_ranks, is_open_on_root, open};

use super::{
    BulkTokens, BulkTransfer, Capabilities, Counter, CounterClass, Deferral, Header, Link, Packet,
    Peer, RdmaAccess, SendOutcome, Transport, TransportError,
};
use crate::error::PendingError;
use endpoint::{Region, SharedEndpoint};
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_memory::pinned::{BounceBuffers, Pin, RegistrationCache, Side};
use ferry_memory::{Buffer, SendBuffer};
use ferry_sys::doorbell::Doorbell;
use ferry_sys::poller::{Interest, Poller};
use ferry_sys::wake_timer::WakeTimer;
use frame::Record;
use rustc_hash::FxHashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

/// Where no descriptor signals the next event, a sleep lasts this fraction of the idle time.
const IDLE_TIME_PER_SLEEP: u32 = 8;
const MIN_SLEEP_TIME: Duration = Duration::from_micros(100);
const MAX_SLEEP_TIME: Duration = Duration::from_millis(5);
/// After this long without a sleep, the provider's wait descriptor is no longer watched.
const WATCH_TIMEOUT: Duration = Duration::from_millis(10);

/// What to do when an operation completes. An `index` is that of a channel.
enum Action {
    FrameSent { index: usize, buffer: u32, is_required: bool, token: Option<u32> },
    FrameReceived { buffer: u32 },
    ChunkSent { index: usize, send: u32, len: usize, pin: Option<Pin<Region>> },
    ChunkReceived { index: usize, chunk_id: u32 },
    PartDone { index: usize, part: one_sided::Part },
}

/// The state for one peer, from the first contact in either direction.
#[derive(Default)]
struct Channel {
    peer: Peer,
    /// In the address vector. It is valid unless `liveness` has a failure.
    address: u64,
    outbox: outbox::Outbox,
    burst_sends: burst::SendCount,
    batch: Option<burst::Batch>,
    inbox: inbox::Inbox,
    pipeline: bulk::Pipeline,
    operations: one_sided::OperationQueue,
    liveness: liveness::Liveness,
}

#[derive(Default)]
struct Counters {
    frames: u64,
    /// The records that were added to a batch or a queued frame.
    batched_packets: u64,
    direct_bytes: u64,
    bounced_bytes: u64,
    rejected_frames: u64,
}

pub struct Libfabric {
    // These two close the endpoint, before the buffers that it uses are freed.
    endpoint: SharedEndpoint<Action>,
    cache: RegistrationCache<SharedEndpoint<Action>>,
    send_buffers: BounceBuffers<Region>,
    receive_buffers: BounceBuffers<Region>,

    rank: Peer,
    job_key: u64,
    /// The capacity of a frame.
    max_records_len: usize,
    capabilities: Capabilities,
    pending_error: PendingError,
    address_table: AddressTable,
    print_notice: Box<dyn Fn(Notice)>,
    /// Watches the provider's wait descriptor, if it has one, while `last_sleep` is set.
    poller: Poller,
    last_sleep: Option<Instant>,
    doorbell: &'static Doorbell,
    wake_timer: WakeTimer,
    /// The first attempt to sleep since the last completion.
    idle_since: Option<Instant>,

    channels: Vec<Channel>,
    index_by_peer: FxHashMap<Peer, usize>,
    sender: outbox::Sender,
    bursts: burst::Bursts,
    receiver: inbox::Receiver,
    transfers: bulk::Transfers,
    remote_support: remote_memory::RemoteSupport,
    one_sided: one_sided::OneSided,
    lifecycle: liveness::Lifecycle,
    /// A peer whose channel has progressed since the last progress packet.
    progressed_peer: Option<Peer>,
    counters: Counters,
}

impl Libfabric {
    #[inline]
    fn get_or_add_channel(&mut self, peer: Peer) -> usize {
        self.index_by_peer.get(&peer).copied().unwrap_or_else(|| self.add_channel(peer))
    }

    #[cold]
    fn add_channel(&mut self, peer: Peer) -> usize {
        let index = self.channels.len();
        self.channels.push(Channel { peer, ..Channel::default() });
        self.index_by_peer.insert(peer, index);
        match open::lookup_name(&self.address_table, peer) {
            Ok(name) if let Some(address) = self.endpoint.insert_address(&name) => {
                self.channels[index].address = address;
            }
            Ok(_) => self.record_failure(index, "fi_av_insert rejected its address".to_owned()),
            Err(error) => self.record_failure(index, error.to_string()),
        }
        index
    }

    fn watch_wait_descriptor(&mut self, now: Instant) -> bool {
        let Some(descriptor) = self.endpoint.get_wait_descriptor() else { return false };
        let is_watched = self.last_sleep.is_some()
            || self.poller.set_interest(descriptor, 0, Interest::None, Interest::Input).is_ok();
        self.last_sleep = is_watched.then_some(now);
        is_watched
    }

    /// The kernel passes each arrival on a socket through all the nested epoll instances, which
    /// adds to its latency.
    fn unwatch_if_awake(&mut self, now: Instant) {
        if self.last_sleep.take_if(|&mut last| now - last > WATCH_TIMEOUT).is_some()
            && let Some(descriptor) = self.endpoint.get_wait_descriptor()
        {
            self.poller.deregister(descriptor);
            // Another thread that is still asleep has to arm it again.
            self.doorbell.ring();
        }
    }

    fn count_pinned_bytes(&self, side: Side, cached_bytes: usize) -> usize {
        let buffers = if side == Side::Send { &self.send_buffers } else { &self.receive_buffers };
        match self.endpoint.offer.requires_registration() {
            true => buffers.pinned_bytes() + cached_bytes,
            false => 0,
        }
    }
}

impl Transport for Libfabric {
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
        let index = self.get_or_add_channel(to);
        self.send_packet(index, Record { header, prefix, data });
        self.pending_error.take_result()
    }

    fn send_deferrable(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
        deferral: Deferral,
    ) -> Result<SendOutcome, TransportError> {
        let index = self.get_or_add_channel(to);
        let outcome = self.send_or_defer(index, Record { header, prefix, data }, deferral);
        self.pending_error.take_result().map(|()| outcome)
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        let index = self.get_or_add_channel(to);
        self.channels[index].outbox.has_window()
    }

    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        let packet = self.poll_packet();
        self.pending_error.take_result().map(|()| packet)
    }

    /// The next receive reposts the buffer, after the application has had its data.
    unsafe fn release(&mut self, _packet: Packet) {
        self.receiver.is_packet_held = false;
    }

    fn bulk_transfer(&mut self, _peer: Peer) -> Option<&mut dyn BulkTransfer> {
        Some(self)
    }

    fn rdma_access(&mut self) -> Option<&mut dyn RdmaAccess> {
        self.remote_support.has_rma.then_some(self)
    }
}

impl BulkTransfer for Libfabric {
    fn expect_bulk(&mut self, from: Peer, bulk: BulkTokens, destination: &Buffer) -> bool {
        self.start_receive(from, bulk, destination)
    }

    fn send_bulk(&mut self, to: Peer, bulk: BulkTokens, data: SendBuffer) {
        self.start_send(to, bulk, data);
    }
}

impl Link for Libfabric {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn prepare_to_sleep(&mut self) {
        let now = Instant::now();
        self.check_channels(now);
        self.flush_pending_channels(usize::MAX);
        // Providers signal no descriptor for their retransmission timers, or for a free queue entry.
        let is_armed = self.watch_wait_descriptor(now) && self.endpoint.arm_wait_descriptor();
        if !is_armed || self.sender.has_work() {
            let idle_time = now - *self.idle_since.get_or_insert(now);
            let sleep_time = idle_time / IDLE_TIME_PER_SLEEP;
            self.wake_timer.start(sleep_time.clamp(MIN_SLEEP_TIME, MAX_SLEEP_TIME));
        }
    }

    #[inline]
    fn has_backlog(&self) -> bool {
        self.sender.required_count > 0 || self.is_waiting_for_peers()
    }

    fn begin_shutdown(&mut self) {
        self.end_burst();
        self.disconnect_channels();
        while self.cache.evict_any() {}
    }

    fn notify_pause(&mut self) {
        self.end_burst();
        self.pause_channels();
    }

    fn pinned_bytes(&self) -> usize {
        self.count_pinned_bytes(Side::Send, self.cache.pinned_bytes())
            + self.count_pinned_bytes(Side::Receive, 0)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        super::read_counters(self, COUNTERS)
    }
}

pub(super) const COUNTERS: &[Counter<Libfabric>] = &[
    (CounterClass::Counter.declare("libfabric_peers", "libfabric peers"), |link| {
        link.channels.len() as u64
    }),
    (CounterClass::Counter.declare("libfabric_frames", "libfabric frames"), |link| {
        link.counters.frames
    }),
    (
        CounterClass::Counter.declare("libfabric_batched_packets", "libfabric batched packets"),
        |link| link.counters.batched_packets,
    ),
    (
        CounterClass::Counter.declare("libfabric_rejected_frames", "libfabric rejected frames"),
        |link| link.counters.rejected_frames,
    ),
    (CounterClass::Aggregate.declare("libfabric_direct_bytes", "libfabric direct bytes"), |link| {
        link.counters.direct_bytes
    }),
    (
        CounterClass::Aggregate.declare("libfabric_bounced_bytes", "libfabric bounced bytes"),
        |link| link.counters.bounced_bytes,
    ),
    (CounterClass::Counter.declare("libfabric_registrations", "libfabric registrations"), |link| {
        link.cache.counters.registrations * u64::from(link.endpoint.offer.requires_registration())
    }),
    (
        CounterClass::HighWatermark.declare(
            "libfabric_peak_pinned_bytes_send_pool",
            "libfabric peak pinned bytes, send pool",
        ),
        |link| link.count_pinned_bytes(Side::Send, link.cache.peak_bytes(Side::Send)) as u64,
    ),
    (
        CounterClass::HighWatermark.declare(
            "libfabric_peak_pinned_bytes_receive_pool",
            "libfabric peak pinned bytes, receive pool",
        ),
        |link| link.count_pinned_bytes(Side::Receive, link.cache.peak_bytes(Side::Receive)) as u64,
    ),
];

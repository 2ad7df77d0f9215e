//! Creating a rank's queues and buffers on an open port, within the adapter's limits.

use super::memlock_budget::{
    DATAGRAM_SEND_DEPTH, MIN_CONNECTION_COUNT, MIN_PRIVATE_RECEIVE_COUNT, MemlockBudget,
    QueueDemand,
};
use super::{SharedDevice, datagram, frame};
use ferry_config::Settings;
use ferry_memory::pinned::{BounceBuffers, MemlockReservation, Side};
use ferry_verbs_interface::{
    Address, Device, DeviceLimits, MAX_INLINE_BYTES, MemoryRegion, QueueConfig, QueuePairConfig,
};
use std::io;
use std::rc::Rc;

/// Bounds the pinned memory of the queues, whatever the size of the job.
const MAX_AUTO_CONNECTIONS: usize = 2048;
const MAX_SECONDARY_CONNECTIONS: usize = 128;
const MAX_WINDOW_FRAMES: usize = 32;
/// No verb reports a device's inline limit, and each provider rejects a size in its own way.
const INLINE_SIZES: [u32; 5] = [MAX_INLINE_BYTES as u32, 96, 64, 48, 0];
const PIN_PROBE_BYTES: usize = 64 << 10;
/// Connections within a node are provided for only if they take a small part of the memlock limit.
const MIN_MEMLOCK_PER_LOOPBACK_PEER: usize = 1 << 20;
const FULL_MEMBERSHIP: u16 = 0x8000;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("RDMA needs {} kB free to start", required_bytes >> 10)]
    MemlockTooLow { required_bytes: usize },
    #[error("its partition table lacks FERRY_VERBS_PKEY={0:#06x}")]
    PartitionKeyNotFound(u32),
    #[error("its partition table is empty")]
    NoPartitionKey,
    #[error("it cannot be opened: {0}")]
    Open(io::Error),
    #[error("it has no GID at FERRY_VERBS_GID_INDEX={0}")]
    GidNotFound(u32),
    #[error("its queues cannot be created: {0}")]
    Queues(io::Error),
}

/// A rank's position in its job.
#[derive(Clone, Copy)]
pub struct JobShape {
    /// The ranks that it may connect to.
    pub peer_count: usize,
    /// The further ranks of its node, itself included, to which only windows' atomics connect.
    pub loopback_peer_count: usize,
    /// The ranks whose first rail is on one adapter.
    pub adapter_rank_count: usize,
    /// Which of the rank's `rail_count` ports this is.
    pub rail_index: usize,
    pub rail_count: usize,
}

/// A device with its queues created and its buffers pinned.
pub struct InitializedDevice {
    pub device: SharedDevice,
    pub plan: MemlockBudget,
    pub address: Address,
    /// Without the membership bit.
    pub partition: u16,
    pub peer_count: usize,
    pub has_loopback: bool,
    pub queue_pair_config: QueuePairConfig,
    /// How many frames one peer may have in flight here. Many peers together can still find the
    /// shared queue empty, and then their adapters wait.
    pub receive_window: u32,
    pub buffers: [BounceBuffers<MemoryRegion>; 2],
    pub reservation: MemlockReservation<MemoryRegion>,
}

impl InitializedDevice {
    pub fn new(
        device: Rc<dyn Device>,
        memlock_limit: Option<usize>,
        shape: JobShape,
        settings: &Settings,
        secret: &[u8; 32],
    ) -> Result<Self, StartError> {
        let (limits, device) = (device.get_limits(), SharedDevice(device));
        let min_limit = shape.loopback_peer_count * MIN_MEMLOCK_PER_LOOPBACK_PEER;
        let has_loopback = limits.has_atomics
            && shape.rail_index == 0
            && memlock_limit.is_none_or(|it| it > min_limit);
        let loopback_peer_count = if has_loopback { shape.loopback_peer_count } else { 0 };
        let peer_count = shape.peer_count + loopback_peer_count;
        let shape = JobShape { peer_count, loopback_peer_count, ..shape };
        let (partition_key_index, partition_key) =
            select_partition_key(&*device, settings.verbs_partition_key.0)?;
        let demand = QueueDemand {
            peer_count: shape.peer_count,
            connection_count: compute_connection_limit(limits, shape, settings),
            has_shared_receive_queue: limits.has_shared_receive_queue,
            is_secondary_rail: shape.rail_index > 0,
            rail_count: shape.rail_count,
        };
        let make_memlock_error = || StartError::MemlockTooLow {
            required_bytes: MemlockBudget::min_limit_bytes(demand, settings),
        };
        let plan =
            MemlockBudget::new(memlock_limit, demand, settings).ok_or_else(make_memlock_error)?;
        let receive_count = plan.buffer_counts[Side::Receive as usize] as u32;
        let config = QueueConfig {
            shared_receive_depth: if limits.has_shared_receive_queue { receive_count } else { 0 },
            completion_depth: plan.completion_queue_depth as u32,
            datagram_send_depth: DATAGRAM_SEND_DEPTH as u32,
            datagram_receive_depth: plan.datagram_receive_depth as u32,
            partition_key_index,
            job_key: datagram::derive_job_key(secret),
        };
        let partition = partition_key & !FULL_MEMBERSHIP;
        Self::create_queues(device.clone(), plan, &config, partition, shape).map_err(|error| {
            // `ENOMEM` also means that the adapter has no free queue pair.
            let can_pin = || BounceBuffers::new(&device, Side::Send, PIN_PROBE_BYTES, 2).is_ok();
            if memlock_limit.is_none() || can_pin() {
                StartError::Queues(error)
            } else {
                make_memlock_error()
            }
        })
    }

    fn create_queues(
        device: SharedDevice,
        mut plan: MemlockBudget,
        config: &QueueConfig,
        partition: u16,
        JobShape { peer_count, loopback_peer_count, .. }: JobShape,
    ) -> io::Result<Self> {
        let address = device.start(config).into_result()?;
        let is_private = config.shared_receive_depth == 0;
        let mut queue_pair_config = probe_inline_size(
            &*device,
            QueuePairConfig {
                send_depth: plan.queue_depth as u32,
                receive_depth: is_private.into(),
                inline_bytes: 0,
            },
        )?;
        let reservation =
            MemlockReservation::new(&device, plan.bytes_per_connection, plan.reserved_connections)?;
        let create_buffers = |side| {
            let count = plan.buffer_counts[side as usize];
            // The send buffers also take the results of RDMA reads and atomics.
            BounceBuffers::new(&device, Side::Receive, frame::BUFFER_BYTES, count)
        };
        let receive_buffers = create_buffers(Side::Receive)?;
        let receive_count = receive_buffers.count();
        let buffers = [create_buffers(Side::Send)?, receive_buffers];
        let mut window = receive_count / 2;
        if is_private {
            let max_connections = receive_count / MIN_PRIVATE_RECEIVE_COUNT;
            plan.max_connections =
                plan.max_connections.min(max_connections.max(MIN_CONNECTION_COUNT));
            // One more than the window, for the frames that need no credit.
            let depth = (receive_count / plan.max_connections).min(MAX_WINDOW_FRAMES + 1);
            (queue_pair_config.receive_depth, window) = (depth as u32, (depth - 1).max(1));
        }
        Ok(Self {
            device,
            plan,
            address,
            partition,
            peer_count,
            has_loopback: loopback_peer_count > 0,
            queue_pair_config,
            receive_window: window.min(MAX_WINDOW_FRAMES) as u32,
            buffers,
            reservation,
        })
    }
}

/// First rails get 14/16 of an adapter's queue pairs, and secondary ones 1/16. The rest is left to
/// the kernel and to other libraries.
fn compute_connection_limit(limits: DeviceLimits, shape: JobShape, settings: &Settings) -> usize {
    let sixteenth = limits.max_queue_pairs as usize / 16;
    // The datagram queue pair is one of them.
    let divide = |count: usize| (count / shape.adapter_rank_count).saturating_sub(1);
    let requested = settings.verbs_max_connections.0.map(|count| count as usize);
    let count = match shape.rail_index {
        0 => requested.unwrap_or(divide(sixteenth * 14).min(MAX_AUTO_CONNECTIONS)),
        _ => divide(sixteenth / (shape.rail_count - 1))
            .min(MAX_SECONDARY_CONNECTIONS)
            .min(requested.unwrap_or(usize::MAX)),
    };
    let count = count.min(limits.max_completion_queue_depth as usize / 8);
    count.max(MIN_CONNECTION_COUNT).min(shape.peer_count.max(1))
}

/// Returns an index and its key. Two limited members of a partition cannot communicate.
fn select_partition_key(
    device: &dyn Device,
    requested: Option<u32>,
) -> Result<(u16, u16), StartError> {
    let is_allowed = |&(_, key): &(u16, u16)| {
        let partition = key & !FULL_MEMBERSHIP;
        partition != 0 && requested.is_none_or(|it| it as u16 & !FULL_MEMBERSHIP == partition)
    };
    let mut keys = (0..device.get_limits().partition_key_count)
        .map(|index| (index, device.query_partition_key(index)))
        .filter(is_allowed)
        .peekable();
    let first = keys.peek().copied();
    let selected = keys.find(|(_, key)| key & FULL_MEMBERSHIP != 0).or(first);
    selected.ok_or(requested.map_or(StartError::NoPartitionKey, StartError::PartitionKeyNotFound))
}

/// Returns `config` with the largest inline size for which the device creates a queue pair.
fn probe_inline_size(device: &dyn Device, config: QueuePairConfig) -> io::Result<QueuePairConfig> {
    let try_size = |inline_bytes| {
        let config = QueuePairConfig { inline_bytes, ..config };
        let queue_pair = device.create_queue_pair(config).into_result()?;
        // SAFETY: the device has just created it.
        unsafe { device.destroy_queue_pair(queue_pair) }.into_result().map(|()| config)
    };
    let [largest, smaller @ ..] = INLINE_SIZES;
    smaller.into_iter().fold(try_size(largest), |result, size| result.or_else(|_| try_size(size)))
}

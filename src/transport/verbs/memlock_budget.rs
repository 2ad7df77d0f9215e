//! Dividing the memlock limit among queues, bounce buffers and the two pools.

use super::frame::BUFFER_BYTES;
use ferry_config::Settings;
use ferry_memory::pinned::{BounceBuffers, Side};

const MAX_SEND_BUFFER_COUNT: usize = 128;
/// The bounds of the receive buffer count, where the limit allows. Few buffers stay in the cache.
const RECEIVE_BUFFER_COUNTS: [usize; 2] = [256, 1024];
/// A secondary rail carries only requests, and the fragments that cannot be pinned.
const SECONDARY_SEND_BUFFER_COUNT: usize = 32;
const SECONDARY_RECEIVE_BUFFER_COUNTS: [usize; 2] = [64, 512];
/// The fewest receive buffers that are useful to a connection without a shared receive queue.
pub const MIN_PRIVATE_RECEIVE_COUNT: usize = 4;
/// One connection may wait for its peer's queue pair, while the other serves the peers that wait.
pub const MIN_CONNECTION_COUNT: usize = 2;
/// The signaled requests of all connections together, and the bounds of one connection's share.
const TOTAL_SIGNALED_REQUESTS: usize = 4096;
const SIGNALED_REQUEST_COUNTS: [usize; 2] = [2, 8];
const DATAGRAM_SLOT_COUNTS: [usize; 2] = [64, 2048];
/// The other datagram slots are for receives.
pub const DATAGRAM_SEND_DEPTH: usize = 16;
const MIN_BUFFER_COUNT: usize = BounceBuffers::<()>::MIN_COUNT;
const QUEUE_DEPTHS: [usize; 4] = [64, 32, 16, 8];

// What the queues of a real adapter pin, rounded up from mlx5's sizes.
const WORK_REQUEST_BYTES: usize = 512;
const RECEIVE_REQUEST_BYTES: usize = 128;
const COMPLETION_BYTES: usize = 64;
const DATAGRAM_SLOT_BYTES: usize = 256;
/// They include the minimum number of datagram slots.
const SHARED_QUEUE_PAGES: usize = 12;
const CONNECTIONS_PER_DOORBELL_PAGE: usize = 32;

/// A small pool gets smaller fragments rather than fewer than this many of them.
const MIN_OVERLAPPED_FRAGMENTS: usize = 4;
const MIN_AUTO_FRAGMENT_BYTES: usize = 32 << 10;
/// Adapters carry at most 1 or 2 GB in one work request.
const MAX_FRAGMENT_BYTES: usize = 1 << 30;

/// What the queues are sized for.
#[derive(Clone, Copy)]
pub struct QueueDemand {
    pub peer_count: usize,
    pub connection_count: usize,
    pub has_shared_receive_queue: bool,
    pub is_secondary_rail: bool,
    pub rail_count: usize,
}

#[derive(Clone)]
pub struct MemlockBudget {
    /// That of the process. All other fields are for one of its `rail_count` rails.
    pub limit: Option<usize>,
    pub rail_count: usize,
    /// Bytes by [`Side`], with the bounce buffers.
    pub pool_bytes: [usize; 2],
    pub buffer_counts: [usize; 2],
    pub max_connections: usize,
    pub queue_depth: usize,
    /// The maximum outstanding completions of one connection, besides those of bounce buffers. With
    /// this bound the completion queue cannot overflow.
    pub max_signaled_requests: usize,
    pub datagram_receive_depth: usize,
    pub completion_queue_depth: usize,
    pub bytes_per_connection: usize,
    /// How many multiples of `bytes_per_connection` to reserve.
    pub reserved_connections: usize,
    max_fragment_bytes: usize,
    max_pipeline_depth: usize,
}

impl MemlockBudget {
    /// A quarter of the limit is left to others in the process, unless the settings take it.
    pub fn new(limit: Option<usize>, demand: QueueDemand, settings: &Settings) -> Option<Self> {
        let page = rustix::param::page_size();
        let limit_bytes = limit.unwrap_or(usize::MAX) / demand.rail_count;
        let clamp = |count: usize, [min, max]: [usize; 2]| count.clamp(min, max);
        let (receives_per_connection, receive_queue_bytes) = match demand.has_shared_receive_queue {
            true => (1, 0),
            false => (MIN_PRIVATE_RECEIVE_COUNT, page),
        };
        let receive_count = demand.connection_count * receives_per_connection;
        let (max_send_count, receive_counts) = match demand.is_secondary_rail {
            true => (SECONDARY_SEND_BUFFER_COUNT, SECONDARY_RECEIVE_BUFFER_COUNTS),
            false => (MAX_SEND_BUFFER_COUNT, RECEIVE_BUFFER_COUNTS),
        };
        let max_buffer_counts = [max_send_count, clamp(receive_count, receive_counts)];
        let max_buffer_count =
            max_buffer_counts.iter().sum::<usize>().min(limit_bytes / BUFFER_BYTES);
        let affordable_slot_count = (limit_bytes / 32 / DATAGRAM_SLOT_BYTES).max(1);
        let datagram_slot_count =
            clamp((2 * demand.peer_count).min(affordable_slot_count), DATAGRAM_SLOT_COUNTS)
                .next_power_of_two();
        let get_signaled_share =
            |count: usize| clamp(TOTAL_SIGNALED_REQUESTS / count, SIGNALED_REQUEST_COUNTS);
        let count_completions = |count| max_buffer_count + count * get_signaled_share(count);
        let count_reserved = |count| count + count / CONNECTIONS_PER_DOORBELL_PAGE;
        let per_connection = |depth: usize| {
            (depth * WORK_REQUEST_BYTES).next_multiple_of(page) + receive_queue_bytes
        };
        let get_queue_bytes = |depth, count| {
            SHARED_QUEUE_PAGES * page
                + (datagram_slot_count - DATAGRAM_SLOT_COUNTS[0]) * DATAGRAM_SLOT_BYTES
                + max_buffer_count * RECEIVE_REQUEST_BYTES
                + (count_completions(count) + 1).next_power_of_two() * COMPLETION_BYTES
                + count_reserved(count) * per_connection(depth)
        };
        // A low limit first shortens the send queues, and then allows fewer of them.
        let [.., min_depth] = QUEUE_DEPTHS;
        let mut max_connections = demand.connection_count;
        while max_connections > MIN_CONNECTION_COUNT
            && get_queue_bytes(min_depth, max_connections) > limit_bytes / 8 * 3
        {
            max_connections -= max_connections.div_ceil(8);
        }
        let queue_depth = (QUEUE_DEPTHS.into_iter())
            .find(|&depth| get_queue_bytes(depth, max_connections) <= limit_bytes / 4)
            .unwrap_or(min_depth);
        let queue_bytes = get_queue_bytes(queue_depth, max_connections);
        let min_pool_bytes = (MIN_BUFFER_COUNT * BUFFER_BYTES).next_multiple_of(page);
        let share = (limit_bytes / 4 * 3).checked_sub(queue_bytes)? / 2;
        if share < min_pool_bytes {
            return None;
        }
        // Whatever the settings request, the sends leave the receives at least the default share.
        let available = limit_bytes - queue_bytes;
        let [send, receive] = [settings.memlock_send, settings.memlock_receive].map(|size| {
            size.0.map_or(share, |bytes| bytes / demand.rail_count).max(min_pool_bytes)
        });
        let send = send.min(available - receive.min(share));
        let pools = [send, receive.min(available - send).max(min_pool_bytes)];
        let buffers = [0, 1].map(|side| {
            (pools[side] / 4 / BUFFER_BYTES).clamp(MIN_BUFFER_COUNT, max_buffer_counts[side])
        });
        Some(Self {
            limit,
            rail_count: demand.rail_count,
            pool_bytes: pools,
            buffer_counts: buffers,
            max_connections,
            queue_depth,
            max_signaled_requests: get_signaled_share(max_connections),
            datagram_receive_depth: datagram_slot_count - DATAGRAM_SEND_DEPTH,
            completion_queue_depth: count_completions(max_connections),
            bytes_per_connection: per_connection(queue_depth),
            reserved_connections: if limit.is_some() { count_reserved(max_connections) } else { 0 },
            max_fragment_bytes: settings.verbs_piece_size.clamp(page, MAX_FRAGMENT_BYTES),
            max_pipeline_depth: settings.verbs_pipeline_depth.0,
        })
    }

    /// The smallest power of two that is a sufficient limit.
    pub fn min_limit_bytes(demand: QueueDemand, settings: &Settings) -> usize {
        let mut limits = (16..usize::BITS).map(|shift| 1 << shift);
        limits
            .find(|&limit| Self::new(Some(limit), demand, settings).is_some())
            .unwrap_or(usize::MAX)
    }

    /// What a pool has for the application's own memory.
    pub fn cache_bytes(&self, side: Side) -> usize {
        let buffers = self.buffer_counts[side as usize] * BUFFER_BYTES;
        self.pool_bytes[side as usize]
            .saturating_sub(buffers.next_multiple_of(rustix::param::page_size()))
    }

    /// The size of the pipeline's fragments, and how many of them fit the pool at once.
    pub fn compute_pipeline_shape(&self, side: Side) -> (usize, usize) {
        // A fragment that starts inside a page pins one more.
        let (capacity, page) = (self.cache_bytes(side), rustix::param::page_size());
        let max_fitting_bytes =
            (capacity / self.max_pipeline_depth.min(MIN_OVERLAPPED_FRAGMENTS)).saturating_sub(page);
        let fragment =
            self.max_fragment_bytes.min(max_fitting_bytes.max(MIN_AUTO_FRAGMENT_BYTES).max(page));
        let fragment = fragment / page * page;
        (fragment, (capacity / (fragment + page)).clamp(1, self.max_pipeline_depth))
    }
}

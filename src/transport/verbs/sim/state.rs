//! The queues of the simulated adapters, and the execution of their work requests.

use super::FabricConfig;
use ferry_verbs_interface::*;
use slab::Slab;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

const FULL_MEMBERSHIP: u16 = 0x8000;
const RETRY_EXCEEDED: CompletionStatus = CompletionStatus::Failed {
    description: c"transport retry counter exceeded".as_ptr(),
    vendor_code: 0x81,
};

pub type ReceiveQueue = VecDeque<(u64, ScatterGatherEntry)>;

pub struct QueuePairState {
    pub config: QueuePairConfig,
    /// The peer's rank and queue pair, and the initial sequence number.
    pub remote: Option<(usize, usize, u32)>,
    /// With a copy of any inline data.
    pub queue: VecDeque<(WorkRequest, Vec<u8>)>,
    pub receives: ReceiveQueue,
    /// Send queue slots that no polled completion has freed.
    pub used_slots: usize,
    pub unsignaled_count: usize,
    /// The first request has been executed, and will be retransmitted.
    pub is_ack_lost: bool,
}

/// One rank's part of an adapter.
#[derive(Default)]
pub struct Adapter {
    /// Increase this to simulate another verbs user in the process.
    pub pinned_bytes: usize,
    pub peak_pinned_bytes: usize,
    /// All traffic to this adapter is dropped.
    pub is_unreachable: bool,
    /// A real connection manager would have woken the progress thread.
    pub has_poll_request: bool,
    pub warnings: Vec<String>,
    /// Asynchronous events that have not been read.
    pub events: VecDeque<DeviceEvent>,
    pub overrun_datagram_count: usize,
    /// What this rank's RDMA reads and writes have moved.
    pub rdma_bytes: usize,
    pub(super) registration_failure_percent: u8,
    pub(super) partition_key: u16,
    pub(super) regions: Slab<(Range<u64>, MemoryAccess, u32)>,
    pub(super) queue_pairs: Slab<QueuePairState>,
    pub(super) busy_queue_pairs: Vec<usize>,
    pub(super) receives: ReceiveQueue,
    pub(super) max_receives: usize,
    /// Each with the number of send queue slots that it frees.
    pub(super) completions: VecDeque<(Completion, usize)>,
    pub(super) max_completions: usize,
    pub(super) datagrams: VecDeque<Datagram>,
    pub(super) max_datagrams: usize,
}

impl Adapter {
    /// The rank has not started this port.
    pub(super) fn is_unused(&self) -> bool {
        self.max_datagrams == 0
    }

    /// Any registration allows a local read, which requires `None`.
    fn validate_access(
        &self,
        span: ScatterGatherEntry,
        len: u32,
        required: Option<MemoryAccess>,
    ) -> *mut u8 {
        let found =
            self.regions.get(span.key as usize & 0xFFFF).filter(|found| found.2 == span.key);
        let (range, access, _) = found.expect("the key is still registered");
        assert!(range.start <= span.address && span.address + u64::from(len) <= range.end);
        assert!(*access == MemoryAccess::Window || required.is_none_or(|it| it == *access));
        span.address as *mut u8
    }

    fn get_receive_queue(&mut self, pair: usize) -> &mut ReceiveQueue {
        let state = &mut self.queue_pairs[pair];
        if state.config.receive_depth == 0 { &mut self.receives } else { &mut state.receives }
    }

    fn push_completion(
        &mut self,
        id: u64,
        pair: usize,
        outcome: CompletionStatus,
        slot_count: usize,
    ) {
        self.completions
            .push_back((Completion { id, queue_pair: pair as u32, status: outcome }, slot_count));
        assert!(self.completions.len() <= self.max_completions, "the completion queue overflowed");
    }
}

pub struct FabricState {
    pub adapters: Vec<Adapter>,
    pub config: FabricConfig,
    pub random: fastrand::Rng,
    pub now: Duration,
    queue_pair_counts: Vec<u32>,
}

impl FabricState {
    pub fn new(config: FabricConfig, seed: u64) -> Self {
        let (random, now) = (fastrand::Rng::with_seed(seed), Duration::ZERO);
        Self { adapters: Vec::new(), config, random, now, queue_pair_counts: Vec::new() }
    }

    pub fn get_queue_pair_count(&mut self, node: usize) -> &mut u32 {
        self.queue_pair_counts.resize(self.queue_pair_counts.len().max(node + 1), 0);
        &mut self.queue_pair_counts[node]
    }

    pub fn is_lost(&mut self) -> bool {
        self.random.u8(..100) < self.config.loss_percent
    }

    /// A packet needs equal partitions, and full membership at one end.
    pub fn can_reach(&self, rank: usize, peer: usize) -> bool {
        let [key, peer_key] = [rank, peer].map(|rank| self.adapters[rank].partition_key);
        !self.adapters[peer].is_unreachable
            && (key ^ peer_key) & !FULL_MEMBERSHIP == 0
            && (key | peer_key) & FULL_MEMBERSHIP != 0
    }

    pub fn charge_memlock(&mut self, rank: usize, bytes: usize) -> bool {
        let adapter = &mut self.adapters[rank];
        let fits = self.config.limit.is_none_or(|limit| adapter.pinned_bytes + bytes <= limit);
        adapter.pinned_bytes += if fits { bytes } else { 0 };
        adapter.peak_pinned_bytes = adapter.peak_pinned_bytes.max(adapter.pinned_bytes);
        fits
    }

    pub fn execute_some_work(&mut self, rank: usize) {
        let mut busy = std::mem::take(&mut self.adapters[rank].busy_queue_pairs);
        busy.retain(|&pair| {
            let count = self.random.usize(..=self.adapters[rank].queue_pairs[pair].queue.len());
            let _ = (0..count).try_for_each(|_| self.execute_work_request(rank, pair));
            !self.adapters[rank].queue_pairs[pair].queue.is_empty()
        });
        self.adapters[rank].busy_queue_pairs = busy;
    }

    /// Executes the first work request of a queue pair. Returns `None` if it will be retransmitted.
    fn execute_work_request(&mut self, rank: usize, pair: usize) -> Option<()> {
        let state = &self.adapters[rank].queue_pairs[pair];
        let (peer, peer_pair, psn) = state.remote.expect("it is connected");
        let WorkRequest { id, is_signaled, .. } = state.queue[0].0;
        if !self.can_reach(rank, peer) {
            self.adapters[rank].queue_pairs[pair].queue.pop_front();
            self.adapters[rank].push_completion(id, pair, RETRY_EXCEEDED, 0);
            return Some(());
        }
        let remote = self.adapters[peer].queue_pairs.get(peer_pair).and_then(|it| it.remote);
        assert_eq!(remote, Some((rank, pair, psn)), "the peer's queue pair cannot receive");
        if !state.is_ack_lost {
            self.deliver(rank, pair, peer, peer_pair)?;
        }
        let is_ack_lost = self.is_lost();
        let state = &mut self.adapters[rank].queue_pairs[pair];
        state.is_ack_lost = is_ack_lost;
        state.queue.pop_front_if(|_| !is_ack_lost)?;
        state.unsignaled_count += 1;
        if is_signaled {
            let slot_count = std::mem::take(&mut state.unsignaled_count);
            let status = CompletionStatus::SendCompleted;
            self.adapters[rank].push_completion(id, pair, status, slot_count);
        }
        Some(())
    }

    /// Returns `None` if the peer has no receive posted.
    fn deliver(&mut self, rank: usize, pair: usize, peer: usize, peer_pair: usize) -> Option<()> {
        let WorkRequest { operation, local, .. } = self.adapters[rank].queue_pairs[pair].queue[0].0;
        let len = if matches!(operation, Operation::SendEmpty) { 0 } else { local.len };
        let status = match operation {
            Operation::SendInline | Operation::Send | Operation::SendEmpty => {
                Some(CompletionStatus::Received { len })
            }
            Operation::WriteWithImmediate(_, immediate) => {
                Some(CompletionStatus::ReceivedImmediate(immediate))
            }
            _ => None,
        };
        let mut posted = ScatterGatherEntry::default();
        if let Some(status) = status {
            let (id, destination) = self.adapters[peer].get_receive_queue(peer_pair).pop_front()?;
            self.adapters[peer].push_completion(id, peer_pair, status, 0);
            posted = destination;
        }
        if !matches!(status, Some(CompletionStatus::Received { .. })) {
            self.adapters[rank].rdma_bytes += len as usize;
        }
        let (local_adapter, remote_adapter) = (&self.adapters[rank], &self.adapters[peer]);
        let inline = local_adapter.queue_pairs[pair].queue[0].1.as_ptr();
        let [readable, writable] = [MemoryAccess::Read, MemoryAccess::Write].map(Some);
        let execute_atomic = |remote: ScatterGatherEntry, update: &dyn Fn(u64) -> u64| {
            assert!(self.config.profile.limits.has_atomics);
            assert!(len == 8 && remote.address.is_multiple_of(8));
            let word = remote_adapter.validate_access(remote, len, Some(MemoryAccess::Window));
            let (word, result) = (word.cast(), local_adapter.validate_access(local, len, writable));
            // SAFETY: both words are registered, and the tests keep such memory alive.
            unsafe { result.cast::<u64>().write_unaligned(std::ptr::replace(word, update(*word))) };
            Some(())
        };
        let (from, to) = match operation {
            Operation::SendInline | Operation::SendEmpty => {
                (inline.cast_mut(), remote_adapter.validate_access(posted, len, writable))
            }
            Operation::Send => (
                local_adapter.validate_access(local, len, None),
                remote_adapter.validate_access(posted, len, writable),
            ),
            Operation::WriteInline(remote) => {
                (inline.cast_mut(), remote_adapter.validate_access(remote, len, writable))
            }
            Operation::Write(remote) | Operation::WriteWithImmediate(remote, _) => (
                local_adapter.validate_access(local, len, None),
                remote_adapter.validate_access(remote, len, writable),
            ),
            Operation::Read(remote) => (
                remote_adapter.validate_access(remote, len, readable),
                local_adapter.validate_access(local, len, writable),
            ),
            Operation::FetchAdd(remote, addend) => {
                return execute_atomic(remote, &|old| old.wrapping_add(addend));
            }
            Operation::CompareAndSwap { remote, expected, desired } => {
                return execute_atomic(remote, &|old| if old == expected { desired } else { old });
            }
        };
        // SAFETY: both ranges are registered, and the tests keep such memory alive.
        unsafe { std::ptr::copy(from, to, len as usize) };
        Some(())
    }
}

//! Reads, writes and atomics on memory that a peer has exposed, with `fi_rma` and `fi_atomic`.
//!
//! An operation is posted in parts. A long contiguous buffer is pinned a chunk at a time. Any other,
//! and one that cannot be pinned, goes through the send buffers. Providers do not order a read after
//! an atomic, so nothing is posted to a peer while an atomic on it is incomplete.

use super::bulk::{MIN_BULK_BYTES, PIPELINE_DEPTH, pin_segment};
use super::endpoint::{Operation, Region, Segment};
use super::frame::kind;
use super::outbox::Delivery;
use super::remote_memory::RemoteOperation;
use super::{Action, Libfabric};
use crate::{
    ATOMIC_WORD_BYTES, ExposedMemory, Peer, RdmaAccess, RdmaAddress, RdmaCapabilities,
    RdmaOperation, Route,
};
use ferry_memory::SendSpan;
use ferry_memory::pinned::{ActiveRange, Pin, get_buffer_pages, get_page_range};
use slab::Slab;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

struct ActiveOperation {
    remote: RdmaAddress,
    operation: RdmaOperation,
    token: u32,
    posted_bytes: usize,
    incomplete_bytes: usize,
    /// `None` if the local buffer is not worth pinning.
    active_range: Option<ActiveRange>,
    has_pinning_failed: bool,
}

/// What one posted part of an operation holds until it completes.
pub struct Part {
    operation_id: usize,
    range: Range<usize>,
    memory: LocalMemory,
}

enum LocalMemory {
    Pinned(Pin<Region>),
    SendBuffer(u32),
}

#[derive(Default)]
pub struct OneSided {
    operations: Slab<ActiveOperation>,
    /// Each with its pinned bytes.
    exposed_regions: Slab<(Region, usize)>,
}

/// The operations on one peer.
#[derive(Default)]
pub struct OperationQueue {
    unposted_ids: VecDeque<usize>,
    pinned_part_count: usize,
    has_incomplete_atomic: bool,
}

impl OperationQueue {
    pub fn has_work(&self) -> bool {
        !self.unposted_ids.is_empty()
    }
}

impl RdmaAccess for Libfabric {
    fn get_rdma_capabilities(&self) -> RdmaCapabilities {
        RdmaCapabilities {
            route: Route::Libfabric,
            has_atomics: self.remote_support.has_atomics,
            has_loopback: false,
            max_connections: usize::MAX,
        }
    }

    unsafe fn expose_memory(&mut self, address: usize, len: usize) -> Option<ExposedMemory> {
        let pinned_bytes = get_page_range(address, len).len();
        let job_key = self.job_key;
        let result = self.cache.register_permanently(pinned_bytes, |endpoint| {
            // SAFETY: guaranteed by the caller.
            Ok(unsafe { endpoint.register_window(address..address + len, job_key) }?)
        });
        let region = result.inspect_err(|error| self.warn_of_window(pinned_bytes, error)).ok()?;
        Some(ExposedMemory {
            // SAFETY: the region is open.
            start: unsafe { self.endpoint.get_remote_start(region, address) },
            handle: self.one_sided.exposed_regions.insert((region, pinned_bytes)),
        })
    }

    fn withdraw_memory(&mut self, memory: ExposedMemory) {
        let (region, pinned_bytes) = self.one_sided.exposed_regions.remove(memory.handle);
        self.cache.deregister_permanent(region, pinned_bytes);
    }

    unsafe fn start_operation(
        &mut self,
        peer: Peer,
        remote: RdmaAddress,
        operation: RdmaOperation,
        token: u32,
    ) {
        let (index, len) = (self.get_or_add_channel(peer), operation.get_remote_len());
        self.mark_used(index);
        if len == 0 && self.channels[index].outbox.sent_message_count == 0 {
            self.send_control_record(index, kind::CREDIT, 0, Delivery::Required);
        }
        let pages = get_buffer_pages(operation.get_local_buffer());
        let pages = pages.filter(|_| len >= MIN_BULK_BYTES);
        let side = operation.get_local_side();
        let id = self.one_sided.operations.insert(ActiveOperation {
            remote,
            operation,
            token,
            posted_bytes: 0,
            incomplete_bytes: len,
            active_range: pages.map(|pages| self.cache.activate_range(side, pages)),
            has_pinning_failed: false,
        });
        self.channels[index].operations.unposted_ids.push_back(id);
        self.post_operations(index);
        if self.channels[index].operations.has_work() {
            self.mark_pending(index);
        }
    }
}

impl Libfabric {
    /// Posts as many parts as the provider accepts.
    #[inline]
    pub(super) fn post_operations(&mut self, index: usize) {
        while let channel = &self.channels[index]
            && let Some(&id) = channel.operations.unposted_ids.front()
            && !channel.operations.has_incomplete_atomic
            && !channel.liveness.has_failed()
            && self.post_next_part(index, id)
        {}
    }

    /// Returns false if it must be retried.
    #[inline(never)]
    fn post_next_part(&mut self, index: usize, id: usize) -> bool {
        let active = &self.one_sided.operations[id];
        let (start, len) = (active.posted_bytes, active.operation.get_remote_len());
        if len == 0 {
            // A provider accepts no frame before it has connected.
            let is_connected = self.channels[index].outbox.sent_message_count > 0;
            if is_connected {
                self.channels[index].operations.unposted_ids.pop_front();
                self.complete_operation(id);
            }
            return is_connected;
        }
        let Some((memory, segment)) = self.prepare_local_memory(index, id, start..len) else {
            return false;
        };
        let active = &self.one_sided.operations[id];
        let (end, is_atomic) = (start + segment.len, active.operation.is_atomic());
        let operation = Operation::Remote {
            address: self.channels[index].address,
            remote: active.remote.add_offset(start),
            kind: match active.operation {
                RdmaOperation::Write(_) => RemoteOperation::Write,
                RdmaOperation::Read(_) => RemoteOperation::Read,
                RdmaOperation::FetchAdd { .. } => RemoteOperation::FetchAdd,
                RdmaOperation::CompareAndSwap { .. } => RemoteOperation::CompareAndSwap,
            },
        };
        let part = Part { operation_id: id, range: start..end, memory };
        // SAFETY: the part holds its local memory, and the peer has exposed the remote range.
        match unsafe { self.endpoint.post(operation, segment, Action::PartDone { index, part }) } {
            Ok(()) => {
                self.count_incomplete(index, true);
                self.one_sided.operations[id].posted_bytes = end;
                let queue = &mut self.channels[index].operations;
                queue.has_incomplete_atomic = is_atomic;
                queue.unposted_ids.pop_front_if(|_| end == len);
                self.check_post_result(index, Ok(()))
            }
            Err((error, action)) => {
                if let Action::PartDone { part, .. } = action {
                    self.release_local_memory(index, part.memory);
                }
                self.check_post_result(index, Err(error))
            }
        }
    }

    /// Pins or copies the start of the `unposted` bytes of operation `id`.
    fn prepare_local_memory(
        &mut self,
        index: usize,
        id: usize,
        unposted: Range<usize>,
    ) -> Option<(LocalMemory, Segment)> {
        let limit_to = |max_len: usize| unposted.start..unposted.end.min(unposted.start + max_len);
        let active = &mut self.one_sided.operations[id];
        if let Some(active_range) = &active.active_range
            && !active.has_pinning_failed
        {
            let pinned_part_count = &mut self.channels[index].operations.pinned_part_count;
            if *pinned_part_count == PIPELINE_DEPTH {
                return None;
            }
            let chunk =
                active.operation.get_local_buffer().slice(limit_to(self.transfers.chunk_bytes));
            if let Some((pin, segment)) = pin_segment(&mut self.cache, active_range, &chunk) {
                *pinned_part_count += 1;
                return Some((LocalMemory::Pinned(pin), segment));
            }
            active.has_pinning_failed = true;
            self.warn_of_pool_shortfall();
        }
        let buffer = self.reserve_send_buffer(index)?;
        self.channels[index].outbox.posted_frame_count += 1;
        let range = limit_to(self.capabilities.max_fragment_bytes);
        // SAFETY: the buffer is reserved.
        let bytes = unsafe { self.get_record_space(buffer) };
        let mut write_operands = |operands: [u64; 2]| {
            let operands = operands.map(u64::to_ne_bytes);
            bytes[ATOMIC_WORD_BYTES..][..size_of_val(&operands)]
                .write_copy_of_slice(operands.as_flattened());
        };
        match &self.one_sided.operations[id].operation {
            RdmaOperation::Write(data) => data.read(range.start, &mut bytes[..range.len()]),
            RdmaOperation::Read(_) => {}
            &RdmaOperation::FetchAdd { addend, .. } => write_operands([addend, 0]),
            &RdmaOperation::CompareAndSwap { expected, desired, .. } => {
                write_operands([desired, expected])
            }
        }
        let (start, region) = (bytes.as_mut_ptr().cast(), self.send_buffers.region);
        Some((LocalMemory::SendBuffer(buffer), Segment { start, len: range.len(), region }))
    }

    fn release_local_memory(&mut self, index: usize, memory: LocalMemory) {
        match memory {
            LocalMemory::Pinned(pin) => {
                self.channels[index].operations.pinned_part_count -= 1;
                self.cache.unpin(pin);
            }
            LocalMemory::SendBuffer(buffer) => {
                self.channels[index].outbox.posted_frame_count -= 1;
                self.sender.free_buffers.push(buffer);
            }
        }
    }

    /// A failed part never completes its operation, since the failure ends the job.
    #[inline(never)]
    pub(super) fn on_part_done(&mut self, index: usize, part: Part, has_succeeded: bool) {
        let Part { operation_id: id, range, memory } = part;
        self.count_complete(index, true, None);
        if has_succeeded {
            if let LocalMemory::SendBuffer(buffer) = memory
                && let Some(result) = self.one_sided.operations[id].operation.get_result_buffer()
                && !result.is_empty()
            {
                // SAFETY: the part still holds the buffer, and the provider has written its bytes.
                let bytes = unsafe {
                    SendSpan::new(self.get_record_space(buffer).as_ptr().cast(), range.len())
                };
                result.write_span(range.start, bytes, false);
            }
            self.one_sided.operations[id].incomplete_bytes -= range.len();
        }
        self.release_local_memory(index, memory);
        let active = &self.one_sided.operations[id];
        if active.incomplete_bytes == 0 {
            self.channels[index].operations.has_incomplete_atomic &= !active.operation.is_atomic();
            self.complete_operation(id);
        }
    }

    fn complete_operation(&mut self, id: usize) {
        let ActiveOperation { token, active_range, .. } = self.one_sided.operations.remove(id);
        active_range.into_iter().for_each(|range| self.cache.deactivate_range(range));
        self.transfers.completed.push_back((self.rank, token));
    }

    fn warn_of_window(&self, pinned_bytes: usize, error: &io::Error) {
        let limit = ferry_sys::memlock::raise_limit();
        (self.print_notice)(crate::verbs::format_window_warning(
            self.rank,
            limit,
            pinned_bytes,
            error,
        ));
    }
}

//! RDMA writes, reads and atomics on memory that a peer has exposed.
//!
//! An operation is posted in parts, and waits in its connection's queue like any other work, so it
//! survives the closing of a queue pair. A long contiguous buffer is pinned a fragment at a time.
//! Any other, and a fragment that cannot be pinned, goes through the send bounce buffers.

use super::Verbs;
use super::connection::{CompletionAction, RequiredResources};
use super::frame::{BUFFER_BYTES, kind};
use super::report::format_memlock_warning;
use crate::{
    ExposedMemory, Header, Peer, RdmaAccess, RdmaAddress, RdmaCapabilities, RdmaOperation, Route,
};
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_memory::pinned::{ActiveRange, Pin, Side, get_page_range};
use ferry_memory::{Buffer, SendBuffer, SendSpan};
use ferry_verbs_interface::{
    Device, MAX_INLINE_BYTES, MemoryAccess, MemoryRegion, Operation, ScatterGatherEntry,
};
use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;

struct QueuedOperation {
    remote: RdmaAddress,
    operation: RdmaOperation,
    token: u32,
    posted_bytes: usize,
    /// The end of a fragment that could not be pinned.
    bounced_end: usize,
    /// `None` if the local buffer is not worth pinning.
    active_range: Option<ActiveRange>,
}

impl QueuedOperation {
    fn get_local_buffer(&self) -> &SendBuffer {
        self.operation.get_local_buffer()
    }

    fn get_side(&self) -> Side {
        self.operation.get_local_side()
    }

    fn count_remaining_bytes(&self) -> usize {
        self.operation.get_remote_len() - self.posted_bytes
    }

    fn slice_next_part(&self, len: usize) -> SendBuffer {
        self.get_local_buffer().slice(self.posted_bytes..self.posted_bytes + len)
    }

    fn get_remote_entry(&self) -> ScatterGatherEntry {
        let RdmaAddress { key, address } = self.remote.add_offset(self.posted_bytes);
        ScatterGatherEntry { address, len: 0, key: key as u32 }
    }

    fn make_verb(&self) -> Operation {
        let remote = self.get_remote_entry();
        match self.operation {
            RdmaOperation::Write(_) => Operation::Write(remote),
            RdmaOperation::Read(_) => Operation::Read(remote),
            RdmaOperation::FetchAdd { addend, .. } => Operation::FetchAdd(remote, addend),
            RdmaOperation::CompareAndSwap { expected, desired, .. } => {
                Operation::CompareAndSwap { remote, expected, desired }
            }
        }
    }
}

/// What one work request holds until it completes.
#[derive(Default)]
struct PostedPart {
    pin: Option<Pin<MemoryRegion>>,
    /// Where to copy the part's bounce buffer.
    destination: Option<Buffer>,
    /// Present in an operation's last part.
    operation: Option<QueuedOperation>,
}

/// The one-sided operations of one connection.
#[derive(Default)]
pub struct OneSidedQueue {
    unposted: VecDeque<QueuedOperation>,
    posted: VecDeque<PostedPart>,
    pinned_part_count: usize,
    /// The last epoch in which the peer was told that the connection is in use.
    announced_epoch: u32,
}

impl OneSidedQueue {
    pub fn has_work(&self) -> bool {
        !self.unposted.is_empty()
    }

    pub fn discard_work(&mut self) {
        self.unposted.clear();
    }

    pub fn shrink_to_fit(&mut self) {
        self.unposted.shrink_to_fit();
        self.posted.shrink_to_fit();
    }

    /// Records that the next `len` bytes of the first unposted operation are posted.
    fn advance(&mut self, len: usize, part: PostedPart) {
        self.unposted[0].posted_bytes += len;
        self.pinned_part_count += usize::from(part.pin.is_some());
        let operation = self.unposted.pop_front_if(|it| it.count_remaining_bytes() == 0);
        self.posted.push_back(PostedPart { operation, ..part });
    }
}

impl RdmaAccess for Verbs {
    fn get_rdma_capabilities(&self) -> RdmaCapabilities {
        RdmaCapabilities {
            route: Route::Verbs,
            has_atomics: self.device.get_limits().has_atomics,
            has_loopback: self.has_loopback,
            max_connections: self.pool.max_open_count,
        }
    }

    unsafe fn expose_memory(&mut self, address: usize, len: usize) -> Option<ExposedMemory> {
        let pages = get_page_range(address, len);
        // SAFETY: guaranteed by the caller.
        let register = |device: &super::SharedDevice| unsafe {
            Device::register(&**device, address, len, MemoryAccess::Window).into_result()
        };
        match self.cache.register_permanently(pages.len(), register) {
            Ok(region) => Some(ExposedMemory {
                start: RdmaAddress { key: region.remote_key.into(), address: address as u64 },
                handle: self.exposed_regions.insert((region, pages.len())),
            }),
            Err(error) => {
                let (rank, limit) = (self.rank, self.plan.limit);
                self.services.warn(format_window_warning(rank, limit, pages.len(), &error));
                None
            }
        }
    }

    fn withdraw_memory(&mut self, memory: ExposedMemory) {
        let (region, pinned_bytes) = self.exposed_regions.remove(memory.handle);
        self.cache.deregister_permanent(region, pinned_bytes);
    }

    unsafe fn start_operation(
        &mut self,
        peer: Peer,
        remote: RdmaAddress,
        operation: RdmaOperation,
        token: u32,
    ) {
        let Some(index) = self.get_connection(peer) else { return };
        let mut queued = QueuedOperation {
            remote,
            operation,
            token,
            posted_bytes: 0,
            bounced_end: 0,
            active_range: None,
        };
        let pages = self.find_pages_to_pin(queued.get_local_buffer());
        queued.active_range =
            pages.map(|pages| self.cache.activate_range(queued.get_side(), pages));
        self.connections[index].one_sided.unposted.push_back(queued);
        self.progress_connection(index);
        if self.connections[index].one_sided.has_work() {
            // A process that only issues operations has not polled for their completions.
            self.poll_completions();
        }
    }
}

const UNBUFFERED: RequiredResources = RequiredResources { credit: false, buffer: false };

impl Verbs {
    /// Posts the queued operations that resources allow.
    #[inline]
    pub(super) fn progress_one_sided(&mut self, index: usize) {
        while self.connections[index].one_sided.has_work() && self.post_next_part(index) {}
    }

    #[inline(never)]
    fn post_next_part(&mut self, index: usize) -> bool {
        let connection = &self.connections[index];
        let (queue, max_inline_bytes) =
            (&connection.one_sided, connection.queue_pair.max_inline_bytes as usize);
        let is_inline = |queued: &&QueuedOperation| {
            matches!(&queued.operation, RdmaOperation::Write(data)
                if queued.posted_bytes == 0 && (1..=max_inline_bytes).contains(&data.len()))
        };
        let batch = queue.unposted.iter().take(self.compute_max_batch_len(index));
        let (inline_count, first) = (batch.take_while(is_inline).count(), &queue.unposted[0]);
        if first.count_remaining_bytes() == 0 {
            self.complete_empty_operation(index)
        } else if inline_count > 0 {
            self.post_inline_writes(index, inline_count)
        } else if first.active_range.is_some() && first.posted_bytes >= first.bounced_end {
            self.post_pinned_part(index)
        } else {
            self.post_bounced_part(index)
        }
    }

    /// Both ends can receive once a connection is established.
    fn complete_empty_operation(&mut self, index: usize) -> bool {
        let can_post = self.can_post(index, UNBUFFERED);
        if can_post && let Some(queued) = self.connections[index].one_sided.unposted.pop_front() {
            self.connections[index].last_use = self.pool.clock;
            self.complete_operation(index, queued);
        }
        can_post
    }

    /// The `count` writes share one completion.
    fn post_inline_writes(&mut self, index: usize, count: usize) -> bool {
        if !self.can_post(index, UNBUFFERED) {
            return false;
        }
        for position in 1..=count {
            let queue = &mut self.connections[index].one_sided;
            let (data, remote) =
                (queue.unposted[0].get_local_buffer(), queue.unposted[0].get_remote_entry());
            let (mut bytes, len) = ([MaybeUninit::uninit(); MAX_INLINE_BYTES], data.len());
            data.read(0, &mut bytes[..len]);
            queue.advance(len, PostedPart::default());
            let local =
                ScatterGatherEntry { address: bytes.as_ptr() as u64, len: len as u32, key: 0 };
            let action = match position == count {
                true => CompletionAction::OneSidedDone { part_count: count, buffer: None },
                false => CompletionAction::None,
            };
            // SAFETY: `bytes` outlives the call, and the peer has exposed `remote`.
            unsafe { self.post_work_request(index, Operation::WriteInline(remote), local, action) };
        }
        true
    }

    /// If pinning fails, it only selects the bounce buffers for the fragment.
    fn post_pinned_part(&mut self, index: usize) -> bool {
        let side = self.connections[index].one_sided.unposted[0].get_side();
        let (fragment_bytes, depth) = self.plan.compute_pipeline_shape(side);
        if self.connections[index].one_sided.pinned_part_count >= depth
            || !self.can_post(index, UNBUFFERED)
        {
            return false;
        }
        let queue = &mut self.connections[index].one_sided;
        let first = &mut queue.unposted[0];
        let part = first.slice_next_part(first.count_remaining_bytes().min(fragment_bytes));
        let address = part.as_contiguous().expect("only contiguous memory is pinned") as usize;
        let active_range = first.active_range.as_ref().expect("the buffer is worth pinning");
        match self.cache.pin(active_range, get_page_range(address, part.len())) {
            Some(pin) => {
                let (verb, len, key) = (first.make_verb(), part.len() as u32, pin.region.local_key);
                queue.advance(part.len(), PostedPart { pin: Some(pin), ..PostedPart::default() });
                let local = ScatterGatherEntry { address: address as u64, len, key };
                let action = CompletionAction::OneSidedDone { part_count: 1, buffer: None };
                // SAFETY: the queue holds the buffer and its pin, and the peer has exposed the range.
                unsafe { self.post_work_request(index, verb, local, action) };
            }
            None => first.bounced_end = first.posted_bytes + part.len(),
        }
        if let Some((side, required_bytes)) = self.cache.take_capacity_shortfall() {
            self.warn_pool_exhausted(side, required_bytes);
        }
        true
    }

    fn post_bounced_part(&mut self, index: usize) -> bool {
        if !self.can_post(index, RequiredResources { credit: false, buffer: true }) {
            return false;
        }
        let len = self.connections[index].one_sided.unposted[0].count_remaining_bytes();
        let (buffer, local) = self.take_send_buffer(index, len.min(BUFFER_BYTES));
        let (queue, len) = (&mut self.connections[index].one_sided, local.len as usize);
        let first = &queue.unposted[0];
        let destination = match &first.operation {
            RdmaOperation::Write(data) => {
                // SAFETY: the bounce buffer is that long, and nothing else uses it.
                let bytes = unsafe { std::slice::from_raw_parts_mut(local.address as _, len) };
                data.read(first.posted_bytes, bytes);
                None
            }
            RdmaOperation::Read(destination) => {
                Some(destination.slice(first.posted_bytes..first.posted_bytes + len))
            }
            RdmaOperation::FetchAdd { result, .. }
            | RdmaOperation::CompareAndSwap { result, .. } => {
                Some(result.slice(0..result.len().min(len)))
            }
        };
        self.counts.bounced_bytes += first.active_range.as_ref().map_or(0, |_| len as u64);
        let verb = first.make_verb();
        queue.advance(len, PostedPart { destination, ..PostedPart::default() });
        let action = CompletionAction::OneSidedDone { part_count: 1, buffer: Some(buffer) };
        // SAFETY: the completion frees the bounce buffer, and the peer has exposed the range.
        unsafe { self.post_work_request(index, verb, local, action) };
        true
    }

    /// The oldest `part_count` parts have completed. `buffer` is the bounce buffer of the only one.
    pub(super) fn on_one_sided_done(
        &mut self,
        index: usize,
        part_count: usize,
        buffer: Option<u32>,
    ) {
        if let Some(buffer) = buffer {
            if let Some(destination) = &self.connections[index].one_sided.posted[0].destination {
                // SAFETY: the adapter has written at least that many bytes of the bounce buffer.
                let bytes =
                    unsafe { SendSpan::new(self.send_buffers.address(buffer), destination.len()) };
                destination.write_span(0, bytes, false);
            }
            self.free_buffer(index, buffer);
        }
        for _ in 0..part_count {
            let queue = &mut self.connections[index].one_sided;
            let PostedPart { pin, operation, .. } =
                queue.posted.pop_front().expect("each part completes once");
            if let Some(pin) = pin {
                queue.pinned_part_count -= 1;
                self.cache.unpin(pin);
            }
            match operation {
                Some(queued) => self.complete_operation(index, queued),
                None => self.progressed_peer = Some(self.rank),
            }
        }
    }

    fn complete_operation(&mut self, index: usize, queued: QueuedOperation) {
        queued.active_range.into_iter().for_each(|range| self.cache.deactivate_range(range));
        self.transfers.completed.push_back((self.rank, queued.token));
        // The peer sees no completions, and would wait for a first one before it closes the
        // connection to open another.
        let (epoch, queue) = (self.connections[index].epoch, &self.connections[index].one_sided);
        let credit = Header { kind: kind::CREDIT, words: [0; 2] };
        if queue.announced_epoch != epoch
            && !queue.has_work()
            && self.try_send_frame(index, credit, &[], &SendBuffer::EMPTY)
        {
            self.connections[index].one_sided.announced_epoch = epoch;
        }
    }
}

pub fn format_window_warning(
    rank: Peer,
    memlock_limit: Option<usize>,
    required_bytes: usize,
    error: &io::Error,
) -> Notice {
    let detail = format!(
        "rank {rank} cannot register {} kB for a window, so one-sided calls to it use messages",
        required_bytes >> 10
    );
    match error.kind() {
        io::ErrorKind::OutOfMemory | io::ErrorKind::PermissionDenied => {
            format_memlock_warning(memlock_limit, &detail)
        }
        _ => Notice::with_detail(
            "warning: a window does not use RDMA",
            format!("{detail}: {error}. Memory that is read-only or maps a file is not pinned"),
        ),
    }
}

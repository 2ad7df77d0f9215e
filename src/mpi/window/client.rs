//! The origin side of a window that it cannot map: sends RMA requests and tracks their completion.

use super::layout_cache::LayoutCache;
use super::message::{ATOMIC_FRAGMENT_BYTES, MAX_MESSAGE_BYTES, RmaRequest, Tag, TargetRegion};
use super::method_counts::{Method, MethodCounts};
use super::queue::{Action, MAX_QUEUED_BYTES, QueuedOperation, Queues};
use super::registration::Registration;
use super::signals::Signal;
use super::target::TargetElements;
use super::update::{AtomicOperation, Update};
use super::{Flush, Window, rdma};
use crate::op::Predefined;
use crate::request;
use crate::request::{COMPLETED, Request};
use crate::status::Status;
use crate::{Class, Error, Handle, Mpi, Result, progress};
use ferry_memory::{Buffer, Scratch, SendBuffer, Span};
use ferry_protocol::{RdmaTarget, TransferId};
use ferry_sys::float_mode::FloatMode;
use ferry_transport::RdmaOperation;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// The limit on outstanding operations per target. The next operation waits.
const MAX_OUTSTANDING_OPERATION_COUNT: usize = 1024;

/// Layout bytes sent by a window's outstanding operations, past which the next cache miss waits.
const MAX_PENDING_LAYOUT_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    BySynchronization,
    ByRequest,
}

pub struct Client {
    /// One entry for each rank that was sent an RMA request.
    outstanding_by_target: RefCell<FxHashMap<usize, OutstandingOperations>>,
    /// The sum over `outstanding_by_target`.
    pending_layout_bytes: Cell<usize>,
    /// The minimum size of a put or get that uses single copy to a process on this node.
    min_single_copy_bytes: usize,
    /// `Some` if all ranks share a node's memory, and its limits allow them.
    queues: Option<Queues>,
    /// `Some` if RDMA is the route to some rank.
    registration: Option<Box<Registration>>,
    /// Receives the one-byte reply to each flush.
    flush_ack_buffer: Scratch,
    /// The task that serves this process's own segment.
    pub server: Cell<Handle<Request>>,
}

/// The operations on one target, by sequence number.
#[derive(Default)]
struct OutstandingOperations {
    /// All lower sequence numbers are complete at the origin.
    first_incomplete: usize,
    is_done: VecDeque<bool>,
    /// Whether some writes may be incomplete at the target.
    has_unflushed_writes: bool,
    /// The next sequence number after the last RMA request. `None` if no request was sent.
    request_end: Option<usize>,
    /// The next sequence number after the last atomic by RDMA.
    rdma_atomic_end: usize,
    was_rejected: bool,
    layout_cache: LayoutCache,
    pending_layout_bytes: usize,
}

impl OutstandingOperations {
    fn next_sequence(&self) -> usize {
        self.first_incomplete + self.is_done.len()
    }

    fn mark_complete(&mut self, sequence: usize) {
        self.is_done[sequence - self.first_incomplete] = true;
        while self.is_done.pop_front_if(|is_done| *is_done).is_some() {
            self.first_incomplete += 1;
        }
    }
}

impl Client {
    pub fn new(
        min_single_copy_bytes: usize,
        queues: Option<Queues>,
        registration: Option<Registration>,
    ) -> Self {
        let (outstanding_by_target, pending_layout_bytes, server) = Default::default();
        Self {
            outstanding_by_target,
            pending_layout_bytes,
            min_single_copy_bytes,
            queues,
            registration: registration.map(Box::new),
            flush_ack_buffer: Scratch::new(1),
            server,
        }
    }
}

impl Window {
    fn client(&self) -> &Client {
        self.client.as_ref().expect("only a window with unmapped segments sends requests")
    }

    #[inline(always)]
    pub(super) fn get_queues(&self) -> Option<&Queues> {
        self.client.as_ref()?.queues.as_ref()
    }

    #[inline(always)]
    pub(super) fn get_registration(&self) -> Option<&Registration> {
        self.client.as_ref()?.registration.as_deref()
    }

    /// Whether an atomic by RDMA could overtake an RMA request to `rank`.
    pub(super) fn has_incomplete_requests(&self, rank: usize) -> bool {
        self.with_outstanding(rank, |it| {
            it.has_unflushed_writes || it.first_incomplete < it.request_end.unwrap_or(0)
        })
    }

    /// `usize::MAX` if single copy must not be used.
    #[inline(always)]
    pub(super) fn get_min_single_copy_bytes(&self) -> usize {
        self.client().min_single_copy_bytes
    }

    /// Issues `operation` through the window's queues, if it is short and needs no request.
    /// Returns whether it did.
    pub(super) fn try_queue(
        self: &Rc<Self>,
        mpi: &'static Mpi,
        operation: QueuedOperation,
        completion: Completion,
    ) -> Result<bool> {
        let len = operation.operand.len().max(operation.result.len());
        let is_eligible =
            (1..=MAX_QUEUED_BYTES).contains(&len) && completion == Completion::BySynchronization;
        let Some(queues) = self.get_queues().filter(|_| is_eligible) else { return Ok(false) };
        // An atomic must not overtake one that was sent as a message.
        if !matches!(operation.action, Action::Put | Action::Get) {
            let outstanding_by_target = self.client().outstanding_by_target.borrow();
            let outstanding = outstanding_by_target.get(&operation.rank);
            if outstanding.is_some_and(|it| it.has_unflushed_writes || !it.is_done.is_empty()) {
                return Ok(false);
            }
        }
        queues.issue(mpi, self, operation).map(|()| true)
    }

    fn with_outstanding<R>(
        &self,
        rank: usize,
        visit: impl FnOnce(&mut OutstandingOperations) -> R,
    ) -> R {
        visit(self.client().outstanding_by_target.borrow_mut().entry(rank).or_default())
    }

    fn wait_for_outstanding(
        &self,
        mpi: &Mpi,
        rank: usize,
        is_done: impl Fn(&mut OutstandingOperations) -> bool,
    ) {
        let describe_wait = || self.describe_rank_wait(mpi, rank, "execute RMA operations");
        self.wait_for_server(mpi, rank, describe_wait, || self.with_outstanding(rank, &is_done));
    }

    /// Bounds the copies of layouts at both ends, however many datatypes and targets are in use.
    fn wait_for_layout_capacity(&self, mpi: &Mpi, target: &TargetElements) {
        let client = self.client();
        let has_capacity = || client.pending_layout_bytes.get() < MAX_PENDING_LAYOUT_BYTES;
        let find_slot =
            |it: &mut OutstandingOperations| it.layout_cache.find_slot(target.datatype.layout());
        if has_capacity()
            || target.is_contiguous()
            || self.with_outstanding(target.rank, find_slot).is_some()
        {
            return;
        }
        while !has_capacity() {
            let outstanding_by_target = client.outstanding_by_target.borrow();
            let pending = outstanding_by_target
                .iter()
                .find(|(_, outstanding)| outstanding.pending_layout_bytes > 0);
            let rank = *pending.expect("the total is the sum over the targets").0;
            drop(outstanding_by_target);
            self.wait_for_outstanding(mpi, rank, |it| {
                it.pending_layout_bytes == 0 || has_capacity()
            });
        }
    }

    #[cold]
    pub(super) fn make_range_error(&self, rank: usize) -> Error {
        let message = format_args!(
            "an operation accessed addresses that rank {rank} has not attached to {self}"
        );
        Error::new(Class::RmaRange, message)
    }
}

/// The messages or RDMA operations of one call, while they are being issued.
pub struct Operation<'a> {
    mpi: &'static Mpi,
    window: &'a Rc<Window>,
    rank: usize,
    transfers: SmallVec<TransferId, 4>,
    layout_bytes: usize,
    has_request: bool,
    has_rdma_atomic: bool,
}

impl<'a> Operation<'a> {
    /// No send blocks between here and [`Self::issue`], so other threads' messages cannot
    /// interleave.
    pub fn begin(mpi: &'static Mpi, window: &'a Rc<Window>, rank: usize) -> Self {
        window.get_queues().inspect(|queues| queues.wait_for_target_fence(mpi, rank));
        window.wait_for_outstanding(mpi, rank, |outstanding| {
            outstanding.is_done.len() < MAX_OUTSTANDING_OPERATION_COUNT
        });
        Self {
            mpi,
            window,
            rank,
            transfers: SmallVec::new(),
            layout_bytes: 0,
            has_request: false,
            has_rdma_atomic: false,
        }
    }

    fn begin_access(mpi: &'static Mpi, window: &'a Rc<Window>, target: &TargetElements) -> Self {
        window.wait_for_layout_capacity(mpi, target);
        if window.get_registration().is_some() {
            MethodCounts::count_operation(mpi, Method::Messages);
        }
        Self::begin(mpi, window, target.rank)
    }

    /// Waits if the call has many operations in flight.
    ///
    /// # Safety
    /// As for [`ferry_transport::RdmaAccess::start_operation`].
    pub unsafe fn start_rdma(&mut self, target: RdmaTarget, operation: RdmaOperation) {
        if self.transfers.len() == MAX_OUTSTANDING_OPERATION_COUNT {
            for transfer in self.transfers.drain(..MAX_OUTSTANDING_OPERATION_COUNT / 2) {
                request::block_on(self.mpi, request::finish_transfer(self.mpi, transfer));
            }
        }
        self.has_rdma_atomic |=
            !matches!(operation, RdmaOperation::Write(_) | RdmaOperation::Read(_));
        // SAFETY: the contract is the same.
        self.transfers.push(unsafe { self.mpi.engine().start_rdma(target, operation) });
    }

    fn send(&mut self, tag: Tag, data: &SendBuffer) {
        self.transfers.extend(self.window.send(self.mpi, self.rank, tag, data));
    }

    fn send_copy(&mut self, tag: Tag, bytes: &[u8]) {
        let (window, comm) = (self.window, &self.window.comm);
        let envelope = window.make_envelope(comm.rank() as i32, tag);
        if !self.mpi.engine().send_short(comm.peer(self.rank), envelope, bytes.into()) {
            self.send(tag, &Scratch::from_bytes(bytes).buffer());
        }
    }

    fn post_reply_receive(&mut self, reply: Buffer) {
        self.transfers.push(self.window.receive(self.mpi, self.rank, Tag::Reply, reply));
    }

    fn send_request(&mut self, rma_request: &RmaRequest, layout: &[u8], data: &SendBuffer) {
        self.has_request = true;
        let mut message = [0; MAX_MESSAGE_BYTES];
        let mut len =
            postcard::to_slice(rma_request, &mut message).expect("a request header fits").len();
        message[len..][..layout.len()].copy_from_slice(layout);
        len += layout.len();
        data.copy_to_slice(&mut message[len..]);
        self.send_copy(Tag::Request, &message[..len + data.len()]);
    }

    /// Sends a request for the first `len` bytes of `target`. Returns whether `data` remains to be
    /// sent.
    fn send_access(
        &mut self,
        rma_request: impl FnOnce(TargetRegion) -> RmaRequest,
        target: &TargetElements,
        len: usize,
        data: &SendBuffer,
    ) -> bool {
        let encode = |it: &mut OutstandingOperations| {
            it.layout_cache.encode_layout(target.datatype.layout())
        };
        let (address, (layout_slot, layout)) = match target.is_contiguous() {
            true => (target.address_range.start, (None, Vec::new())),
            false => (target.address as usize, self.window.with_outstanding(self.rank, encode)),
        };
        let (address_range, layout_len, data_len) =
            (target.address_range.clone(), layout.len(), data.len());
        let region =
            TargetRegion { address, len, address_range, layout_slot, layout_len, data_len };
        self.layout_bytes = layout_len;
        if data_len > 0 {
            self.window
                .with_outstanding(self.rank, |outstanding| outstanding.has_unflushed_writes = true);
        }
        if region.is_inline() {
            self.send_request(&rma_request(region), &layout, data);
            return false;
        }
        self.send_request(&rma_request(region), &[], &Buffer::EMPTY);
        if layout_len > 0 {
            self.send_copy(Tag::Data, &layout);
        }
        data_len > 0
    }

    /// Records the operation as outstanding until its transfers complete.
    pub fn issue(self, completion: Completion) -> Result<Handle<Request>> {
        let Self { mpi, window, rank, transfers, layout_bytes, has_request, has_rdma_atomic } =
            self;
        window.with_outstanding(rank, |outstanding| {
            let end = outstanding.next_sequence() + usize::from(!transfers.is_empty());
            if has_request {
                outstanding.request_end = Some(end);
            } else if has_rdma_atomic {
                outstanding.rdma_atomic_end = end;
            }
        });
        if transfers.is_empty() {
            return Ok(COMPLETED);
        }
        let window = window.clone();
        window.client().pending_layout_bytes.update(|bytes| bytes + layout_bytes);
        let sequence = window.with_outstanding(rank, |outstanding| {
            outstanding.pending_layout_bytes += layout_bytes;
            outstanding.is_done.push_back(false);
            outstanding.next_sequence() - 1
        });
        let mut request = request::spawn(mpi, async move {
            let mut is_rejected = false;
            for transfer in transfers {
                let result = request::finish_transfer(mpi, transfer).await;
                is_rejected |= !result.is_send && result.len < result.capacity;
            }
            window.client().pending_layout_bytes.update(|bytes| bytes - layout_bytes);
            window.with_outstanding(rank, |outstanding| {
                outstanding.pending_layout_bytes -= layout_bytes;
                outstanding.mark_complete(sequence);
                outstanding.was_rejected |= is_rejected;
            });
            (Status::EMPTY, Ok(()))
        })?;
        if completion == Completion::BySynchronization {
            request::free(mpi, &mut request)?;
        }
        Ok(request)
    }
}

/// Sends an RMA request that has no data and no reply.
pub fn send_control_request(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: usize,
    rma_request: RmaRequest,
) -> Result<()> {
    let mut operation = Operation::begin(mpi, window, rank);
    operation.send_request(&rma_request, &[], &Buffer::EMPTY);
    operation.issue(Completion::BySynchronization).map(drop)
}

/// Whether a transfer of `len` bytes is faster by single copy.
fn prefers_single_copy(window: &Window, target: &TargetElements, len: usize) -> bool {
    len >= window.get_min_single_copy_bytes() && target.is_contiguous()
}

/// [`Window::try_queue`], if the target and the operand, result and compare `spans` are contiguous.
fn try_queue(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    action: Action,
    spans: [Option<Span>; 3],
    completion: Completion,
) -> Result<bool> {
    match spans {
        [Some(operand), Some(result), Some(compare)] if target.is_contiguous() => {
            let (rank, address) = (target.rank, target.address_range.start);
            let operation = QueuedOperation { rank, address, action, operand, result, compare };
            window.try_queue(mpi, operation, completion)
        }
        _ => Ok(false),
    }
}

/// # Safety
/// `buffer` is valid until the operation completes, and is written only if it is a result buffer.
unsafe fn to_span(buffer: &SendBuffer) -> Option<Span> {
    // SAFETY: guaranteed by the caller.
    buffer.as_contiguous().map(|address| unsafe { Span::new(address, buffer.len()) })
}

pub fn put(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    data: &SendBuffer,
    completion: Completion,
) -> Result<Handle<Request>> {
    // SAFETY: `data` is the application's, and the target's range is inside its segment.
    if unsafe {
        let spans = [to_span(data), Some(Span::EMPTY), Some(Span::EMPTY)];
        try_queue(mpi, window, target, Action::Put, spans, completion)?
            || prefers_single_copy(window, target, data.len())
                && window.try_write_remote(mpi, target.rank, target.address_range.start, data)
    } {
        return Ok(COMPLETED);
    }
    let write = |range| RdmaOperation::Write(data.slice(range));
    if let Some(result) = rdma::try_transfer(mpi, window, target, data, completion, write) {
        return result;
    }
    let mut operation = Operation::begin_access(mpi, window, target);
    if operation.send_access(RmaRequest::Put, target, data.len(), data) {
        operation.send(Tag::Data, data);
    }
    operation.issue(completion)
}

pub fn get(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    buffer: &Buffer,
    completion: Completion,
) -> Result<Handle<Request>> {
    // SAFETY: `buffer` is the application's, and the target's range is inside its segment.
    if unsafe {
        let spans = [Some(Span::EMPTY), to_span(buffer), Some(Span::EMPTY)];
        try_queue(mpi, window, target, Action::Get, spans, completion)?
            || prefers_single_copy(window, target, buffer.len())
                && window.try_read_remote(mpi, target.rank, target.address_range.start, buffer)
    } {
        return Ok(COMPLETED);
    }
    let read = |range| RdmaOperation::Read(buffer.slice(range));
    if let Some(result) = rdma::try_transfer(mpi, window, target, buffer, completion, read) {
        return result;
    }
    let mut operation = Operation::begin_access(mpi, window, target);
    operation.send_access(RmaRequest::Get, target, buffer.len(), &Buffer::EMPTY);
    operation.post_reply_receive(buffer.clone());
    operation.issue(completion)
}

pub fn issue_update(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    update: Update,
    [origin, result]: [&Buffer; 2],
    completion: Completion,
) -> Result<Handle<Request>> {
    let (effect, fetches) = (update.operation, !result.is_empty());
    if let Some(queues) = window.get_queues() {
        let mut expected = [0; 16];
        let (action, compare_len) = match effect {
            AtomicOperation::Apply(op, kind) => (Action::from_accumulate(op, kind, fetches), 0),
            AtomicOperation::CompareAndSwap(bytes) => {
                expected = bytes;
                (Action::CompareAndSwap, origin.len())
            }
        };
        let has_equal_lengths = !fetches
            || origin.len() == result.len()
            || matches!(effect, AtomicOperation::Apply(Predefined::NoOp, _));
        // SAFETY: the buffers are the application's, and `expected` is copied during the call.
        let spans = unsafe {
            [to_span(origin), to_span(result), Some(Span::new(expected.as_mut_ptr(), compare_len))]
        };
        if has_equal_lengths && try_queue(mpi, window, target, action, spans, completion)? {
            return Ok(COMPLETED);
        }
        // Atomics from one origin stay in order.
        queues.wait_for_execution(mpi, window, target.rank)?;
    } else if window.get_registration().is_some() {
        window
            .wait_for_outstanding(mpi, target.rank, |it| it.first_incomplete >= it.rdma_atomic_end);
    }
    let mut operation = Operation::begin_access(mpi, window, target);
    let had_unflushed_writes =
        window.with_outstanding(target.rank, |outstanding| outstanding.has_unflushed_writes);
    let float_mode = FloatMode::get_current().without_traps();
    let rma_request = |region| RmaRequest::Update { region, effect, fetches, float_mode };
    if operation.send_access(rma_request, target, origin.len().max(result.len()), origin) {
        for fragment in update.split_fragments(origin.len(), ATOMIC_FRAGMENT_BYTES) {
            operation.send(Tag::Data, &origin.slice(fragment));
        }
    }
    for fragment in update.split_fragments(result.len(), ATOMIC_FRAGMENT_BYTES) {
        operation.post_reply_receive(result.slice(fragment));
    }
    if fetches {
        // The reply acknowledges this write.
        window.with_outstanding(target.rank, |outstanding| {
            outstanding.has_unflushed_writes = had_unflushed_writes
        });
    }
    operation.issue(completion)
}

/// Notifies `rank` of the end of the access epoch, ordered after any writes in flight.
pub fn complete(mpi: &'static Mpi, window: &Rc<Window>, rank: usize) -> Result<()> {
    let outstanding_by_target =
        window.client.as_ref().map(|client| client.outstanding_by_target.borrow());
    if { outstanding_by_target }
        .is_some_and(|it| it.get(&rank).is_some_and(|it| it.has_unflushed_writes))
    {
        return send_control_request(mpi, window, rank, RmaRequest::Complete);
    }
    window.send_signal(mpi, rank, Signal::Completed);
    Ok(())
}

/// Completes the issued operations on `rank`, or on all ranks for `None`. Fails if a target
/// rejected one.
#[inline(never)]
pub fn complete_operations(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: Option<usize>,
    flush: Flush,
) -> Result<()> {
    // An application that polls its own segment, or uses single copy, never blocks below.
    progress::drain_progress(mpi);
    let queued_result =
        window.get_queues().map_or(Ok(()), |queues| queues.complete(mpi, window, rank, flush));
    if window.client().outstanding_by_target.borrow().is_empty() {
        return queued_result;
    }
    queued_result.and(complete_requests(mpi, window, rank, flush))
}

#[inline(never)]
fn complete_requests(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    rank: Option<usize>,
    flush: Flush,
) -> Result<()> {
    let mut end_sequences: SmallVec<(usize, usize), 8> = match rank {
        Some(rank) => [(rank, 0)].into_iter().collect(),
        None => {
            window.client().outstanding_by_target.borrow().keys().map(|&rank| (rank, 0)).collect()
        }
    };
    for (rank, end_sequence) in &mut end_sequences {
        if flush != Flush::AtOrigin && window.with_outstanding(*rank, |it| it.has_unflushed_writes)
        {
            let mut operation = Operation::begin(mpi, window, *rank);
            operation.send_request(&RmaRequest::Flush, &[], &Buffer::EMPTY);
            operation.post_reply_receive(window.client().flush_ack_buffer.buffer());
            window.with_outstanding(*rank, |outstanding| outstanding.has_unflushed_writes = false);
            operation.issue(Completion::BySynchronization)?;
        }
        *end_sequence = window.with_outstanding(*rank, |outstanding| outstanding.next_sequence());
    }
    let mut result = Ok(());
    for (rank, end_sequence) in end_sequences {
        window.wait_for_outstanding(mpi, rank, |outstanding| {
            outstanding.first_incomplete >= end_sequence
        });
        if window
            .with_outstanding(rank, |outstanding| std::mem::take(&mut outstanding.was_rejected))
        {
            result = Err(window.make_range_error(rank));
        }
    }
    result
}

/// Waits until every RMA request that this process sent, even an unlock, has been served.
pub fn drain_requests(mpi: &'static Mpi, window: &Rc<Window>) -> Result<()> {
    for outstanding in window.client().outstanding_by_target.borrow_mut().values_mut() {
        outstanding.has_unflushed_writes = outstanding.request_end.is_some();
    }
    complete_operations(mpi, window, None, Flush::AtTarget)
}

//! One rank's communication state during one collective operation.

use super::match_key::{CollectiveMatchKey, Kind, Signature};
use super::overrides::SelectionOverrides;
use super::shared::Call;
use crate::collective::RecentMatchKeys;
use crate::comm::{Comm, Segment, SegmentSlot, WORLD};
use crate::group::{Group, NodeMap, ProcessId};
use crate::handle::Object;
use crate::point_to_point::fast_path::receive_directly;
use crate::request::make_length_mismatch_error;
use crate::{Error, Mpi, Result, request};
use ferry_memory::{Buffer, SendBuffer, Sink};
use ferry_protocol::{SendFlags, TransferId, TransferResult};
use ferry_transport::Transport;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Attaching a segment costs about as much as it saves in this many collectives.
const MIN_SEGMENT_USE_COUNT: u64 = 8;

/// An error is deferred until completion: the algorithm continues, so that no other rank hangs.
pub struct CollectiveContext<'a> {
    pub mpi: &'a Mpi,
    pub rank: usize,
    pub size: usize,
    group: &'a Group,
    /// The remote group of an intercommunicator, or else `group`.
    peers: &'a Group,
    match_key: CollectiveMatchKey,
    may_block: bool,
    signature: Signature,
    /// The owner of `segment_slot`.
    comm: Option<&'a Comm>,
    segment_slot: Option<&'a SegmentSlot>,
    /// Set if this operation, from here on, uses only messages within `group`.
    is_limited_to_messages: Cell<bool>,
    /// Whether a message that is shorter than its buffer would make the result wrong.
    requires_exact_length: Cell<bool>,
    pending_transfers: RefCell<SmallVec<TransferId, 8>>,
    first_error: Cell<Option<Error>>,
}

impl<'a> CollectiveContext<'a> {
    #[inline(always)]
    pub fn from_comm(
        mpi: &'a Mpi,
        comm: &'a Comm,
        match_key: CollectiveMatchKey,
        may_block: bool,
    ) -> Self {
        RecentMatchKeys::get_global(mpi).record(match_key);
        let context = Self::new(mpi, comm.rank(), comm.group(), comm.peers(), match_key, may_block);
        Self { signature: match_key.signature(comm), ..context }
    }

    /// Allows shared memory. All ranks must start the operations that use `slot` in one order.
    #[inline(always)]
    pub fn with_segment_slot(mut self, comm: &'a Comm, slot: &'a SegmentSlot) -> Self {
        (self.comm, self.segment_slot) = (Some(comm), Some(slot));
        self
    }

    #[inline(always)]
    pub fn new(
        mpi: &'a Mpi,
        rank: usize,
        group: &'a Group,
        peers: &'a Group,
        match_key: CollectiveMatchKey,
        may_block: bool,
    ) -> Self {
        Self {
            mpi,
            rank,
            size: group.size(),
            group,
            peers,
            match_key,
            may_block,
            signature: Kind::Other.into(),
            comm: None,
            segment_slot: None,
            is_limited_to_messages: Cell::new(false),
            requires_exact_length: Cell::new(false),
            pending_transfers: RefCell::default(),
            first_error: Cell::new(None),
        }
    }

    /// The process of a rank in this rank's own group.
    #[inline(always)]
    pub fn local_process(&self, rank: usize) -> ProcessId {
        self.group.process(rank)
    }

    /// The process of a rank in the group that the operation exchanges data with.
    #[inline(always)]
    pub fn peer_process(&self, rank: usize) -> ProcessId {
        self.peers.process(rank)
    }

    /// The other local ranks, rotated by this rank so that all do not target the same rank first.
    #[inline]
    pub fn other_ranks(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<> {
        (self.rank + 1..self.size).chain(0..self.rank)
    }

    #[inline(always)]
    pub(super) fn overrides(&self) -> &SelectionOverrides {
        SelectionOverrides::get_global(self.mpi)
    }

    #[inline(always)]
    pub(super) fn may_block(&self) -> bool {
        self.may_block
    }

    #[inline(always)]
    pub(super) fn describe_call(&self) -> Call {
        Call { match_key: self.match_key, signature: self.signature, may_block: self.may_block }
    }

    /// Whether the job counts as oversubscribed. Another job's processes may disagree.
    #[inline]
    pub(super) fn is_oversubscribed(&self) -> bool {
        self.overrides().is_oversubscribed.get() && self.is_within_job()
    }

    #[inline(always)]
    pub(super) fn get_segment(&self) -> Option<&'a Rc<Segment>> {
        self.segment_slot?.get()
    }

    /// The same on all ranks. The first call in an operation counts as a use of the slot.
    #[inline(always)]
    pub(super) fn has_segment(&self) -> bool {
        let slot = self.segment_slot.filter(|_| !self.is_limited_to_messages.get());
        slot.is_some_and(|slot| slot.get().is_some() || self.try_attach(slot))
    }

    #[inline(never)]
    fn try_attach(&self, slot: &SegmentSlot) -> bool {
        let comm = self.comm.expect("a slot belongs to a communicator");
        let shares_memory = || {
            let neighbor = self.local_process((self.rank + 1) % self.size);
            self.mpi.engine().transport.capabilities(neighbor).shares_memory
        };
        if self.size > 1
            && !comm.is_inter()
            && self.is_within_job()
            && self.is_within_node()
            && shares_memory()
        {
            let is_immediate = self.may_block && comm.handle().get() == WORLD
                || self.overrides().has_forced_algorithm.get();
            let min_use_count = if is_immediate { 1 } else { MIN_SEGMENT_USE_COUNT };
            let name = (comm.context(), self.match_key.sequence_id());
            slot.record_use(self.mpi, self.group, name, min_use_count);
        }
        self.is_limited_to_messages.set(slot.get().is_none());
        slot.get().is_some()
    }

    /// Call it once an algorithm that sends messages is selected. The later steps of nonblocking
    /// operations occur in no fixed order, so those cannot use the segment.
    #[inline(always)]
    pub(super) fn commit_to_messages(&self) {
        if !self.may_block {
            self.is_limited_to_messages.set(true);
        }
    }

    /// Whether the ranks of each node can use a segment as the lower level of this operation. A
    /// communicator's nonblocking operations would have to wait for each other's network transfers.
    #[inline(always)]
    pub(super) fn allows_node_segments(&self) -> bool {
        (self.comm.zip(self.segment_slot))
            .is_some_and(|(comm, slot)| !std::ptr::eq(slot, &comm.segments.nonblocking))
    }

    /// Whether all participants belong to this job, and so have the same settings.
    #[inline]
    pub(super) fn is_within_job(&self) -> bool {
        !self.group.has_remote_job_members() && !self.peers.has_remote_job_members()
    }

    #[inline(always)]
    pub(super) fn is_within_node(&self) -> bool {
        self.group.nodes(self.mpi).is_none()
    }

    /// Sends `send_buffer` to every other rank, and receives into `get_receive_buffer(rank)`.
    pub async fn allgather_linear(
        &self,
        send_buffer: &SendBuffer,
        get_receive_buffer: impl Fn(usize) -> Buffer,
    ) {
        self.other_ranks().for_each(|rank| self.send(self.local_process(rank), send_buffer));
        // Post all transfers before waiting for any, since a send may block until it is matched.
        for rank in self.other_ranks().rev() {
            self.receive_or_post(self.local_process(rank), get_receive_buffer(rank).into());
        }
        self.flush().await;
    }

    /// The local group's node map, if it spans several nodes and any node has several ranks.
    #[inline(always)]
    pub fn hierarchy(&self) -> Option<&'a NodeMap> {
        let nodes = if self.size > 2 { self.group.nodes(self.mpi) } else { None };
        nodes.filter(|nodes| nodes.count() < self.size)
    }

    /// The same operation restricted to `subgroup`. `None` if this rank is not a member.
    pub fn restrict_to<'b>(&'b self, subgroup: &'b Group) -> Option<SubgroupContext<'b>> {
        let mut context = CollectiveContext::new(
            self.mpi,
            subgroup.own_rank()?,
            subgroup,
            subgroup,
            self.match_key,
            self.may_block,
        );
        if let Some((comm, slot)) = self.comm.zip(self.find_subgroup_slot(subgroup)) {
            context = context.with_segment_slot(comm, slot);
        }
        context.signature = self.signature;
        context.requires_exact_length.set(self.requires_exact_length.get());
        Some(SubgroupContext { context, first_error: &self.first_error })
    }

    /// Only this node's ranks, and those of this rank's subtree, have a slot.
    fn find_subgroup_slot(&self, subgroup: &Group) -> Option<&'a SegmentSlot> {
        let slot = self.segment_slot.filter(|_| self.allows_node_segments())?;
        let nodes = self.hierarchy()?;
        let subtree = nodes.subtrees.get().map(|subtrees| &subtrees.local_group);
        let mut local_groups = subtree.into_iter().chain([&nodes.node_local_group]);
        local_groups.any(|group| std::ptr::eq(&**group, subgroup)).then(|| {
            let slots = slot.subgroups.get_or_init(Box::default);
            &slots[usize::from(subgroup.size() < nodes.node_local_group.size())]
        })
    }

    #[inline(always)]
    pub fn require_exact_length(&self) {
        self.requires_exact_length.set(true);
    }

    /// Starts a send, which [`Self::flush`] completes.
    #[inline(always)]
    pub fn send(&self, to: ProcessId, data: &SendBuffer) {
        let envelope = self.match_key.envelope(self.mpi.own_process());
        let flags = SendFlags {
            is_synchronous: false,
            is_exchange: self.signature.is_exchange(),
            is_nonblocking: false,
        };
        let transfer = self.mpi.engine().send_with_flags(flags, to, envelope, data);
        if let Some(transfer) = transfer {
            self.pending_transfers.borrow_mut().push(transfer);
        }
    }

    /// Starts a receive, which [`Self::flush`] completes.
    pub fn receive(&self, from: ProcessId, into: impl Into<Sink>) {
        let sink = into.into().with_current_float_mode();
        let transfer = self.mpi.engine().receive_from(from, self.match_key.envelope(from), sink);
        self.pending_transfers.borrow_mut().push(transfer);
    }

    /// Receives, and completes all pending transfers.
    #[inline(always)]
    pub async fn receive_and_flush(&self, from: ProcessId, into: impl Into<Sink>) {
        if self.receive_or_post(from, into.into()) {
            self.flush().await;
        }
    }

    /// Returns whether any transfer is still pending.
    #[inline(never)]
    pub(super) fn receive_or_post(&self, from: ProcessId, into: Sink) -> bool {
        match receive_directly(
            self.mpi,
            from,
            self.match_key.envelope(from),
            self.may_block,
            |bytes| into.write_message(bytes),
        ) {
            Some((_, len)) => self.check_length(from, len, into.capacity()),
            None => self.receive(from, into),
        }
        self.has_pending()
    }

    #[inline(always)]
    pub fn has_pending(&self) -> bool {
        !self.pending_transfers.borrow().is_empty()
    }

    pub async fn flush(&self) {
        let next = || self.pending_transfers.borrow_mut().pop();
        while let Some(transfer) = next() {
            request::wait_for_transfer(self.mpi, transfer).await;
            let result = self.mpi.engine().transfers.finish(transfer);
            if !result.is_send {
                self.check_receive(result);
            }
        }
    }

    /// Copies this rank's own block locally, with the length check of a receive.
    #[inline]
    pub fn copy_local_block(&self, from: &Buffer, to: &Buffer) {
        to.fill_from(&from.slice(0..from.len().min(to.len())));
        self.check_length(self.local_process(self.rank), from.len(), to.len());
    }

    #[inline(always)]
    fn check_receive(&self, result: TransferResult) {
        self.check_length(result.envelope.source as ProcessId, result.len, result.capacity);
    }

    #[inline(always)]
    pub fn check_length(&self, from: ProcessId, len: usize, capacity: usize) {
        if len != capacity && (len > capacity || self.requires_exact_length.get()) {
            self.record_length_mismatch(from, len, capacity);
        }
    }

    #[cold]
    pub(super) fn record_error(&self, error: Error) {
        self.first_error.set(self.first_error.take().or(Some(error)));
    }

    #[cold]
    fn record_length_mismatch(&self, from: ProcessId, len: usize, capacity: usize) {
        self.record_error(make_length_mismatch_error(from, len, capacity));
    }

    pub fn has_failed(&self) -> bool {
        let failure = self.first_error.take();
        let has_failed = failure.is_some();
        self.first_error.set(failure);
        has_failed
    }

    #[inline(always)]
    pub fn take_result(&self) -> Result<()> {
        self.first_error.take().map_or(Ok(()), Err)
    }
}

/// The context of a subgroup. On drop, its error propagates to the parent operation.
pub struct SubgroupContext<'a> {
    context: CollectiveContext<'a>,
    first_error: &'a Cell<Option<Error>>,
}

impl<'a> std::ops::Deref for SubgroupContext<'a> {
    type Target = CollectiveContext<'a>;

    fn deref(&self) -> &CollectiveContext<'a> {
        &self.context
    }
}

impl Drop for SubgroupContext<'_> {
    fn drop(&mut self) {
        self.first_error.set(self.first_error.take().or(self.context.first_error.take()));
    }
}

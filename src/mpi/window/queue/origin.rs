//! The origin side of the queues: posts operations and completes them.

use super::ENTRY_COUNT;
use super::Queues;
use super::layout::{Action, Command, PAYLOAD_LINE_COUNT};
use super::ring::INLINE_BYTES;
use super::selector::{Method, Selector};
use super::target::poll_windows;
use crate::progress::{self, Poller};
use crate::window::message::RmaRequest;
use crate::window::update::Update;
use crate::window::{Flavor, Flush, Window, client};
use crate::{Mpi, Result};
use ferry_memory::Span;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_sys::float_mode::FloatMode;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// Longer operations are faster by single copy.
pub const MAX_QUEUED_BYTES: usize = 8 * 1024;
const SIZE_CLASS_COUNT: usize = (MAX_QUEUED_BYTES / INLINE_BYTES).ilog2() as usize + 1;

/// A target that has not answered for this long is probably outside MPI.
const REPLY_TIMEOUT: Duration = Duration::from_micros(5);
const POLLS_PER_CLOCK_READ: u32 = 64;

/// Ranks that only post operations must still execute each other's.
const POSTS_PER_POLL: u32 = 16;

/// An operation on contiguous memory, whose arguments and epoch have been checked.
#[derive(Clone, Copy)]
pub struct QueuedOperation {
    pub rank: usize,
    /// In the target's address space.
    pub address: usize,
    pub action: Action,
    /// The non-empty ones have the same length, of 1 to [`MAX_QUEUED_BYTES`].
    pub operand: Span,
    pub result: Span,
    pub compare: Span,
}

pub(super) struct OriginState {
    /// Indexed by rank, and created on first use.
    connections: Box<[OnceCell<Box<Connection>>]>,
    /// The targets that have incomplete entries.
    active_targets: RefCell<Vec<usize>>,
    /// The used part of the payload area. It is reset when no target is active.
    payload_line_count: Cell<usize>,
    /// A private copy of this rank's shared count.
    pub fence_count: Cell<u8>,
}

#[derive(Default)]
struct Connection {
    /// The entries from `first_incomplete` to `tail` are posted, and not known to be executed.
    first_incomplete: Cell<u32>,
    tail: Cell<u32>,
    pending_results: RefCell<VecDeque<PendingResult>>,
    was_rejected: Cell<bool>,
    /// For puts and for gets, by size class.
    selectors: [[Selector; 2]; SIZE_CLASS_COUNT],
    /// A timed entry's index in the flattened `selectors`, and the time taken to post it.
    sample: Cell<Option<(usize, Duration)>>,
}

struct PendingResult {
    sequence: u32,
    source: Span,
    destination: Span,
}

impl Connection {
    #[inline(always)]
    fn incomplete_count(&self) -> u32 {
        self.tail.get().wrapping_sub(self.first_incomplete.get())
    }

    #[inline(always)]
    fn is_complete_before(&self, end: u32) -> bool {
        end.wrapping_sub(self.first_incomplete.get()) as i32 <= 0
    }
}

impl OriginState {
    pub fn new(rank_count: usize) -> Self {
        Self {
            connections: (0..rank_count).map(|_| OnceCell::new()).collect(),
            active_targets: RefCell::default(),
            payload_line_count: Cell::new(0),
            fence_count: Cell::new(0),
        }
    }
}

impl Queues {
    #[inline(always)]
    fn connect(&self, rank: usize) -> &Connection {
        self.origin_state.connections[rank].get_or_init(|| {
            let word = &self.block.inbox(rank).origin_mask[self.own_rank / 64];
            word.fetch_or(1 << (self.own_rank % 64), Relaxed);
            Box::default()
        })
    }

    /// Issues `operation` through the queue, or by single copy if that is faster.
    #[inline(always)]
    pub fn issue(
        &self,
        mpi: &'static Mpi,
        window: &Rc<Window>,
        operation: QueuedOperation,
    ) -> Result<()> {
        let QueuedOperation { rank, address, action, operand, result, .. } = operation;
        let connection = self.connect(rank);
        let is_get = match action {
            Action::Put => false,
            Action::Get => true,
            _ => return self.post(mpi, window, connection, operation),
        };
        let size_class = ((operand.len() | result.len()) - 1) / INLINE_BYTES;
        let index = 2 * size_class.bit_width() as usize + usize::from(is_get);
        let selector = &connection.selectors.as_flattened()[index];
        let (method, is_timed) = match window.get_min_single_copy_bytes() {
            0 => (Method::SingleCopy, false),
            usize::MAX => (Method::Queue, false),
            // The call that ends the epoch does not wait for it.
            _ if !is_get && !window.is_passive_epoch() => (Method::Queue, false),
            _ => selector.select_method(),
        };
        let start = is_timed.then(Instant::now);
        if method == Method::SingleCopy {
            // SAFETY: the addresses are inside the target's segment, in an access epoch.
            let is_copied = unsafe {
                match is_get {
                    true => window.try_read_remote(mpi, rank, address, &result.into()),
                    false => window.try_write_remote(mpi, rank, address, &operand.into()),
                }
            };
            if is_copied {
                start.inspect(|start| selector.record_sample(method, start.elapsed()));
                return Ok(());
            }
        }
        self.post(mpi, window, connection, operation)?;
        if let Some(start) = start {
            connection.sample.set(Some((index, start.elapsed())));
        }
        Ok(())
    }

    #[inline(always)]
    fn post(
        &self,
        mpi: &'static Mpi,
        window: &Rc<Window>,
        connection: &Connection,
        QueuedOperation { rank, address, action, operand, result, compare }: QueuedOperation,
    ) -> Result<()> {
        let (state, len) = (&self.origin_state, operand.len().max(result.len()));
        let line_count = match action.get_data_len(len) {
            ..=INLINE_BYTES => 0,
            data_len => data_len.div_ceil(CACHE_LINE_BYTES),
        };
        // Other threads can post during these waits.
        loop {
            if connection.incomplete_count() == ENTRY_COUNT {
                self.wait_for_execution(mpi, window, rank)?;
            } else if state.payload_line_count.get() + line_count > PAYLOAD_LINE_COUNT {
                let rank = state.active_targets.borrow()[0];
                self.wait_for_execution(mpi, window, rank)?;
            } else {
                break;
            }
        }
        if connection.incomplete_count() == 0 {
            state.active_targets.borrow_mut().push(rank);
        }
        let payload_line = state.payload_line_count.get();
        state.payload_line_count.set(payload_line + line_count);
        let sequence = connection.tail.replace(connection.tail.get().wrapping_add(1));
        let command = Command {
            address,
            float_mode: FloatMode::get_current().without_traps(),
            len: len as u16,
            payload_line: payload_line as u16,
            action,
            fence_count: state.fence_count.get(),
        };
        let ring = self.block.ring(self.own_rank, rank);
        // SAFETY: the ring has a free entry, and the payload lines were allocated above.
        unsafe {
            let [shared_operand, source] =
                self.block.get_data(self.own_rank, ring.entry(sequence), &command);
            operand.copy_to(shared_operand.address());
            source.fill_from(compare);
            ring.post(sequence, command);
            if !result.is_empty() {
                let pending = PendingResult { sequence, source, destination: result };
                connection.pending_results.borrow_mut().push_back(pending);
            }
        }
        if connection.incomplete_count().is_multiple_of(POSTS_PER_POLL) {
            poll_windows(mpi, Poller::Application);
        }
        Ok(())
    }

    /// Completes the operations on `rank`, or on all ranks for `None`. Fails if a target rejected
    /// one.
    #[inline(always)]
    pub fn complete(
        &self,
        mpi: &'static Mpi,
        window: &Rc<Window>,
        rank: Option<usize>,
        flush: Flush,
    ) -> Result<()> {
        let mut result = Ok(());
        for rank in rank.map_or(0..self.block.rank_count(), |rank| rank..rank + 1) {
            let Some(connection) = self.origin_state.connections[rank].get() else { continue };
            if connection.incomplete_count() > 0 {
                let is_deferred = connection.pending_results.borrow().is_empty()
                    && (flush == Flush::AtOrigin || flush == Flush::ByFence && self.defers_writes);
                if !is_deferred {
                    self.wait_for_execution(mpi, window, rank)?;
                } else if flush == Flush::AtOrigin {
                    mpi.engine().transport.wake_peer(window.comm.peer(rank));
                }
            }
            if connection.was_rejected.take() {
                result = Err(window.make_range_error(rank));
            }
        }
        result
    }

    /// Waits until the entries that this rank has posted to `rank` have been executed.
    pub fn wait_for_execution(
        &self,
        mpi: &'static Mpi,
        window: &Rc<Window>,
        rank: usize,
    ) -> Result<()> {
        let Some(connection) = self.origin_state.connections[rank].get() else { return Ok(()) };
        let (end, entry_count) = (connection.tail.get(), connection.incomplete_count());
        if entry_count == 0 {
            return Ok(());
        }
        let sample = connection.sample.take().map(|sample| (sample, Instant::now()));
        if !self.try_wait_for_polling_target(mpi, window, rank) {
            self.wait_for_inactive_target(mpi, window, rank, end)?;
        }
        if let Some(((index, post_time), start)) = sample {
            let time = post_time + start.elapsed() / entry_count;
            connection.selectors.as_flattened()[index].record_sample(Method::Queue, time);
        }
        Ok(())
    }

    /// Returns whether all entries were executed before the timeout. It keeps the process lock.
    #[inline(always)]
    fn try_wait_for_polling_target(&self, mpi: &Mpi, window: &Window, rank: usize) -> bool {
        let (ring, end) = (self.block.ring(self.own_rank, rank), self.connect(rank).tail.get());
        if !self.block.inbox(rank).is_polling.load(Relaxed) {
            return false;
        }
        let (mut poll_count, mut start) = (0_u32, None);
        while !ring.has_run_ended(end) {
            poll_windows(mpi, Poller::Application);
            std::hint::spin_loop();
            poll_count += 1;
            if poll_count.is_multiple_of(POLLS_PER_CLOCK_READ)
                && start.get_or_insert_with(Instant::now).elapsed() > REPLY_TIMEOUT
            {
                return false;
            }
        }
        self.retire_entries(window, rank, end);
        true
    }

    #[cold]
    fn wait_for_inactive_target(
        &self,
        mpi: &'static Mpi,
        window: &Rc<Window>,
        rank: usize,
        end: u32,
    ) -> Result<()> {
        let ring = self.block.ring(self.own_rank, rank);
        let is_complete = || {
            self.retire_entries(window, rank, ring.head.load(Acquire));
            self.connect(rank).is_complete_before(end)
        };
        loop {
            self.wait_for_target_fence(mpi, rank);
            if is_complete() {
                return Ok(());
            }
            if !ring.lock.try_lock() {
                progress::test(mpi, || false);
            } else if !self.try_execute_remotely(mpi, window, rank) {
                break;
            }
            if is_complete() || self.try_wait_for_polling_target(mpi, window, rank) {
                return Ok(());
            }
        }
        client::send_control_request(mpi, window, rank, RmaRequest::ExecuteQueued)?;
        let describe_wait = || window.describe_rank_wait(mpi, rank, "execute RMA operations");
        window.wait_for_server(mpi, rank, describe_wait, is_complete);
        Ok(())
    }

    /// Executes the locked ring by single copy, until its target polls again. Returns `false` if a
    /// copy failed.
    fn try_execute_remotely(&self, mpi: &Mpi, window: &Window, rank: usize) -> bool {
        let is_polling = &self.block.inbox(rank).is_polling;
        if is_polling.load(Relaxed) {
            is_polling.store(false, Relaxed);
            mpi.engine().transport.wake_peer(window.comm.peer(rank));
        }
        let (mut has_failed, mut is_first) = (false, true);
        self.block.ring(self.own_rank, rank).execute_and_unlock(|entry, command| {
            if !std::mem::take(&mut is_first) && is_polling.load(Relaxed) {
                return false;
            }
            // SAFETY: the ring's lock is held, and `command` has checked addresses.
            has_failed = !unsafe {
                let data = self.block.get_data(self.own_rank, entry, command);
                try_execute_by_single_copy(mpi, window, rank, command, data)
            };
            !has_failed
        });
        !has_failed
    }

    /// Delivers the results of the executed entries before `end`, and frees the entries.
    #[inline(always)]
    fn retire_entries(&self, window: &Window, rank: usize, end: u32) {
        let (connection, ring) = (self.connect(rank), self.block.ring(self.own_rank, rank));
        if connection.is_complete_before(end) {
            return;
        }
        let start = connection.first_incomplete.replace(end);
        let is_rejected = |sequence| ring.entry(sequence).is_rejected.load(Relaxed);
        if window.flavor == Flavor::Dynamic
            && (0..end.wrapping_sub(start)).any(|index| is_rejected(start.wrapping_add(index)))
        {
            connection.was_rejected.set(true);
        }
        let mut pending_results = connection.pending_results.borrow_mut();
        while let Some(pending) = pending_results
            .pop_front_if(|pending| connection.is_complete_before(pending.sequence.wrapping_add(1)))
        {
            if !is_rejected(pending.sequence) {
                // SAFETY: both spans have the operation's length.
                unsafe { pending.source.copy_to(pending.destination.address()) };
            }
        }
        if connection.incomplete_count() == 0 {
            let mut active_targets = self.origin_state.active_targets.borrow_mut();
            active_targets.retain(|&other| other != rank);
            if active_targets.is_empty() {
                self.origin_state.payload_line_count.set(0);
            }
        }
    }

    /// Waits until `rank` has executed the writes that the last fence deferred. All ranks have
    /// entered that fence, so the wait is short.
    #[inline(always)]
    pub fn wait_for_target_fence(&self, mpi: &Mpi, rank: usize) {
        let fence_count = &self.block.inbox(rank).fence_count.0;
        // The target is ahead only while this rank is inside a fence.
        let has_completed_fence =
            || fence_count.load(Acquire) != self.origin_state.fence_count.get().wrapping_sub(1);
        while !progress::test(mpi, has_completed_fence) {
            mpi.yield_lock();
        }
    }
}

/// Returns whether it executed `command`. Otherwise the target's memory is unchanged.
///
/// # Safety
/// The addresses of `command` are inside the segment of `rank`, in an access epoch.
unsafe fn try_execute_by_single_copy(
    mpi: &Mpi,
    window: &Window,
    rank: usize,
    command: &Command,
    [operand, result]: [Span; 2],
) -> bool {
    let (address, len) = (command.address, usize::from(command.len));
    // SAFETY: guaranteed by the caller.
    let read = |span: Span| unsafe { window.try_read_remote(mpi, rank, address, &span.into()) };
    // SAFETY: guaranteed by the caller.
    let write = |span: Span| unsafe { window.try_write_remote(mpi, rank, address, &span.into()) };
    let Some(operation) = command.action.to_atomic_operation(result) else {
        return if result.is_empty() { write(operand) } else { read(result) };
    };
    let update = Update::new(operation).expect("the operation has been checked");
    let mut staging_memory = vec![0; 2 * len];
    // SAFETY: `staging_memory` outlives the spans.
    let [old, new] = unsafe { Span::new(staging_memory.as_mut_ptr(), 2 * len) }.split_in_half();
    let guard = window.lock_stripes(rank, address..address + len);
    if guard.as_ref().is_some_and(|guard| guard.is_owner_reducing()) || !read(old) {
        return false;
    }
    new.fill_from(old);
    command.float_mode.run(|| update.apply_to_spans(new, operand, Span::EMPTY));
    // A failed compare-and-swap must not store.
    if staging_memory[..len] != staging_memory[len..] && !write(new) {
        // The write may have changed the first pages.
        write(old);
        return false;
    }
    result.fill_from(old);
    true
}

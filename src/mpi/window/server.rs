//! The target side of a window that other ranks cannot map: a task that executes their RMA
//! requests.
//!
//! It waits only for transfers whose other end the origin has already started, so no two servers
//! can wait for each other.

use super::Window;
use super::message::{ATOMIC_FRAGMENT_BYTES, MAX_MESSAGE_BYTES, RmaRequest, Tag, TargetRegion};
use super::registration::Registration;
use super::update::{Update, get_address_range, slice_clamped};
use crate::request::{RequestResult, finish_transfer};
use crate::status::Status;
use crate::{ANY_SOURCE, Mpi};
use ferry_memory::{Buffer, Layout, Scratch, SendBuffer, Sink};
use ferry_protocol::{LockQueue, LockRequest, LockWords, TransferId, TransferResult};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;

struct Server {
    mpi: &'static Mpi,
    window: Rc<Window>,
    origins: FxHashMap<usize, OriginState>,
    /// By origin and slot. See [`super::layout_cache`].
    layouts: FxHashMap<(usize, u8), Rc<Layout>>,
    /// Unused if the locks are in shared memory.
    lock_queue: LockQueue,
}

#[derive(Default)]
struct OriginState {
    /// The receives of its long puts, on which the server does not block.
    pending_puts: VecDeque<TransferId>,
    has_rejected_write: bool,
}

pub async fn serve_requests(mpi: &'static Mpi, window: Rc<Window>) -> RequestResult {
    let pattern = window.make_envelope(ANY_SOURCE, Tag::Request);
    let (origins, layouts, lock_queue) = Default::default();
    let mut server = Server { mpi, window, origins, layouts, lock_queue };
    let inbox = Scratch::new(MAX_MESSAGE_BYTES);
    loop {
        let transfer = mpi.engine().receive(pattern, inbox.buffer().into());
        let TransferResult { envelope, len, .. } = finish_transfer(mpi, transfer).await;
        // SAFETY: the message initialized `len` bytes, which are valid until the next receive.
        let message = unsafe { std::slice::from_raw_parts(inbox.address(), len) };
        let (request, payload) =
            postcard::take_from_bytes(message).expect("ranks run the same Ferry");
        let (source, payload) =
            (envelope.source as usize, inbox.buffer().slice(len - payload.len()..len));
        match request {
            RmaRequest::Put(region) => server.handle_put(source, region, payload).await,
            RmaRequest::Get(region) => server.handle_get(source, region, payload).await,
            RmaRequest::Update { region, effect, fetches, float_mode } => {
                let update = Update::new(effect).expect("the origin has checked the operation");
                let future = pin!(server.handle_update(source, region, payload, update, fetches));
                float_mode.run_future(future).await
            }
            RmaRequest::Flush => server.handle_flush(source).await,
            RmaRequest::ExecuteQueued => {
                server.window.execute_queued_operations();
                mpi.engine().transport.wake_peer(server.window.comm.peer(source));
            }
            RmaRequest::Complete => server.handle_complete(source).await,
            RmaRequest::Lock(request) => server.handle_lock(source, request),
            RmaRequest::Stop => return (Status::EMPTY, Ok(())),
        }
    }
}

impl Server {
    async fn receive_data(&self, source: usize, sink: impl Into<Sink>) {
        finish_transfer(self.mpi, self.window.receive(self.mpi, source, Tag::Data, sink)).await;
    }

    /// `None` if `region` is contiguous.
    async fn load_layout(
        &mut self,
        source: usize,
        region: &TargetRegion,
        payload: &Buffer,
    ) -> Option<Rc<Layout>> {
        let bytes = match region.layout_len {
            0 => return region.layout_slot.map(|slot| self.layouts[&(source, slot)].clone()),
            len if region.is_inline() => payload.slice(0..len).to_vec(),
            len => {
                let bytes = Scratch::new(len);
                self.receive_data(source, bytes.buffer()).await;
                bytes.buffer().to_vec()
            }
        };
        let layout = Rc::new(Layout::from_bytes(&bytes));
        if let Some(slot) = region.layout_slot {
            self.layouts.insert((source, slot), layout.clone());
        }
        Some(layout)
    }

    /// Returns the memory of `region`, if it is exposed, and the request's inline data.
    async fn resolve_region(
        &mut self,
        source: usize,
        region: &TargetRegion,
        payload: Buffer,
    ) -> (Option<Buffer>, Option<Buffer>) {
        let address = region.address as *mut u8;
        let layout = self.load_layout(source, region, &payload).await;
        // SAFETY: the origin, or else `is_exposed`, checked that the region is in this rank's
        // segment.
        let target_memory =
            self.window.is_exposed(&region.address_range, layout.is_none()).then(|| unsafe {
                let lowest = region.address_range.start as *const u8;
                Buffer::in_any_memory(address, region.len, layout.as_ref(), lowest)
            });
        (target_memory, region.is_inline().then(|| payload.slice(region.layout_len..payload.len())))
    }

    async fn handle_put(&mut self, source: usize, region: TargetRegion, payload: Buffer) {
        let (target_memory, data) = self.resolve_region(source, &region, payload).await;
        if let (Some(target_memory), Some(data)) = (&target_memory, &data) {
            return target_memory.fill_from(data);
        }
        let (mpi, origin) = (self.mpi, self.origins.entry(source).or_default());
        origin.has_rejected_write |= target_memory.is_none();
        if data.is_none() {
            let is_done = |transfer: &mut TransferId| mpi.engine().transfers.is_done(*transfer);
            while let Some(transfer) = origin.pending_puts.pop_front_if(is_done) {
                mpi.engine().transfers.finish(transfer);
            }
            let sink = target_memory.unwrap_or(Buffer::EMPTY);
            origin.pending_puts.push_back(self.window.receive(mpi, source, Tag::Data, sink));
        }
    }

    async fn handle_get(&mut self, source: usize, region: TargetRegion, payload: Buffer) {
        let (target_memory, _) = self.resolve_region(source, &region, payload).await;
        self.window.send_detached(
            self.mpi,
            source,
            Tag::Reply,
            &target_memory.unwrap_or(Buffer::EMPTY),
        );
    }

    async fn handle_update(
        &mut self,
        source: usize,
        region: TargetRegion,
        payload: Buffer,
        update: Update,
        fetches: bool,
    ) {
        let (target_memory, data) = self.resolve_region(source, &region, payload).await;
        if target_memory.is_none() && !fetches {
            self.origins.entry(source).or_default().has_rejected_write = true;
        }
        let target_memory = target_memory.unwrap_or(Buffer::EMPTY);
        let clamp_len = |len: usize| len.min(ATOMIC_FRAGMENT_BYTES);
        let result_buffer = Scratch::new(if fetches { clamp_len(target_memory.len()) } else { 0 });
        let origin_buffer =
            Scratch::new(if data.is_none() { clamp_len(region.data_len) } else { 0 });
        let kernel = update.kernel.filter(|_| Sink::can_reduce(update.element_size()) && !fetches);
        for fragment in update.split_fragments(region.len, ATOMIC_FRAGMENT_BYTES) {
            let target = slice_clamped(&target_memory, fragment.clone());
            let addresses = get_address_range(&target, &region.address_range);
            let mut origin = slice_clamped(
                &origin_buffer.buffer(),
                0..region.data_len.saturating_sub(fragment.start),
            );
            origin = slice_clamped(&origin, 0..target.len());
            match (&data, kernel) {
                (Some(data), _) => {
                    origin = slice_clamped(&slice_clamped(data, fragment), 0..target.len())
                }
                (None, _) if fragment.start >= region.data_len => {}
                (None, Some(kernel)) if target.as_contiguous().is_some() => {
                    let sink = Sink::with_reduction(kernel, &target, false, target.clone());
                    let _guard = self.window.begin_unlocked_reduction(addresses);
                    self.receive_data(source, sink.with_current_float_mode()).await;
                    continue;
                }
                (None, _) => self.receive_data(source, origin.clone()).await,
            }
            let result = slice_clamped(&result_buffer.buffer(), 0..target.len());
            let guard = self.window.lock_stripes(self.window.comm.rank(), addresses);
            update.apply(&target, &origin, &result);
            drop(guard);
            if fetches && let Some(reply) = self.window.send(self.mpi, source, Tag::Reply, &result)
            {
                finish_transfer(self.mpi, reply).await;
            }
        }
    }

    async fn finish_puts(&mut self, source: usize) {
        let pending_puts =
            self.origins.get_mut(&source).map(|it| std::mem::take(&mut it.pending_puts));
        for transfer in pending_puts.into_iter().flatten() {
            finish_transfer(self.mpi, transfer).await;
        }
    }

    async fn handle_flush(&mut self, source: usize) {
        self.finish_puts(source).await;
        let is_rejected = self.origins.remove(&source).is_some_and(|it| it.has_rejected_write);
        let reply = SendBuffer::from_static(if is_rejected { &[] } else { &[1] });
        self.window.send_detached(self.mpi, source, Tag::Reply, &reply);
    }

    async fn handle_complete(&mut self, source: usize) {
        self.finish_puts(source).await;
        self.window.deliver_completion(self.mpi, source);
    }

    fn handle_lock(&mut self, source: usize, request: LockRequest) {
        let Self { mpi, window, lock_queue, .. } = self;
        let unexposed_words = LockWords::default();
        let words = window.get_registration().and_then(Registration::get_lock_words);
        let grant = |origin| window.send_detached(mpi, origin, Tag::Granted, &Buffer::EMPTY);
        lock_queue.handle_request(source, request, words.unwrap_or(&unexposed_words), grant);
    }
}

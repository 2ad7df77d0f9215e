//! Moving a matched message in chunks, from the send buffer into the receive buffer.
//!
//! The receiver pins a chunk, posts a tagged receive and requests the chunk, so no tagged message is
//! ever unexpected. No chunk waits for memory: if either end cannot pin it, or the data is not
//! contiguous, it travels in frames. An empty tagged message then completes the posted receive.

use super::endpoint::{Operation, Region, Segment, SharedEndpoint};
use super::frame::{Record, kind};
use super::outbox::Delivery;
use super::{Action, Libfabric};
use crate::{BulkTokens, Header, Peer};
use ferry_memory::pinned::{ActiveRange, Pin, RegistrationCache, Side, get_buffer_pages};
use ferry_memory::{Buffer, SendBuffer, Sink};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;
use std::ops::Range;

/// Below this, copying is faster than registering.
pub const MIN_BULK_BYTES: usize = 32 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 20;
/// The bytes requested from one peer at a time, in multiples of the chunk size.
pub const PIPELINE_DEPTH: usize = 8;
const MAX_REQUESTED_CHUNKS_PER_PEER: usize = 64;
/// Posted receives use the adapter's matching resources. Further chunks travel in frames.
const MAX_POSTED_CHUNKS: usize = 256;
/// All providers match at least these bits.
const TAG_MASK: u64 = (1 << 40) - 1;

/// A send or a receive, keyed by the protocol layer's token.
struct Transfer {
    peer: Peer,
    memory: Sink,
    /// `None` for a noncontiguous buffer.
    active_range: Option<ActiveRange>,
    remaining_bytes: usize,
}

/// A chunk that this end has requested. Its slab index is its chunk ID.
struct RequestedChunk {
    receive: u32,
    destination: Buffer,
    /// Present while a tagged receive is posted.
    pin: Option<Pin<Region>>,
    missing_bytes: usize,
}

/// A chunk that the peer has requested.
#[derive(Clone)]
struct ChunkRequest {
    send: u32,
    chunk_id: u32,
    range: Range<usize>,
    is_receive_posted: bool,
    bounced_bytes: usize,
}

#[derive(Default)]
pub struct Transfers {
    pub chunk_bytes: usize,
    by_token: FxHashMap<u32, Transfer>,
    requested_chunks: Slab<RequestedChunk>,
    pub completed: VecDeque<(Peer, u32)>,
    /// Whether the next packet is the CTS of a receive that has just started.
    pub is_cts_next: bool,
    has_warned: bool,
}

impl Transfers {
    /// `cache_bytes` is the capacity of the smaller pool.
    pub fn new(cache_bytes: usize, max_message_bytes: usize) -> Self {
        // Half of the pool is left for other peers, and for chunks that start inside a page.
        let fitting_bytes =
            (cache_bytes / PIPELINE_DEPTH / 2).clamp(MIN_BULK_BYTES, MAX_CHUNK_BYTES);
        Self { chunk_bytes: 1 << fitting_bytes.min(max_message_bytes).ilog2(), ..Self::default() }
    }
}

/// The pipeline state of one channel.
#[derive(Default)]
pub struct Pipeline {
    /// Receives, each with how much of it has been requested.
    unrequested_receives: VecDeque<(BulkTokens, usize)>,
    requested_bytes: usize,
    requested_chunk_count: usize,
    requests: VecDeque<ChunkRequest>,
}

impl Pipeline {
    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }
}

/// `chunk` is within `active_range`.
pub fn pin_segment(
    cache: &mut RegistrationCache<SharedEndpoint<Action>>,
    active_range: &ActiveRange,
    chunk: &SendBuffer,
) -> Option<(Pin<Region>, Segment)> {
    let start = chunk.as_contiguous()?;
    let pin = cache.pin(active_range, get_buffer_pages(chunk)?)?;
    let segment = Segment { start, len: chunk.len(), region: pin.region };
    Some((pin, segment))
}

impl Libfabric {
    pub(super) fn start_receive(
        &mut self,
        from: Peer,
        bulk: BulkTokens,
        destination: &Buffer,
    ) -> bool {
        let is_bulk = destination.as_contiguous().is_some() && destination.len() >= MIN_BULK_BYTES;
        if is_bulk {
            let index =
                self.start_transfer(from, bulk.receive, Side::Receive, destination.clone().into());
            self.channels[index].pipeline.unrequested_receives.push_back((bulk, 0));
            // The requests share a frame with the CTS that follows.
            self.request_chunks(index);
            self.transfers.is_cts_next = true;
        }
        is_bulk
    }

    pub(super) fn start_send(&mut self, to: Peer, bulk: BulkTokens, data: SendBuffer) {
        let index = self.start_transfer(to, bulk.send, Side::Send, Sink::from_source(data));
        self.serve_requests(index);
    }

    /// Returns the index of the channel.
    fn start_transfer(&mut self, peer: Peer, token: u32, side: Side, memory: Sink) -> usize {
        let pages = get_buffer_pages(memory.as_source());
        let active_range = pages.map(|pages| self.cache.activate_range(side, pages));
        let transfer = Transfer { peer, remaining_bytes: memory.capacity(), memory, active_range };
        self.transfers.by_token.insert(token, transfer);
        self.get_or_add_channel(peer)
    }

    fn pin_chunk(&mut self, token: u32, chunk: &SendBuffer) -> Option<(Pin<Region>, Segment)> {
        let active_range = self.transfers.by_token[&token].active_range.as_ref()?;
        let pinned = pin_segment(&mut self.cache, active_range, chunk);
        self.warn_of_pool_shortfall();
        pinned
    }

    pub(super) fn warn_of_pool_shortfall(&mut self) {
        if let Some((side, required_bytes)) = self.cache.take_capacity_shortfall()
            && !std::mem::replace(&mut self.transfers.has_warned, true)
        {
            (self.print_notice)(super::open::format_pool_warning(self.rank, side, required_bytes));
        }
    }

    fn get_chunk_tag(&self, chunk_id: u32) -> u64 {
        (self.job_key ^ u64::from(chunk_id)) & TAG_MASK
    }

    /// Only queues the requests.
    fn request_chunks(&mut self, index: usize) {
        let chunk_bytes = self.transfers.chunk_bytes;
        while let pipeline = &mut self.channels[index].pipeline
            && pipeline.requested_bytes < PIPELINE_DEPTH * chunk_bytes
            && pipeline.requested_chunk_count < MAX_REQUESTED_CHUNKS_PER_PEER
            && let Some((bulk, offset)) = pipeline.unrequested_receives.pop_front()
        {
            let memory = self.transfers.by_token[&bulk.receive].memory.as_direct_buffer();
            let memory = memory.expect("a receive's memory is writable");
            let end = memory.len().min(offset + chunk_bytes);
            if end < memory.len() {
                pipeline.unrequested_receives.push_front((bulk, end));
            }
            let destination = memory.slice(offset..end);
            pipeline.requested_bytes += destination.len();
            pipeline.requested_chunk_count += 1;
            let chunk_id = self.transfers.requested_chunks.vacant_key() as u32;
            let pin = self.post_chunk_receive(index, bulk.receive, chunk_id, &destination);
            let payload = [destination.len() as u32, pin.is_some().into()].map(u32::to_le_bytes);
            self.transfers.requested_chunks.insert(RequestedChunk {
                receive: bulk.receive,
                missing_bytes: destination.len(),
                destination,
                pin,
            });
            let words = [u64::from(bulk.send) | u64::from(chunk_id) << 32, offset as u64];
            let header = Header { kind: kind::REQUEST, words };
            let record =
                Record { header, prefix: payload.as_flattened(), data: &SendBuffer::EMPTY };
            self.enqueue_record(index, record, Delivery::Required);
        }
    }

    fn post_chunk_receive(
        &mut self,
        index: usize,
        receive: u32,
        chunk_id: u32,
        destination: &Buffer,
    ) -> Option<Pin<Region>> {
        if self.transfers.requested_chunks.len() >= MAX_POSTED_CHUNKS {
            return None;
        }
        let (pin, segment) = self.pin_chunk(receive, destination)?;
        let operation = Operation::TaggedReceive { tag: self.get_chunk_tag(chunk_id) };
        // SAFETY: the transfer keeps its buffer, and the chunk its pin, until the completion.
        match unsafe {
            self.endpoint.post(operation, segment, Action::ChunkReceived { index, chunk_id })
        } {
            Ok(()) => Some(pin),
            Err(_) => {
                self.cache.unpin(pin);
                None
            }
        }
    }

    pub(super) fn on_request(
        &mut self,
        index: usize,
        [ids, offset]: [u64; 2],
        payload: &[u8],
    ) -> Option<()> {
        let [len, is_posted] = payload.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        let start = offset as usize;
        self.channels[index].pipeline.requests.push_back(ChunkRequest {
            send: ids as u32,
            chunk_id: (ids >> 32) as u32,
            range: start..start.checked_add(len as usize).filter(|_| len > 0)?,
            is_receive_posted: is_posted != 0,
            bounced_bytes: 0,
        });
        self.mark_pending(index);
        Some(())
    }

    /// The first requests for a message arrive just before its CTS, and wait for it.
    pub(super) fn serve_requests(&mut self, index: usize) {
        while let Some(request) = self.channels[index].pipeline.requests.front().cloned()
            && let Some(transfer) = self.transfers.by_token.get(&request.send)
            && !self.channels[index].liveness.has_failed()
        {
            if request.range.end > transfer.memory.capacity() {
                self.channels[index].pipeline.requests.clear();
                return self.reject_frame(index);
            }
            let data = transfer.memory.as_source().slice(request.range.clone());
            let has_progressed = match request.is_receive_posted {
                true => self.send_tagged_chunk(index, &request, &data),
                false => self.send_bounced_part(index, &request, &data),
            };
            if !has_progressed {
                return;
            }
        }
    }

    /// Returns false if it must be retried.
    fn send_tagged_chunk(
        &mut self,
        index: usize,
        request: &ChunkRequest,
        data: &SendBuffer,
    ) -> bool {
        let (pin, segment) = self.pin_chunk(request.send, data).unzip();
        let (start, region) = (self.send_buffers.address(0), self.send_buffers.region);
        let segment = segment.unwrap_or(Segment { start, len: 0, region });
        let (address, tag) = (self.channels[index].address, self.get_chunk_tag(request.chunk_id));
        let action = Action::ChunkSent { index, send: request.send, len: segment.len, pin };
        // SAFETY: the transfer keeps its buffer, and `action` the pin, until the completion.
        match unsafe { self.endpoint.post(Operation::TaggedSend { address, tag }, segment, action) }
        {
            Ok(()) => {
                self.count_incomplete(index, true);
                self.counters.direct_bytes += segment.len as u64;
                let channel = &mut self.channels[index];
                channel.outbox.sent_message_count =
                    channel.outbox.sent_message_count.wrapping_add(1);
                channel.pipeline.requests[0].is_receive_posted = false;
                channel.pipeline.requests.pop_front_if(|_| segment.len > 0);
                self.check_post_result(index, Ok(()))
            }
            Err((error, action)) => {
                if let Action::ChunkSent { pin: Some(pin), .. } = action {
                    self.cache.unpin(pin);
                }
                self.check_post_result(index, Err(error))
            }
        }
    }

    /// Returns false if the send window is closed.
    fn send_bounced_part(
        &mut self,
        index: usize,
        request: &ChunkRequest,
        data: &SendBuffer,
    ) -> bool {
        let channel = &mut self.channels[index];
        if !channel.outbox.has_window() {
            return false;
        }
        let start = request.bounced_bytes;
        let end = data.len().min(start + self.capabilities.max_fragment_bytes);
        channel.pipeline.requests[0].bounced_bytes = end;
        channel.pipeline.requests.pop_front_if(|_| end == data.len());
        let header = Header { kind: kind::DATA, words: [request.chunk_id.into(), start as u64] };
        let record = Record { header, prefix: &[], data: &data.slice(start..end) };
        self.send_record(index, record, Delivery::Required);
        self.counters.bounced_bytes += (end - start) as u64;
        self.complete_bytes(request.send, end - start);
        true
    }

    pub(super) fn on_chunk_sent(&mut self, send: u32, len: usize, pin: Option<Pin<Region>>) {
        if let Some(pin) = pin {
            self.cache.unpin(pin);
            self.complete_bytes(send, len);
        }
    }

    pub(super) fn on_chunk_received(&mut self, index: usize, chunk_id: u32, len: usize) {
        let inbox = &mut self.channels[index].inbox;
        inbox.received_message_count = inbox.received_message_count.wrapping_add(1);
        let pin = self.transfers.requested_chunks[chunk_id as usize].pin.take();
        self.cache.unpin(pin.expect("a posted receive has a pin"));
        if self.count_chunk_bytes(index, chunk_id as usize, len).is_none() {
            self.reject_frame(index);
        }
    }

    pub(super) fn on_data(
        &mut self,
        index: usize,
        [chunk_id, offset]: [u64; 2],
        data: &[u8],
    ) -> Option<()> {
        let destination = &self.transfers.requested_chunks.get(chunk_id as usize)?.destination;
        destination.len().checked_sub(offset as usize)?.checked_sub(data.len())?;
        destination.write(offset as usize, data);
        self.count_chunk_bytes(index, chunk_id as usize, data.len())
    }

    /// Returns `None` if the chunk has fewer than `len` bytes missing.
    fn count_chunk_bytes(&mut self, index: usize, chunk_id: usize, len: usize) -> Option<()> {
        let chunk = &mut self.transfers.requested_chunks[chunk_id];
        chunk.missing_bytes = chunk.missing_bytes.checked_sub(len)?;
        if chunk.missing_bytes == 0 && chunk.pin.is_none() {
            let RequestedChunk { receive, destination, .. } =
                self.transfers.requested_chunks.remove(chunk_id);
            let pipeline = &mut self.channels[index].pipeline;
            pipeline.requested_chunk_count = pipeline.requested_chunk_count.checked_sub(1)?;
            pipeline.requested_bytes = pipeline.requested_bytes.checked_sub(destination.len())?;
            self.complete_bytes(receive, destination.len());
            self.request_chunks(index);
        }
        Some(())
    }

    fn complete_bytes(&mut self, token: u32, len: usize) {
        let transfer = self.transfers.by_token.get_mut(&token).expect("the transfer is active");
        transfer.remaining_bytes -= len;
        if transfer.remaining_bytes == 0 {
            self.transfers.completed.push_back((transfer.peer, token));
            if let Some(Transfer { active_range: Some(active_range), .. }) =
                self.transfers.by_token.remove(&token)
            {
                self.cache.deactivate_range(active_range);
            }
        }
    }
}

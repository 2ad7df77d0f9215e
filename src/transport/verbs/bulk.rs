//! The RDMA pipeline, which moves a matched message in fragments.
//!
//! The receiver pins a fragment and requests it, and keeps a bounded number of requests open, so
//! each end registers one fragment while another is on the wire. No fragment waits for memory:
//!
//! | Receiver | Sender | The fragment moves by |
//! |---|---|---|
//! | pinned, writes allowed | pinned | one RDMA write |
//! | pinned, writes allowed | pin failed or noncontiguous | RDMA writes from bounce buffers |
//! | pinned, only reads allowed | pinned | an offer, one RDMA read, and a `READ_DONE` frame |
//! | otherwise | | frames, through bounce buffers at both ends |

use super::Verbs;
use super::connection::{CompletionAction, RequiredResources};
use super::frame::{self, MAX_PAYLOAD_BYTES, kind, pack_u32_pair, unpack_u32_pair};
use crate::{BulkTokens, ErrorKind, Header, Peer};
use ferry_memory::pinned::{ActiveRange, Pin, Side, get_buffer_pages};
use ferry_memory::{Buffer, SendBuffer, Sink};
use ferry_verbs_interface::{MemoryRegion, Operation, ScatterGatherEntry};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;
use std::ops::Range;

/// Below this, copying is faster than registering. Without a cache, every message registers.
pub fn get_min_pinned_bytes(has_cache: bool) -> usize {
    if has_cache { 32 << 10 } else { 256 << 10 }
}

const METHOD_COPY: u32 = 0;
const METHOD_WRITE: u32 = 1;
const METHOD_READ: u32 = 2;

/// A send or a receive, keyed by the protocol layer's token.
struct Transfer {
    peer: Peer,
    memory: Sink,
    /// `None` for a buffer that is not worth pinning.
    active_range: Option<ActiveRange>,
    remaining_bytes: usize,
}

/// A fragment that this end has requested. Its slab index is its fragment ID.
struct PendingFragment {
    receive: u32,
    destination: Buffer,
    pin: Option<Pin<MemoryRegion>>,
}

/// A fragment that the peer has requested.
#[derive(Clone, Copy)]
struct FragmentRequest {
    send: u32,
    fragment_id: u32,
    offset: usize,
    method: u32,
    /// Only its length is used, unless the method is `METHOD_WRITE`.
    target: ScatterGatherEntry,
    bounced_bytes: usize,
}

struct ReadOffer {
    send: u32,
    len: usize,
    pin: Pin<MemoryRegion>,
}

#[derive(Default)]
pub struct Transfers {
    by_token: FxHashMap<u32, Transfer>,
    /// Sends that wait for their match. They pin nothing.
    unmatched_sends: FxHashMap<u32, ActiveRange>,
    pending_fragments: Slab<PendingFragment>,
    read_offers: Slab<ReadOffer>,
    pub completed: VecDeque<(Peer, u32)>,
}

/// The pipeline state of one connection.
#[derive(Default)]
pub struct Pipeline {
    pub peer_fragment_bytes: usize,
    /// Receives, each with the range that has not been requested.
    pending_receives: VecDeque<(BulkTokens, Range<usize>)>,
    outstanding_request_count: usize,
    /// Sends and receives that have started and not completed.
    pub transfer_count: usize,
    /// Read offers: the local fragment ID, the peer's offer ID, and the source.
    offers: VecDeque<(u32, u32, ScatterGatherEntry)>,
    requests: VecDeque<FragmentRequest>,
}

impl Pipeline {
    pub fn has_work(&self) -> bool {
        !(self.pending_receives.is_empty() && self.offers.is_empty() && self.requests.is_empty())
    }

    pub fn discard_work(&mut self) {
        (self.pending_receives, self.offers, self.requests) = Default::default();
    }
}

impl Verbs {
    /// The pages of `memory`, if it is contiguous and long enough for pinning to be faster.
    pub(super) fn find_pages_to_pin(&self, memory: &SendBuffer) -> Option<Range<usize>> {
        let pages =
            (memory.len() >= get_min_pinned_bytes(true)).then(|| get_buffer_pages(memory))??;
        (memory.len() >= get_min_pinned_bytes(self.cache.can_cache(&pages))).then_some(pages)
    }

    pub(super) fn activate_send_range(&mut self, send: u32, data: &SendBuffer) {
        if let Some(pages) = self.find_pages_to_pin(data) {
            self.transfers
                .unmatched_sends
                .insert(send, self.cache.activate_range(Side::Send, pages));
        }
    }

    pub(super) fn deactivate_send_range(&mut self, send: u32) {
        if let Some(active_range) = self.transfers.unmatched_sends.remove(&send) {
            self.cache.deactivate_range(active_range);
        }
    }

    pub(super) fn start_receive(
        &mut self,
        from: Peer,
        bulk: BulkTokens,
        destination: &Buffer,
    ) -> bool {
        let uses_pipeline = (self.operations.write || self.operations.read)
            && self.find_pages_to_pin(destination).is_some();
        if uses_pipeline {
            let stripe = self.stripe_receive(from, bulk, destination);
            self.receive_range(from, bulk, destination, stripe, destination.len());
        }
        uses_pipeline
    }

    /// Requests `range` of a message. The transfer is done after `awaited_bytes`, which include
    /// those of other rails on rail 0.
    pub(super) fn receive_range(
        &mut self,
        from: Peer,
        bulk: BulkTokens,
        destination: &Buffer,
        range: Range<usize>,
        awaited_bytes: usize,
    ) {
        let memory = destination.clone().into();
        if let Some(index) =
            self.start_transfer(from, bulk.receive, Side::Receive, memory, awaited_bytes)
        {
            self.connections[index].pipeline.pending_receives.push_back((bulk, range));
            self.progress_connection(index);
        }
    }

    /// Serves the peer's requests. `awaited_bytes` is as for [`Self::receive_range`].
    pub(super) fn serve_send(
        &mut self,
        to: Peer,
        bulk: BulkTokens,
        data: SendBuffer,
        awaited_bytes: usize,
    ) {
        let memory = Sink::from_source(data);
        if let Some(index) = self.start_transfer(to, bulk.send, Side::Send, memory, awaited_bytes) {
            self.progress_connection(index);
        }
    }

    fn start_transfer(
        &mut self,
        peer: Peer,
        token: u32,
        side: Side,
        memory: Sink,
        remaining_bytes: usize,
    ) -> Option<usize> {
        let pages = self.find_pages_to_pin(memory.as_source());
        let is_uncached = pages.as_ref().is_some_and(|pages| !self.cache.can_cache(pages));
        let active_range = pages.map(|pages| self.cache.activate_range(side, pages));
        let transfer = Transfer { peer, remaining_bytes, memory, active_range };
        self.transfers.by_token.insert(token, transfer);
        self.cache_notice
            .take_if(|_| is_uncached)
            .into_iter()
            .for_each(|notice| self.services.warn(notice));
        let index = self.get_connection(peer)?;
        self.connections[index].pipeline.transfer_count += 1;
        Some(index)
    }

    /// Requests go before data, so that two peers that send to each other both keep busy.
    #[inline]
    pub(super) fn progress_pipeline(&mut self, index: usize) {
        while self.connections[index].pipeline.has_work()
            && (self.request_fragment(index)
                || self.read_fragment(index)
                || self.serve_request(index))
        {}
    }

    fn pin_fragment(&mut self, token: u32, part: &SendBuffer) -> Option<Pin<MemoryRegion>> {
        let active_range = self.transfers.by_token[&token].active_range.as_ref()?;
        let pin = self.cache.pin(active_range, get_buffer_pages(part)?);
        if let Some((side, required_bytes)) = self.cache.take_capacity_shortfall() {
            self.warn_pool_exhausted(side, required_bytes);
        }
        pin
    }

    fn request_fragment(&mut self, index: usize) -> bool {
        let (fragment, depth) = self.receive_pipeline;
        let pipeline = &mut self.connections[index].pipeline;
        let Some((bulk, range)) = pipeline.pending_receives.front_mut() else { return false };
        let (bulk, offset) = (*bulk, range.start);
        if pipeline.outstanding_request_count == depth {
            return false;
        }
        let memory = self.transfers.by_token[&bulk.receive]
            .memory
            .as_direct_buffer()
            .expect("a receive's memory is writable");
        let end = range.end.min(offset + fragment.min(pipeline.peer_fragment_bytes));
        pipeline.outstanding_request_count += 1;
        range.start = end;
        if end == range.end {
            pipeline.pending_receives.pop_front();
        }
        let destination = memory.slice(offset..end);
        let pin = self.pin_fragment(bulk.receive, &destination);
        let (method, target) = match &pin {
            Some(pin) if self.operations.write => {
                (METHOD_WRITE, make_sge(&destination, pin.region.remote_key))
            }
            Some(_) => (METHOD_READ, ScatterGatherEntry::default()),
            None => (METHOD_COPY, ScatterGatherEntry::default()),
        };
        let payload =
            [pack_u32_pair(destination.len() as u32, method), target.address, target.key.into()];
        let fragment_id = self.transfers.pending_fragments.insert(PendingFragment {
            receive: bulk.receive,
            destination,
            pin,
        });
        self.send_control_frame(
            index,
            kind::REQUEST,
            [pack_u32_pair(bulk.send, fragment_id as u32), offset as u64],
            payload,
        );
        true
    }

    fn read_fragment(&mut self, index: usize) -> bool {
        let Some(&(fragment_id, offer, source)) = self.connections[index].pipeline.offers.front()
        else {
            return false;
        };
        if !self.can_post(index, RequiredResources { credit: false, buffer: false }) {
            return false;
        }
        self.connections[index].pipeline.offers.pop_front();
        let PendingFragment { destination, pin, .. } =
            &self.transfers.pending_fragments[fragment_id as usize];
        let local =
            make_sge(destination, pin.as_ref().expect("the fragment is pinned").region.local_key);
        let action = CompletionAction::ReadDone { fragment_id, offer };
        // SAFETY: the fragment of the receive buffer stays pinned until `action` runs.
        unsafe { self.post_work_request(index, Operation::Read(source), local, action) };
        true
    }

    /// The first requests for a message arrive just before its CTS.
    fn serve_request(&mut self, index: usize) -> bool {
        let connection = &self.connections[index];
        let Some(&request) = connection.pipeline.requests.front() else { return false };
        let Some(transfer) = self.transfers.by_token.get(&request.send) else { return false };
        let FragmentRequest { send, fragment_id, offset, method, target, bounced_bytes: bounced } =
            request;
        let (len, data) = (target.len as usize, transfer.memory.as_source());
        if offset + len > data.len() {
            self.reject_frame(index, kind::REQUEST);
            return false;
        }
        let data = data.slice(offset..offset + len);
        let tries_to_pin = bounced == 0 && method != METHOD_COPY;
        if !connection.outbox.is_empty()
            || tries_to_pin
                && !self.can_post(index, RequiredResources { credit: true, buffer: false })
        {
            return false;
        }
        let Some(pin) = tries_to_pin.then(|| self.pin_fragment(send, &data)).flatten() else {
            return self.send_bounced(index, request, &data);
        };
        self.connections[index].pipeline.requests.pop_front();
        if method == METHOD_WRITE {
            self.connections[index].credits -= 1;
            let (write, local) = (
                Operation::WriteWithImmediate(target, fragment_id),
                make_sge(&data, pin.region.local_key),
            );
            let action = CompletionAction::WriteDone { send, len, pin };
            // SAFETY: `action` holds the pin of the data, and the peer has requested `target`.
            unsafe { self.post_work_request(index, write, local, action) };
        } else {
            let source = make_sge(&data, pin.region.remote_key);
            let offer = self.transfers.read_offers.insert(ReadOffer { send, len, pin }) as u32;
            self.send_control_frame(
                index,
                kind::OFFER,
                [pack_u32_pair(fragment_id, offer), source.address],
                [source.key.into()],
            );
        }
        true
    }

    /// Packs and sends the next bounce buffer of a fragment, if it can be posted now.
    fn send_bounced(&mut self, index: usize, request: FragmentRequest, data: &SendBuffer) -> bool {
        let FragmentRequest { send, fragment_id, method, target, bounced_bytes: bounced, .. } =
            request;
        let part = data.slice(bounced..data.len().min(bounced + MAX_PAYLOAD_BYTES));
        let is_last = bounced + part.len() == data.len();
        if method == METHOD_WRITE {
            if !self.can_post(index, RequiredResources { credit: is_last, buffer: true }) {
                return false;
            }
            self.connections[index].credits -= u32::from(is_last);
            let target = ScatterGatherEntry { address: target.address + bounced as u64, ..target };
            let write = match is_last {
                true => Operation::WriteWithImmediate(target, fragment_id),
                false => Operation::Write(target),
            };
            self.post_bounced(index, write, part.len(), |out| part.read(0, out));
        } else {
            let header = Header { kind: kind::DATA, words: [fragment_id.into(), bounced as u64] };
            if !self.try_send_frame(index, header, &[], &part) {
                return false;
            }
        }
        let requests = &mut self.connections[index].pipeline.requests;
        requests[0].bounced_bytes += part.len();
        requests.pop_front_if(|_| is_last);
        self.counts.bounced_bytes += part.len() as u64;
        self.complete_bytes(send, part.len());
        true
    }

    pub(super) fn send_control_frame<const N: usize>(
        &mut self,
        index: usize,
        kind: u8,
        words: [u64; 2],
        payload: [u64; N],
    ) {
        let payload = payload.map(u64::to_le_bytes);
        self.send_frame(index, Header { kind, words }, payload.as_flattened(), &SendBuffer::EMPTY);
    }

    /// Returns `None` if the frame is malformed.
    pub(super) fn on_pipeline_frame(
        &mut self,
        index: usize,
        header: Header,
        payload: &[u8],
    ) -> Option<()> {
        let [first, second] = header.words;
        let pipeline = &mut self.connections[index].pipeline;
        match (header.kind, payload.len()) {
            (kind::REQUEST, 24) => {
                let [fragment, address, key] = frame::decode_words(payload);
                let ((send, fragment_id), (len, method)) =
                    (unpack_u32_pair(first), unpack_u32_pair(fragment));
                let (offset, target) =
                    (second as usize, ScatterGatherEntry { address, len, key: key as u32 });
                offset.checked_add(len as usize).filter(|_| len > 0 && method <= METHOD_READ)?;
                pipeline.requests.push_back(FragmentRequest {
                    send,
                    fragment_id,
                    offset,
                    method,
                    target,
                    bounced_bytes: 0,
                });
            }
            (kind::OFFER, 8) if !self.operations.write => {
                let ((fragment_id, offer), [key]) =
                    (unpack_u32_pair(first), frame::decode_words(payload));
                self.transfers.pending_fragments.get(fragment_id as usize)?.pin.as_ref()?;
                let source = ScatterGatherEntry { address: second, len: 0, key: key as u32 };
                pipeline.offers.push_back((fragment_id, offer, source));
            }
            (kind::READ_DONE, 0) => {
                let ReadOffer { send, len, pin } =
                    self.transfers.read_offers.try_remove(first as usize)?;
                self.on_fragment_sent(send, len, pin);
            }
            (kind::STRIPES, 0) => self.on_stripes_frame(index, first as u32, second)?,
            (kind::DATA, len) => {
                let destination =
                    &self.transfers.pending_fragments.get(first as usize)?.destination;
                let remaining_bytes =
                    destination.len().checked_sub(second as usize)?.checked_sub(len)?;
                destination.write(second as usize, payload);
                if remaining_bytes == 0 {
                    self.on_fragment_received(index, first as u32);
                }
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn on_fragment_sent(&mut self, send: u32, len: usize, pin: Pin<MemoryRegion>) {
        self.cache.unpin(pin);
        self.complete_bytes(send, len);
    }

    pub(super) fn on_fragment_read(&mut self, index: usize, fragment_id: u32, offer: u32) {
        self.send_control_frame(index, kind::READ_DONE, [offer.into(), 0], []);
        self.on_fragment_received(index, fragment_id);
    }

    pub(super) fn on_fragment_received(&mut self, index: usize, fragment_id: u32) {
        let Some(PendingFragment { receive, destination, pin }) =
            self.transfers.pending_fragments.try_remove(fragment_id as usize)
        else {
            return self.record_connection_error(
                index,
                ErrorKind::MalformedFrame,
                "an unrequested fragment arrived",
            );
        };
        pin.into_iter().for_each(|pin| self.cache.unpin(pin));
        self.connections[index].pipeline.outstanding_request_count -= 1;
        self.complete_bytes(receive, destination.len());
    }

    pub(super) fn complete_bytes(&mut self, token: u32, len: usize) {
        let transfer = self.transfers.by_token.get_mut(&token).expect("the transfer is active");
        transfer.remaining_bytes -= len;
        self.progressed_peer = Some(transfer.peer);
        if transfer.remaining_bytes == 0
            && let Some(Transfer { peer, active_range, .. }) =
                self.transfers.by_token.remove(&token)
        {
            active_range
                .into_iter()
                .for_each(|active_range| self.cache.deactivate_range(active_range));
            self.connections[self.index_by_peer[&peer]].pipeline.transfer_count -= 1;
            self.transfers.completed.push_back((peer, token));
        }
    }
}

fn make_sge(memory: &SendBuffer, key: u32) -> ScatterGatherEntry {
    let address = memory.as_contiguous().expect("only contiguous memory is pinned") as u64;
    ScatterGatherEntry { address, len: memory.len() as u32, key }
}

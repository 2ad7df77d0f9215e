//! The transport between the ranks of one node.
//!
//! A sender creates a one-way channel to a peer on its first send, without the peer's involvement,
//! and allocates its pages and blocks from one pool. See [`record`] for the layout.

mod adopted;
mod arena;
mod polling;
mod pool;
mod reader;
mod record;
mod single_copy;
mod store_selector;
mod writer;

use super::{
    Capabilities, FastPath, FragmentRule, Header, MAX_SHORT_PACKET_BYTES, Packet, Peer,
    RemoteAccess, Route, Transport, TransportError,
};
use arena::{Arena, Mailbox};
use ferry_memory::copy::{self, CACHE_LINE_BYTES};
use ferry_memory::{SendBuffer, SendSpan};
use ferry_sys::doorbell::Doorbell;
use polling::PollState;
use pool::{Block, MAX_BLOCK_BYTES, Ownership, PAGE_BYTES, Pool, block_size};
use reader::Reader;
use record::{Channel, record_size};
use single_copy::CmaAccess;
use std::io;
use std::os::fd::OwnedFd;
use store_selector::MIN_STREAMING_BYTES;
use writer::{NextPage, Writer};

/// Bytes of a large message that may be in flight to one peer.
const SEND_WINDOW_BYTES: usize = 512 * 1024;

/// Bytes that may be in flight to all peers together. Past this the rank is congested, and each
/// peer's window is one fragment, so that a peer that has stalled blocks no other.
const BACKLOG_BUDGET_BYTES: usize = 3 * SEND_WINDOW_BYTES;
/// The total size of those fragments, subject to their minimum size.
const CONGESTED_FRAGMENTS_BYTES: usize = 2 << 20;

/// Total bytes of a rank's pages when it has a channel to every peer, subject to the minimum page
/// size. A page switch interrupts prefetching, so larger pages are faster.
const PAGE_BUDGET_BYTES: usize = 64 * 1024;
const MAX_PAGE_BYTES: usize = 16 * 1024;

/// A payload can fill as little as a quarter of its block, while credit counts only its length. So
/// once a channel's backlog passes its share of this, payloads are packed into the largest blocks.
const UNPACKED_BACKLOG_BYTES: usize = 8 << 20;
const MIN_PACKING_THRESHOLD_BYTES: usize = 32 * 1024;

/// The index of a reader or writer that does not exist.
const NO_INDEX: u32 = u32::MAX;

/// The only state for a peer that this rank has not communicated with.
#[derive(Clone, Copy)]
struct PeerState {
    reader: u32,
    writer: u32,
    access: CmaAccess,
}

impl Default for PeerState {
    fn default() -> Self {
        Self { reader: NO_INDEX, writer: NO_INDEX, access: CmaAccess::default() }
    }
}

pub struct Shm {
    arena: Arena,
    pool: Pool,
    rank: Peer,
    page_size: usize,
    packing_threshold: usize,
    mailbox: &'static Mailbox,
    peer_states: Vec<PeerState>,
    readers: Vec<Reader>,
    writers: Vec<Writer>,
    poll_state: PollState,
    next_reclaim_index: usize,
    capabilities: Capabilities,
}

fn declare_capabilities(eager_limit: usize, min_single_copy_bytes: usize) -> Capabilities {
    Capabilities {
        // Fragments let the two copies overlap, but each costs a cache-line transfer and a copy
        // startup. The first and the last overlap with nothing, which matters in a shorter message.
        pipelined_fragments: Some(FragmentRule {
            max_message_bytes: SEND_WINDOW_BYTES,
            fragment_bytes: MAX_BLOCK_BYTES / 2,
        }),
        // Packing costs far more than sending a fragment, so it pays to overlap it with unpacking
        // sooner.
        packed_fragments: Some(FragmentRule {
            max_message_bytes: 16 * PAGE_BYTES,
            fragment_bytes: PAGE_BYTES,
        }),
        // A longer message is faster in another fragment order, and a single-copy one sends no data.
        speculative_lengths: MAX_SHORT_PACKET_BYTES + 1
            ..min_single_copy_bytes.min(SEND_WINDOW_BYTES + 1),
        min_single_copy_bytes,
        shares_memory: true,
        ..Capabilities::new(Route::Shm, eager_limit, MAX_BLOCK_BYTES)
    }
}

impl Shm {
    /// Attaches to the `rank_count` processes that share `file`.
    ///
    /// # Safety
    /// `file` was initially empty. Only transports with this `rank_count` and distinct ranks access
    /// it, apart from the ranges that [`Self::reserve_range`] returns.
    pub unsafe fn open(
        file: OwnedFd,
        rank: Peer,
        rank_count: usize,
        eager_limit: usize,
        min_single_copy_bytes: usize,
    ) -> io::Result<Self> {
        let arena = Arena::open(file, rank, rank_count)?;
        let mailbox = arena.mailbox(rank);
        single_copy::publish_identity(mailbox);
        Ok(Self {
            arena,
            pool: Pool::default(),
            rank,
            page_size: (PAGE_BUDGET_BYTES / rank_count.next_power_of_two())
                .clamp(PAGE_BYTES, MAX_PAGE_BYTES),
            packing_threshold: (UNPACKED_BACKLOG_BYTES / rank_count)
                .clamp(MIN_PACKING_THRESHOLD_BYTES, SEND_WINDOW_BYTES),
            mailbox,
            peer_states: vec![PeerState::default(); rank_count],
            readers: Vec::new(),
            writers: Vec::new(),
            poll_state: PollState::default(),
            next_reclaim_index: 0,
            capabilities: declare_capabilities(eager_limit, min_single_copy_bytes),
        })
    }

    /// Rung when a packet arrives or the send window opens.
    #[inline(always)]
    pub fn doorbell(&self) -> &'static Doorbell {
        &self.mailbox.doorbell
    }

    /// Rung by a peer that is blocked on this rank, to wake the progress thread.
    pub fn progress_doorbell(&self) -> &'static Doorbell {
        &self.mailbox.progress_doorbell.0
    }

    pub fn peer_doorbell(&self, peer: Peer) -> &'static Doorbell {
        &self.arena.mailbox(peer).doorbell
    }

    pub fn wake_remote_progress_thread(&self, peer: Peer) {
        self.arena.mailbox(peer).progress_doorbell.0.ring();
    }

    pub fn resize_peer_table(&mut self, peer_count: usize) {
        self.peer_states.resize(peer_count, PeerState::default());
    }

    /// The offset of `len` bytes of the node's file that nothing else will use.
    pub fn reserve_range(&self, len: u64) -> u64 {
        self.arena.reserve_range(len)
    }

    /// Where the file has the directory of the collectives' segments, or zero.
    pub fn get_directory_offset(&self) -> &'static ferry_sys::primitives::AtomicU64 {
        self.arena.get_directory_offset()
    }

    /// Releases the memory allocated during a burst. Called when the rank has been idle.
    pub fn shrink_pool(&mut self) {
        self.reclaim_blocks();
        self.pool.shrink(&self.arena);
    }

    fn reclaim_blocks(&mut self) {
        self.writers.iter_mut().for_each(|writer| writer.reclaim_blocks(&mut self.pool));
    }

    #[inline]
    fn allocate_block(&mut self, size: usize) -> Result<Block, TransportError> {
        self.pool.try_allocate(size).map_or_else(|| self.refill_and_allocate(size), Ok)
    }

    #[cold]
    fn refill_and_allocate(&mut self, size: usize) -> Result<Block, TransportError> {
        self.reclaim_blocks();
        self.pool.refill(&mut self.arena, size)?;
        Ok(self.pool.try_allocate(size).expect("the pool was just refilled"))
    }

    #[cold]
    fn open_writer(&mut self, to: Peer) -> Result<usize, TransportError> {
        let channel_block = self.allocate_block(size_of::<Channel>())?;
        let page = self.allocate_block(self.page_size)?;
        self.pool.exclude_from_backlog(channel_block.size + page.size);
        self.peer_states[to as usize].writer = self.writers.len() as u32;
        // SAFETY: both blocks were just allocated.
        self.writers.push(unsafe { Writer::open(&self.arena, channel_block, page, self.rank, to) });
        Ok(self.writers.len() - 1)
    }

    /// Takes the lines for another payload of `len` bytes from their last reader's cache.
    #[inline(always)]
    fn prefetch_next_block(&self, size: usize, len: usize) {
        let Some(offset) = self.pool.peek_free_block(size) else { return };
        let address = self.arena.get_block_address(offset);
        for line in (0..len).step_by(CACHE_LINE_BYTES) {
            copy::prefetch_to_write(address.wrapping_add(line));
        }
    }

    /// The fragment size to use if this rank's backlog to all peers exceeds its budget.
    #[inline]
    pub fn check_congestion(&mut self) -> Option<usize> {
        if self.pool.get_backlog_bytes() < BACKLOG_BUDGET_BYTES {
            return None;
        }
        // One writer for each call, so that the cost does not grow with their number.
        self.next_reclaim_index = (self.next_reclaim_index + 1) % self.writers.len();
        self.writers[self.next_reclaim_index].reclaim_blocks(&mut self.pool);
        let share = CONGESTED_FRAGMENTS_BYTES / self.writers.len().next_power_of_two();
        (self.pool.get_backlog_bytes() >= BACKLOG_BUDGET_BYTES)
            .then(|| share.clamp(2 * PAGE_BYTES, MAX_BLOCK_BYTES))
    }

    /// Releases the packet from `sender`, unless that came by another transport.
    ///
    /// # Safety
    /// As for [`Transport::release`].
    #[inline(always)]
    pub unsafe fn release_from(&mut self, sender: Peer) -> bool {
        let index = self.peer_states[sender as usize].reader;
        let Some(reader) = self.readers.get_mut(index as usize) else { return false };
        // SAFETY: the caller holds this reader's packet.
        unsafe { reader.release(&mut self.arena, &mut self.pool) };
        true
    }
}

impl Transport for Shm {
    fn capabilities(&self, _peer: Peer) -> &Capabilities {
        &self.capabilities
    }

    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError> {
        let index = match self.peer_states[to as usize].writer {
            NO_INDEX => self.open_writer(to)?,
            index => index as usize,
        };
        let len = prefix.len() + data.len();
        let size = if len <= MAX_SHORT_PACKET_BYTES { record_size(len) } else { CACHE_LINE_BYTES };
        let mut next_page = None;
        if self.writers[index].fills_page(size) {
            let offset = self.allocate_block(self.page_size)?.offset;
            next_page = Some(NextPage { offset, address: self.arena.get_block_address(offset) });
        }
        if len <= MAX_SHORT_PACKET_BYTES {
            // SAFETY: `next_page` was allocated above if the record needs it.
            unsafe { self.writers[index].write_inline(header, prefix, data, next_page) };
            return Ok(());
        }
        assert!(prefix.is_empty());
        let size = block_size(len);
        if len < size
            && size < MAX_BLOCK_BYTES
            && self.writers[index].has_backlog(&mut self.pool, self.packing_threshold)
        {
            let packed = match self.writers[index].take_packed_block(len) {
                Some(packed) => packed,
                None => (self.allocate_block(MAX_BLOCK_BYTES)?, 0),
            };
            // SAFETY: the block is from the pool, and `next_page` was allocated if needed.
            unsafe {
                self.writers[index].write_packed(&self.arena, header, packed, data, next_page)
            };
        } else {
            let (block, ownership) = match self.pool.take_adopted_block(size) {
                Some(block) => (block, Ownership::Adopted),
                None => (self.allocate_block(size)?, self.pool.select_ownership(size)),
            };
            // SAFETY: the block is from the pool, and `next_page` was allocated if needed.
            unsafe {
                self.writers[index].write_block(
                    &self.arena,
                    header,
                    (block, 0, ownership),
                    data,
                    next_page,
                )
            };
            if ownership == Ownership::Retained && len < MIN_STREAMING_BYTES {
                self.prefetch_next_block(size, len);
            }
        }
        Ok(())
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        let window_bytes = if self.check_congestion().is_some() { 1 } else { SEND_WINDOW_BYTES };
        let Some(writer) = self.writers.get_mut(self.peer_states[to as usize].writer as usize)
        else {
            return true;
        };
        !writer.has_backlog(&mut self.pool, window_bytes)
    }

    #[inline(always)]
    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        let Some(packet) = self.poll_channels()? else { return Ok(None) };
        let writer = self.peer_states[packet.sender as usize].writer;
        self.writers.get(writer as usize).inspect(|writer| writer.prefetch_for_reply(&packet));
        Ok(Some(packet))
    }

    unsafe fn release(&mut self, packet: Packet) {
        // SAFETY: the contract is the same.
        unsafe { self.release_from(packet.sender) };
    }

    #[inline(always)]
    fn remote_access(&mut self, _peer: Peer) -> Option<&mut dyn RemoteAccess> {
        Some(self)
    }
}

impl FastPath for Shm {
    const ROUTE: Route = Route::Shm;

    fn fast_path_eager_limit(&self) -> usize {
        self.capabilities.eager_limit
    }

    fn has_fast_path(&self, peer: Peer) -> bool {
        peer != self.rank
    }

    #[inline(always)]
    fn send_short(&mut self, to: Peer, header: Header, data: SendSpan<'_>) -> bool {
        let index = self.peer_states[to as usize].writer;
        let Some(writer) = self.writers.get_mut(index as usize) else { return false };
        writer.write_short(header, data)
    }

    #[inline(always)]
    unsafe fn peek(&mut self, from: Peer) -> Option<Packet> {
        let index = self.peer_states[from as usize].reader;
        self.readers.get(index as usize)?.peek(&mut self.arena)
    }

    #[inline(always)]
    fn consume_if<R>(
        &mut self,
        from: Peer,
        consume: impl FnOnce(&Packet) -> Option<R>,
    ) -> Option<Option<R>> {
        let peer_state = self.peer_states[from as usize];
        let reader = self.readers.get_mut(peer_state.reader as usize)?;
        let packet = reader.peek(&mut self.arena)?;
        if let Some(writer) = self.writers.get(peer_state.writer as usize) {
            writer.prefetch_for_reply(&packet);
        }
        let result = consume(&packet);
        if result.is_some() {
            // SAFETY: the reader has just returned `packet`, which is not used again.
            unsafe { reader.release(&mut self.arena, &mut self.pool) };
        }
        Some(result)
    }
}

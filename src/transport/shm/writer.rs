//! The sending end of a channel.

use super::arena::{Arena, Mailbox, Offset};
use super::pool::{Block, Ownership, Pool};
use super::record::{
    Channel, MAX_RECORD_BYTES, OWNERSHIP_TRANSFER, Record, RecordHeader, record_size,
};
use super::store_selector::StoreSelector;
use crate::{Header, MAX_SHORT_PACKET_BYTES, Packet, Peer};
use ferry_memory::copy;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_memory::{SendBuffer, SendSpan};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

/// The header words of the next record's line and of this many bytes after it are already zero.
/// Zeroing one acquires its line from the reader's cache, which a short message should not wait
/// for.
const ZERO_AHEAD_BYTES: usize = 2 * CACHE_LINE_BYTES;

/// The write-prefetch distance, chosen so that a burst never waits for a cache line.
const PREFETCH_DISTANCE_BYTES: usize = 18 * CACHE_LINE_BYTES;
/// The reader's hardware prefetcher takes lines back, so each is prefetched again at this distance.
const NEAR_PREFETCH_DISTANCE_BYTES: usize = 4 * CACHE_LINE_BYTES;
const _: () = assert!(MAX_RECORD_BYTES <= PREFETCH_DISTANCE_BYTES);

pub struct Writer {
    /// Where the next record goes.
    next_record: *mut u8,
    page_end: *mut u8,
    page_size: usize,
    /// The value of `next_record` when the last short packet came from the reader.
    record_at_last_reply: Cell<*mut u8>,
    reader_mailbox: &'static Mailbox,
    page_offset: Offset,
    channel: &'static Channel,
    channel_offset: Offset,
    /// The pages and blocks that the reader has not released, in release order.
    in_flight: VecDeque<Block>,
    in_flight_bytes: usize,
    reclaimed_count: u64,
    /// The newest block with several payloads: its in-flight sequence number, and its used bytes.
    packed_block: Option<(u64, usize)>,
    /// For blocks that a reader has returned, and for those that this rank has adopted.
    store_selectors: [StoreSelector; 2],
}

impl Writer {
    /// Creates a channel in `channel_block` and `page`, and publishes it to its reader.
    ///
    /// # Safety
    /// Both blocks are newly allocated, and `channel_block` holds a [`Channel`].
    pub unsafe fn open(
        arena: &Arena,
        channel_block: Block,
        page: Block,
        from: Peer,
        to: Peer,
    ) -> Self {
        // SAFETY: the block belongs to this channel permanently, and any bits are valid atomics.
        let channel = unsafe { &*arena.get_block_address(channel_block.offset).cast::<Channel>() };
        channel.first_page.store(page.offset, Relaxed);
        channel.writer.store(from, Relaxed);
        let next = arena.get_block_address(page.offset);
        let writer = Self {
            next_record: next,
            page_end: next.wrapping_add(page.size),
            page_size: page.size,
            record_at_last_reply: Cell::new(next),
            reader_mailbox: arena.mailbox(to),
            page_offset: page.offset,
            channel,
            channel_offset: channel_block.offset,
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            reclaimed_count: 0,
            packed_block: None,
            store_selectors: Default::default(),
        };
        writer.zero_lines(0);
        writer.notify_reader();
        writer
    }

    /// Makes the reader poll this channel.
    #[cold]
    fn notify_reader(&self) {
        // Acquire: the reader has read `next_ready_channel` before it repeats a request.
        self.channel.notification_request.0.swap(0, Acquire);
        let push = |top| {
            self.channel.next_ready_channel.store(top, Relaxed);
            Some(self.channel_offset)
        };
        let _ = self.reader_mailbox.ready_channels.try_update(Release, Relaxed, push);
    }

    /// Prefetches as many lines as the last reply took, while the application computes the next one.
    /// After a longer packet, that would only stall a peer that is still sending.
    #[inline(always)]
    pub fn prefetch_for_reply(&self, to: &Packet) {
        if to.payload().len() <= MAX_SHORT_PACKET_BYTES {
            copy::prefetch_to_write(self.next_record);
            let previous_record = self.record_at_last_reply.replace(self.next_record);
            let reply_bytes = self.next_record.addr().wrapping_sub(previous_record.addr());
            if reply_bytes > CACHE_LINE_BYTES {
                let end = reply_bytes.min(PREFETCH_DISTANCE_BYTES) + ZERO_AHEAD_BYTES;
                self.prefetch_lines(CACHE_LINE_BYTES..end);
            }
        }
    }

    /// Prefetches the lines at `offsets` from the next record for writing, up to the page's end.
    #[inline(always)]
    fn prefetch_lines(&self, offsets: Range<usize>) {
        let end = self.page_end.min(self.next_record.wrapping_add(offsets.end));
        let mut line = self.next_record.wrapping_add(offsets.start);
        while line < end {
            copy::prefetch_to_write(line);
            line = line.wrapping_add(CACHE_LINE_BYTES);
        }
    }

    /// Whether a record of `size` bytes must be its page's last, and so name the next page.
    #[inline(always)]
    pub fn fills_page(&self, size: usize) -> bool {
        self.next_record.addr() + size + MAX_RECORD_BYTES + ZERO_AHEAD_BYTES > self.page_end.addr()
    }

    /// [`Self::write_inline`] for the common case. Returns false if the page is too full.
    #[inline(always)]
    pub fn write_short(&mut self, header: Header, data: SendSpan<'_>) -> bool {
        if data.len() > MAX_SHORT_PACKET_BYTES || self.fills_page(record_size(data.len())) {
            return false;
        }
        // SAFETY: the page always has capacity for the largest record.
        self.write_record(
            RecordHeader::new(header.kind, data.len()),
            record_size(data.len()),
            header,
            None,
            #[inline(always)]
            |payload| unsafe { data.copy_to(payload) },
        );
        true
    }

    /// Sends a record whose payload is `prefix` and `data`, in the record itself.
    ///
    /// # Safety
    /// `next_page` is a newly allocated page if the record [`Self::fills_page`].
    pub unsafe fn write_inline(
        &mut self,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
        next_page: Option<NextPage>,
    ) {
        let record_header = RecordHeader::new(header.kind, prefix.len() + data.len());
        assert!(record_header.is_inline());
        // SAFETY: the page always has capacity for the largest record.
        self.write_record(
            record_header,
            record_header.record_size(),
            header,
            next_page,
            |payload| unsafe {
                copy::copy_bytes(prefix.as_ptr(), payload, prefix.len());
                data.read(
                    0,
                    slice::from_raw_parts_mut(payload.add(prefix.len()).cast(), data.len()),
                );
            },
        );
    }

    /// Sends a record whose payload is `data`, at offset `start` of `block`.
    ///
    /// # Safety
    /// As for [`Self::write_inline`]. This rank owns `block`, which is unused from `start` on.
    pub unsafe fn write_block(
        &mut self,
        arena: &Arena,
        header: Header,
        (block, start, ownership): (Block, usize, Ownership),
        data: &SendBuffer,
        next_page: Option<NextPage>,
    ) {
        assert!(start + data.len() <= block.size && start.is_multiple_of(CACHE_LINE_BYTES));
        let offset = block.offset + start as Offset;
        let store_selector =
            &mut self.store_selectors[usize::from(ownership == Ownership::Adopted)];
        let transfers_ownership = ownership != Ownership::Retained;
        // SAFETY: these bytes are this rank's until the record is published, and start a line.
        unsafe { store_selector.copy(data, arena.get_block_address(offset)) };
        if !transfers_ownership {
            self.track_in_flight(block);
        }
        let record_header = RecordHeader::new(header.kind, data.len());
        // SAFETY: the offset fits in the record's first line.
        self.write_record(
            record_header,
            record_header.record_size(),
            header,
            next_page,
            |payload| unsafe {
                payload
                    .cast::<Offset>()
                    .write(offset | if transfers_ownership { OWNERSHIP_TRANSFER } else { 0 })
            },
        );
    }

    /// The packed block and its used bytes, if it has capacity for `len` more. The caller must
    /// queue it again with [`Self::write_packed`], so that it is freed after its last payload.
    pub fn take_packed_block(&mut self, len: usize) -> Option<(Block, usize)> {
        let (sequence_number, used_bytes) = self.packed_block?;
        let entry =
            &mut self.in_flight[sequence_number.checked_sub(self.reclaimed_count)? as usize];
        let block = Some(*entry).filter(|block| used_bytes + len <= block.size)?;
        entry.size = 0;
        self.in_flight_bytes -= block.size;
        Some((block, used_bytes))
    }

    /// [`Self::write_block`], leaving the rest of `block` for later payloads.
    ///
    /// # Safety
    /// As for [`Self::write_block`].
    pub unsafe fn write_packed(
        &mut self,
        arena: &Arena,
        header: Header,
        (block, start): (Block, usize),
        data: &SendBuffer,
        next_page: Option<NextPage>,
    ) {
        let sequence_number = self.reclaimed_count + self.in_flight.len() as u64;
        self.packed_block =
            Some((sequence_number, (start + data.len()).next_multiple_of(CACHE_LINE_BYTES)));
        // SAFETY: the contract is the same.
        unsafe {
            self.write_block(arena, header, (block, start, Ownership::Retained), data, next_page)
        };
    }

    #[inline(always)]
    fn write_record(
        &mut self,
        mut record_header: RecordHeader,
        size: usize,
        header: Header,
        next_page: Option<NextPage>,
        fill: impl FnOnce(*mut u8),
    ) {
        let record = self.next_record.cast::<Record>();
        self.next_record = self.next_record.wrapping_add(size);
        if let Some(next_page) = next_page {
            record_header = record_header.with_next_page(self.switch_page(next_page));
        } else if size > ZERO_AHEAD_BYTES {
            self.zero_lines(0);
        }
        // SAFETY: the reader reads only the header word until that is set.
        unsafe { (&raw mut (*record).words).write(header.words) };
        fill(record.wrapping_add(1).cast());
        // SAFETY: the record is in the page.
        unsafe { (*record).header.store(record_header.0, Release) };
        // The reader may be polling the next line by now, so that one is not written.
        self.zero_lines(if size == CACHE_LINE_BYTES { ZERO_AHEAD_BYTES } else { CACHE_LINE_BYTES });
        self.prefetch_lines(NEAR_PREFETCH_DISTANCE_BYTES..NEAR_PREFETCH_DISTANCE_BYTES + size);
        self.prefetch_lines(PREFETCH_DISTANCE_BYTES - size..PREFETCH_DISTANCE_BYTES);
        compiler_fence(SeqCst);
        if self.channel.notification_request.0.load(Relaxed) != 0 {
            self.notify_reader();
        }
        self.reader_mailbox.doorbell.ring();
    }

    /// Zeroes the header words from `start` bytes past the next record to [`ZERO_AHEAD_BYTES`].
    #[inline(always)]
    fn zero_lines(&self, start: usize) {
        for line in start / CACHE_LINE_BYTES..ZERO_AHEAD_BYTES / CACHE_LINE_BYTES + 1 {
            // SAFETY: `fills_page` keeps these lines inside the page.
            unsafe {
                (*self.next_record.add(line * CACHE_LINE_BYTES).cast::<Record>())
                    .header
                    .store(0, Relaxed)
            };
        }
    }

    fn switch_page(&mut self, next_page: NextPage) -> Offset {
        self.track_in_flight(Block { offset: self.page_offset, size: self.page_size });
        (self.next_record, self.page_offset) = (next_page.address, next_page.offset);
        self.page_end = next_page.address.wrapping_add(self.page_size);
        self.prefetch_lines(0..PREFETCH_DISTANCE_BYTES);
        self.zero_lines(0);
        next_page.offset
    }

    fn track_in_flight(&mut self, block: Block) {
        self.in_flight.push_back(block);
        self.in_flight_bytes += block.size;
    }

    /// Whether at least `bytes` are in flight.
    #[inline(always)]
    pub fn has_backlog(&mut self, pool: &mut Pool, bytes: usize) -> bool {
        if self.in_flight_bytes >= bytes {
            self.reclaim_blocks(pool);
        }
        self.in_flight_bytes >= bytes
    }

    /// Returns the blocks that the reader has released to `pool`.
    pub fn reclaim_blocks(&mut self, pool: &mut Pool) {
        if self.in_flight.is_empty() {
            return;
        }
        let released_count = self.channel.released_count.load(Acquire);
        for block in self.in_flight.drain(..(released_count - self.reclaimed_count) as usize) {
            self.in_flight_bytes -= block.size;
            if block.size > 0 {
                pool.free_block(block);
            }
        }
        self.reclaimed_count = released_count;
    }
}

/// The page that a channel moves on to.
#[derive(Clone, Copy)]
pub struct NextPage {
    pub offset: Offset,
    pub address: *mut u8,
}

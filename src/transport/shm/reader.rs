//! The receiving end of a channel.

use super::arena::{Arena, Mailbox, Offset};
use super::pool::{Block, Pool, block_size};
use super::record::{Channel, OWNERSHIP_TRANSFER, Record, RecordHeader};
use crate::{Header, Packet, Peer};
use ferry_memory::copy;
use ferry_memory::copy::CACHE_LINE_BYTES;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Reader {
    next_record: *const Record,
    channel: &'static Channel,
    released_count: u64,
    pub writer: Peer,
    writer_mailbox: &'static Mailbox,
    record_at_last_sweep: *const Record,
    awaits_notification: bool,
}

impl Reader {
    /// # Safety
    /// `channel` is to this rank, and has no other reader.
    pub unsafe fn open(arena: &mut Arena, channel: &'static Channel) -> Option<Self> {
        let writer = channel.writer.load(Relaxed);
        Some(Self {
            next_record: arena.resolve_offset(channel.first_page.load(Relaxed))?.cast(),
            channel,
            released_count: 0,
            writer,
            writer_mailbox: arena.mailbox(writer),
            record_at_last_sweep: ptr::null(),
            awaits_notification: false,
        })
    }

    /// Whether polling can stop: the channel has been idle since the previous call, and an earlier
    /// call has requested a notification.
    pub fn try_suspend(&mut self) -> bool {
        let previous_record = std::mem::replace(&mut self.record_at_last_sweep, self.next_record);
        if previous_record != self.next_record || self.has_record() {
            return false;
        }
        // At most one request is outstanding, so the channel is never on the stack twice.
        let was_requested = std::mem::replace(&mut self.awaits_notification, true);
        if !was_requested {
            self.channel.notification_request.0.store(1, Release);
        }
        was_requested
    }

    /// The channel has been popped from the stack of ready channels.
    pub fn record_notification(&mut self) {
        self.awaits_notification = false;
    }

    pub fn has_record(&self) -> bool {
        self.load_header().0 != 0
    }

    #[inline(always)]
    fn load_header(&self) -> RecordHeader {
        // SAFETY: the pointer is to a record slot in one of this channel's pages.
        RecordHeader(unsafe { (*self.next_record).header.load(Acquire) })
    }

    /// The next record, if it is there.
    #[inline(always)]
    pub fn peek(&self, arena: &mut Arena) -> Option<Packet> {
        let record_header = self.load_header();
        if record_header.0 == 0 {
            return None;
        }
        let mut payload = self.next_record.wrapping_add(1).cast::<u8>();
        // SAFETY: the writer does not modify a published record or its block before the release.
        unsafe {
            if !record_header.is_inline() {
                payload =
                    arena.resolve_offset(payload.cast::<Offset>().read() & !OWNERSHIP_TRANSFER)?;
                // A long message's next record will be there by the time that this one is copied.
                copy::prefetch(self.next_record.wrapping_byte_add(CACHE_LINE_BYTES).cast());
            }
            let header = Header { kind: record_header.kind(), words: (*self.next_record).words };
            Some(Packet::new(
                self.writer,
                header,
                ptr::slice_from_raw_parts(payload, record_header.payload_len()),
            ))
        }
    }

    /// Advances past the record that [`Self::peek`] returned.
    ///
    /// # Safety
    /// There is such a record, and its packet is not used afterwards.
    #[inline(always)]
    pub unsafe fn release(&mut self, arena: &mut Arena, pool: &mut Pool) {
        let record_header = self.load_header();
        if record_header.is_inline_in_same_page() {
            self.next_record = self.next_record.wrapping_byte_add(record_header.record_size());
        } else {
            self.release_memory(arena, pool, record_header);
        }
    }

    #[inline(never)]
    fn release_memory(&mut self, arena: &mut Arena, pool: &mut Pool, record_header: RecordHeader) {
        // SAFETY: a record that is not inline holds an offset, and is not yet released.
        let block = (!record_header.is_inline())
            .then(|| unsafe { self.next_record.add(1).cast::<Offset>().read() });
        let adopted = block.filter(|offset| offset & OWNERSHIP_TRANSFER != 0);
        if let Some(offset) = block {
            let size = block_size(record_header.payload_len());
            pool.record_read(
                Block { offset: offset & !OWNERSHIP_TRANSFER, size },
                adopted.is_some(),
            );
        }
        self.next_record = match record_header.next_page() {
            Some(page) => {
                arena.resolve_offset(page).map_or_else(allocate_empty_record, |page| page.cast())
            }
            None => self.next_record.wrapping_byte_add(record_header.record_size()),
        };
        let released_count =
            u64::from(block != adopted) + u64::from(record_header.next_page().is_some());
        if released_count > 0 {
            self.released_count += released_count;
            self.channel.released_count.store(self.released_count, Release);
            // The writer may be asleep, waiting for its send window.
            self.writer_mailbox.doorbell.ring();
        }
    }
}

/// A record that is never published, at which a reader stops if its next page cannot be mapped.
#[cold]
fn allocate_empty_record() -> *const Record {
    Box::leak(Box::<Record>::new_zeroed()).as_ptr()
}

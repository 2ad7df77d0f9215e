//! Sending the data of rendezvous messages, a fragment at a time, as each receiver's send window
//! opens.

use super::Engine;
use super::transfer::State;
use super::wire::{Cts, Kind};
use ferry_transport::{BulkTokens, Peer, Router};
use std::collections::VecDeque;
use std::ops::Range;

/// The pending CTS packets of each peer, in arrival order. The first peer is the next to be served.
pub type Streams = VecDeque<(Peer, VecDeque<Cts>)>;

/// Closed send windows that are checked in a progress step that has received a packet.
const MAX_BUSY_CHECK_COUNT: usize = 8;

/// Approximately the bytes of a message that stay in a core's private cache. Exceeds any fragment
/// size.
const CACHED_BYTES: usize = 512 * 1024;

/// The bytes of a message of `len` bytes to send after `sent_bytes`, up to a multiple of
/// `fragment_size`. Applications access data in ascending order, so sending runs of fragments from
/// the end starts with data that is still in the sender's caches, and ends with the data that the
/// receiver needs first. Each run ascends, which suits prefetching.
fn get_next_fragment(sent_bytes: usize, len: usize, fragment_size: usize) -> Range<usize> {
    let run_bytes = CACHED_BYTES / fragment_size * fragment_size;
    let padded_len = len.next_multiple_of(fragment_size);
    let padding = padded_len - len;
    let is_first_run = sent_bytes + padding < run_bytes;
    let position = if is_first_run { sent_bytes } else { sent_bytes + padding };
    let start =
        padded_len.saturating_sub((position / run_bytes + 1) * run_bytes) + position % run_bytes;
    start..len.min((start + 1).next_multiple_of(fragment_size))
}

impl<T: Router> Engine<T> {
    pub(super) fn on_cts(&mut self, from: Peer, cts: Cts) {
        let send = &mut self.transfers[cts.send];
        send.state = State::Transferring;
        if cts.is_bulk {
            let data = self.transfers[cts.send].source().slice(0..cts.len);
            let bulk_transfer = self.transport.bulk_transfer(from);
            return bulk_transfer.expect("both ends use the same transport").send_bulk(
                from,
                BulkTokens { send: cts.send.0, receive: cts.receive.0 },
                data,
            );
        }
        match cts.was_posted {
            true => self.late_receivers.remove(&from),
            false => self.late_receivers.insert(from),
        };
        match self.streams.iter_mut().find(|(peer, _)| *peer == from) {
            Some((_, cts_queue)) => cts_queue.push_back(cts),
            None => self.streams.push_back((from, VecDeque::from([cts]))),
        }
    }

    /// Sends one fragment, to the next peer whose window is open. Alternating with single receives
    /// keeps few fragments in flight, and those in the cache. Returns whether it sent one.
    #[inline(never)]
    pub(super) fn send_next_fragment(&mut self, has_received: bool) -> bool {
        // After a step that makes no progress the caller may sleep, so that step checks all peers.
        let max_check_count = if has_received { MAX_BUSY_CHECK_COUNT } else { usize::MAX };
        for _ in 0..self.streams.len().min(max_check_count) {
            let (peer, mut cts_queue) = self.streams.pop_front().expect("each pass requeues it");
            let is_open = self.transport.has_send_window(peer);
            if is_open && self.send_fragment(peer, cts_queue[0]) {
                cts_queue.pop_front();
            }
            if !cts_queue.is_empty() {
                self.streams.push_back((peer, cts_queue));
            }
            if is_open {
                return true;
            }
        }
        false
    }

    /// Returns whether that completed the send.
    fn send_fragment(&mut self, to: Peer, cts: Cts) -> bool {
        let capabilities = self.transport.capabilities(to);
        let send = &mut self.transfers[cts.send];
        let Range { start, end } =
            get_next_fragment(send.transferred_bytes, cts.len, capabilities.max_fragment_bytes);
        // With other streams, the copies overlap even if the fragments are large.
        let pipelined_bytes = match self.streams.is_empty() && !send.source().is_on_device() {
            true => capabilities.get_fragment_size(cts.len, false),
            false => capabilities.max_fragment_bytes,
        };
        let max_bytes = self.transport.check_congestion(to).unwrap_or(pipelined_bytes);
        let fragment = send.source().slice(start..end.min(start + max_bytes));
        send.transferred_bytes += fragment.len();
        let is_complete = send.transferred_bytes == cts.len;
        let header = Kind::Fragment.header([cts.receive.0.into(), start as u64]);
        self.send_packet(to, header, &[], &fragment);
        if is_complete {
            self.transfers.complete(cts.send);
        }
        is_complete
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranges in which a message is sent, if `get_limit` bounds the length of each.
    fn list_fragments(
        len: usize,
        fragment_size: usize,
        mut get_limit: impl FnMut() -> usize,
    ) -> Vec<Range<usize>> {
        let (mut ranges, mut sent_bytes) = (Vec::new(), 0);
        while sent_bytes < len {
            let Range { start, end } = get_next_fragment(sent_bytes, len, fragment_size);
            let end = end.min(start + get_limit());
            assert!(start < end);
            sent_bytes += end - start;
            ranges.push(start..end);
        }
        ranges
    }

    #[test]
    fn runs_are_sent_from_the_end() {
        let size = CACHED_BYTES / 3;
        let ranges = list_fragments(7 * size - 1, size, || size);
        assert!(ranges.iter().map(|range| range.start / size).eq([4, 5, 6, 1, 2, 3, 0]));
    }

    #[test]
    fn every_byte_is_sent_exactly_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (len, fragment_size) = (random.usize(1..3 << 20), random.usize(1..32) << 12);
            let mut ranges = list_fragments(len, fragment_size, || random.usize(1..64) << 12);
            ranges.sort_by_key(|range| range.start);
            let end = ranges.iter().fold(0, |end, range| {
                assert!(range.start == end && end % 4096 == 0 && range.len() <= fragment_size);
                range.end
            });
            assert_eq!(end, len);
        }
    }
}

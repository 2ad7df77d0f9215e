//! Shared memory: packets arrive whole and in order, and no memory is reused while it is read.

use crate::primitives::yield_now;
use crate::shadow::{self, check_model};
use crate::shm::Shm;
use crate::{FastPath, Header, MAX_SHORT_PACKET_BYTES, Peer, Transport};
use ferry_memory::Span;
use loom::thread::spawn;

/// Enough for a channel to have the smallest pages, which three of the longest records fill.
const RANK_COUNT: usize = 16;
const MIN_BLOCK_PAYLOAD_BYTES: usize = MAX_SHORT_PACKET_BYTES + 1;

fn open_transport(rank: Peer) -> Shm {
    let unused = std::fs::File::open("/dev/null").unwrap();
    // SAFETY: the model replaces the file with zeroed memory, and opens each rank once.
    unsafe { Shm::open(unused.into(), rank, RANK_COUNT, 0, usize::MAX) }.unwrap()
}

fn make_payload(sender: Peer, index: usize, len: usize) -> Vec<u8> {
    vec![1 + 16 * sender as u8 + index as u8; len]
}

fn send_all(mut shm: Shm, rank: Peer, lengths: &[usize]) {
    for (index, &len) in lengths.iter().enumerate() {
        let header = Header { kind: 1, words: [rank.into(), index as u64] };
        let mut bytes = make_payload(rank, index, len);
        // SAFETY: the bytes outlive the send.
        let data = unsafe { Span::new(bytes.as_mut_ptr(), len) };
        // The blocks that this reclaims are the next to be allocated.
        shm.shrink_pool();
        if !shm.send_short(0, header, data.into()) {
            shm.send(0, header, &[], &data.into()).unwrap();
        }
    }
}

/// Ranks from 1 on each send packets of their lengths to rank 0.
fn run_senders(senders: &'static [&'static [usize]]) {
    let mut shm = open_transport(0);
    let start = |(rank, lengths): (Peer, &'static &[usize])| {
        let shm = open_transport(rank);
        spawn(move || send_all(shm, rank, lengths))
    };
    let threads: Vec<_> = (1..).zip(senders).map(start).collect();
    let mut counts = vec![0; senders.len()];
    let mut drain_packets = |is_last: bool| {
        if is_last {
            shm.check_unpolled_channels();
        }
        // SAFETY: each packet is released before the next is received.
        while let Some(packet) = unsafe { shm.receive() }.unwrap() {
            let (sender, index) = (packet.sender, packet.sender as usize - 1);
            assert_eq!(packet.header.words, [sender.into(), counts[index] as u64]);
            shadow::record_read(packet.payload());
            assert_eq!(
                packet.payload(),
                make_payload(sender, counts[index], senders[index][counts[index]])
            );
            counts[index] += 1;
            // SAFETY: it is the last packet received.
            unsafe { shm.release(packet) };
        }
    };
    // More polls would add interleavings, but no new kind of race.
    drain_packets(false);
    yield_now();
    drain_packets(false);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    drain_packets(true);
    assert!(counts.into_iter().eq(senders.iter().map(|lengths| lengths.len())));
}

#[test]
fn two_senders_open_channels_concurrently() {
    check_model(2, || run_senders(&[&[8], &[8]]));
}

#[test]
fn single_line_and_multi_line_records_arrive_in_order() {
    check_model(3, || run_senders(&[&[8, 100, 200, 8]]));
}

#[test]
fn a_block_is_reused_only_after_it_has_been_read() {
    check_model(3, || run_senders(&[&[MIN_BLOCK_PAYLOAD_BYTES; 3]]));
}

/// The last records' header words overlap the first record's old payload.
#[test]
fn stale_payloads_in_reused_page_are_not_parsed_as_records() {
    const MAX_INLINE_BYTES: usize = MAX_SHORT_PACKET_BYTES;
    check_model(2, || {
        run_senders(&[&[
            MAX_INLINE_BYTES,
            MAX_INLINE_BYTES,
            MAX_INLINE_BYTES,
            MAX_INLINE_BYTES,
            MAX_INLINE_BYTES,
            MAX_INLINE_BYTES,
            8,
            100,
        ]])
    });
}

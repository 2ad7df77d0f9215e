//! The ring of a window: each command is executed once and in order, whichever rank executes it,
//! and its entry is not reused before the origin can read the reply.

use crate::primitives::yield_now;
use crate::shadow::{self, check_model};
use loom::thread::spawn;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[allow(dead_code)]
#[path = "../../src/mpi/window/queue/ring.rs"]
mod ring;
#[allow(dead_code)]
#[path = "../../src/mpi/window/spinlock.rs"]
pub mod spinlock;

/// The smallest ring, so that a few commands wrap around.
const ENTRY_COUNT: u32 = 2;
const COMMAND_COUNT: u32 = 3;
/// Where the target's memory is, which has a counter of executed commands.
const COUNTER_OFFSET: usize = 4096;

/// A command is its sequence number plus one.
type Ring = ring::Ring<u8>;

fn get_ring() -> &'static Ring {
    // SAFETY: zeros are a valid ring, and the memory outlives the model's threads.
    unsafe { &*shadow::map_segment(0).cast() }
}

/// # Safety
/// `address` is in the segment, and the model checks that nothing writes it meanwhile.
unsafe fn read_byte(address: *const u8) -> u8 {
    // SAFETY: the caller's contract.
    let byte = unsafe { &*address };
    shadow::record_read(std::slice::from_ref(byte));
    *byte
}

/// A fetch-and-increment, as in `queue/target.rs`. The reply is the new value.
fn try_execute(ring: &Ring) {
    if !ring.is_posted(ring.head.load(Relaxed)) || !ring.lock.try_lock() {
        return;
    }
    ring.execute_and_unlock(|entry, &command| {
        let (reply, counter) = (
            entry.inline_data.get().cast::<u8>(),
            shadow::map_segment(0).wrapping_add(COUNTER_OFFSET),
        );
        // SAFETY: both are in the segment, and the ring's lock is held.
        unsafe {
            assert_eq!((read_byte(reply), read_byte(counter)), (0, command));
            counter.write(command + 1);
            reply.write(command + 1);
        }
        true
    });
}

/// As in `queue/origin.rs`, where `is_executed` takes the end of the commands that are awaited.
fn run_origin(run_target: fn(&Ring), is_executed: fn(&Ring, u32) -> bool) {
    let ring = get_ring();
    // SAFETY: the counter is in the segment, and no other thread has started.
    unsafe { shadow::map_segment(0).add(COUNTER_OFFSET).write(1) };
    // An atomic access attributes that write to this thread.
    ring.head.load(Relaxed);
    let target = spawn(move || run_target(ring));
    for start in (0..COMMAND_COUNT).step_by(ENTRY_COUNT as usize) {
        let batch = start..COMMAND_COUNT.min(start + ENTRY_COUNT);
        let get_reply = |sequence| ring.entry(sequence).inline_data.get().cast::<u8>();
        // SAFETY: the entries' previous commands have been executed, and so are these before the read.
        unsafe {
            for sequence in batch.clone() {
                get_reply(sequence).write(0);
                ring.post(sequence, sequence as u8 + 1);
            }
            while !is_executed(ring, batch.end) {
                yield_now();
            }
            batch.for_each(|it| assert_eq!(read_byte(get_reply(it)), it as u8 + 2));
        }
    }
    target.join().unwrap();
}

#[test]
fn origin_reads_the_replies_of_a_run_that_the_target_has_ended() {
    let poll_until_complete = |ring: &Ring| {
        while ring.head.load(Relaxed) != COMMAND_COUNT {
            try_execute(ring);
            yield_now();
        }
    };
    check_model(2, move || run_origin(poll_until_complete, Ring::has_run_ended));
}

#[test]
fn origin_and_target_execute_each_command_once() {
    let execute_or_poll = |ring: &Ring, end| {
        try_execute(ring);
        ring.head.load(Acquire) == end
    };
    check_model(2, move || run_origin(try_execute, execute_or_poll));
}

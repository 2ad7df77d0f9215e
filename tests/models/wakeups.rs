//! Sleep and wake-up: the interleavings that cannot lose a wake-up, and the one that can.

use crate::doorbell::Doorbell;
use crate::primitives::{AtomicU32, fence, yield_now};
use crate::shadow::check_model;
use loom::thread::spawn;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::Duration;

#[derive(Default)]
struct SharedState {
    doorbell: Doorbell,
    work_count: AtomicU32,
    arm_count: AtomicU32,
}

impl SharedState {
    /// The order of `mpi::progress`: arm, poll once more, sleep.
    fn wait_for_work(&self, expected_count: u32) {
        loop {
            let ticket = self.doorbell.arm();
            self.arm_count.fetch_add(1, Release);
            if self.work_count.load(Acquire) >= expected_count {
                return;
            }
            self.doorbell.sleep(ticket, Duration::ZERO);
        }
    }

    fn publish_work(&self, has_fence: bool) {
        self.work_count.fetch_add(1, Release);
        if has_fence {
            fence(SeqCst);
        }
        self.doorbell.ring();
    }
}

fn run_threads(threads: &[fn(&SharedState)]) {
    let state = Rc::new(SharedState::default());
    let start = |&thread: &fn(&SharedState)| {
        let state = state.clone();
        spawn(move || thread(&state))
    };
    let others: Vec<_> = threads[1..].iter().map(start).collect();
    threads[0](&state);
    others.into_iter().for_each(|other| other.join().unwrap());
}

/// So only the first sleep after arming need be short.
#[test]
fn ring_after_arm_is_visible_wakes_waiter() {
    let notifier = |state: &SharedState| {
        while state.arm_count.load(Acquire) == 0 {
            yield_now();
        }
        state.publish_work(false);
    };
    check_model(4, move || run_threads(&[|state| state.wait_for_work(1), notifier]));
}

#[test]
#[should_panic(expected = "deadlock")]
fn unfenced_ring_concurrent_with_arm_can_be_lost() {
    check_model(3, || {
        run_threads(&[|state| state.wait_for_work(1), |state| state.publish_work(false)])
    });
}

#[test]
fn fenced_rings_from_two_threads_are_not_lost() {
    let notifier = |state: &SharedState| state.publish_work(true);
    check_model(3, move || run_threads(&[|state| state.wait_for_work(2), notifier, notifier]));
}

#[test]
fn fenced_ring_wakes_two_waiters() {
    let waiter = |state: &SharedState| state.wait_for_work(1);
    check_model(3, move || run_threads(&[waiter, waiter, |state| state.publish_work(true)]));
}

//! The progress lock: mutual exclusion, and visibility of the previous holder's writes.

use crate::biased_lock::BiasedLock;
use crate::shadow::check_model;
use loom::cell::Cell;
use loom::thread::spawn;
use std::rc::Rc;

#[derive(Default)]
struct GuardedCounter {
    lock: BiasedLock,
    count: Cell<u32>,
}

impl GuardedCounter {
    fn increment(&self) {
        self.count.set(self.count.get() + 1);
    }

    fn run_critical_section(&self, yields_lock: bool) {
        self.lock.lock();
        self.increment();
        // SAFETY: the lock is held at each call.
        unsafe {
            if yields_lock {
                self.lock.yield_lock();
                self.increment();
            }
            self.lock.unlock();
        }
    }
}

/// Each entry of `threads` lists one thread's critical sections. The first runs on this thread.
fn run_threads(is_owned: bool, threads: &[&'static [bool]]) {
    let guarded = Rc::new(GuardedCounter::default());
    if is_owned {
        guarded.run_critical_section(false);
    }
    let sections = |sections: &'static [bool]| {
        let guarded = guarded.clone();
        move || sections.iter().for_each(|&yields_lock| guarded.run_critical_section(yields_lock))
    };
    let others: Vec<_> = threads[1..].iter().map(|thread| spawn(sections(thread))).collect();
    sections(threads[0])();
    others.into_iter().for_each(|other| other.join().unwrap());
    let increment_count: u32 =
        threads.concat().iter().map(|&yields_lock| 1 + u32::from(yields_lock)).sum();
    assert_eq!(guarded.count.get(), u32::from(is_owned) + increment_count);
}

#[test]
fn two_threads_race_to_become_the_owner() {
    check_model(3, || run_threads(false, &[&[false; 2], &[false; 2]]));
}

#[test]
fn bias_is_revoked_restored_and_revoked_again() {
    check_model(3, || run_threads(true, &[&[false; 4], &[false; 2]]));
}

#[test]
fn second_non_owner_relies_on_first_revocation() {
    check_model(2, || run_threads(true, &[&[false], &[false], &[false]]));
}

#[test]
fn owner_and_non_owner_yield_lock() {
    check_model(3, || run_threads(true, &[&[true], &[true]]));
}

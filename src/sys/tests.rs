//! The lock on real threads, with the real `membarrier`. `tests/models` has its model.

use super::biased_lock::BiasedLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn mutual_exclusion_holds_across_bias_revocation() {
    let lock = BiasedLock::new();
    let counter = AtomicUsize::new(0);
    let increment = |iteration_count: usize| {
        for _ in 0..iteration_count {
            lock.lock();
            counter.store(counter.load(Relaxed) + 1, Relaxed);
            // SAFETY: locked just above.
            unsafe { lock.unlock() };
        }
    };
    increment(1);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..200 {
                increment(50);
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        increment(3_000_000);
    });
    assert_eq!(counter.load(Relaxed), 3_010_001);
}

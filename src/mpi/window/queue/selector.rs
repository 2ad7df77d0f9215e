//! Chooses between the queue and single copy by timing both.
//!
//! Neither always wins: a round trip takes 100 to 1,000 ns, depending on the caches that two cores
//! share, and a system call 400 to 5,000 ns, depending on the kernel and the sandbox.

use std::cell::Cell;
use std::time::Duration;

/// Each period of this many operations starts with `SAMPLE_COUNT` samples of each method.
const PERIOD: u16 = 2048;
const SAMPLE_COUNT: u16 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Method {
    SingleCopy,
    Queue,
}

/// The state for one target, direction and size class.
#[derive(Default)]
pub struct Selector {
    operation_count: Cell<u16>,
    /// The period's fastest sample in nanoseconds, indexed by [`Method`].
    costs: [Cell<u16>; 2],
}

impl Selector {
    /// Returns the next operation's method, and whether to time it.
    #[inline(always)]
    pub fn select_method(&self) -> (Method, bool) {
        let index = self.operation_count.get();
        self.operation_count.set((index + 1) % PERIOD);
        if index == 0 {
            self.costs.iter().for_each(|cost| cost.set(u16::MAX));
        }
        match index / SAMPLE_COUNT {
            0 => (Method::SingleCopy, true),
            1 => (Method::Queue, true),
            // A queued sample is recorded only by a flush: until then, operations form a batch.
            _ if self.costs[Method::Queue as usize].get() == u16::MAX => (Method::Queue, false),
            _ if self.costs[0].get() < self.costs[1].get() => (Method::SingleCopy, false),
            _ => (Method::Queue, false),
        }
    }

    pub fn record_sample(&self, method: Method, time: Duration) {
        let nanoseconds = time.as_nanos().min(u128::from(u16::MAX - 1)) as u16;
        self.costs[method as usize].update(|cost| cost.min(nanoseconds));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs one period, and returns how many operations were queued.
    fn count_queued(selector: &Selector, nanoseconds: [u64; 2]) -> u16 {
        let mut queued_count = 0;
        for _ in 0..PERIOD {
            let (method, is_timed) = selector.select_method();
            if is_timed {
                selector.record_sample(method, Duration::from_nanos(nanoseconds[method as usize]));
            }
            queued_count += u16::from(method == Method::Queue);
        }
        queued_count
    }

    #[test]
    fn selection_follows_the_faster_method_of_each_period() {
        let selector = Selector::default();
        assert_eq!(count_queued(&selector, [500, 200]), PERIOD - SAMPLE_COUNT);
        assert_eq!(count_queued(&selector, [500, 1_000_000]), SAMPLE_COUNT);
        assert_eq!(count_queued(&selector, [5000, 900]), PERIOD - SAMPLE_COUNT);
    }
}

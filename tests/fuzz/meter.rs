//! The memory and CPU time of one thread, which other tests and a busy machine do not change.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

thread_local! {
    /// Current and peak allocated bytes.
    static ALLOCATED_BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn record_allocation(bytes: isize) {
    let (current, peak) = ALLOCATED_BYTES.get();
    ALLOCATED_BYTES.set((current + bytes, peak.max(current + bytes)));
}

// SAFETY: each call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller upholds the `GlobalAlloc` contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller upholds the `GlobalAlloc` contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record_allocation(-(layout.size() as isize));
        // SAFETY: the caller upholds the `GlobalAlloc` contract.
        unsafe { System.dealloc(block, layout) }
    }
}

fn get_thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Returns the result of `work`, its peak allocated bytes, and its CPU time.
pub fn measure_usage<T>(work: impl FnOnce() -> T) -> (T, usize, Duration) {
    ALLOCATED_BYTES.set((0, 0));
    let start = get_thread_cpu_time();
    let output = work();
    (output, ALLOCATED_BYTES.get().1 as usize, get_thread_cpu_time() - start)
}

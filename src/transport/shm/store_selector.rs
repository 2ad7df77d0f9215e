//! Selecting cached or non-temporal stores for a block, by timing both.
//!
//! An ordinary store must first acquire its cache line from the reader. A string copy need not, on
//! most processors. On others, between cores that share no cache, non-temporal stores are twice as
//! fast. A hypervisor can migrate the cores at any time, so the timing is repeated periodically.

use ferry_memory::SendBuffer;
use ferry_memory::copy;
use ferry_memory::copy::CACHE_LINE_BYTES;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

/// Below this, it is faster to prefetch a block for writing after the previous send.
pub const MIN_STREAMING_BYTES: usize = 3072;
const COPIES_PER_SAMPLE: u32 = 128;
/// A channel's first samples are closer together, so that a short job benefits too.
const COPIES_PER_INITIAL_SAMPLE: u32 = 16;

/// Streaming also slows the reader, which the writer's clock does not see.
const STREAMING_PENALTY_PERCENT: u64 = 130;

#[derive(Default)]
pub struct StoreSelector {
    is_streaming: bool,
    copy_count: u32,
    /// The last two timings of string and of streamed stores, in picoseconds a byte. Integers
    /// raise no floating-point exception in the application.
    timings: [[u64; 2]; 2],
}

impl StoreSelector {
    /// # Safety
    /// `destination` is cache-line aligned, and valid for writes of `data.len()` bytes rounded up
    /// to a cache line.
    pub unsafe fn copy(&mut self, data: &SendBuffer, destination: *mut u8) {
        let copy = |streaming: bool| {
            // SAFETY: the caller guarantees `destination`, and fragments start on line boundaries.
            unsafe {
                if streaming {
                    data.for_each_fragment(|offset, fragment| {
                        stream_whole_lines(fragment, destination.add(offset))
                    });
                    copy::finish_streaming();
                } else {
                    data.for_each_fragment(|offset, fragment| {
                        let target = destination.add(offset);
                        copy::copy_overwriting(fragment.as_ptr(), target, fragment.len())
                    });
                }
            }
        };
        if data.len() < MIN_STREAMING_BYTES {
            return copy(false);
        }
        self.copy_count = self.copy_count.wrapping_add(1);
        let is_initial = self.copy_count < COPIES_PER_SAMPLE;
        let interval = if is_initial { COPIES_PER_INITIAL_SAMPLE } else { COPIES_PER_SAMPLE };
        let streaming = match self.copy_count % interval {
            1 => self.is_streaming,
            2 => !self.is_streaming,
            _ => return copy(self.is_streaming),
        };
        fence(SeqCst);
        let start = Instant::now();
        copy(streaming);
        fence(SeqCst);
        let timings = &mut self.timings[usize::from(streaming)];
        *timings = [timings[1], start.elapsed().as_nanos() as u64 * 1000 / data.len() as u64];
        if streaming != self.is_streaming {
            // The minimum of two samples, since a page fault or an interrupt can inflate one.
            let [string, streamed] = self.timings.map(|[older, newer]| older.min(newer));
            self.is_streaming = streamed * STREAMING_PENALTY_PERCENT < string * 100;
        }
    }
}

/// Pads the last line, since an ordinary store to it would wait for the reader's cache.
///
/// # Safety
/// `destination` is cache-line aligned, does not overlap `bytes`, and is valid for writes of
/// `bytes.len()` bytes rounded up to a cache line.
unsafe fn stream_whole_lines(bytes: &[u8], destination: *mut u8) {
    let (lines, rest) = bytes.split_at(bytes.len() - bytes.len() % CACHE_LINE_BYTES);
    // SAFETY: the caller guarantees capacity for `bytes` rounded up to a line.
    unsafe {
        copy::copy_streaming(lines.as_ptr(), destination, lines.len());
        if !rest.is_empty() {
            let mut last = [0; CACHE_LINE_BYTES];
            last[..rest.len()].copy_from_slice(rest);
            copy::copy_streaming(last.as_ptr(), destination.add(lines.len()), CACHE_LINE_BYTES);
        }
    }
}

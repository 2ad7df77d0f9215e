//! Streaming stores for a series of copies that together overflow the cache.

use super::{ReceiveSpan, SendSpan, copy};
use std::cell::Cell;

/// Below this, the fence after streaming stores costs more than they save.
const MIN_STREAMING_BYTES: usize = 16 * 1024;

/// Follows the destinations of copies. A *run* is a series that are adjacent and ascending.
#[derive(Default)]
pub struct SequentialCopier {
    run_end: Cell<usize>,
    run_bytes: Cell<usize>,
    /// Applications repeat their runs, so this predicts the length of the current one.
    previous_run_bytes: Cell<usize>,
}

impl SequentialCopier {
    /// As [`ReceiveSpan::fill_from`], for spans of equal length.
    #[inline(always)]
    pub fn copy(&self, source: SendSpan<'_>, destination: ReceiveSpan<'_>) {
        match source.len() < MIN_STREAMING_BYTES {
            true => destination.fill_from(source),
            false => self.copy_long(source, destination),
        }
    }

    #[inline(never)]
    fn copy_long(&self, source: SendSpan<'_>, destination: ReceiveSpan<'_>) {
        match copy::should_stream_after(self.predict_run_bytes(destination)) {
            true => destination.fill_streaming(source),
            false => destination.fill_from(source),
        }
    }

    fn predict_run_bytes(&self, destination: ReceiveSpan<'_>) -> usize {
        let start = destination.address().addr();
        if self.run_end.replace(start + destination.len()) != start {
            self.previous_run_bytes.set(self.run_bytes.take());
        }
        self.run_bytes.update(|bytes| bytes + destination.len());
        self.run_bytes.get().max(self.previous_run_bytes.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_expected_to_be_as_long_as_the_previous_one() {
        let (copier, mut memory) = (SequentialCopier::default(), [0; 30]);
        // SAFETY: the array outlives the span.
        let span = unsafe { ReceiveSpan::new(memory.as_mut_ptr(), memory.len()) };
        let predict = |start: usize| copier.predict_run_bytes(span.slice(start..start + 10));
        assert_eq!([0, 10, 20, 0, 10, 0, 0].map(predict), [10, 20, 30, 30, 30, 20, 10]);
    }
}

//! Scratch memory for the duration of an operation.

use super::allocation::Allocation;
use super::copy::CACHE_LINE_BYTES;
use super::{Buffer, ReceiveSpan, SendBuffer};

/// Bytes that are aligned for any C type. They are freed once the value and all its buffers are
/// dropped.
pub struct Scratch(Allocation);

impl Scratch {
    /// A byte that is read before it is written has an arbitrary value, which may change.
    #[inline]
    pub fn new(len: usize) -> Self {
        Self(Allocation::new(len))
    }

    /// A packed copy of `source`.
    pub fn copy_of(source: &SendBuffer) -> Self {
        let scratch = Self::new(source.len());
        scratch.buffer().fill_from(source);
        scratch
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let scratch = Self::new(bytes.len());
        scratch.buffer().write(0, bytes);
        scratch
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.0.address()
    }

    /// Makes `view` and its clones keep these bytes alive.
    #[inline]
    pub fn share_with(&self, view: Buffer) -> Buffer {
        view.retain_allocation(self.0.clone())
    }

    /// The bytes from the first cache-line boundary on.
    #[inline(always)]
    pub fn as_aligned_span(&self) -> ReceiveSpan<'_> {
        // SAFETY: the range is exactly the allocation, which the span borrows.
        let span = unsafe { ReceiveSpan::new(self.address(), self.0.len()) };
        span.slice(self.address().addr().wrapping_neg() % CACHE_LINE_BYTES..span.len())
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        Buffer::from_allocation(self.0.clone())
    }
}

//! Borrowed contiguous memory, for the paths where a buffer's generality costs too much. A span is
//! passed in two registers.

use super::{Buffer, Kernel, SendBuffer, copy};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, Range};

/// Contiguous host memory that may be read during `'a`.
#[derive(Clone, Copy)]
pub struct SendSpan<'a> {
    address: *const u8,
    len: usize,
    memory: PhantomData<&'a [Cell<u8>]>,
}

/// Contiguous host memory that may also be written during `'a`.
#[derive(Clone, Copy)]
pub struct ReceiveSpan<'a>(SendSpan<'a>);

/// Application memory, which is valid until the operation completes. Only `'static` spans convert
/// to buffers, since a transfer outlives any borrow.
pub type Span = ReceiveSpan<'static>;

impl SendSpan<'_> {
    pub const EMPTY: Self = Self { address: std::ptr::dangling(), len: 0, memory: PhantomData };

    /// # Safety
    /// The `len` bytes at `address` stay readable for as long as the span or a copy is used.
    #[inline(always)]
    pub unsafe fn new(address: *const u8, len: usize) -> Self {
        Self { address, len, memory: PhantomData }
    }

    #[inline(always)]
    pub fn address(self) -> *const u8 {
        self.address
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self {
            address: self.address.wrapping_add(range.start),
            len: range.end - range.start,
            ..self
        }
    }

    #[inline(always)]
    pub fn read_array<const LEN: usize>(self, offset: usize) -> [u8; LEN] {
        // SAFETY: the slice has exactly that many readable bytes.
        unsafe { self.slice(offset..offset + LEN).address.cast::<[u8; LEN]>().read() }
    }

    /// Starts to fetch every cache line.
    #[inline(always)]
    pub fn prefetch(self) {
        let mut offset = -((self.address.addr() % copy::CACHE_LINE_BYTES) as isize);
        while offset < self.len as isize {
            copy::prefetch(self.address.wrapping_offset(offset));
            offset += copy::CACHE_LINE_BYTES as isize;
        }
    }

    /// # Safety
    /// `destination` is writable for the whole span.
    #[inline(always)]
    pub unsafe fn copy_to(self, destination: *mut u8) {
        // SAFETY: `new` guarantees the source, and the caller the destination.
        unsafe { copy::copy_bytes(self.address, destination, self.len) }
    }
}

impl ReceiveSpan<'_> {
    pub const EMPTY: Self = Self(SendSpan::EMPTY);

    /// # Safety
    /// As for [`Buffer::contiguous`], for as long as the span or a copy is used.
    #[inline(always)]
    pub unsafe fn new(address: *mut u8, len: usize) -> Self {
        Self(SendSpan { address, len, memory: PhantomData })
    }

    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        self.0.address.cast_mut()
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self(self.0.slice(range))
    }

    #[inline(always)]
    pub fn split_in_half(self) -> [Self; 2] {
        let len = self.len / 2;
        [self.slice(0..len), self.slice(len..2 * len)]
    }

    /// Stores `left op right`. Each operand is this span, or does not overlap it.
    #[inline(always)]
    pub fn combine(self, kernel: Kernel, left: SendSpan<'_>, right: SendSpan<'_>) {
        assert!(left.len == self.len && right.len == self.len);
        // SAFETY: all three have that many bytes, and a kernel forms no reference to them.
        unsafe { kernel(left.address, right.address, self.address(), self.len) }
    }

    /// Stores as much of `source` as fits. The two may overlap.
    #[inline(always)]
    pub fn fill_from<'s>(self, source: impl Into<SendSpan<'s>>) {
        let source = source.into();
        // SAFETY: both sides have that many bytes.
        unsafe { copy::copy_local(source.address, self.address(), source.len.min(self.len)) }
    }

    /// As [`Self::fill_from`], where either side may be in another core's cache.
    #[inline(always)]
    pub fn fill_shared(self, source: SendSpan<'_>) {
        // SAFETY: both sides have that many bytes.
        unsafe { copy::copy_bytes(source.address, self.address(), source.len.min(self.len)) }
    }

    /// As [`Self::fill_from`], with stores that bypass the caches.
    #[inline]
    pub fn fill_streaming(self, source: SendSpan<'_>) {
        // SAFETY: both sides have that many bytes.
        unsafe { copy::copy_streaming(source.address, self.address(), source.len.min(self.len)) };
        copy::finish_streaming();
    }

    /// Stores as much of `bytes` as fits.
    #[inline(always)]
    pub fn fill(self, bytes: &[u8]) {
        // SAFETY: both sides have that many bytes.
        unsafe { copy::copy_bytes(bytes.as_ptr(), self.address(), bytes.len().min(self.len)) }
    }
}

impl<'a> Deref for ReceiveSpan<'a> {
    type Target = SendSpan<'a>;

    #[inline(always)]
    fn deref(&self) -> &SendSpan<'a> {
        &self.0
    }
}

impl<'a> From<ReceiveSpan<'a>> for SendSpan<'a> {
    #[inline(always)]
    fn from(span: ReceiveSpan<'a>) -> Self {
        span.0
    }
}

impl<'a> From<&'a [u8]> for SendSpan<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { address: bytes.as_ptr(), len: bytes.len(), memory: PhantomData }
    }
}

impl From<Span> for Buffer {
    #[inline(always)]
    fn from(span: Span) -> Self {
        // SAFETY: `ReceiveSpan::new` has the same contract.
        unsafe { Self::contiguous(span.address(), span.len) }
    }
}

impl From<Span> for SendBuffer {
    #[inline(always)]
    fn from(span: Span) -> Self {
        Buffer::from(span).into()
    }
}

impl From<SendSpan<'static>> for SendBuffer {
    #[inline(always)]
    fn from(span: SendSpan<'static>) -> Self {
        // SAFETY: the bytes stay readable while they are used, and the result cannot write them.
        unsafe { Buffer::contiguous(span.address.cast_mut(), span.len) }.into()
    }
}

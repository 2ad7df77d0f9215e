//! The effect of an atomic operation on its target. `atomicity` provides mutual exclusion.

use crate::datatype::ElementKind;
use crate::op;
use crate::op::Predefined;
use ferry_memory::copy::prefetch_to_write;
use ferry_memory::{Buffer, Kernel, MAX_TEMPORARY_BYTES, ReceiveSpan, Span, with_temporary_buffer};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Noncontiguous elements are staged on the stack in fragments of this size.
const STAGING_BUFFER_BYTES: usize = MAX_TEMPORARY_BYTES / 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum AtomicOperation {
    Apply(Predefined, ElementKind),
    /// Replaces an element that equals the start of these bytes.
    CompareAndSwap([u8; 16]),
}

impl AtomicOperation {
    /// [`Update::apply_to_spans`] with atomic instructions. `origin` and `result` are empty or as
    /// long as `target`. `None` if the operation is not defined for the element kind.
    ///
    /// # Safety
    /// `target` has 4 or 8 bytes, and is aligned to its length.
    #[inline(always)]
    pub unsafe fn apply_to_word(self, target: Span, origin: Span, result: Span) -> Option<()> {
        macro_rules! apply {
            ($atomic:ty, $integer:ty) => {{
                const LEN: usize = size_of::<$integer>();
                // SAFETY: the caller guarantees the word's size and alignment.
                let word = unsafe { <$atomic>::from_ptr(target.address().cast()) };
                let operand = match origin.len() {
                    // SAFETY: the span has `LEN` bytes.
                    LEN => unsafe { origin.address().cast::<$integer>().read_unaligned() },
                    _ => 0,
                };
                let old = match self {
                    Self::Apply(Predefined::Sum, ElementKind::Integer(scalar))
                        if scalar.size() == LEN =>
                    {
                        word.fetch_add(operand, SeqCst)
                    }
                    Self::Apply(Predefined::NoOp, _) => word.load(SeqCst),
                    Self::Apply(Predefined::Replace, _) => word.swap(operand, SeqCst),
                    Self::CompareAndSwap(bytes) => {
                        let expected = <$integer>::from_ne_bytes(*bytes.first_chunk()?);
                        let outcome = word.compare_exchange(expected, operand, SeqCst, SeqCst);
                        outcome.unwrap_or_else(|old| old)
                    }
                    Self::Apply(op, element_kind) => {
                        let kernel = op::kernel::find(op, element_kind)?;
                        // Otherwise the load and the exchange would each transfer the cache line.
                        prefetch_to_write(target.address());
                        word.update(SeqCst, Relaxed, |mut value| {
                            let (operand, address) = (operand, (&raw mut value).cast());
                            // SAFETY: both locals have `LEN` bytes.
                            unsafe { kernel((&raw const operand).cast(), address, address, LEN) };
                            value
                        })
                    }
                };
                if result.len() == LEN {
                    // SAFETY: the span has `LEN` bytes.
                    unsafe { result.address().cast::<$integer>().write_unaligned(old) };
                }
            }};
        }
        match target.len() {
            4 => apply!(AtomicU32, u32),
            _ => apply!(AtomicU64, u64),
        }
        Some(())
    }
}

/// An atomic operation with its resolved kernel.
#[derive(Clone, Copy)]
pub struct Update {
    pub operation: AtomicOperation,
    /// `Some` for a reduction.
    pub kernel: Option<Kernel>,
}

impl Update {
    /// `None` if the operation is not defined for the element kind.
    #[inline(always)]
    pub fn new(operation: AtomicOperation) -> Option<Self> {
        let kernel = match operation {
            AtomicOperation::Apply(Predefined::Replace | Predefined::NoOp, _)
            | AtomicOperation::CompareAndSwap(_) => None,
            AtomicOperation::Apply(op, element_kind) => Some(op::kernel::find(op, element_kind)?),
        };
        Some(Self { operation, kernel })
    }

    #[inline(always)]
    pub fn new_compare_and_swap(expected: ReceiveSpan<'_>) -> Self {
        let mut bytes = [0; 16];
        // SAFETY: the array outlives the span.
        unsafe { Span::new(bytes.as_mut_ptr(), bytes.len()) }.fill_from(expected);
        Self { operation: AtomicOperation::CompareAndSwap(bytes), kernel: None }
    }

    /// The granularity of atomicity, in bytes.
    pub fn element_size(&self) -> usize {
        match self.operation {
            AtomicOperation::Apply(_, element_kind) => element_kind.size().max(1),
            AtomicOperation::CompareAndSwap(bytes) => bytes.len(),
        }
    }

    /// Splits `len` bytes into fragments of whole elements, each of at most `max_len` bytes.
    pub fn split_fragments(
        &self,
        len: usize,
        max_len: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let fragment_len = max_len - max_len % self.element_size();
        (0..len).step_by(fragment_len).map(move |start| start..len.min(start + fragment_len))
    }

    /// Copies `target` to `result`, then updates it with `origin`. Either may be shorter, or empty.
    #[inline(always)]
    pub fn apply_to_spans(
        &self,
        target: ReceiveSpan<'_>,
        origin: ReceiveSpan<'_>,
        result: ReceiveSpan<'_>,
    ) {
        result.fill_from(target);
        let (address, len) = (target.address(), origin.len().min(target.len()));
        match (self.kernel, &self.operation) {
            // SAFETY: both spans have at least `len` bytes.
            (Some(kernel), _) => unsafe { kernel(origin.address(), address, address, len) },
            (None, AtomicOperation::CompareAndSwap(expected)) => {
                let differs = |(index, &byte): (usize, &u8)| {
                    // SAFETY: the index is below the span's length.
                    unsafe { address.add(index).read() != byte }
                };
                if !expected.iter().take(len).enumerate().any(differs) {
                    target.fill_from(origin);
                }
            }
            (None, AtomicOperation::Apply(..)) => target.fill_from(origin),
        }
    }

    /// [`Self::apply_to_spans`] for any layouts.
    pub fn apply(&self, target: &Buffer, origin: &Buffer, result: &Buffer) {
        result.fill_from(&slice_clamped(target, 0..result.len()));
        if let (Some(target), Some(origin)) = (target.as_receive_span(), origin.as_receive_span()) {
            return self.apply_to_spans(target, origin, Span::EMPTY);
        }
        with_temporary_buffer(2 * origin.len().min(STAGING_BUFFER_BYTES), |staging_memory| {
            let (first, second) = staging_memory.split_at_mut(staging_memory.len() / 2);
            for fragment in self.split_fragments(origin.len(), STAGING_BUFFER_BYTES) {
                let [target_copy, origin_copy] =
                    [&mut *first, &mut *second].map(|staging_buffer| {
                        // SAFETY: the fragment fits in the staging buffer, which outlives this
                        // iteration.
                        unsafe { Span::new(staging_buffer.as_mut_ptr().cast(), fragment.len()) }
                    });
                let target = target.slice(fragment.clone());
                Buffer::from(target_copy).fill_from(&target);
                Buffer::from(origin_copy).fill_from(&origin.slice(fragment));
                self.apply_to_spans(target_copy, origin_copy, Span::EMPTY);
                target.fill_from(&target_copy.into());
            }
        })
    }
}

/// The slice of `buffer` at `range`, clamped to the buffer's length.
pub fn slice_clamped(buffer: &Buffer, range: Range<usize>) -> Buffer {
    buffer.slice(range.start.min(buffer.len())..range.end.min(buffer.len()))
}

/// The addresses of `fragment`, or `enclosing_range` if it is not contiguous.
pub fn get_address_range(fragment: &Buffer, enclosing_range: &Range<usize>) -> Range<usize> {
    let get_range = |start: *mut u8| start as usize..start as usize + fragment.len();
    fragment.as_contiguous().map_or(enclosing_range.clone(), get_range)
}

//! Puts, gets and atomics that the target's adapter executes, with no action by its process.
//!
//! An adapter's atomics do not exclude a CPU's. So they are used only under an exclusive lock, or
//! in a window where all ranks use nothing else on aligned words.

use super::Window;
use super::client::{Completion, Operation};
use super::epoch::LockState;
use super::method_counts::{Method, MethodCounts};
use super::target::TargetElements;
use super::update::{AtomicOperation, Update, slice_clamped};
use crate::datatype::ElementKind;
use crate::op::Predefined;
use crate::request::{self, Request};
use crate::{Handle, Mpi, Result};
use ferry_memory::{Buffer, Scratch, SendBuffer};
use ferry_protocol::{LockType, RdmaTarget};
use ferry_transport::{ATOMIC_WORD_BYTES, RdmaOperation};
use std::ops::Range;
use std::rc::Rc;

/// A noncontiguous target takes one operation for each run, if they are this few or this long.
const MAX_SHORT_RUN_COUNT: usize = 16;
const MIN_MEAN_RUN_BYTES: usize = 2048;

/// Each run in the first `len` bytes of `target`: its offset in the segment, and its packed range.
fn iter_runs(
    window: &Window,
    target: &TargetElements,
    len: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let base = window.segments[target.rank].base as usize;
    let contiguous_run = target.is_contiguous().then_some((target.address_range.start, len));
    let blocks = contiguous_run.is_none().then(|| target.datatype.layout().iter_blocks(0..len));
    // A negative offset or stride has wrapped.
    let runs = blocks.into_iter().flatten().flat_map(|block| {
        let first = (target.address as usize).wrapping_add(block.offset);
        let get_address = move |index: usize| first.wrapping_add(index.wrapping_mul(block.stride));
        (0..block.count).map(move |index| (get_address(index), block.len))
    });
    contiguous_run.into_iter().chain(runs).scan(0, move |end, (address, len)| {
        *end += len;
        Some((address - base, *end - len..*end))
    })
}

/// Issues what `make_operation` returns for each packed range of `local`, unless messages are needed
/// or faster.
pub fn try_transfer(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    local: &SendBuffer,
    completion: Completion,
    make_operation: impl Fn(Range<usize>) -> RdmaOperation,
) -> Option<Result<Handle<Request>>> {
    let segment = window.find_rdma_segment(mpi, target.rank)?;
    let runs = || iter_runs(window, target, local.len());
    let is_efficient = target.is_contiguous()
        || target.datatype.layout().mean_run_length() >= MIN_MEAN_RUN_BYTES
        || runs().nth(MAX_SHORT_RUN_COUNT).is_none();
    if !is_efficient || local.is_on_device() {
        return None;
    }
    MethodCounts::count_operation(mpi, Method::Rdma);
    let mut operation = Operation::begin(mpi, window, target.rank);
    for (offset, packed) in runs() {
        // SAFETY: the run is inside the segment, which is exposed throughout the epoch.
        unsafe { operation.start_rdma(segment.add_offset(offset), make_operation(packed)) };
    }
    Some(operation.issue(completion))
}

fn read_word(buffer: &SendBuffer) -> u64 {
    let mut bytes = [0; ATOMIC_WORD_BYTES];
    buffer.copy_to_slice(&mut bytes);
    u64::from_ne_bytes(bytes)
}

/// The adapter's own operation for `update` on one word, if it has one.
fn find_native_atomic(update: Update, operand: &Buffer, result: &Buffer) -> Option<RdmaOperation> {
    let result = result.clone();
    match update.operation {
        _ if operand.is_empty() => None,
        AtomicOperation::Apply(Predefined::Sum, ElementKind::Integer(_)) => {
            Some(RdmaOperation::FetchAdd { addend: read_word(operand), result })
        }
        AtomicOperation::CompareAndSwap(bytes) => {
            let (expected, desired) =
                (u64::from_ne_bytes(*bytes.first_chunk()?), read_word(operand));
            Some(RdmaOperation::CompareAndSwap { expected, desired, result })
        }
        AtomicOperation::Apply(..) => None,
    }
}

/// Reads the word, and then retries a compare-and-swap unless `update` changes nothing. It blocks,
/// since a later atomic could overtake the read.
///
/// # Safety
/// `word` is aligned and exposed, and both ends have atomics.
unsafe fn emulate_atomic(
    mpi: &Mpi,
    word: RdmaTarget,
    update: Update,
    [operand, result]: [&Buffer; 2],
) {
    let [fetched, updated] = [(); 2].map(|()| Scratch::new(ATOMIC_WORD_BYTES).buffer());
    let execute = |operation| {
        // SAFETY: guaranteed by the caller.
        let transfer = unsafe { mpi.engine().start_rdma(word, operation) };
        request::block_on(mpi, request::finish_transfer(mpi, transfer));
        read_word(&fetched)
    };
    let mut expected = execute(RdmaOperation::Read(fetched.clone()));
    loop {
        updated.fill_from(&fetched);
        update.apply(&updated, operand, result);
        let (desired, result) = (read_word(&updated), fetched.clone());
        if desired == expected {
            return;
        }
        let actual = execute(RdmaOperation::CompareAndSwap { expected, desired, result });
        if std::mem::replace(&mut expected, actual) == actual {
            return;
        }
    }
}

impl Window {
    pub(super) fn has_rdma_atomics(&self) -> bool {
        self.get_registration().is_some_and(|registration| registration.has_rdma_atomics)
    }
}

/// Issues `update` by RDMA, if its elements are aligned words and that keeps it atomic.
pub fn try_update(
    mpi: &'static Mpi,
    window: &Rc<Window>,
    target: &TargetElements,
    update: Update,
    [origin, result]: [&Buffer; 2],
    completion: Completion,
) -> Option<Result<Handle<Request>>> {
    let (rank, len) = (target.rank, origin.len().max(result.len()));
    let segment = window.find_exposed_segment(rank)?;
    let (element_bytes, needs_no_retry) = match update.operation {
        AtomicOperation::CompareAndSwap(_) => (len, true),
        AtomicOperation::Apply(op, kind) => (
            kind.size(),
            matches!(
                (op, kind),
                (Predefined::NoOp, _) | (Predefined::Sum, ElementKind::Integer(_))
            ),
        ),
    };
    let is_exclusive = || {
        window.segments[rank].lock_state.get() == LockState::LockedByRdma(LockType::Exclusive)
            && !window.has_incomplete_requests(rank)
            && !(origin.is_on_device() || result.is_on_device())
    };
    let is_atomic =
        window.has_rdma_atomics() || len == ATOMIC_WORD_BYTES && needs_no_retry && is_exclusive();
    let base = window.segments[rank].base as usize;
    let is_aligned = |(offset, packed): (usize, Range<usize>)| {
        ((base + offset) | packed.len()).is_multiple_of(ATOMIC_WORD_BYTES)
    };
    if !is_atomic
        || element_bytes != ATOMIC_WORD_BYTES
        || !iter_runs(window, target, len).all(is_aligned)
    {
        return None;
    }
    MethodCounts::count_operation(mpi, Method::Rdma);
    let mut operation = Operation::begin(mpi, window, rank);
    for (offset, packed) in iter_runs(window, target, len) {
        for start in packed.clone().step_by(ATOMIC_WORD_BYTES) {
            let word = segment.add_offset(offset + start - packed.start);
            let [operand, result] =
                [origin, result].map(|it| slice_clamped(it, start..start + ATOMIC_WORD_BYTES));
            // SAFETY: the word is aligned and in the segment, and all ranks involved have atomics.
            unsafe {
                match find_native_atomic(update, &operand, &result) {
                    Some(atomic) => operation.start_rdma(word, atomic),
                    None => emulate_atomic(mpi, word, update, [&operand, &result]),
                }
            }
        }
    }
    Some(operation.issue(completion))
}

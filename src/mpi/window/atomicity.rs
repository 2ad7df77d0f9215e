//! Mutual exclusion between the atomic operations on one segment.
//!
//! A segment is divided into stripes. An operation on one aligned word is a single atomic
//! instruction, until a longer operation uses the word's stripe. From then on, all operations on
//! that stripe hold its spinlock.

use super::spinlock::Spinlock;
use super::update::{AtomicOperation, Update};
use super::{Segment, Window};
use ferry_memory::Span;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

const STRIPE_COUNT: usize = 16;
const MIN_STRIPE_BYTES: usize = 4096;

/// One rank's part of the shared state. All-zero bytes are a valid initial state.
#[repr(C)]
pub struct AtomicitySlot {
    announcement: Announcement,
    mode: Mode,
    stripes: [Stripe; STRIPE_COUNT],
}

/// The ID of the stripe on which this rank is executing an atomic instruction, or 0.
#[repr(C, align(128))]
struct Announcement(AtomicU32);

#[repr(C, align(128))]
struct Mode {
    /// One bit for each stripe that requires its lock. Bits are never cleared.
    locking_stripes: AtomicU32,
    /// Whether the owner is reducing a message into its segment, without holding a lock.
    is_reducing: AtomicBool,
}

#[repr(C, align(128))]
struct Stripe(Spinlock);

/// Holds the locks of `count` stripes from `first`, modulo `STRIPE_COUNT`.
pub struct StripeGuard<'a> {
    slot: &'a AtomicitySlot,
    first: usize,
    count: usize,
}

impl StripeGuard<'_> {
    pub fn is_owner_reducing(&self) -> bool {
        self.slot.mode.is_reducing.load(Acquire)
    }
}

impl Drop for StripeGuard<'_> {
    fn drop(&mut self) {
        for stripe in self.first..self.first + self.count {
            self.slot.stripes[stripe % STRIPE_COUNT].0.unlock();
        }
    }
}

/// Keeps other processes from executing atomics on the local segment by single copy.
pub struct ReductionGuard<'a>(&'a AtomicBool);

impl Drop for ReductionGuard<'_> {
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

/// The base-2 logarithm of the stripe size for a segment of `size` bytes.
pub fn compute_stripe_shift(size: usize) -> u8 {
    size.div_ceil(STRIPE_COUNT).max(MIN_STRIPE_BYTES).next_power_of_two().ilog2() as u8
}

#[inline(always)]
fn get_stripe_id(rank: usize, stripe: usize) -> u32 {
    (rank * STRIPE_COUNT + stripe + 1) as u32
}

impl Segment {
    #[inline(always)]
    fn get_offset(&self, span: Span) -> usize {
        span.address().addr().wrapping_sub(self.base.addr())
    }
}

impl Window {
    /// Applies `operation` atomically to `target`, which is mapped memory of `rank`. `origin` and
    /// `result` are empty or as long as `target`. `None` if the element kind lacks the operation,
    /// or if the window's atomics go through adapters.
    #[inline(always)]
    pub(super) fn apply_atomically(
        &self,
        rank: usize,
        operation: AtomicOperation,
        [target, origin, result]: [Span; 3],
    ) -> Option<()> {
        let spans = [target, origin, result];
        if matches!(target.len(), 4 | 8) && self.try_apply_to_word(rank, operation, spans).is_some()
        {
            return Some(());
        }
        let segment = &self.segments[rank];
        let offset = segment.get_offset(target);
        let stripe = offset >> segment.stripe_shift;
        let is_in_one_stripe =
            offset.wrapping_add(target.len()).wrapping_sub(1) >> segment.stripe_shift == stripe;
        let (Some(locks), true) = (&self.shared_locks, is_in_one_stripe) else {
            return self.apply_across_stripes(rank, operation, spans);
        };
        let (slot, stripe) = (&locks.slots()[rank].atomicity, stripe % STRIPE_COUNT);
        let update = Update::new(operation)?;
        self.lock_stripe(rank, slot, stripe);
        update.apply_to_spans(target, origin, result);
        slot.stripes[stripe].0.unlock();
        Some(())
    }

    /// [`Self::apply_atomically`] by one atomic instruction. `None`, with no effect, also unless
    /// `target` is an aligned word in a stripe that does not require its lock.
    #[inline(always)]
    pub(super) fn try_apply_to_word(
        &self,
        rank: usize,
        operation: AtomicOperation,
        [target, origin, result]: [Span; 3],
    ) -> Option<()> {
        let (locks, segment) = (self.shared_locks.as_ref()?, &self.segments[rank]);
        let (offset, len) = (segment.get_offset(target), target.len());
        let is_aligned = (target.address().addr() | offset) & len.wrapping_sub(1) == 0;
        let stripe = (offset >> segment.stripe_shift) % STRIPE_COUNT;
        let mode = &locks.slots()[rank].atomicity.mode;
        let is_lock_free = |ordering| mode.locking_stripes.load(ordering) & 1 << stripe == 0;
        if !(matches!(len, 4 | 8) && is_aligned && is_lock_free(Relaxed)) {
            return None;
        }
        // Either the next load sees the bit, or the rank that sets it sees the announcement.
        let announcement = &locks.local_slot().atomicity.announcement.0;
        announcement.store(get_stripe_id(rank, stripe), SeqCst);
        let outcome = match is_lock_free(SeqCst) {
            // SAFETY: `target` is an aligned word of 4 or 8 bytes.
            true => unsafe { operation.apply_to_word(target, origin, result) },
            false => None,
        };
        announcement.store(0, Release);
        outcome
    }

    #[inline(never)]
    fn apply_across_stripes(
        &self,
        rank: usize,
        operation: AtomicOperation,
        [target, origin, result]: [Span; 3],
    ) -> Option<()> {
        if self.has_rdma_atomics() {
            return None;
        }
        let (update, start) = (Update::new(operation)?, target.address() as usize);
        let _guard = self.lock_stripes(rank, start..start + target.len());
        update.apply_to_spans(target, origin, result);
        Some(())
    }

    /// Excludes all other atomics from `addresses` in the segment of `rank`. `None` without shared
    /// locks: then only the owner executes atomics, under its process lock.
    pub(super) fn lock_stripes(
        &self,
        rank: usize,
        addresses: Range<usize>,
    ) -> Option<StripeGuard<'_>> {
        let (slot, segment) =
            (&self.shared_locks.as_ref()?.slots()[rank].atomicity, &self.segments[rank]);
        let offset = addresses.start.wrapping_sub(segment.base as usize);
        let first = offset >> segment.stripe_shift;
        let last = (offset + addresses.len().saturating_sub(1)) >> segment.stripe_shift;
        let (first, count) = (first % STRIPE_COUNT, (last - first + 1).min(STRIPE_COUNT));
        // Locking in index order rules out a deadlock.
        let wrapped_count = (first + count).saturating_sub(STRIPE_COUNT);
        for stripe in (0..wrapped_count).chain(first..first + count - wrapped_count) {
            self.lock_stripe(rank, slot, stripe);
        }
        Some(StripeGuard { slot, first, count })
    }

    /// For an update of the local segment that waits for messages, and so cannot hold a spinlock.
    pub(super) fn begin_unlocked_reduction(
        &self,
        addresses: Range<usize>,
    ) -> Option<ReductionGuard<'_>> {
        let guard = self.lock_stripes(self.comm.rank(), addresses)?;
        guard.slot.mode.is_reducing.store(true, Relaxed);
        Some(ReductionGuard(&guard.slot.mode.is_reducing))
    }

    #[inline(always)]
    fn lock_stripe(&self, rank: usize, slot: &AtomicitySlot, stripe: usize) {
        slot.stripes[stripe].0.lock();
        if slot.mode.locking_stripes.load(Relaxed) & 1 << stripe == 0 {
            self.require_lock(rank, slot, stripe);
        }
    }

    /// Makes `stripe` require its lock, and waits for the atomic instructions in progress on it.
    #[cold]
    fn require_lock(&self, rank: usize, slot: &AtomicitySlot, stripe: usize) {
        slot.mode.locking_stripes.fetch_or(1 << stripe, SeqCst);
        for other_slot in self.shared_locks.iter().flat_map(|locks| locks.slots()) {
            let announcement = &other_slot.atomicity.announcement.0;
            super::spinlock::spin_until(|| {
                announcement.load(SeqCst) != get_stripe_id(rank, stripe)
            });
        }
    }
}

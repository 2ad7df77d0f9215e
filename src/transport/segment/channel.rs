//! One member's access to a segment.
//!
//! All members pass through the same numbered steps. In each, a member may publish one payload,
//! which any other may read until it releases the step. Every cache line has a single writer, so no
//! step needs an atomic read-modify-write. All zeros is the initial state.

use super::{SLOT_COUNT, STAGING_CLASSES};
use ferry_memory::copy::{CACHE_LINE_BYTES, prefetch_to_write};
use ferry_memory::{ReceiveSpan, SendSpan};
use ferry_sys::doorbell::Doorbell;
use ferry_sys::primitives::{AtomicU32, AtomicU64, fence};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

const PAGE_BYTES: usize = 4096;
/// Two cache lines, which processors fetch as a pair.
const SLOT_BYTES: usize = 128;
const MAX_INLINE_BYTES: usize = SLOT_BYTES - size_of::<Header>();
/// A longer payload is written by a string copy, which takes lines without waiting for them.
const MAX_CLAIMED_BYTES: usize = 4096;
const STAGED_LEN_BITS: u32 = 19;

/// The start of a slot. A short payload follows it.
#[repr(C)]
struct Header {
    step: AtomicU64,
    /// The history above the signature.
    call: AtomicU64,
    /// The publisher's value above the payload's length.
    description: AtomicU64,
}

#[repr(C, align(128))]
struct Status {
    released_step: AtomicU64,
    /// The history as of `released_step`.
    history: AtomicU32,
    /// One more than the member whose action this one may be sleeping for, or zero.
    awaited_member: AtomicU32,
}

#[repr(C, align(128))]
struct Control {
    /// The number of members that wait for a release. Otherwise a release wakes nobody.
    blocked_writer_count: AtomicU32,
}

/// What a member has published in the current step.
#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub value: u64,
    pub payload: SendSpan<'a>,
}

/// How the calls of another member differ from this member's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// The two signatures of one step: the other member's, and this member's.
    Signatures(u32, u32),
    /// The step is too far back for its signatures to be known.
    EarlierCall,
}

pub struct Channel {
    start: *mut u8,
    layout: Layout,
    own_member: usize,
    doorbells: Box<[&'static Doorbell]>,
    step: Cell<u64>,
    /// A hash of all steps' signatures above the last signature. Members whose calls have ever
    /// differed never accept each other's publications.
    call: Cell<u64>,
    recent_signatures: [Cell<u32>; SLOT_COUNT],
    /// A step that all members are known to have released.
    min_released_step: Cell<u64>,
}

const fn get_class_offset(class: usize) -> usize {
    if class == 0 {
        return 0;
    }
    let (capacity, step_count) = STAGING_CLASSES[class - 1];
    get_class_offset(class - 1) + capacity * step_count
}

/// One more page leaves space for the skew in [`Layout::locate_payload`].
const STAGING_BYTES: usize = get_class_offset(STAGING_CLASSES.len()) + PAGE_BYTES;

/// The offset, capacity and step count of the class for a payload that is not inline.
#[inline(always)]
fn select_class(len: usize) -> (usize, usize, usize) {
    const fn describe_class(class: usize) -> (usize, usize, usize) {
        (get_class_offset(class), STAGING_CLASSES[class].0, STAGING_CLASSES[class].1)
    }
    let [short, medium, long] = const { [describe_class(0), describe_class(1), describe_class(2)] };
    assert!(len <= long.1);
    match len {
        _ if len <= short.1 => short,
        _ if len <= medium.1 => medium,
        _ => long,
    }
}

/// The number of steps after which the memory for a payload of `len` bytes is reused.
#[inline(always)]
fn get_reuse_distance(len: usize) -> u64 {
    (if len <= MAX_INLINE_BYTES { SLOT_COUNT } else { select_class(len).2 }) as u64
}

/// Where the members' slots and staging areas are mapped.
#[derive(Clone, Copy)]
struct Layout {
    slots: *mut u8,
    staging: *mut u8,
    member_count: usize,
}

impl Layout {
    /// Members start at different slots, so that one step's headers are in different cache sets.
    #[inline(always)]
    fn locate_slot(&self, member: usize, step: u64) -> *mut u8 {
        assert!(member < self.member_count);
        let index = (step as usize + member) % SLOT_COUNT;
        self.slots.wrapping_add(member * PAGE_BYTES + index * SLOT_BYTES)
    }

    #[inline(always)]
    fn get_header(&self, member: usize, step: u64) -> &Header {
        // SAFETY: the slot is inside the segment, and any bits are valid atomics.
        unsafe { &*self.locate_slot(member, step).cast() }
    }

    #[inline(always)]
    fn locate_payload(&self, member: usize, step: u64, len: usize) -> *mut u8 {
        let slot = self.locate_slot(member, step);
        if len <= MAX_INLINE_BYTES {
            return slot.wrapping_add(size_of::<Header>());
        }
        let (offset, capacity, step_count) = select_class(len);
        // In mid-page, a string copy is not slowed by the alignment of the application's buffer.
        let skew = 1024 + member % 8 * 256;
        let offset = offset + (step as usize & (step_count - 1)) * capacity + skew;
        self.staging.wrapping_add(member * STAGING_BYTES + offset)
    }
}

/// A publication that several members are to make alike in the current step. Its fields stay in
/// registers, so it costs far less for each member than [`Channel::get_publication`].
#[derive(Clone, Copy)]
pub struct Expectation<'a> {
    layout: Layout,
    own_member: usize,
    words: [u64; 3],
    len: usize,
    channel: PhantomData<&'a Channel>,
}

impl<'a> Expectation<'a> {
    /// Whether all of `members`, apart from this one, have made it.
    #[inline(always)]
    pub fn is_met(self, members: Range<usize>) -> bool {
        let [step, call, description] = self.words;
        let mut difference = 0;
        // No early exit, so that the cache misses overlap.
        for member in members.start..members.end.min(self.layout.member_count) {
            if member != self.own_member {
                let header = self.layout.get_header(member, step);
                difference |= header.step.load(Acquire) ^ step;
                difference |= header.call.load(Relaxed) ^ call;
                difference |= header.description.load(Relaxed) ^ description;
            }
        }
        difference == 0
    }

    /// Only between [`Self::is_met`] and [`Channel::release`].
    #[inline(always)]
    pub fn get_payload(self, member: usize) -> SendSpan<'a> {
        // SAFETY: the payload is inside the segment, which the channel keeps mapped.
        unsafe {
            SendSpan::new(self.layout.locate_payload(member, self.words[0], self.len), self.len)
        }
    }
}

impl Channel {
    /// The size of a member's share of a segment, most of which is usually never touched.
    pub(super) const MEMBER_BYTES: usize = PAGE_BYTES + STAGING_BYTES;

    /// The cache lines that a reader of `read_len` bytes of a payload of `len` bytes fetches: those
    /// of the slot, and then those of the staging area.
    pub fn count_lines(len: usize, read_len: usize) -> [usize; 2] {
        match len <= MAX_INLINE_BYTES {
            true => [(size_of::<Header>() + len).div_ceil(CACHE_LINE_BYTES), 0],
            false => [1, read_len.div_ceil(CACHE_LINE_BYTES)],
        }
    }

    fn get_slots_offset(member_count: usize) -> usize {
        (size_of::<Control>() + member_count * size_of::<Status>()).next_multiple_of(PAGE_BYTES)
    }

    pub(super) fn get_segment_bytes(member_count: usize) -> usize {
        Self::get_slots_offset(member_count) + member_count * Self::MEMBER_BYTES
    }

    /// `doorbells` has one entry for each member.
    ///
    /// # Safety
    /// `start` is a page-aligned segment of [`Self::get_segment_bytes`] bytes that outlives the
    /// result. It was all zeros at first, and only channels with distinct `own_member` access it.
    pub unsafe fn new(
        start: *mut u8,
        own_member: usize,
        doorbells: Box<[&'static Doorbell]>,
    ) -> Self {
        assert!(own_member < doorbells.len());
        let slots = start.wrapping_add(Self::get_slots_offset(doorbells.len()));
        let staging = slots.wrapping_add(doorbells.len() * PAGE_BYTES);
        Self {
            start,
            layout: Layout { slots, staging, member_count: doorbells.len() },
            own_member,
            doorbells,
            step: Cell::new(0),
            call: Cell::new(0),
            recent_signatures: [const { Cell::new(0) }; _],
            min_released_step: Cell::new(0),
        }
    }

    #[inline(always)]
    pub fn get_own_member(&self) -> usize {
        self.own_member
    }

    #[inline(always)]
    pub fn get_member_count(&self) -> usize {
        self.doorbells.len()
    }

    #[inline(always)]
    fn get_control(&self) -> &Control {
        // SAFETY: the segment starts with it, and any bits are valid atomics.
        unsafe { &*self.start.cast() }
    }

    #[inline(always)]
    fn get_status(&self, member: usize) -> &Status {
        assert!(member < self.get_member_count());
        // SAFETY: one for each member follows the control word.
        unsafe { &*self.start.add(size_of::<Control>()).cast::<Status>().add(member) }
    }

    /// The step that all members must release before the next one can publish `len` bytes, unless
    /// they have. It includes a margin, so that a writer that is far ahead checks rarely.
    #[inline(always)]
    pub fn find_required_release(&self, len: usize) -> Option<u64> {
        let (distance, next_step) = (get_reuse_distance(len), self.step.get() + 1);
        let is_free = || self.min_released_step.get() + distance >= next_step;
        if is_free() {
            return None;
        }
        self.refresh_min_released_step();
        (!is_free()).then(|| next_step - distance + (distance - 1) / 2)
    }

    #[inline(never)]
    fn refresh_min_released_step(&self) {
        let steps = self.iter_others().map(|it| self.get_status(it).released_step.load(Acquire));
        self.min_released_step.set(steps.fold(self.step.get(), u64::min));
    }

    fn iter_others(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.get_member_count()).filter(|&member| member != self.own_member)
    }

    /// The last other member that has not released `step`.
    pub fn find_unreleased(&self, step: u64) -> Option<usize> {
        self.iter_others().rfind(|&it| self.get_status(it).released_step.load(Acquire) < step)
    }

    /// The memory for the next step's payload, once [`Self::find_required_release`] is satisfied.
    #[inline(always)]
    pub fn get_outbox(&self, len: usize) -> ReceiveSpan<'_> {
        // SAFETY: the payload is inside the segment, and no reference covers it.
        unsafe {
            ReceiveSpan::new(
                self.layout.locate_payload(self.own_member, self.step.get() + 1, len),
                len,
            )
        }
    }

    /// Begins the next step without a publication. The last one must have been released.
    #[inline(always)]
    pub fn begin_step(&self, signature: u32) {
        let history = ((self.call.get() >> 32) as u32 ^ signature).rotate_left(5);
        let history = history.wrapping_mul(0x9e37_79b1);
        self.call.set(u64::from(history) << 32 | u64::from(signature));
        self.step.update(|step| step + 1);
        self.recent_signatures[self.step.get() as usize % SLOT_COUNT].set(signature);
    }

    /// Takes the lines for a next payload of `len` bytes from their readers' caches, which is
    /// otherwise the first of two misses in that step.
    #[inline(always)]
    fn claim_next_lines(&self, len: usize) {
        let next_step = self.step.get() + 1;
        prefetch_to_write(self.layout.locate_slot(self.own_member, next_step));
        if (CACHE_LINE_BYTES - size_of::<Header>() + 1..=MAX_CLAIMED_BYTES).contains(&len) {
            let start = self.layout.locate_payload(self.own_member, next_step, len);
            let offsets = (0..len).step_by(CACHE_LINE_BYTES).chain([len - 1]);
            offsets.for_each(|offset| prefetch_to_write(start.wrapping_add(offset)));
        }
    }

    /// Begins the next step, and publishes the outbox of `len` bytes with 45 bits of `value`.
    #[inline(always)]
    pub fn publish(&self, signature: u32, value: u64, len: usize) {
        self.begin_step(signature);
        self.publish_current_step(value, len);
    }

    /// As [`Self::publish`], for a member that has taken its outbox and then begun the step, in
    /// order to read others' publications first.
    #[inline(always)]
    pub fn publish_current_step(&self, value: u64, len: usize) {
        let header = self.layout.get_header(self.own_member, self.step.get());
        header.call.store(self.call.get(), Relaxed);
        header.description.store(value << STAGED_LEN_BITS | len as u64, Relaxed);
        header.step.store(self.step.get(), Release);
        self.wake_waiters();
        self.claim_next_lines(len);
    }

    /// Whether `member` is this one, or has published the current step with the same calls.
    #[inline(always)]
    pub fn has_published(&self, member: usize) -> bool {
        let header = self.layout.get_header(member, self.step.get());
        member == self.own_member
            || header.step.load(Acquire) == self.step.get()
                && header.call.load(Relaxed) == self.call.get()
    }

    #[inline(always)]
    pub fn expect(&self, value: u64, len: usize) -> Expectation<'_> {
        let words = [self.step.get(), self.call.get(), value << STAGED_LEN_BITS | len as u64];
        Expectation {
            layout: self.layout,
            own_member: self.own_member,
            words,
            len,
            channel: PhantomData,
        }
    }

    /// Whether `member` has ended the current step without a publication.
    pub fn has_skipped(&self, member: usize) -> bool {
        self.get_status(member).released_step.load(Acquire) >= self.step.get()
            && !self.has_header(member)
    }

    #[inline(always)]
    pub fn has_header(&self, member: usize) -> bool {
        self.layout.get_header(member, self.step.get()).step.load(Relaxed) == self.step.get()
    }

    /// The last step that all members have released.
    pub fn find_min_released_step(&self) -> u64 {
        self.refresh_min_released_step();
        self.min_released_step.get()
    }

    /// Call it once `member_count` members have published the current step. If that is all of them,
    /// they have released the last one.
    #[inline(always)]
    pub fn record_arrivals(&self, member_count: usize) {
        // A reader that is ahead has taken the line back, by polling it.
        self.claim_next_lines(0);
        if member_count == self.get_member_count() {
            self.min_released_step.set(self.step.get() - 1);
        }
    }

    /// Call it once the current step shows that each member has published the last or this one.
    #[inline(always)]
    pub fn record_relayed_arrivals(&self) {
        self.min_released_step.update(|step| step.max(self.step.get() - 2));
    }

    /// Only between [`Self::has_published`] and [`Self::release`].
    #[inline(always)]
    pub fn get_publication(&self, member: usize) -> Publication<'_> {
        let description = self.layout.get_header(member, self.step.get()).description.load(Relaxed);
        let len = description as usize & ((1 << STAGED_LEN_BITS) - 1);
        // SAFETY: the payload is inside the segment.
        let payload =
            unsafe { SendSpan::new(self.layout.locate_payload(member, self.step.get(), len), len) };
        Publication { value: description >> STAGED_LEN_BITS, payload }
    }

    /// Ends this member's reads of the current step.
    #[inline(always)]
    pub fn release(&self) {
        let status = self.get_status(self.own_member);
        status.history.store((self.call.get() >> 32) as u32, Relaxed);
        status.released_step.store(self.step.get(), Release);
        if self.get_control().blocked_writer_count.load(Relaxed) != 0 {
            self.wake_waiters();
        }
    }

    /// Unfenced, so it can miss a member that is about to sleep: see [`Doorbell`].
    #[inline(always)]
    pub fn wake_waiters(&self) {
        for (member, doorbell) in self.doorbells.iter().enumerate() {
            if doorbell.is_armed() {
                self.wake_member(member);
            }
        }
    }

    /// Lets a member sleep on while it waits for another, or each arrival would wake all others.
    #[cold]
    fn wake_member(&self, member: usize) {
        fence(SeqCst);
        let awaited = self.get_status(member).awaited_member.load(Relaxed) as usize;
        if awaited == 0 || awaited == self.own_member + 1 {
            self.doorbells[member].ring();
        }
    }

    /// Repeats `find_missing` until its result is on record, so that the member that it returns
    /// will wake this one.
    pub fn record_awaited(&self, find_missing: impl Fn() -> Option<usize>) -> Option<usize> {
        let record = &self.get_status(self.own_member).awaited_member;
        loop {
            let missing = find_missing();
            let word = missing.map_or(0, |member| member as u32 + 1);
            if record.load(Relaxed) == word {
                return missing;
            }
            record.store(word, Relaxed);
            missing?;
            fence(SeqCst);
        }
    }

    /// Makes releases wake this member, until it is called with `false`.
    pub fn set_blocked_on_release(&self, is_blocked: bool) {
        let change = if is_blocked { 1 } else { u32::MAX };
        self.get_control().blocked_writer_count.fetch_add(change, SeqCst);
    }

    /// A member whose calls are known to differ from this member's.
    pub fn find_mismatch(&self) -> Option<(usize, Mismatch)> {
        let last_step = self.step.get();
        let first_step = (last_step + 1).saturating_sub(SLOT_COUNT as u64).max(1);
        let read_call = |member, step| {
            let header = self.layout.get_header(member, step);
            let is_published = header.step.load(Acquire) == step;
            // A member that is ahead may reuse the slot of a step that this one has released.
            let call = header.call.load(Acquire);
            let is_stable =
                self.get_status(member).released_step.load(Acquire) + 1 < step + SLOT_COUNT as u64;
            (is_published && is_stable).then_some(call)
        };
        let compare_signatures = |member, step| {
            let own = self.recent_signatures[step as usize % SLOT_COUNT].get();
            let other = read_call(member, step).map(|call| call as u32).filter(|&it| it != own)?;
            Some((member, Mismatch::Signatures(other, own)))
        };
        let has_other_history = |&member: &usize| {
            let status = self.get_status(member);
            let has_same_step = || status.released_step.load(Acquire) == last_step;
            let is_idle = self.get_status(self.own_member).released_step.load(Relaxed) == last_step;
            match is_idle {
                true => {
                    has_same_step()
                        && status.history.load(Acquire) != (self.call.get() >> 32) as u32
                }
                false => read_call(member, last_step).is_some_and(|call| call != self.call.get()),
            }
        };
        (first_step..=last_step)
            .find_map(|step| self.iter_others().find_map(|it| compare_signatures(it, step)))
            .or_else(|| Some((self.iter_others().find(has_other_history)?, Mismatch::EarlierCall)))
    }

    /// A member that has not released this member's last step, with that step's signature.
    pub fn find_unread(&self) -> Option<(usize, u32)> {
        Some((self.find_unreleased(self.step.get())?, self.call.get() as u32))
    }
}

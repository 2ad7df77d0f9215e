//! The commands from one origin to one target. Either of the two may execute them, under a lock.

use super::ENTRY_COUNT;
use crate::window::spinlock::Spinlock;
use ferry_memory::copy;
use ferry_sys::primitives::{AtomicBool, AtomicU32};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const INLINE_BYTES: usize = 32;
const PREFETCH_DISTANCE: u32 = 6;

#[repr(C, align(128))]
pub struct CacheAligned<T>(pub T);

#[repr(C, align(128))]
pub struct Ring<Command> {
    /// Held by the rank that executes entries.
    pub lock: Spinlock,
    /// The sequence number of the first entry that has not been executed.
    pub head: AtomicU32,
    entries: CacheAligned<[Entry<Command>; ENTRY_COUNT as usize]>,
}

/// A request and its reply, in one cache line.
#[repr(C, align(64))]
pub struct Entry<Command> {
    /// Twice the sequence number, plus 1 once it is posted. Plus 2 if it is the last of a run of
    /// executed entries: the executing rank writes no other entry unless it must.
    state: AtomicU32,
    /// Whether the addresses were not attached to a dynamic window.
    pub is_rejected: AtomicBool,
    command: UnsafeCell<MaybeUninit<Command>>,
    pub inline_data: UnsafeCell<[u8; INLINE_BYTES]>,
}

impl<Command: Copy> Ring<Command> {
    #[inline(always)]
    pub fn entry(&self, sequence: u32) -> &Entry<Command> {
        &self.entries.0[(sequence % ENTRY_COUNT) as usize]
    }

    /// # Safety
    /// The caller is the ring's origin, and the entry's previous command has been executed.
    #[inline(always)]
    pub unsafe fn post(&self, sequence: u32, command: Command) {
        let entry = self.entry(sequence);
        // SAFETY: no other rank reads the command until the state changes.
        unsafe { entry.command.get().write(MaybeUninit::new(command)) };
        entry.is_rejected.store(false, Relaxed);
        entry.state.store(sequence << 1 | 1, Release);
    }

    #[inline(always)]
    fn prefetch(&self, sequence: u32) {
        copy::prefetch(std::ptr::from_ref(self.entry(sequence)).cast());
    }

    #[inline(always)]
    pub fn is_posted(&self, sequence: u32) -> bool {
        self.entry(sequence).state.load(Acquire) == sequence << 1 | 1
    }

    /// Whether a run of executed entries ends before `end`.
    #[inline(always)]
    pub fn has_run_ended(&self, end: u32) -> bool {
        self.entry(end.wrapping_sub(1)).state.load(Acquire) == end << 1
    }

    /// Passes the posted entries to `execute` until it returns `false`, then releases the lock,
    /// which the caller holds. Returns whether any entry was executed.
    #[inline(always)]
    pub fn execute_and_unlock(
        &self,
        mut execute: impl FnMut(&Entry<Command>, &Command) -> bool,
    ) -> bool {
        let start = self.head.load(Relaxed);
        let mut end = start;
        while self.is_posted(end) {
            let entry = self.entry(end);
            // A second entry suggests a batch, whose cache misses can overlap.
            match end.wrapping_sub(start) {
                0 => {}
                1 => {
                    (1..=PREFETCH_DISTANCE).for_each(|index| self.prefetch(end.wrapping_add(index)))
                }
                _ => self.prefetch(end.wrapping_add(PREFETCH_DISTANCE)),
            }
            // SAFETY: the origin does not change a posted command until it has been executed.
            if !execute(entry, &unsafe { entry.command.get().read().assume_init() }) {
                break;
            }
            end = end.wrapping_add(1);
        }
        if end != start {
            // The origin may reuse the entry as soon as it sees either store.
            self.entry(end.wrapping_sub(1)).state.store(end << 1, Release);
            self.head.store(end, Release);
        }
        self.lock.unlock();
        end != start
    }
}

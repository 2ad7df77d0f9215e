//! `src/sys/primitives.rs` on loom.

use crate::shadow;
use parking_lot::lock_api;
use rustix::thread::MembarrierCommand;
use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

pub use loom::sync::atomic::fence;
pub use loom::thread::yield_now;

pub trait Word: Copy + Default + PartialEq {
    fn widen(self) -> u64;
    fn narrow(word: u64) -> Self;
}

macro_rules! words {
    ($($name:ident: $type:ty = $narrow:expr;)*) => {$(
        pub type $name = Atomic<$type>;

        impl Word for $type {
            fn widen(self) -> u64 {
                self as u64
            }

            fn narrow(word: u64) -> Self {
                $narrow(word)
            }
        }
    )*};
}

words! {
    AtomicBool: bool = |word| word != 0;
    AtomicU32: u32 = |word| word as u32;
    AtomicU64: u64 = |word| word;
    AtomicUsize: usize = |word| word as usize;
}

#[repr(transparent)]
#[derive(Default)]
pub struct Atomic<T: Word>(Cell<T>);

macro_rules! updates {
    ($($name:ident),*) => {$(
        pub fn $name(&self, value: T, order: Ordering) -> T {
            T::narrow(self.shadow().$name(value.widen(), order))
        }
    )*};
}

impl<T: Word> Atomic<T> {
    pub const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    fn shadow(&self) -> Rc<loom::sync::atomic::AtomicU64> {
        shadow::get_atomic(self.0.as_ptr().addr(), || self.0.take().widen())
    }

    pub fn load(&self, order: Ordering) -> T {
        T::narrow(self.shadow().load(order))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.shadow().store(value.widen(), order);
    }

    /// A failed test-and-set is a load. Loom may order a write of it after the holder's plain store,
    /// which would leave a spinlock held forever.
    pub fn swap(&self, value: T, order: Ordering) -> T {
        if size_of::<T>() != size_of::<bool>() || order != Acquire {
            return T::narrow(self.shadow().swap(value.widen(), order));
        }
        let (Ok(old) | Err(old)) =
            self.try_update(order, order, |old| (old != value).then_some(value));
        old
    }

    updates!(fetch_add, fetch_sub, fetch_or);

    pub fn compare_exchange(
        &self,
        old: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        self.try_update(success, failure, |value| (value == old).then_some(new))
    }

    pub fn try_update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut update: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let update = |word| update(T::narrow(word)).map(T::widen);
        self.shadow().try_update(success, failure, update).map(T::narrow).map_err(T::narrow)
    }
}

/// As membarrier(2) says, a compiler fence and a `membarrier` order memory as two fences do.
pub fn compiler_fence(order: Ordering) {
    fence(order);
}

pub fn membarrier(command: MembarrierCommand) -> rustix::io::Result<()> {
    if command == MembarrierCommand::PrivateExpedited {
        fence(SeqCst);
    }
    Ok(())
}

pub fn thread_id() -> usize {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(loom::thread::current().id()) as usize | 1
}

/// A wait has no timeout here, so a lost wake-up is a deadlock, which loom reports.
pub mod futex {
    use super::*;
    use rustix::thread::futex::{Flags, Timespec};

    pub fn wait(word: &AtomicU32, _: Flags, expected: u32, _: Option<&Timespec>) -> Option<()> {
        // An update reads the newest value, and no other thread runs between it and the queueing.
        (word.fetch_add(0, Relaxed) == expected).then(|| {
            shadow::futex_waiters(word.0.as_ptr().addr(), |queue| {
                queue.push(loom::thread::current())
            });
            loom::thread::park();
        })
    }

    pub fn wake(word: &AtomicU32, _: Flags, max_count: u32) -> usize {
        shadow::futex_waiters(word.0.as_ptr().addr(), |queue| {
            queue
                .drain(..queue.len().min(max_count as usize))
                .inspect(|thread| thread.unpark())
                .count()
        })
    }
}

pub struct RawMutex(AtomicU32);

// SAFETY: only the thread that changes the word from zero to one acquires the lock.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(AtomicU32::new(0));
    type Guard = lock_api::GuardNoSend;

    fn lock(&self) -> Self::Guard {
        while self.try_lock().is_none() {
            futex::wait(&self.0, rustix::thread::futex::Flags::empty(), 1, None);
        }
        Self::Guard::new()
    }

    fn try_lock(&self) -> Option<Self::Guard> {
        (self.0.swap(1, Acquire) == 0).then(Self::Guard::new)
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    unsafe fn unlock(&self, _: Self::Guard) {
        self.0.swap(0, Release);
        futex::wake(&self.0, rustix::thread::futex::Flags::empty(), 1);
    }
}

// SAFETY: fairness does not affect mutual exclusion.
unsafe impl lock_api::RawMutexFair for RawMutex {
    unsafe fn unlock_fair(&self, guard: Self::Guard) {
        // SAFETY: the caller holds the mutex.
        unsafe { lock_api::RawMutex::unlock(self, guard) }
    }
}

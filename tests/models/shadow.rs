//! Shadow state that lets loom model memory with a fixed layout.
//!
//! An atomic keeps its real size and address, and its value lives in a loom atomic found by that
//! address. Plain writes to the shared file need no hook: threads switch only at atomic operations,
//! so whatever has changed when one begins was written by the running thread.

use ferry_memory::copy::CACHE_LINE_BYTES;
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::Thread;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

const MAX_ATOMIC_COUNT: usize = 64;
const PAGE_BYTES: usize = 4096;
/// A model may write only this much at the start of each mapping.
const TRACKED_BYTES: usize = 12 * PAGE_BYTES;

#[repr(C, align(4096))]
struct Pages([u8; TRACKED_BYTES]);

struct Mapping {
    live: *mut Pages,
    snapshot: Box<Pages>,
}

/// One execution of a model.
struct Execution {
    /// Created before any thread starts, as zeroed memory is.
    unused: Vec<Rc<AtomicU64>>,
    atomics: HashMap<usize, Rc<AtomicU64>>,
    lines: HashMap<usize, UnsafeCell<()>>,
    mappings: Vec<(u64, Mapping)>,
    futex_waiters: HashMap<usize, Vec<Thread>>,
}

thread_local! {
    /// Loom's threads are coroutines, which all share this.
    static EXECUTION: RefCell<Option<Execution>> = const { RefCell::new(None) };
}

fn with_execution<T>(action: impl FnOnce(&mut Execution) -> T) -> T {
    EXECUTION.with_borrow_mut(|execution| action(execution.as_mut().expect("a model is running")))
}

/// Runs `model` in every interleaving with at most `max_preemptions` preemptions, and with every
/// value that each load may see. `LOOM_MAX_PREEMPTIONS` overrides the bound.
pub fn check_model(max_preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(max_preemptions);
    builder.max_branches = 10_000;
    builder.check(move || {
        EXECUTION.set(Some(Execution {
            unused: (0..MAX_ATOMIC_COUNT).map(|_| Rc::default()).collect(),
            atomics: HashMap::new(),
            lines: HashMap::new(),
            mappings: Vec::new(),
            futex_waiters: HashMap::new(),
        }));
        model();
        EXECUTION.take();
    });
}

/// The atomic at `address`, whose real bytes `take_raw_value` returns. Those are zero unless a
/// non-atomic write has overwritten them, as an old payload does a later record's header word.
pub fn get_atomic(address: usize, take_raw_value: impl FnOnce() -> u64) -> Rc<AtomicU64> {
    let atomic = with_execution(|execution| {
        execution.record_writes();
        let allocate = || execution.unused.pop().expect("raise MAX_ATOMIC_COUNT");
        execution.atomics.entry(address).or_insert_with(allocate).clone()
    });
    let stale_value = take_raw_value();
    if stale_value != 0 {
        with_execution(Execution::record_writes);
        atomic.store(stale_value, Relaxed);
    }
    atomic
}

/// Fails unless every earlier write of `bytes` happens before this read, and every later one after.
pub fn record_read(bytes: &[u8]) {
    let (first, last) = (bytes.as_ptr().addr(), bytes.as_ptr_range().end.addr() - 1);
    with_execution(|execution| {
        for line in first / CACHE_LINE_BYTES..=last / CACHE_LINE_BYTES {
            execution.lines.get(&line).expect("the line has been written").with(|_| ());
        }
    });
}

/// The same address for every rank.
pub fn map_segment(offset: u64) -> *mut u8 {
    with_execution(|execution| {
        if execution.mappings.iter().all(|(start, _)| *start != offset) {
            let [live, snapshot] = [(); 2].map(|()| {
                // SAFETY: zeros are valid bytes.
                unsafe { Box::<Pages>::new_zeroed().assume_init() }
            });
            execution.mappings.push((offset, Mapping { live: Box::into_raw(live), snapshot }));
        }
        execution
            .mappings
            .iter()
            .find(|(start, _)| *start == offset)
            .expect("it is mapped")
            .1
            .live
            .cast()
    })
}

/// The threads that sleep on the futex at `address`.
pub fn futex_waiters<T>(address: usize, action: impl FnOnce(&mut Vec<Thread>) -> T) -> T {
    with_execution(|execution| action(execution.futex_waiters.entry(address).or_default()))
}

impl Execution {
    fn record_writes(&mut self) {
        for (_, Mapping { live, snapshot }) in &mut self.mappings {
            // SAFETY: no other thread runs meanwhile.
            let live = unsafe { &(**live).0 };
            let pages = live.chunks(PAGE_BYTES).zip(snapshot.0.chunks_mut(PAGE_BYTES));
            let changed = pages.filter(|(live, snapshot)| live != snapshot);
            for (live, snapshot) in changed
                .flat_map(|(live, snapshot)| {
                    live.chunks(CACHE_LINE_BYTES).zip(snapshot.chunks_mut(CACHE_LINE_BYTES))
                })
                .filter(|(live, snapshot)| live != snapshot)
            {
                snapshot.copy_from_slice(live);
                self.lines
                    .entry(live.as_ptr().addr() / CACHE_LINE_BYTES)
                    .or_default()
                    .with_mut(|_| ());
            }
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the run's threads have ended.
        drop(unsafe { Box::from_raw(self.live) });
    }
}

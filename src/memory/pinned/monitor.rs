//! Detects that the application has unmapped or discarded pages, by any means, without libc hooks.

use super::AnonymousPages;
use ferry_sys::userfault::Userfault;
use ferry_sys::{helper_thread, progress_signal};
use rustix::event::{PollFd, PollFlags, poll};
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub trait UnmapMonitor {
    /// Whether every later change to these pages will be reported.
    fn monitor_range(&self, pages: &Range<usize>) -> bool;

    /// Whether every event so far is queued. Another thread's `munmap` frees its address for reuse
    /// before it is reported.
    fn is_synchronized(&self) -> bool;

    /// A cheap hint that an event is queued.
    fn has_events(&self) -> bool;

    fn pop_event(&self) -> Option<Range<usize>>;
}

const MAX_QUEUED_EVENTS: usize = 1024;

pub struct MemoryMonitor(Arc<MonitorState>);

struct MonitorState {
    userfault: Userfault,
    /// No holder of this lock may allocate, free or deregister: those can unmap, which waits for
    /// the monitor thread, which waits for the lock.
    events: Mutex<Vec<Range<usize>>>,
    has_events: AtomicBool,
    is_running: AtomicBool,
}

impl MemoryMonitor {
    pub fn start() -> io::Result<Self> {
        let state = Arc::new(MonitorState {
            userfault: Userfault::open()?,
            events: Mutex::new(Vec::with_capacity(MAX_QUEUED_EVENTS)),
            has_events: AtomicBool::new(false),
            is_running: AtomicBool::new(false),
        });
        let monitor = Self(state.clone());
        helper_thread::spawn_with_signals_blocked("ferry-uffd", move || state.record_events())?;
        // A thread that is starting may unmap, and this one would wait for itself.
        while !monitor.0.is_running.load(Acquire) {
            std::thread::yield_now();
        }
        // Whether write-protect mode exists depends on the architecture, and only registration tells.
        let pages = AnonymousPages::new(1)?;
        if !monitor.monitor_range(&pages.0) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(monitor)
    }
}

impl MonitorState {
    fn events(&self) -> MutexGuard<'_, Vec<Range<usize>>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record_events(&self) {
        self.is_running.store(true, Release);
        loop {
            let mut readable = [PollFd::new(&self.userfault, PollFlags::IN)];
            if poll(&mut readable, None).is_ok() && readable[0].revents() != PollFlags::IN {
                return;
            }
            // Lock first, since the read lets the application reuse the address.
            let mut events = self.events();
            let Some(event) = self.userfault.read_event() else { continue };
            let is_full = events.len() == MAX_QUEUED_EVENTS;
            match events.last_mut() {
                Some(last) if *last == event => {}
                Some(last) if is_full => {
                    *last = last.start.min(event.start)..last.end.max(event.end)
                }
                _ => events.push(event),
            }
            self.has_events.store(true, Relaxed);
            // The pages stay pinned until a poll, and the application may compute for hours.
            progress_signal::request_poll();
        }
    }
}

impl UnmapMonitor for MemoryMonitor {
    fn monitor_range(&self, pages: &Range<usize>) -> bool {
        self.0.userfault.register_range(pages)
    }

    fn is_synchronized(&self) -> bool {
        !self.0.userfault.has_pending_event()
    }

    fn has_events(&self) -> bool {
        self.0.has_events.load(Relaxed)
    }

    fn pop_event(&self) -> Option<Range<usize>> {
        let mut events = self.0.events();
        let event = events.pop();
        self.0.has_events.store(!events.is_empty(), Relaxed);
        event
    }
}

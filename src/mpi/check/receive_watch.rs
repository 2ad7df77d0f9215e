//! Writes of the application to the buffers of its latest nonblocking receives and collectives.
//!
//! Between two calls, only the progress thread and a network adapter can write for the library. If
//! neither did, a changed checksum is the application's doing.

use super::call::{Call, CallOrigin};
use super::memory::{MODIFIED, Region};
use super::messages::{self, PendingReceive};
use crate::hooks::{self, PostCallHook};
use crate::lifecycle::{self, ThreadLevel};
use crate::process::define_global;
use crate::{Mpi, progress_thread};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// Each call reads this many buffers twice, so only their starts are watched.
const MAX_WATCH_COUNT: usize = 4;
const WATCHED_BYTES: usize = 1024;

/// A larger buffer may be unmapped, if the application frees it without completing the request.
const MAX_REGION_BYTES: usize = 64 << 10;

struct Watch {
    region: Rc<Region>,
    receive: Option<Rc<PendingReceive>>,
    checksum: Option<u64>,
}

#[derive(Default)]
struct Watches {
    watches: RefCell<VecDeque<Watch>>,
    background_step_count: Cell<u64>,
}

define_global!(Watches);

pub fn add(mpi: &Mpi, regions: &[Rc<Region>], receive: Option<&Rc<PendingReceive>>) {
    // Otherwise another thread's call may deliver data.
    if lifecycle::highest_thread_level(mpi) == ThreadLevel::Multiple {
        return;
    }
    let mut watches = Watches::get_global(mpi).watches.borrow_mut();
    let is_watchable = |it: &&Rc<Region>| it.is_written && it.get_byte_count() <= MAX_REGION_BYTES;
    for region in regions.iter().filter(is_watchable).take(MAX_WATCH_COUNT) {
        watches.truncate(MAX_WATCH_COUNT - 1);
        watches.push_front(Watch {
            region: region.clone(),
            receive: receive.cloned(),
            checksum: None,
        });
    }
}

pub fn remove(mpi: &Mpi, regions: &[Rc<Region>]) {
    let is_kept = |watch: &Watch| !regions.iter().any(|region| Rc::ptr_eq(region, &watch.region));
    Watches::get_global(mpi).watches.borrow_mut().retain(is_kept);
}

pub fn begin_call(call: &Call) -> Option<PostCallHook> {
    // A callback's call returns into the library.
    if hooks::get_call_depth() > 0 {
        return None;
    }
    verify_checksums(call.mpi, call.info.name);
    Some(Box::new(|mpi, _| record_checksums(mpi)))
}

fn record_checksums(mpi: &Mpi) {
    let state = Watches::get_global(mpi);
    state.background_step_count.set(progress_thread::get_active_step_count());
    let mut watches = state.watches.borrow_mut();
    if !super::is_enabled(mpi) || lifecycle::highest_thread_level(mpi) == ThreadLevel::Multiple {
        return watches.clear();
    }
    for watch in watches.iter_mut() {
        watch.checksum = Some(watch.region.compute_checksum(mpi, WATCHED_BYTES));
    }
}

fn verify_checksums(mpi: &Mpi, function: &str) {
    let state = Watches::get_global(mpi);
    for Watch { region, receive, checksum } in state.watches.borrow_mut().iter_mut() {
        if checksum.take().is_none_or(|it| it == region.compute_checksum(mpi, WATCHED_BYTES)) {
            continue;
        }
        messages::check_matches(mpi);
        let has_adapter = mpi.engine().transport.links().next().is_some();
        let has_progressed =
            state.background_step_count.get() != progress_thread::get_active_step_count();
        if receive.as_ref().is_some_and(|it| !it.is_matched()) || !has_adapter && !has_progressed {
            let next_call = CallOrigin::capture(mpi, function)
                .describe("is the first call after the application wrote to that buffer");
            MODIFIED.report(mpi, [region.origin.describe(&region), next_call]);
        }
    }
}

//! The checks of one-sided communication. [`access`] defines when accesses conflict.

mod access;
mod conflicts;
mod operation;
mod origin_buffers;
mod origin_log;
mod stores;
mod window_state;

use super::call::{Call, find_argument};
use crate::Mpi;
use crate::group::Group;
use crate::hooks::{Argument, PostCallHook};
use crate::op::Predefined as Operation;
use crate::process::define_global;
use crate::window::{Assertion, Assertions, Flavor, LockType, Window};
use origin_log::Scope;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use window_state::{SYNCHRONIZATION, WindowState};

/// Frequent calls that no other rank can observe. Any unknown call counts as a release.
const LOCAL_CALL_PREFIXES: [&str; 13] = [
    "Aint_",
    "Alloc_mem",
    "Comm_get_attr",
    "Comm_group",
    "Comm_rank",
    "Comm_size",
    "Free_mem",
    "Get_address",
    "Get_count",
    "Group_",
    "Info_",
    "Type_",
    "Win_get_",
];

/// The calls that end an interval.
const BLOCKING_COLLECTIVE_PREFIXES: [&str; 10] = [
    "Barrier",
    "Bcast",
    "Gather",
    "Scatter",
    "Allgather",
    "Alltoall",
    "Reduce",
    "Allreduce",
    "Scan",
    "Exscan",
];

/// The window, the target and the serial number of a request's operation.
type RequestOperation = (Rc<WindowState>, usize, u64);

type StateUpdate = Box<dyn FnOnce(&Mpi, &WindowState)>;

#[derive(Default)]
struct Windows {
    /// By handle index.
    states: RefCell<FxHashMap<usize, Rc<WindowState>>>,
    /// By the index of the request's handle.
    requests: RefCell<FxHashMap<usize, RequestOperation>>,
    release_count: Cell<u64>,
    /// Whether any window may have accesses that have completed since the last release.
    has_unreleased: Cell<bool>,
}

define_global!(Windows);

impl Windows {
    fn list_states(&self, is_included: impl Fn(&WindowState) -> bool) -> Vec<Rc<WindowState>> {
        self.states.borrow().values().filter(|state| is_included(state)).cloned().collect()
    }

    /// A release for every window but those of `exceptions`.
    fn record_release(&self, exceptions: &[Rc<WindowState>]) {
        self.release_count.update(|count| count + 1);
        if self.has_unreleased.replace(!exceptions.is_empty()) {
            let is_exception = |state| exceptions.iter().any(|it| Rc::ptr_eq(it, state));
            let states = self.states.borrow();
            for state in states.values().filter(|it| it.log.borrow().has_unreleased()) {
                if !is_exception(state) {
                    state.log.borrow_mut().record_release();
                }
            }
        }
    }

    fn complete(&self, mpi: &Mpi, state: &WindowState, target: Option<usize>, scope: Scope) {
        state.log.borrow_mut().complete(mpi, &state.window, target, scope);
        self.has_unreleased.set(true);
    }
}

pub fn begin_call(call: &Call) -> Option<PostCallHook> {
    let (windows, name) = (Windows::get_global(call.mpi), call.name.strip_prefix("MPI_")?);
    if matches!(name, "Win_create" | "Win_create_dynamic" | "Win_allocate" | "Win_allocate_shared")
    {
        windows.record_release(&[]);
        return begin_creation(call);
    }
    if windows.states.borrow().is_empty() {
        return None;
    }
    let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if has_prefix(&["Wait", "Test", "Request_"]) {
        return begin_request_completion(call);
    }
    if has_prefix(&BLOCKING_COLLECTIVE_PREFIXES) && !name.ends_with("_init") {
        return begin_collective(call);
    }
    if name == "Finalize" {
        check_unfreed_windows(call);
        return None;
    }
    let handle = find_argument!(call.info.arguments(), Window);
    match handle.and_then(|handle| windows.states.borrow().get(&handle.index()).cloned()) {
        _ if has_prefix(&LOCAL_CALL_PREFIXES) => None,
        Some(state) if name.starts_with("Win_") => begin_synchronization(call, state),
        Some(state) => {
            let is_read = matches!(name, "Get" | "Rget")
                || find_argument!(call.info.arguments(), Op) == Some(Operation::NoOp.handle());
            if !is_read {
                windows.record_release(&[]);
            }
            operation::begin_operation(call, state)
        }
        None => {
            windows.record_release(&[]);
            None
        }
    }
}

fn begin_creation(call: &Call) -> Option<PostCallHook> {
    let parent_context = call.get_comm()?.context();
    Some(Box::new(move |mpi, call| {
        let handle = call.and_then(|call| find_argument!(call.outputs(), Window));
        let Some((handle, window)) = handle.and_then(|it| Some((it, Window::table(mpi).find(it)?)))
        else {
            return;
        };
        let (windows, addresses) = (Windows::get_global(mpi), window.get_local_addresses());
        // Other ranks store to a shared window directly, and through any window that overlaps.
        let mut is_watched = matches!(window.get_flavor(), Flavor::Create | Flavor::Allocate);
        for other in windows.states.borrow().values() {
            let other_addresses = other.window.get_local_addresses();
            if other_addresses.start < addresses.end && addresses.start < other_addresses.end {
                other.stores.take();
                is_watched = false;
            }
        }
        let (log, stores, epochs) = Default::default();
        let state = WindowState { window, parent_context, log, stores, epochs };
        state.stores.borrow_mut().addresses = if is_watched { addresses } else { 0..0 };
        state.stores.borrow_mut().begin_interval(windows.release_count.get());
        windows.states.borrow_mut().insert(handle.index(), Rc::new(state));
    }))
}

/// Ends the interval of each window that was created from the call's communicator.
fn begin_collective(call: &Call) -> Option<PostCallHook> {
    let (windows, context) = (Windows::get_global(call.mpi), call.get_comm()?.context());
    let states = windows.list_states(|state| state.parent_context == context);
    for state in &states {
        let (interval, release_count) =
            (state.log.borrow().now.interval, windows.release_count.get());
        state.stores.borrow_mut().end_interval(interval, release_count, call.get_origin());
    }
    windows.record_release(&states);
    Some(Box::new(move |mpi, call| {
        let windows = Windows::get_global(mpi);
        if call.is_none() {
            windows.record_release(&[]);
        }
        for state in states {
            state.log.borrow_mut().end_interval();
            state.stores.borrow_mut().begin_interval(windows.release_count.get());
        }
    }))
}

fn begin_request_completion(call: &Call) -> Option<PostCallHook> {
    let tracked = Windows::get_global(call.mpi).requests.borrow();
    (!tracked.is_empty()).then_some(())?;
    let requests: Vec<_> = call.info.arguments().find_map(|(_, argument)| match argument {
        Argument::Requests(requests) => Some(requests.iter().collect()),
        Argument::Request(request) => Some(vec![request]),
        _ => None,
    })?;
    let (is_free, is_query) = (call.name == "MPI_Request_free", call.name.contains("get_status"));
    Some(Box::new(move |mpi, call| {
        let windows = Windows::get_global(mpi);
        // Where the outcome is unknown, completion is assumed, which causes no false error.
        let remaining = call.filter(|_| !is_query);
        let remaining = remaining.and_then(|call| find_argument!(call.arguments(), Requests));
        let mut remaining = remaining.into_iter().flat_map(|requests| requests.iter());
        for request in requests.into_iter().filter(|&it| remaining.next() != Some(it)) {
            let operation = windows.requests.borrow_mut().remove(&request.index());
            if let Some((state, target, serial)) = operation.filter(|_| !is_free) {
                windows.complete(mpi, &state, Some(target), Scope::Request(serial));
            }
        }
    }))
}

fn begin_synchronization(call: &Call, state: Rc<WindowState>) -> Option<PostCallHook> {
    let (windows, arguments) = (Windows::get_global(call.mpi), || call.info.arguments());
    let assertions = find_argument!(arguments(), Assertions).flatten().unwrap_or_default();
    // `MPI_PROC_NULL` is no target, and not all of them.
    let target = find_argument!(arguments(), Rank).map(|rank| rank as usize);
    let group = find_argument!(arguments(), Group).and_then(|it| Group::table(call.mpi).find(it));
    let on_success = |action: StateUpdate| {
        let state = state.clone();
        let hook: PostCallHook =
            Box::new(move |mpi, call| call.map_or((), |_| action(mpi, &state)));
        Some(hook)
    };
    let scope = match call.name {
        "MPI_Win_fence" | "MPI_Win_free" => return begin_window_collective(call, state),
        "MPI_Win_lock" | "MPI_Win_lock_all" => {
            let lock_type = find_argument!(arguments(), LockType).flatten();
            let exclusive_target = target.filter(|_| lock_type == Some(LockType::Exclusive));
            return on_success(Box::new(move |_, state| {
                state.epochs.borrow_mut().record_lock(exclusive_target)
            }));
        }
        "MPI_Win_start" => {
            let group = group?;
            return on_success(Box::new(move |_, state| {
                state.epochs.borrow_mut().record_start(&state.window, &group, assertions)
            }));
        }
        "MPI_Win_post" => {
            windows.record_release(&[]);
            let (origin, group) = (call.get_origin().clone(), group?);
            return on_success(Box::new(move |_, state| {
                state.epochs.borrow_mut().record_post(origin, &group, assertions)
            }));
        }
        "MPI_Win_flush_local" | "MPI_Win_flush_local_all" => Scope::Origin,
        "MPI_Win_flush" | "MPI_Win_flush_all" | "MPI_Win_unlock" | "MPI_Win_unlock_all"
        | "MPI_Win_complete" => Scope::Target,
        _ => {
            windows.record_release(&[]);
            return None;
        }
    };
    let unlocked_target = target.filter(|_| call.name == "MPI_Win_unlock");
    let is_release = call.name == "MPI_Win_complete"
        || unlocked_target.is_some_and(|target| state.epochs.borrow().is_exclusive(target));
    // Not after the call, when another thread may have begun operations that it did not complete.
    windows.complete(call.mpi, &state, target, scope);
    unlocked_target.inspect(|&target| state.epochs.borrow_mut().record_unlock(target));
    if is_release {
        windows.record_release(&[]);
    }
    None
}

/// `MPI_Win_fence` and `MPI_Win_free`.
fn begin_window_collective(call: &Call, state: Rc<WindowState>) -> Option<PostCallHook> {
    let (mpi, windows) = (call.mpi, Windows::get_global(call.mpi));
    let fence_assertions = find_argument!(call.info.arguments(), Assertions);
    let assertions = match fence_assertions {
        Some(assertions) => assertions.filter(|&it| state.window.can_fence(it))?,
        None => state.window.can_free().then(Assertions::default)?,
    };
    if let Some(pending) = state.log.borrow().find_pending_call()
        && assertions.contains(Assertion::NoPrecede)
    {
        let detail = format!("asserts MPI_MODE_NOPRECEDE on {}", state.window);
        let calls = [call.get_origin().describe(detail), pending.describe("precedes it")];
        SYNCHRONIZATION.report(mpi, calls);
    }
    state.exchange_accesses(mpi, call.get_origin(), assertions, windows.release_count.get());
    windows.record_release(&[]);
    let handle = find_argument!(call.info.arguments(), Window)?;
    Some(Box::new(move |mpi, call| {
        let windows = Windows::get_global(mpi);
        match fence_assertions {
            Some(_) => state.stores.borrow_mut().begin_interval(windows.release_count.get()),
            None => call.map_or((), |_| drop(windows.states.borrow_mut().remove(&handle.index()))),
        }
    }))
}

/// Runs before `MPI_Finalize`, in an order that all ranks share.
fn check_unfreed_windows(call: &Call) {
    let windows = Windows::get_global(call.mpi);
    let mut states = windows.list_states(|it| it.window.get_comm().group().session().is_none());
    states.sort_by_key(|state| state.window.get_comm().context());
    for state in states {
        if let Some(pending) = state.log.borrow().find_pending_call() {
            let detail = format!("is never completed: its epoch on {} stays open", state.window);
            SYNCHRONIZATION.report(call.mpi, [pending.describe(detail)]);
        }
        // The memory of the window and of the operations may have been freed.
        state.stores.take();
        state.log.borrow_mut().discard_pending(call.mpi);
        state.exchange_accesses(call.mpi, call.get_origin(), Assertions::default(), 0);
    }
}

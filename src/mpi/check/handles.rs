//! Handles that are never freed, and handles that are used after they are freed.

use super::{Call, CallOrigin, Kind};
use crate::Mpi;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::errhandler::Errhandler;
use crate::file::File;
use crate::group::Group;
use crate::handle::{HandleEvent, HandleKey, HandleObserver};
use crate::hooks::PostCallHook;
use crate::info::Info;
use crate::op::Op;
use crate::process::define_global;
use crate::window::Window;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

const LEAK: Kind = Kind::warning("handle-leak", "a handle is never freed");
const USE_AFTER_FREE: Kind =
    Kind::error("handle-used-after-free", "a handle is used after it was freed");

/// The calls that return handles which the application need not, or cannot, free.
const EXEMPT_CALL_PREFIXES: [&str; 5] = [
    "MPI_Init",
    "MPI_Comm_get_parent",
    "MPI_Type_create_f90",
    "MPI_Type_match_size",
    "MPI_Type_get_value_index",
];

#[derive(Default)]
struct Handles(RefCell<FxHashMap<HandleKey, History>>);

define_global!(Handles);

enum History {
    /// The calls that have returned the handle. Some return one that exists already, and each free
    /// is taken to match the latest.
    Live(Vec<CallOrigin>),
    Freed {
        creation: CallOrigin,
        free: CallOrigin,
    },
}

/// Starts to observe the handle tables, at the first call.
pub fn begin_call(&Call { mpi, .. }: &Call) -> Option<PostCallHook> {
    if Comm::table(mpi).has_observer() {
        return None;
    }
    let observer = HandleObserver { mpi, on_event };
    Comm::table(mpi).observe(observer);
    Datatype::table(mpi).observe(observer);
    Errhandler::table(mpi).observe(observer);
    File::table(mpi).observe(observer);
    Group::table(mpi).observe(observer);
    Info::table(mpi).observe(observer);
    Op::table(mpi).observe(observer);
    Window::table(mpi).observe(observer);
    None
}

fn on_event(mpi: &Mpi, key: HandleKey, event: HandleEvent) {
    if !super::is_enabled(mpi) {
        return;
    }
    let mut histories = Handles::get_global(mpi).0.borrow_mut();
    let capture_origin = || CallOrigin::capture(mpi, mpi.call());
    match (event, histories.get_mut(&key)) {
        (HandleEvent::Acquired, Some(History::Live(calls))) => calls.push(capture_origin()),
        (HandleEvent::Acquired, _) => {
            histories.insert(key, History::Live(vec![capture_origin()]));
        }
        (HandleEvent::Released, Some(History::Live(calls))) => {
            if let Some(creation) = calls.pop().filter(|_| calls.is_empty()) {
                histories.insert(key, History::Freed { creation, free: capture_origin() });
            }
        }
        (HandleEvent::Missing(argument), Some(History::Freed { creation, free })) => {
            let calls = [
                capture_origin().describe(format!("passes the freed {} as {argument}", key.noun)),
                free.describe("freed it"),
                creation.describe("created it"),
            ];
            USE_AFTER_FREE.report(mpi, calls);
        }
        _ => {}
    }
}

/// Reports each call site once, with the number of its handles.
pub fn report_leaks(mpi: &Mpi) {
    let histories = Handles::get_global(mpi).0.borrow();
    let mut leaks = IndexMap::<_, (&CallOrigin, usize)>::new();
    for (key, history) in histories.iter() {
        let History::Live(calls) = history else { continue };
        for call in calls {
            leaks.entry((key.noun, &call.function, &call.site)).or_insert((call, 0)).1 += 1;
        }
    }
    for ((noun, function, _), (call, count)) in leaks {
        if !EXEMPT_CALL_PREFIXES.iter().any(|prefix| function.starts_with(prefix)) {
            let plural = if count == 1 { " that is" } else { "s that are" };
            let detail = format!("returned {count} {noun} handle{plural} never freed");
            LEAK.report(mpi, [call.describe(detail)]);
        }
    }
}

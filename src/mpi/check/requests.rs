//! The life cycle of requests, which tells the other checks when an operation starts and ends.

use super::call::{Call, CallOrigin, find_argument};
use super::finding::Kind;
use super::messages::{self, NOT_COMPLETED};
use super::operation::{ActiveOperation, Operation, OperationClass};
use super::races;
use crate::hooks::{Argument, CallInfo, PostCallHook};
use crate::point_to_point::strict;
use crate::process::define_global;
use crate::request::{self, Request, RequestState};
use crate::status::Status;
use crate::{Handle, Mpi};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

const LEAK: Kind = Kind::warning("request-leak", "a persistent request was never freed");
const FREED_WHILE_ACTIVE: Kind = Kind::warning(
    "request-freed-while-active",
    "a request was freed before it was completed, so its result is unknown",
);
const NOT_STARTED: Kind =
    Kind::warning("request-not-started", "a persistent request was waited for, but never started");

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone, Copy)]
enum CallClass {
    Operation(OperationClass),
    Probe,
    Start,
    /// A wait, a test or a query. `waits_for_all` is set if it needs each of its requests.
    Completion {
        waits_for_all: bool,
    },
    Cancel,
    Free,
    /// It may return a request, as `MPI_Rput` does.
    Other,
}

fn classify_call(name: &str) -> (CallClass, Form) {
    let name = name.trim_start_matches("MPI_").to_ascii_lowercase();
    let blocking_name = match name.split_once("_i") {
        Some((object @ ("comm" | "file"), rest)) => format!("{object}_{rest}"),
        _ => name.strip_prefix('i').unwrap_or(&name).to_owned(),
    };
    let (stem, form) = match name.strip_suffix("_init") {
        Some(stem) => (stem, Form::Persistent),
        None if OperationClass::from_stem(&name).is_some() => (&*name, Form::Blocking),
        None => (&*blocking_name, Form::Nonblocking),
    };
    let class = match &*name {
        "probe" | "iprobe" | "mprobe" | "improbe" => CallClass::Probe,
        "start" | "startall" => CallClass::Start,
        "wait" | "waitall" => CallClass::Completion { waits_for_all: true },
        "cancel" => CallClass::Cancel,
        "request_free" => CallClass::Free,
        _ if ["wait", "test", "request_get_status"].iter().any(|it| name.starts_with(it)) => {
            CallClass::Completion { waits_for_all: false }
        }
        _ => OperationClass::from_stem(stem).map_or(CallClass::Other, CallClass::Operation),
    };
    (class, form)
}

struct Record {
    origin: CallOrigin,
    /// Present for a persistent request.
    operation: Option<Rc<Operation>>,
    /// Present until the request is completed, with the call that started it.
    active: RefCell<Option<(CallOrigin, ActiveOperation)>>,
    first_use: Cell<FirstUse>,
}

/// Of a persistent request. It may be waited for before its first start, as a loop often does.
#[derive(Clone, Copy, PartialEq)]
enum FirstUse {
    None,
    WaitOnly,
    Started,
}

#[derive(Default)]
struct RequestRecords {
    /// By the index of the request's handle.
    records: RefCell<FxHashMap<usize, Rc<Record>>>,
    classes: RefCell<FxHashMap<&'static str, (CallClass, Form)>>,
}

define_global!(RequestRecords);

pub fn begin_call(call: &Call) -> Option<PostCallHook> {
    let classes = &RequestRecords::get_global(call.mpi).classes;
    let (class, form) =
        *classes.borrow_mut().entry(call.name).or_insert_with(|| classify_call(call.name));
    messages::check_matches(call.mpi);
    if call.name.starts_with("MPI_Win_") || call.name.starts_with("MPI_File_") {
        races::clear_history(call.mpi);
    }
    match class {
        CallClass::Operation(class) => begin_operation(call, class, form),
        CallClass::Probe => races::begin_probe(call),
        CallClass::Start => Some(begin_start(call)),
        CallClass::Completion { waits_for_all } => Some(begin_completion(call, waits_for_all)),
        CallClass::Cancel => begin_cancel(call),
        CallClass::Free => begin_free(call),
        CallClass::Other => None,
    }
    .or_else(|| Some(make_request_recorder(form)))
}

/// For a call whose operation is not checked.
fn make_request_recorder(form: Form) -> PostCallHook {
    Box::new(move |mpi, call| {
        if let Some(call) = call.filter(|call| find_argument!(call.outputs(), Requests).is_some()) {
            let origin = CallOrigin::capture(mpi, call.name);
            match form {
                Form::Persistent => add_record(mpi, call, origin, Some(Rc::default()), None),
                _ => add_record(mpi, call, origin, None, Some(ActiveOperation::default())),
            }
        }
    })
}

/// Records the request that `call` has returned.
fn add_record(
    mpi: &Mpi,
    call: &CallInfo,
    origin: CallOrigin,
    operation: Option<Rc<Operation>>,
    active: Option<ActiveOperation>,
) {
    let Some(output) = find_argument!(call.outputs(), Requests) else { return };
    let Some(mut handle) = output.iter().next() else { return };
    // Operations that are complete at once share these handles.
    if handle == request::COMPLETED || handle == request::FROM_PROC_NULL {
        let status =
            if handle == request::COMPLETED { Status::EMPTY } else { Status::FROM_PROC_NULL };
        let Ok(own_handle) = request::spawn(mpi, std::future::ready((status, Ok(())))) else {
            return active.unwrap_or_default().detach(mpi);
        };
        handle = own_handle;
        output.set_first(handle);
    }
    let active = RefCell::new(active.map(|active| (origin.clone(), active)));
    let record = Rc::new(Record { origin, operation, active, first_use: FirstUse::None.into() });
    RequestRecords::get_global(mpi).records.borrow_mut().insert(handle.index(), record);
}

/// Another thread's call may have been given the handle since it was freed.
fn remove_record(mpi: &Mpi, handle: Handle<Request>, record: &Rc<Record>) {
    let mut records = RequestRecords::get_global(mpi).records.borrow_mut();
    if records.get(&handle.index()).is_some_and(|current| Rc::ptr_eq(current, record)) {
        records.remove(&handle.index());
    }
}

/// The call's requests that have a record, each with its index in the call's array.
fn list_records(call: &Call) -> Vec<(usize, Handle<Request>, Rc<Record>)> {
    let records = RequestRecords::get_global(call.mpi).records.borrow();
    let find_record = |(index, handle): (usize, Handle<Request>)| {
        Some((index, handle, records.get(&handle.index())?.clone()))
    };
    match call.info.arguments().last() {
        Some((_, Argument::Requests(array))) => {
            array.iter().enumerate().filter_map(find_record).collect()
        }
        Some((_, Argument::Request(handle))) => Vec::from_iter(find_record((0, handle))),
        _ => Vec::new(),
    }
}

fn begin_operation(call: &Call, class: OperationClass, form: Form) -> Option<PostCallHook> {
    let (operation, collective) = Operation::from_call(call, class)?;
    let (operation, origin) = (Rc::new(operation), call.get_origin().clone());
    let comparison = collective.and_then(|collective| match form {
        Form::Nonblocking => collective.compare_in_background(call.mpi),
        _ => {
            collective.compare_now(call.mpi);
            None
        }
    });
    if form == Form::Persistent {
        return Some(Box::new(move |mpi, call| {
            if let Some(call) = call {
                add_record(mpi, call, origin, Some(operation), None);
            }
        }));
    }
    let mut active = operation.start(call.mpi, comparison);
    Some(Box::new(move |mpi, call| {
        strict::discard_annotations(mpi);
        messages::check_matches(mpi);
        match call {
            Some(call) if form == Form::Nonblocking => {
                active.watch_buffers(mpi);
                add_record(mpi, call, origin, None, Some(active));
            }
            _ => active.end(mpi, &origin.function),
        }
    }))
}

fn begin_start(call: &Call) -> PostCallHook {
    let mut records = list_records(call);
    records.retain(|(_, _, record)| {
        record.first_use.set(FirstUse::Started);
        let mut active = record.active.borrow_mut();
        let operation = record.operation.as_ref().filter(|_| active.is_none());
        operation
            .inspect(|it| *active = Some((call.get_origin().clone(), it.start(call.mpi, None))));
        operation.is_some()
    });
    Box::new(move |mpi, _| {
        strict::discard_annotations(mpi);
        messages::check_matches(mpi);
        for (_, handle, record) in records {
            let mut active = record.active.borrow_mut();
            let has_failed = request::get_state(mpi, handle) == RequestState::Inactive;
            if let Some((origin, operation)) = active.take_if(|_| has_failed) {
                operation.end(mpi, &origin.function);
            }
            active.iter_mut().for_each(|(_, it)| it.watch_buffers(mpi));
        }
    })
}

fn begin_completion(call: &Call, waits_for_all: bool) -> PostCallHook {
    let (records, function) = (list_records(call), call.info.name);
    for (_, _, record) in records.iter().filter(|_| waits_for_all) {
        if record.operation.is_some() && record.first_use.get() == FirstUse::None {
            record.first_use.set(FirstUse::WaitOnly);
        }
        let comparison = record.active.borrow().as_ref().and_then(|it| it.1.comparison.clone());
        comparison.inspect(|comparison| comparison.wait_for_end(call.mpi));
    }
    let array = find_argument!(call.info.arguments(), Requests);
    let is_query = call.name.starts_with("MPI_Request_get_status");
    Box::new(move |mpi, _| {
        messages::check_matches(mpi);
        for (index, handle, record) in records {
            let is_freed = array.and_then(|it| it.get(index)).is_some_and(Handle::is_null);
            if is_freed {
                remove_record(mpi, handle, &record);
            }
            let mut active = record.active.borrow_mut();
            let ended = match is_freed || is_query || record.operation.is_some() {
                false => None,
                true if is_freed => active.take().map(|it| it.1),
                true => match request::get_state(mpi, handle) {
                    RequestState::Inactive => active.take().map(|it| it.1),
                    RequestState::Pending => None,
                    // The buffers are free, but the request must still be completed.
                    _ => active.as_mut().filter(|_| is_query).map(|it| std::mem::take(&mut it.1)),
                },
            };
            if let Some(operation) = ended {
                operation.end(mpi, function);
            }
        }
    })
}

fn begin_cancel(call: &Call) -> Option<PostCallHook> {
    let (_, handle, record) = list_records(call).pop()?;
    Some(Box::new(move |mpi, _| {
        let is_cancelled = request::get_state(mpi, handle) == RequestState::Cancelled;
        record.active.borrow().iter().for_each(|(_, it)| it.record_cancel(mpi, is_cancelled));
    }))
}

fn begin_free(call: &Call) -> Option<PostCallHook> {
    let (_, handle, record) = list_records(call).pop()?;
    let (array, function) = (find_argument!(call.info.arguments(), Requests)?, call.info.name);
    let is_cancelled = request::get_state(call.mpi, handle) == RequestState::Cancelled;
    Some(Box::new(move |mpi, _| {
        if !array.get(0).is_some_and(Handle::is_null) {
            return;
        }
        remove_record(mpi, handle, &record);
        let describe_free = || CallOrigin::capture(mpi, function).describe("frees it");
        if let Some((start, operation)) = record.active.take() {
            operation.detach(mpi);
            if !is_cancelled {
                FREED_WHILE_ACTIVE.report(mpi, [start.describe("starts it"), describe_free()]);
            }
        } else if record.first_use.get() == FirstUse::WaitOnly {
            NOT_STARTED.report(mpi, [record.origin.describe("creates it"), describe_free()]);
        }
    }))
}

/// In a deadlock, a missing `MPI_Start` is the likely cause.
pub fn report_unstarted_requests(mpi: &Mpi) {
    let records = RequestRecords::get_global(mpi).records.borrow();
    for record in records.values().filter(|record| record.first_use.get() == FirstUse::WaitOnly) {
        NOT_STARTED.report(mpi, [record.origin.describe("creates it, and MPI_Start is missing")]);
    }
}

pub fn report_live_requests(mpi: &Mpi) {
    let mut records = Vec::from_iter(RequestRecords::get_global(mpi).records.take());
    records.sort_by_key(|entry| entry.0);
    for (_, record) in records {
        let creation = record.origin.describe("creates the request");
        let Some((start, operation)) = record.active.take() else {
            LEAK.report(mpi, [creation]);
            continue;
        };
        operation.detach(mpi);
        let start =
            start.describe(format!("starts it, and no wait or test ends it before {}", mpi.call()));
        NOT_COMPLETED.report(mpi, record.operation.iter().map(|_| creation.clone()).chain([start]));
    }
}

//! Requests: what each kind is, and how one is found, finished, freed and cancelled.
//!
//! The handle of a plain send or receive names its transfer directly. Other kinds have an entry.

mod awaitable;
pub mod completion;
mod executor;
pub mod generalized;
pub mod persistent;
mod task;
#[cfg(test)]
mod tests;

pub use awaitable::{
    Event, Flag, finish_transfer, wait_for_event, wait_for_flag, wait_for_transfer,
};
pub use task::{
    bind_to_current_thread, block_on, has_runnable_task, list_task_conditions, resume,
    resume_in_background, spawn,
};

use crate::comm::Communicators;
use crate::handle::{Kind, MAX_HANDLE_COUNT, make_exhausted_error};
use crate::process::define_global;
use crate::progress::Awaited;
use crate::status::Status;
use crate::{Class, Error, Handle, Mpi, Result, progress};
use ferry_protocol::{Envelope, TransferId, TransferResult};
use ferry_sys::progress_signal;
use generalized::Generalized;
use persistent::Persistent;
use slab::Slab;
use std::cell::{Cell, RefCell};
use task::Task;

pub enum Request {}

impl Kind for Request {
    const NOUN: &str = "request";
    const NULL_NAME: &str = "MPI_REQUEST_NULL";
    const CLASS: Class = Class::Request;
}

/// What a matched probe returns.
pub enum Message {}

impl Kind for Message {
    const NOUN: &str = "message";
    const NULL_NAME: &str = "MPI_MESSAGE_NULL";
    const CLASS: Class = Class::Request;
}

/// Shared by all operations that are complete when their call returns.
pub const COMPLETED: Handle<Request> = Handle::new(1);
pub const FROM_PROC_NULL: Handle<Request> = Handle::new(2);
/// From here on, even handles are transfers and odd ones are entries.
const FIRST_HANDLE: usize = 4;

pub struct Requests {
    entries: RefCell<Slab<Entry>>,
    met_condition_count: Cell<u64>,
    /// Tasks in the middle of a step. A file's task releases the lock there.
    running_task_count: Cell<u32>,
    /// How often a task's step has run on a thread other than its owner.
    owner_timeout_count: Cell<u32>,
    /// Changes whenever an entry completes.
    completion_count: Cell<u64>,
    /// Where the last search of a long array ended.
    last_found_index: Cell<usize>,
}

define_global!(
    Requests = Requests {
        entries: RefCell::new(Slab::new()),
        met_condition_count: Cell::new(0),
        running_task_count: Cell::new(0),
        owner_timeout_count: Cell::new(0),
        completion_count: Cell::new(0),
        last_found_index: Cell::new(0),
    }
);

impl Requests {
    pub fn has_running_task(&self) -> bool {
        self.running_task_count.get() > 0
    }

    /// Grows whenever a task's wait for a flag or an event ends. No packet count shows that.
    pub fn get_met_condition_count(&self) -> u64 {
        self.met_condition_count.get()
    }

    /// Changes whenever a task or a generalized request completes.
    pub fn get_completion_count(&self) -> u64 {
        self.completion_count.get()
    }
}

enum Entry {
    Task(Task),
    Persistent(Persistent),
    Generalized(Generalized),
}

/// What a handle currently resolves to. A persistent request resolves to its active request.
#[derive(Clone, Copy)]
enum Target {
    /// Null, or persistent and not started.
    Inactive,
    Finished(&'static Status),
    Transfer(TransferId),
    Task(usize),
    Generalized(usize),
}

/// A status, with the error if there was one.
pub type RequestResult = (Status, Result<()>);

pub fn completed(_mpi: &Mpi) -> Result<Handle<Request>> {
    Ok(COMPLETED)
}

#[inline(always)]
pub fn from_transfer(transfer: TransferId) -> Result<Handle<Request>> {
    progress_signal::wake();
    make_handle(FIRST_HANDLE + 2 * transfer.0 as usize)
}

#[inline(always)]
fn make_handle(index: usize) -> Result<Handle<Request>> {
    if index < MAX_HANDLE_COUNT {
        Ok(Handle::new(index))
    } else {
        Err(make_exhausted_error::<Request>())
    }
}

/// Returns the handle and the entry's key.
#[inline]
fn add_entry(mpi: &Mpi, entry: Entry) -> Result<(Handle<Request>, usize)> {
    let mut entries = Requests::get_global(mpi).entries.borrow_mut();
    let handle = make_handle(FIRST_HANDLE + 2 * entries.vacant_key() + 1)?;
    Ok((handle, entries.insert(entry)))
}

#[inline(always)]
fn get_entry_key(request: Handle<Request>) -> Option<usize> {
    request
        .index()
        .checked_sub(FIRST_HANDLE)
        .filter(|number| number % 2 == 1)
        .map(|number| number / 2)
}

/// The transfer that a handle would name, if there is such a transfer.
#[inline(always)]
fn get_transfer_id(request: Handle<Request>) -> Option<TransferId> {
    let is_transfer = (FIRST_HANDLE..MAX_HANDLE_COUNT).contains(&request.index())
        && request.index().is_multiple_of(2);
    is_transfer.then(|| TransferId(((request.index() - FIRST_HANDLE) / 2) as u32))
}

/// The common case of completing a request: a send that was complete at once, or a receive whose
/// message has arrived or is the next to arrive.
#[inline(always)]
fn try_finish_fast(mpi: &Mpi, request: Handle<Request>, may_block: bool) -> Option<Status> {
    // Small, since other peers' messages are delayed meanwhile.
    const MAX_POLL_COUNT: u32 = 32;
    if request == COMPLETED {
        return Some(Status::EMPTY);
    }
    let (transfer, mut engine) = (get_transfer_id(request)?, mpi.engine());
    progress::record_poll();
    let poll_count = if may_block { MAX_POLL_COUNT } else { 0 };
    let (envelope, bytes) = progress::poll_direct(
        mpi,
        poll_count,
        #[inline(always)]
        || engine.try_receive_posted(transfer),
    )
    .or_else(
        #[inline(always)]
        || engine.transfers.finish_if_received(transfer),
    )?;
    Some(make_status(envelope, bytes))
}

#[inline(always)]
fn make_status(envelope: Envelope, bytes: usize) -> Status {
    let status = Status::from_message(envelope, bytes);
    if envelope.is_internal() { Status::EMPTY } else { status }
}

#[inline(always)]
fn resolve_target(mpi: &Mpi, request: Handle<Request>, argument: &str) -> Result<Target> {
    match request.index() {
        0 => Ok(Target::Inactive),
        1 => Ok(Target::Finished(&Status::EMPTY)),
        2 => Ok(Target::Finished(&Status::FROM_PROC_NULL)),
        _ => match get_transfer_id(request) {
            Some(transfer) if mpi.engine().transfers.contains(transfer) => {
                Ok(Target::Transfer(transfer))
            }
            _ => resolve_entry_target(mpi, request, argument),
        },
    }
}

fn resolve_entry_target(mpi: &Mpi, request: Handle<Request>, argument: &str) -> Result<Target> {
    let entries = Requests::get_global(mpi).entries.borrow();
    match get_entry_key(request).and_then(|key| Some((key, entries.get(key)?))) {
        Some((key, Entry::Task(_))) => Ok(Target::Task(key)),
        Some((key, Entry::Generalized(_))) => Ok(Target::Generalized(key)),
        Some((_, Entry::Persistent(persistent))) => {
            resolve_target(mpi, persistent.active_request, argument)
        }
        None => Err(request.make_invalid_error(argument)),
    }
}

impl Target {
    #[inline(always)]
    fn is_inactive(self) -> bool {
        matches!(self, Self::Inactive)
    }

    #[inline(always)]
    fn is_done(self, mpi: &Mpi) -> bool {
        match self {
            Self::Inactive | Self::Finished(_) => true,
            Self::Transfer(transfer) => mpi.engine().transfers.is_done(transfer),
            Self::Task(key) | Self::Generalized(key) => {
                match &Requests::get_global(mpi).entries.borrow()[key] {
                    Entry::Task(task) => task.is_done(),
                    Entry::Generalized(generalized) => generalized.is_complete,
                    Entry::Persistent(_) => unreachable!("a target is never a persistent entry"),
                }
            }
        }
    }

    /// The event that a wait on this target awaits.
    fn awaited(self, mpi: &Mpi) -> Option<Awaited> {
        match self {
            Self::Inactive => None,
            _ if self.is_done(mpi) => Some(Awaited::Unknown),
            Self::Transfer(transfer) => Some(Awaited::Transfer(transfer)),
            Self::Task(_) => Some(Awaited::Tasks),
            Self::Finished(_) | Self::Generalized(_) => Some(Awaited::Unknown),
        }
    }

    /// The result of a completed request, which is freed unless `keep_request` is set.
    #[inline(always)]
    fn get_result(self, mpi: &Mpi, keep_request: bool) -> RequestResult {
        match self {
            Self::Inactive => (Status::EMPTY, Ok(())),
            Self::Finished(status) => (*status, Ok(())),
            Self::Transfer(transfer) if keep_request => {
                to_request_result(mpi, mpi.engine().transfers.get_result(transfer))
            }
            Self::Transfer(transfer) => finish(mpi, transfer),
            Self::Task(key) => task::get_result(mpi, key, keep_request),
            Self::Generalized(key) => generalized::get_result(mpi, key, keep_request),
        }
    }
}

/// Frees a transfer that is done.
#[inline(always)]
pub fn finish(mpi: &Mpi, transfer: TransferId) -> RequestResult {
    let transfer_result = mpi.engine().transfers.finish(transfer);
    to_request_result(mpi, transfer_result)
}

#[inline(always)]
pub fn to_request_result(mpi: &Mpi, transfer_result: TransferResult) -> RequestResult {
    let TransferResult { envelope, len, capacity, is_send, is_cancelled } = transfer_result;
    if is_send || is_cancelled {
        return (Status { cancelled: is_cancelled, ..Status::EMPTY }, Ok(()));
    }
    let result = if envelope.fits(len, capacity) {
        Ok(())
    } else {
        Err(make_truncation_error(mpi, transfer_result))
    };
    (make_status(envelope, len.min(capacity)), result)
}

#[cold]
fn make_truncation_error(
    mpi: &Mpi,
    TransferResult { envelope, len, capacity, .. }: TransferResult,
) -> Error {
    let (source, tag) = (envelope.source, envelope.tag);
    let message = format_args!(
        "message truncated: rank {source} sent {len} bytes with tag {tag}, but the receive's \
         count and datatype hold only {capacity}"
    );
    let error = match envelope.is_internal() {
        true => make_length_mismatch_error(source as u32, len, capacity),
        false => Error::new(Class::Truncate, message),
    };
    match Communicators::get_global(mpi).find_by_context(envelope.context) {
        Some(comm) => error.on_comm(&comm),
        None => error,
    }
}

/// The value of the application's handle after its request has completed.
#[inline(always)]
fn get_handle_after_completion(mpi: &Mpi, request: Handle<Request>) -> Handle<Request> {
    match get_entry_key(request) {
        Some(key) if persistent::deactivate(mpi, key) => request,
        _ => Handle::NULL,
    }
}

/// Changes whenever any request completes.
fn get_total_completion_count(mpi: &Mpi) -> u64 {
    Requests::get_global(mpi)
        .completion_count
        .get()
        .wrapping_add(mpi.engine().transfers.completion_count())
}

fn record_completion(mpi: &Mpi) {
    Requests::get_global(mpi).completion_count.update(|count| count + 1);
    mpi.wake_threads();
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestState {
    /// Also of an invalid handle.
    Inactive,
    Pending,
    Done,
    Cancelled,
}

/// Neither drives progress nor calls the application.
pub(crate) fn get_state(mpi: &Mpi, request: Handle<Request>) -> RequestState {
    match resolve_target(mpi, request, "request") {
        Ok(Target::Inactive) | Err(_) => RequestState::Inactive,
        Ok(target) if !target.is_done(mpi) => RequestState::Pending,
        Ok(Target::Transfer(id)) if mpi.engine().transfers.get_result(id).is_cancelled => {
            RequestState::Cancelled
        }
        Ok(_) => RequestState::Done,
    }
}

/// An operation that is in progress continues.
pub fn free(mpi: &Mpi, request: &mut Handle<Request>) -> Result<()> {
    if request.is_null() {
        return Err(request.make_invalid_error("request"));
    }
    let target = resolve_target(mpi, *request, "request")?;
    persistent::reject_active_partitioned(mpi, *request)?;
    if let Some(key) = get_entry_key(*request).filter(|&key| persistent::deactivate(mpi, key)) {
        Requests::get_global(mpi).entries.borrow_mut().remove(key);
    }
    *request = Handle::NULL;
    match target {
        Target::Inactive | Target::Finished(_) => {}
        Target::Transfer(transfer) => mpi.engine().transfers.abandon(transfer),
        Target::Task(key) => task::abandon(mpi, key),
        Target::Generalized(key) => return generalized::abandon(mpi, key),
    }
    Ok(())
}

pub fn cancel(mpi: &Mpi, request: &mut Handle<Request>) -> Result<()> {
    if request.is_null() {
        return Err(request.make_invalid_error("request"));
    }
    persistent::reject_active_partitioned(mpi, *request)?;
    match resolve_target(mpi, *request, "request")? {
        Target::Inactive | Target::Finished(_) | Target::Task(_) => {}
        Target::Transfer(transfer) => {
            mpi.engine().cancel(transfer);
            mpi.wake_threads();
        }
        Target::Generalized(key) => return generalized::cancel(mpi, key),
    }
    Ok(())
}

pub(crate) fn make_length_mismatch_error(from: u32, len: usize, capacity: usize) -> Error {
    let message = format_args!(
        "rank {from} of MPI_COMM_WORLD sent {len} bytes where this rank expected {capacity}: \
         the ranks' counts and datatypes must agree"
    );
    Error::new(if len > capacity { Class::Truncate } else { Class::Other }, message)
}

//! Persistent requests: a function that starts an operation, and the request of its current start.

use super::{Entry, Request, add_entry, get_entry_key};
use crate::arguments::HandleArray;
use crate::request::Requests;
use crate::{Class, Error, Handle, Mpi, Result};
use std::any::Any;
use std::rc::Rc;

type StartFn = Rc<dyn Fn() -> Result<Handle<Request>>>;

pub struct Persistent {
    start_fn: StartFn,
    /// For calls that work on the operation while it is in progress.
    state: Option<Rc<dyn Any>>,
    /// Null while inactive.
    pub(super) active_request: Handle<Request>,
}

pub fn create(
    mpi: &Mpi,
    start_fn: impl Fn() -> Result<Handle<Request>> + 'static,
) -> Result<Handle<Request>> {
    create_with_state(mpi, None, start_fn)
}

pub fn create_with_state(
    mpi: &Mpi,
    state: Option<Rc<dyn Any>>,
    start_fn: impl Fn() -> Result<Handle<Request>> + 'static,
) -> Result<Handle<Request>> {
    let persistent =
        Persistent { start_fn: Rc::new(start_fn), state, active_request: Handle::NULL };
    Ok(add_entry(mpi, Entry::Persistent(persistent))?.0)
}

/// The state that the request was created with, if that is a `T`, and whether it is active.
pub fn state<T: 'static>(mpi: &Mpi, request: Handle<Request>) -> Option<(Rc<T>, bool)> {
    with_persistent(mpi, get_entry_key(request)?, |persistent| {
        Some((persistent.state.clone()?.downcast().ok()?, !persistent.active_request.is_null()))
    })?
}

/// The first state of a persistent request that is a `T` and satisfies `predicate`.
pub fn find_state<T: 'static>(mpi: &Mpi, predicate: impl Fn(&T) -> bool) -> Option<Rc<T>> {
    Requests::get_global(mpi).entries.borrow().iter().find_map(|(_, entry)| match entry {
        Entry::Persistent(Persistent { state: Some(state), .. }) => {
            state.clone().downcast().ok().filter(|state| predicate(state))
        }
        _ => None,
    })
}

fn with_persistent<R>(
    mpi: &Mpi,
    key: usize,
    visit: impl FnOnce(&mut Persistent) -> R,
) -> Option<R> {
    match Requests::get_global(mpi).entries.borrow_mut().get_mut(key) {
        Some(Entry::Persistent(persistent)) => Some(visit(persistent)),
        _ => None,
    }
}

/// Rejects an active partitioned request, which is the only kind with a state.
pub(super) fn reject_active_partitioned(mpi: &Mpi, request: Handle<Request>) -> Result<()> {
    let is_active = |it: &mut Persistent| it.state.is_some() && !it.active_request.is_null();
    if get_entry_key(request).and_then(|key| with_persistent(mpi, key, is_active)) != Some(true) {
        return Ok(());
    }
    let rule = "it cannot be freed or cancelled until MPI_Wait or MPI_Test completes it";
    Err(Error::argument(Class::Request, "request", "an active partitioned request", rule))
}

/// Returns whether the entry is a persistent request.
pub(super) fn deactivate(mpi: &Mpi, key: usize) -> bool {
    with_persistent(mpi, key, |persistent| persistent.active_request = Handle::NULL).is_some()
}

pub fn start(mpi: &Mpi, request: &mut Handle<Request>) -> Result<()> {
    start_one(mpi, *request, "request")
}

pub fn start_all(mpi: &Mpi, requests: &mut impl HandleArray<Request>) -> Result<()> {
    (0..requests.count())
        .try_for_each(|index| start_one(mpi, requests.get(index), "array_of_requests"))
}

fn start_one(mpi: &Mpi, request: Handle<Request>, argument: &str) -> Result<()> {
    let make_error = |value, rule| Error::argument(Class::Request, argument, value, rule);
    let read_fields =
        |persistent: &mut Persistent| (persistent.start_fn.clone(), persistent.active_request);
    let Some((key, (start_fn, active_request))) =
        get_entry_key(request).and_then(|key| Some((key, with_persistent(mpi, key, read_fields)?)))
    else {
        return Err(match super::resolve_target(mpi, request, argument) {
            Ok(_) if !request.is_null() => {
                make_error("not persistent", "create it with an _init call")
            }
            _ => request.make_invalid_error(argument),
        });
    };
    if !active_request.is_null() {
        return Err(make_error("already active", "complete it before starting it again"));
    }
    let active_request = start_fn()?;
    with_persistent(mpi, key, |persistent| persistent.active_request = active_request);
    Ok(())
}

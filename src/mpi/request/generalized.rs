//! Generalized requests, which complete on an explicit call.

use super::{Entry, Request, RequestResult, Target, add_entry, record_completion, resolve_target};
use crate::request::Requests;
use crate::status::Status;
use crate::{Class, Error, Handle, Mpi, Result};
use std::rc::Rc;

pub type QueryFn = Box<dyn Fn() -> RequestResult + Send + Sync>;
pub type FreeFn = Box<dyn Fn() -> Result<()> + Send + Sync>;
/// Receives whether the request is complete.
pub type CancelFn = Box<dyn Fn(bool) -> Result<()> + Send + Sync>;

pub struct Callbacks {
    pub query: QueryFn,
    pub free: FreeFn,
    pub cancel: CancelFn,
}

/// For the library's own requests of this kind.
impl Default for Callbacks {
    fn default() -> Self {
        Self {
            query: Box::new(|| (Status::EMPTY, Ok(()))),
            free: Box::new(|| Ok(())),
            cancel: Box::new(|_| Ok(())),
        }
    }
}

pub struct Generalized {
    callbacks: Rc<Callbacks>,
    pub(super) is_complete: bool,
    is_abandoned: bool,
}

fn with_generalized<R>(mpi: &Mpi, key: usize, visit: impl FnOnce(&mut Generalized) -> R) -> R {
    match &mut Requests::get_global(mpi).entries.borrow_mut()[key] {
        Entry::Generalized(generalized) => visit(generalized),
        _ => unreachable!("the key is a generalized request's"),
    }
}

fn invoke_callback<R>(mpi: &Mpi, key: usize, callback: impl FnOnce(&Callbacks) -> R + Send) -> R {
    let callbacks = with_generalized(mpi, key, |request| request.callbacks.clone());
    let borrowed = &*callbacks;
    mpi.with_lock_released(|| callback(borrowed))
}

pub fn start(mpi: &Mpi, callbacks: Callbacks) -> Result<Handle<Request>> {
    let request =
        Generalized { callbacks: Rc::new(callbacks), is_complete: false, is_abandoned: false };
    Ok(add_entry(mpi, Entry::Generalized(request))?.0)
}

pub fn complete(mpi: &Mpi, request: Handle<Request>) -> Result<()> {
    let Target::Generalized(key) = resolve_target(mpi, request, "request")? else {
        let (value, rule) = ("not a generalized request", "it must come from MPI_Grequest_start");
        return Err(Error::argument(Class::Request, "request", value, rule));
    };
    with_generalized(mpi, key, |request| request.is_complete = true);
    record_completion(mpi);
    free_if_abandoned(mpi, key)
}

pub(super) fn abandon(mpi: &Mpi, key: usize) -> Result<()> {
    with_generalized(mpi, key, |request| request.is_abandoned = true);
    free_if_abandoned(mpi, key)
}

fn free_if_abandoned(mpi: &Mpi, key: usize) -> Result<()> {
    if !with_generalized(mpi, key, |request| request.is_complete && request.is_abandoned) {
        return Ok(());
    }
    let free_result = invoke_callback(mpi, key, |callbacks| (callbacks.free)());
    Requests::get_global(mpi).entries.borrow_mut().remove(key);
    free_result
}

pub(super) fn get_result(mpi: &Mpi, key: usize, keep_request: bool) -> RequestResult {
    let (status, query_result) = invoke_callback(mpi, key, |callbacks| (callbacks.query)());
    (status, if keep_request { query_result } else { abandon(mpi, key).and(query_result) })
}

pub(super) fn cancel(mpi: &Mpi, key: usize) -> Result<()> {
    let is_complete = with_generalized(mpi, key, |request| request.is_complete);
    invoke_callback(mpi, key, |callbacks| (callbacks.cancel)(is_complete))
}

//! `MPI_Put` and `MPI_Get`.

use super::Window;
use super::client::{self, Completion};
use super::queue::{Action, QueuedOperation};
use super::target::{Target, make_truncation_error};
use crate::arguments::BufferArguments;
use crate::request::{COMPLETED, Request};
use crate::{Handle, Mpi, Result};
use ferry_memory::Span;
use std::rc::Rc;

#[inline(always)]
pub fn put(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
) -> Result<()> {
    start_put(mpi, origin, target, window, Completion::BySynchronization).map(drop)
}

pub fn rput(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
) -> Result<Handle<Request>> {
    start_put(mpi, origin, target, window, Completion::ByRequest)
}

#[inline(always)]
pub fn get(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
) -> Result<()> {
    start_get(mpi, origin, target, window, Completion::BySynchronization).map(drop)
}

pub fn rget(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
) -> Result<Handle<Request>> {
    start_get(mpi, origin, target, window, Completion::ByRequest)
}

#[inline(always)]
fn start_put(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
    completion: Completion,
) -> Result<Handle<Request>> {
    match try_put_fast(mpi, origin, target, window) {
        Some(()) => Ok(COMPLETED),
        None => put_slow_path(mpi, origin, target, window, completion),
    }
}

#[inline(always)]
pub fn try_put_fast(
    mpi: &Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Window,
) -> Option<()> {
    let (local, target_memory) = window.try_get_spans(mpi, &origin, &target)?;
    window.copier.copy(*local, target_memory);
    Some(())
}

#[inline(always)]
fn start_get(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
    completion: Completion,
) -> Result<Handle<Request>> {
    match try_get_fast(mpi, origin, target, window) {
        Some(()) => Ok(COMPLETED),
        None => get_slow_path(mpi, origin, target, window, completion),
    }
}

#[inline(always)]
pub fn try_get_fast(
    mpi: &Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Window,
) -> Option<()> {
    let (local, target_memory) = window.try_get_spans(mpi, &origin, &target)?;
    window.copier.copy(*target_memory, local);
    Some(())
}

/// Shortcut to the window's queues for contiguous data with the target's count and datatype.
#[inline(always)]
fn try_queue(
    mpi: &'static Mpi,
    action: Action,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
    completion: Completion,
) -> Result<bool> {
    let Some((local, address)) = window.try_get_remote_address(mpi, &origin, &target) else {
        return Ok(false);
    };
    let (operand, result) =
        if matches!(action, Action::Put) { (local, Span::EMPTY) } else { (Span::EMPTY, local) };
    let (rank, compare) = (target.location.rank as usize, Span::EMPTY);
    let operation = QueuedOperation { rank, address, action, operand, result, compare };
    window.try_queue(mpi, operation, completion)
}

#[cold]
#[inline(never)]
fn put_slow_path(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
    completion: Completion,
) -> Result<Handle<Request>> {
    if try_queue(mpi, Action::Put, origin, target, window, completion)? {
        return Ok(COMPLETED);
    }
    let origin = origin.buffer(mpi)?;
    let Some(target) = window.resolve_target(mpi, target)? else { return Ok(COMPLETED) };
    match target.buffer() {
        _ if origin.len() > target.len() => {
            return Err(make_truncation_error(origin.len(), target.len(), "target"));
        }
        _ if origin.is_empty() => {}
        Some(target_memory) => target_memory.fill_from(&origin),
        None => return client::put(mpi, window, &target, &origin, completion),
    }
    Ok(COMPLETED)
}

#[cold]
#[inline(never)]
fn get_slow_path(
    mpi: &'static Mpi,
    origin: BufferArguments,
    target: Target,
    window: &Rc<Window>,
    completion: Completion,
) -> Result<Handle<Request>> {
    if try_queue(mpi, Action::Get, origin, target, window, completion)? {
        return Ok(COMPLETED);
    }
    let origin = origin.buffer(mpi)?;
    let Some(target) = window.resolve_target(mpi, target)? else { return Ok(COMPLETED) };
    match (target.buffer(), target.len()) {
        (_, len) if len > origin.len() => {
            return Err(make_truncation_error(len, origin.len(), "origin"));
        }
        (_, 0) => {}
        (Some(target_memory), _) => origin.fill_from(&target_memory),
        (None, len) => return client::get(mpi, window, &target, &origin.slice(0..len), completion),
    }
    Ok(COMPLETED)
}

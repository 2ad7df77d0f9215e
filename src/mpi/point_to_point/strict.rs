//! Sends that wait for their receives, under `FERRY_STRICT_SENDS` or `FERRY_CHECK`.

use super::Mode;
use super::fast_path::Destination;
use crate::Mpi;
use crate::process::define_global;
use ferry_memory::SendBuffer;
use ferry_protocol::TransferId;
use ferry_sys::primitives::thread_id;
use std::cell::RefCell;
use std::collections::VecDeque;

/// The annotations for the sends of the calls in progress, each with its thread.
#[derive(Default)]
struct QueuedAnnotations(RefCell<VecDeque<(usize, Vec<u8>)>>);

define_global!(QueuedAnnotations);

/// This thread's sends to ranks other than `MPI_PROC_NULL` take the annotations in order.
pub fn queue_annotation(mpi: &Mpi, annotation: Vec<u8>) {
    QueuedAnnotations::get_global(mpi).0.borrow_mut().push_back((thread_id(), annotation));
}

/// For a call that has failed.
pub fn discard_annotations(mpi: &Mpi) {
    QueuedAnnotations::get_global(mpi).0.borrow_mut().retain(|entry| entry.0 != thread_id());
}

/// An annotated send in standard mode is not synchronous, so buffering can resolve its deadlock.
#[cold]
#[inline(never)]
pub(super) fn start_send(
    mpi: &Mpi,
    mode: Mode,
    data: &SendBuffer,
    Destination { peer, envelope }: Destination,
) -> Option<TransferId> {
    let mut queue = QueuedAnnotations::get_global(mpi).0.borrow_mut();
    let index = queue.iter().position(|entry| entry.0 == thread_id());
    let Some((_, annotation)) = index.and_then(|index| queue.remove(index)) else {
        return mpi.engine().send(peer, envelope, data, mode != Mode::Buffered);
    };
    Some(mpi.engine().send_annotated(peer, envelope, data, mode == Mode::Synchronous, &annotation))
}

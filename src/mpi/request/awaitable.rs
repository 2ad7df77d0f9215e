//! The completions that a future can await: a transfer, a [`Flag`] and an [`Event`].
//!
//! Each works under [`super::block_on`] and in a task, and is visible to the deadlock detector in
//! both. A future awaits one completion at a time.

use super::executor::Executor;
use super::task::{self, Condition};
use crate::progress::Awaited;
use crate::{Mpi, progress};
use ferry_protocol::{TransferId, TransferResult};
use ferry_sys::progress_signal;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

/// A condition that the progress loop polls, such as a word in shared memory.
///
/// The process that sets it must then ring the waiter's doorbell, since the waiter may be asleep.
pub trait Flag {
    /// Once true, it stays true until the waiter has resumed. It must not use the engine or a
    /// request, which are borrowed during the call.
    fn is_set(&self) -> bool;

    /// Which processes can set it, for the deadlock detector.
    fn describe_wait(&self, mpi: &Mpi) -> Awaited;
}

/// A completion that other code of this process signals. It costs the progress loop nothing.
pub struct Event {
    is_signaled: Cell<bool>,
    /// The entry keys of the suspended tasks.
    waiting_tasks: RefCell<Vec<u32>>,
    describe_wait: Box<dyn Fn() -> Awaited>,
}

impl Event {
    /// `describe_wait` tells the deadlock detector what signals the event.
    pub fn new(describe_wait: impl Fn() -> Awaited + 'static) -> Rc<Self> {
        Rc::new(Self {
            is_signaled: Cell::new(false),
            waiting_tasks: RefCell::default(),
            describe_wait: Box::new(describe_wait),
        })
    }

    /// Completes all current waits, and all later ones until [`Self::reset`].
    pub fn signal(&self, mpi: &Mpi) {
        self.is_signaled.set(true);
        for key in self.waiting_tasks.borrow_mut().drain(..) {
            task::clear_condition(mpi, key);
            mpi.engine().transfers.push_ready_token(key);
            progress_signal::wake();
        }
        mpi.wake_threads();
    }

    /// Only after all waits for the last signal have returned.
    pub fn reset(&self) {
        self.is_signaled.set(false);
    }

    pub(super) fn describe_wait(&self) -> Awaited {
        (self.describe_wait)()
    }
}

#[inline(always)]
pub fn wait_for_transfer(mpi: &Mpi, transfer: TransferId) -> impl Future<Output = ()> {
    poll_fn(
        #[inline(always)]
        move |context| {
            let is_done = mpi.engine().transfers.is_done(transfer);
            if is_done { Poll::Ready(()) } else { poll_incomplete_transfer(mpi, transfer, context) }
        },
    )
}

#[inline(never)]
fn poll_incomplete_transfer(mpi: &Mpi, transfer: TransferId, context: &Context<'_>) -> Poll<()> {
    match Executor::from_context(context) {
        Some(Executor::Blocking) => {
            progress::wait_for(mpi, transfer);
            return Poll::Ready(());
        }
        Some(Executor::Task(key)) => mpi.engine().transfers.set_completion_token(transfer, key),
        None => {}
    }
    Poll::Pending
}

pub async fn finish_transfer(mpi: &Mpi, transfer: TransferId) -> TransferResult {
    wait_for_transfer(mpi, transfer).await;
    mpi.engine().transfers.finish(transfer)
}

/// Allocates only if it suspends a task.
#[inline]
pub fn wait_for_flag(mpi: &Mpi, flag: impl Flag + 'static) -> impl Future<Output = ()> {
    // `None` once a task owns it. That task resumes only when the flag is set.
    let mut slot = Some(flag);
    poll_fn(move |context| {
        let Some(flag) = slot.take_if(|flag| !flag.is_set()) else { return Poll::Ready(()) };
        match Executor::from_context(context) {
            Some(Executor::Blocking) => {
                progress::wait_on(mpi, &|| vec![flag.describe_wait(mpi)], || flag.is_set());
                return Poll::Ready(());
            }
            Some(Executor::Task(key)) => {
                task::set_condition(mpi, key, Condition::Flag(Box::new(flag)));
                // The progress loop examines ready tokens anyway, so polling adds no check to it.
                mpi.engine().transfers.push_ready_token(key);
            }
            None => slot = Some(flag),
        }
        Poll::Pending
    })
}

pub fn wait_for_event(mpi: &Mpi, event: &Rc<Event>) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        if event.is_signaled.get() {
            return Poll::Ready(());
        }
        match Executor::from_context(context) {
            Some(Executor::Blocking) => {
                progress::wait_on(mpi, &|| vec![event.describe_wait()], || event.is_signaled.get());
                return Poll::Ready(());
            }
            Some(Executor::Task(key)) => {
                task::set_condition(mpi, key, Condition::Event(event.clone()));
                event.waiting_tasks.borrow_mut().push(key);
            }
            None => {}
        }
        Poll::Pending
    })
}

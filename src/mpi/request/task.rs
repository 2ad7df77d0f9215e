//! Operations of several steps, such as collectives, written as futures that await completions.
//!
//! One implementation serves both forms of an operation: [`block_on`] runs it on the caller's
//! stack, and [`spawn`] keeps it in a request and resumes it after each completion.

use super::awaitable::{Event, Flag};
use super::executor::Executor;
use super::{Entry, Request, RequestResult, add_entry, get_entry_key, record_completion};
use crate::progress::Awaited;
use crate::request::Requests;
use crate::{Handle, Mpi};
use ferry_sys::progress_signal;
use std::cell::Cell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

/// How long a due step that calls the application is left for its task's owner, before another of
/// the application's threads runs it: the owner may be waiting for that thread outside MPI. It
/// halves on each expiry, so an application that relies on this is not delayed for long.
const OWNER_TIMEOUT_MILLISECONDS: u64 = 1024;

type TaskFuture = Pin<Box<dyn Future<Output = RequestResult>>>;

#[derive(Default)]
pub struct Task {
    /// `None` while it runs, and once it has completed.
    future: Option<TaskFuture>,
    result: Option<RequestResult>,
    is_abandoned: bool,
    /// Set if the task calls a function of the application.
    affinity: Option<ThreadAffinity>,
    /// `None` unless it is suspended on a flag or an event. The engine records awaited transfers.
    condition: Option<Condition>,
}

pub(super) enum Condition {
    /// The task's token is among the engine's ready tokens, even while the flag is not set.
    Flag(Box<dyn Flag>),
    Event(Rc<Event>),
}

/// The application's function may depend on its thread's stack size and thread-local state.
struct ThreadAffinity {
    /// The thread that started the task, or that last tested its request.
    owner: Cell<usize>,
    /// When another thread first left the due step for the owner.
    deferred_since: Cell<Option<Instant>>,
}

/// Differs between live threads.
fn get_thread_id() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

impl Task {
    /// Whether it has completed. The calling thread becomes its owner.
    pub(super) fn is_done(&self) -> bool {
        self.affinity.as_ref().inspect(|affinity| affinity.owner.set(get_thread_id()));
        self.result.is_some()
    }

    /// For a task whose token is ready.
    fn is_runnable(&self) -> bool {
        !matches!(&self.condition, Some(Condition::Flag(flag)) if !flag.is_set())
    }
}

impl ThreadAffinity {
    /// Whether this thread of the application is to run the due step now.
    fn claim_step(&self, mpi: &Mpi) -> bool {
        if self.owner.get() != get_thread_id() {
            let since = self.deferred_since.get().unwrap_or_else(Instant::now);
            self.deferred_since.set(Some(since));
            let expiry_count = &Requests::get_global(mpi).owner_timeout_count;
            let timeout = OWNER_TIMEOUT_MILLISECONDS.unbounded_shr(expiry_count.get());
            if since.elapsed() < Duration::from_millis(timeout) {
                return false;
            }
            expiry_count.update(|count| count.saturating_add(1));
        }
        self.deferred_since.set(None);
        true
    }
}

/// Runs `future` to its end. `_mpi` shows that the lock is held.
#[inline(always)]
pub fn block_on<T>(_mpi: &Mpi, future: impl Future<Output = T>) -> T {
    match Executor::Blocking.poll(pin!(future)) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking future waits inside poll"),
    }
}

/// Polls `future` until it first blocks. The progress loop resumes it from there.
#[inline]
pub fn spawn(
    mpi: &Mpi,
    future: impl Future<Output = RequestResult> + 'static,
) -> crate::Result<Handle<Request>> {
    let (request, key) = add_entry(mpi, Entry::Task(Task::default()))?;
    poll_task(mpi, key, Box::pin(future));
    Ok(request)
}

/// Resumes a task whose completion has occurred, if there is one that `may_run`.
fn resume_if(mpi: &Mpi, may_run: impl Fn(&Task) -> bool) -> bool {
    let may_run =
        |token| with_task(mpi, token as usize, |task| task.is_runnable() && may_run(task));
    let Some(token) = mpi.engine().transfers.take_ready_token_if(may_run) else { return false };
    let key = token as usize;
    let (future, has_condition) =
        with_task(mpi, key, |task| (task.future.take(), task.condition.is_some()));
    if has_condition {
        clear_condition(mpi, token);
    }
    poll_task(mpi, key, future.expect("a suspended task has a future"));
    true
}

pub(super) fn set_condition(mpi: &Mpi, key: u32, condition: Condition) {
    with_task(mpi, key as usize, |task| task.condition = Some(condition));
}

pub(super) fn clear_condition(mpi: &Mpi, key: u32) {
    Requests::get_global(mpi).met_condition_count.update(|count| count + 1);
    drop(with_task(mpi, key as usize, |task| task.condition.take()));
}

/// Whether a suspended task's completion has occurred.
pub fn has_runnable_task(mpi: &Mpi) -> bool {
    let is_runnable = |&token: &u32| with_task(mpi, token as usize, |task| task.is_runnable());
    mpi.engine().transfers.get_ready_tokens().iter().any(is_runnable)
}

/// The flags and events on which tasks are suspended.
pub fn list_task_conditions(mpi: &Mpi) -> Vec<Awaited> {
    let describe_condition = |(_, entry): (_, &Entry)| match entry {
        Entry::Task(Task { condition: Some(condition), .. }) => Some(match condition {
            Condition::Flag(flag) => flag.describe_wait(mpi),
            Condition::Event(event) => event.describe_wait(),
        }),
        _ => None,
    };
    Requests::get_global(mpi).entries.borrow().iter().filter_map(describe_condition).collect()
}

/// For the application's threads. Returns whether a task was resumed.
#[inline(never)]
pub fn resume(mpi: &Mpi) -> bool {
    resume_if(mpi, |task| task.affinity.as_ref().is_none_or(|affinity| affinity.claim_step(mpi)))
}

/// For the progress thread. Returns whether a task was resumed.
pub fn resume_in_background(mpi: &Mpi) -> bool {
    resume_if(mpi, |task| task.affinity.is_none())
}

/// Binds a task that calls a function of the application to this thread.
pub fn bind_to_current_thread(mpi: &Mpi, request: Handle<Request>) {
    let affinity = ThreadAffinity { owner: get_thread_id().into(), deferred_since: None.into() };
    let key = get_entry_key(request).expect("a task has an entry");
    with_task(mpi, key, |task| task.affinity = Some(affinity));
}

fn poll_task(mpi: &Mpi, key: usize, mut future: TaskFuture) {
    Requests::get_global(mpi).running_task_count.update(|count| count + 1);
    let poll_result = Executor::Task(key as u32).poll(future.as_mut());
    Requests::get_global(mpi).running_task_count.update(|count| count - 1);
    match poll_result {
        Poll::Pending => {
            with_task(mpi, key, |task| task.future = Some(future));
            progress_signal::wake();
        }
        Poll::Ready(result) => {
            if with_task(mpi, key, |task| {
                task.result.replace(result).is_none() && task.is_abandoned
            }) {
                Requests::get_global(mpi).entries.borrow_mut().remove(key);
            }
            record_completion(mpi);
        }
    }
}

fn with_task<R>(mpi: &Mpi, key: usize, visit: impl FnOnce(&mut Task) -> R) -> R {
    match &mut Requests::get_global(mpi).entries.borrow_mut()[key] {
        Entry::Task(task) => visit(task),
        _ => unreachable!("the key is a task's"),
    }
}

pub(super) fn get_result(mpi: &Mpi, key: usize, keep_request: bool) -> RequestResult {
    if keep_request {
        return with_task(mpi, key, |task| task.result.clone().expect("the task is done"));
    }
    match Requests::get_global(mpi).entries.borrow_mut().remove(key) {
        Entry::Task(Task { result: Some(result), .. }) => result,
        _ => unreachable!("the task is done"),
    }
}

pub(super) fn abandon(mpi: &Mpi, key: usize) {
    let is_done = with_task(mpi, key, |task| {
        task.is_abandoned = true;
        task.is_done()
    });
    if is_done {
        Requests::get_global(mpi).entries.borrow_mut().remove(key);
    }
}

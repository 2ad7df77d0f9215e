//! Each kind of completion, in a task and in a blocking call, on a simulated process.

use super::*;
use crate::comm;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::layout::Layout;
use ferry_memory::Buffer;
use ferry_protocol::{Engine, Limits};
use ferry_transport::sim::create_loopback_network;
use std::rc::Rc;

const ENVELOPE: Envelope = Envelope { context: 0, source: 0, tag: 7 };

fn run_on_simulated_process(test: impl FnOnce(&'static Mpi)) {
    Mpi::run_test(|process| test(start_process(process)));
}

fn start_process(process: &Mpi) -> &'static Mpi {
    let requests = Requests::get_global(process);
    requests.entries.take();
    requests.completion_count.take();
    requests.met_condition_count.take();
    let mpi = Box::leak(Box::new(process.create_simulated()));
    mpi.job.get_or_init(|| Job::simulated(0, Layout::new([0], |_| "node".to_owned())));
    let limits = Limits { eager_cap: 1 << 20, deadlock_buffering_cap: 0 };
    progress::start(mpi, Engine::new(create_loopback_network(1024), 0, 1, limits), false);
    comm::set_process_identity(mpi, 0, 1);
    mpi
}

/// Set after this many further polls.
#[derive(Clone)]
struct CountdownFlag(Rc<Cell<u32>>);

impl CountdownFlag {
    fn new(poll_count: u32) -> Self {
        Self(Rc::new(Cell::new(poll_count)))
    }
}

impl Flag for CountdownFlag {
    fn is_set(&self) -> bool {
        self.0.replace(self.0.get().saturating_sub(1)) == 0
    }

    fn describe_wait(&self, _: &Mpi) -> Awaited {
        Awaited::External("flag")
    }
}

fn create_event() -> Rc<Event> {
    Event::new(|| Awaited::External("event"))
}

fn spawn_task(mpi: &Mpi, future: impl Future<Output = ()> + 'static) -> Handle<Request> {
    let task = async {
        future.await;
        (Status::EMPTY, Ok(()))
    };
    spawn(mpi, task).expect("a handle is available")
}

/// Runs `action` from the progress loop, after some polls.
fn spawn_delayed_action(mpi: &'static Mpi, action: impl FnOnce() + 'static) {
    spawn_task(mpi, async move {
        wait_for_flag(mpi, CountdownFlag::new(20)).await;
        action();
    });
}

fn is_done_after_progress(mpi: &Mpi, request: Handle<Request>) -> bool {
    progress::drain_progress(mpi);
    resolve_target(mpi, request, "request").is_ok_and(|target| target.is_done(mpi))
}

fn list_condition_descriptions(mpi: &Mpi) -> Vec<&'static str> {
    let get_description = |awaited| match awaited {
        Awaited::External(description) => description,
        _ => panic!("the tests describe each condition as external"),
    };
    list_task_conditions(mpi).into_iter().map(get_description).collect()
}

fn send_to_self(mpi: &Mpi) {
    assert_eq!(mpi.engine().send(0, ENVELOPE, &Buffer::EMPTY, false), None);
}

fn post_receive(mpi: &Mpi) -> TransferId {
    mpi.engine().receive(ENVELOPE, Buffer::EMPTY.into())
}

#[test]
fn task_resumes_when_its_transfer_completes() {
    run_on_simulated_process(|mpi| {
        let transfer = post_receive(mpi);
        let task = spawn_task(mpi, wait_for_transfer(mpi, transfer));
        assert!(!is_done_after_progress(mpi, task));
        assert_eq!(mpi.engine().transfers.iter_with_tokens().collect::<Vec<_>>(), [transfer]);
        send_to_self(mpi);
        assert!(is_done_after_progress(mpi, task));
    });
}

#[test]
fn task_resumes_when_its_flag_is_set() {
    run_on_simulated_process(|mpi| {
        let flag = CountdownFlag::new(u32::MAX);
        let task = spawn_task(mpi, wait_for_flag(mpi, flag.clone()));
        assert!(!is_done_after_progress(mpi, task));
        assert!(!progress::progress_once(mpi), "an unset flag must let a waiter sleep");
        assert!(!has_runnable_task(mpi));
        assert_eq!(list_condition_descriptions(mpi), ["flag"]);
        flag.0.set(0);
        assert!(has_runnable_task(mpi));
        assert!(is_done_after_progress(mpi, task));
        assert!(list_task_conditions(mpi).is_empty() && !mpi.engine().transfers.has_ready_tokens());
        assert_eq!(Requests::get_global(mpi).get_met_condition_count(), 1);
    });
}

#[test]
fn all_tasks_resume_each_time_their_event_is_signaled() {
    run_on_simulated_process(|mpi| {
        let event = create_event();
        for _ in 0..2 {
            event.reset();
            let tasks = [event.clone(), event.clone()]
                .map(|event| spawn_task(mpi, async move { wait_for_event(mpi, &event).await }));
            assert!(tasks.iter().all(|&task| !is_done_after_progress(mpi, task)));
            assert!(!mpi.engine().transfers.has_ready_tokens(), "an event must not be polled");
            assert_eq!(list_condition_descriptions(mpi), ["event"; 2]);
            event.signal(mpi);
            assert!(has_runnable_task(mpi) && list_task_conditions(mpi).is_empty());
            assert!(tasks.iter().all(|&task| is_done_after_progress(mpi, task)));
        }
    });
}

#[test]
fn task_is_not_suspended_by_completions_that_have_occurred() {
    run_on_simulated_process(|mpi| {
        let event = create_event();
        event.signal(mpi);
        send_to_self(mpi);
        spawn_task(mpi, async move {
            wait_for_flag(mpi, CountdownFlag::new(0)).await;
            wait_for_event(mpi, &event).await;
            finish_transfer(mpi, post_receive(mpi)).await;
        });
        assert_eq!(Requests::get_global(mpi).get_completion_count(), 1);
    });
}

#[test]
fn blocking_call_waits_for_a_transfer() {
    run_on_simulated_process(|mpi| {
        spawn_delayed_action(mpi, || send_to_self(mpi));
        assert_eq!(
            block_on(mpi, finish_transfer(mpi, post_receive(mpi))).envelope.tag,
            ENVELOPE.tag
        );
    });
}

#[test]
fn blocking_call_waits_for_a_flag() {
    run_on_simulated_process(|mpi| {
        let flag = CountdownFlag::new(u32::MAX);
        let poll_count = flag.0.clone();
        spawn_delayed_action(mpi, move || poll_count.set(0));
        block_on(mpi, wait_for_flag(mpi, flag.clone()));
        assert_eq!(flag.0.get(), 0);
    });
}

#[test]
fn blocking_call_waits_for_an_event() {
    run_on_simulated_process(|mpi| {
        let event = create_event();
        let signaled_event = event.clone();
        spawn_delayed_action(mpi, move || signaled_event.signal(mpi));
        block_on(mpi, wait_for_event(mpi, &event));
        assert_eq!(Requests::get_global(mpi).get_completion_count(), 1);
    });
}

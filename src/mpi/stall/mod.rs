//! Long waits: registering them, and executing the deadlock detector's actions.

mod describe;
mod hints;
mod idle_monitor;
mod numbering;
mod polling;
mod unfinished;
mod wait_snapshot;

pub use polling::monitor_polls;
pub use unfinished::warn_of_unfinished_communication;

use crate::lifecycle::{self, ThreadLevel};
use crate::process::define_global;
use crate::progress::{Awaited, WaitMonitor};
use crate::request::Requests;
use crate::{Mpi, dynamic, snapshot};
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::OnDeadlock;
use ferry_protocol::deadlock::{
    Action, Certainty, Detector, DetectorMessage, MIN_SUSPECTED_IDLE_TIME, WaitSnapshot,
};
use ferry_report::wait_report;
use ferry_report::wait_report::WaitInfo;
use ferry_sys::call_site::find_call_site;
use ferry_sys::{fatal, progress_signal};
use idle_monitor::IdleMonitor;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::io::Write;
use std::time::{Duration, Instant};

/// The exit status of a job that a deadlock ended.
const DEADLOCK_STATUS: i32 = 1;

const WARNING_STAGGER: Duration = Duration::from_millis(100);

/// A thread's long wait.
struct Entry {
    call: &'static str,
    since: Instant,
    awaited: Vec<Awaited>,
    is_main_thread: bool,
    /// The count of completed tasks when the thread last found its condition false.
    task_completion_count: u64,
}

#[derive(Default)]
pub struct BlockedWaits {
    entries: RefCell<Slab<Entry>>,
    /// Changes whenever a long wait begins or ends.
    serial: Cell<u64>,
    has_reported_long_wait: Cell<bool>,
    has_reported_suspicion: Cell<bool>,
}

define_global!(BlockedWaits);

/// Keeps a wait registered until it is dropped.
struct BlockedWait<'a> {
    mpi: &'a Mpi,
    key: usize,
    since: Instant,
    detector: Detector,
    /// Only where other threads may call MPI.
    idle_monitor: Option<IdleMonitor>,
    /// How many processes of other jobs are known to have disconnected.
    disconnect_count: usize,
}

impl Drop for BlockedWait<'_> {
    fn drop(&mut self) {
        BlockedWaits::get_global(self.mpi).entries.borrow_mut().remove(self.key);
        BlockedWaits::get_global(self.mpi).serial.update(|serial| serial + 1);
    }
}

pub fn monitor_wait(mpi: &Mpi, since: Instant, awaited: Vec<Awaited>) -> Box<dyn WaitMonitor + '_> {
    Box::new(BlockedWait::begin(mpi, since, awaited))
}

impl<'a> BlockedWait<'a> {
    fn begin(mpi: &'a Mpi, since: Instant, awaited: Vec<Awaited>) -> Self {
        let key = BlockedWaits::get_global(mpi).entries.borrow_mut().insert(Entry {
            call: mpi.call(),
            since,
            awaited,
            is_main_thread: snapshot::is_main_thread(),
            task_completion_count: 0,
        });
        let is_threaded = lifecycle::highest_thread_level(mpi) == ThreadLevel::Multiple;
        let idle_monitor = is_threaded.then(|| IdleMonitor::new(mpi, since.elapsed()));
        Self { mpi, key, since, detector: create_detector(mpi), idle_monitor, disconnect_count: 0 }
    }

    /// One waiting thread receives all detector messages, so that replies reach the detector that
    /// probed. A wait on shared memory has priority, since only its own thread can check its
    /// condition.
    fn is_detecting_thread(&self) -> bool {
        let entries = BlockedWaits::get_global(self.mpi).entries.borrow();
        let get_order = |(_, entry): &(usize, &Entry)| {
            (!matches!(entry.awaited[..], [Awaited::Members(..)]), entry.since)
        };
        entries.iter().min_by_key(get_order).is_some_and(|(key, _)| key == self.key)
    }

    fn is_waiting_for_other_job(&self) -> bool {
        matches!(
            BlockedWaits::get_global(self.mpi).entries.borrow()[self.key].awaited[..],
            [Awaited::External(_)]
        )
    }

    /// Returns how long the threads outside MPI have been idle.
    fn update_idle_time(&mut self, age: Duration) -> Duration {
        let Some(monitor) = &mut self.idle_monitor else { return Duration::ZERO };
        let previous = monitor.get_idle_time();
        monitor.update(self.mpi, age);
        let idle_time = monitor.get_idle_time();
        let has_crossed = |threshold| previous <= threshold && idle_time > threshold;
        if [Duration::ZERO, MIN_SUSPECTED_IDLE_TIME].into_iter().any(has_crossed)
            && wait_snapshot::has_other_threads(self.mpi)
        {
            self.detector.reset_backoff(age);
        }
        idle_time
    }
}

impl WaitMonitor for BlockedWait<'_> {
    fn run_detector(&mut self, awaited: &dyn Fn() -> Vec<Awaited>) -> Duration {
        let (mpi, age) = (self.mpi, self.since.elapsed());
        let settings = lifecycle::settings(mpi);
        let disconnect_count = mpi.job().address_table().disconnected_count();
        if std::mem::replace(&mut self.disconnect_count, disconnect_count) != disconnect_count {
            dynamic::check_disconnected_peers(mpi);
            self.detector = create_detector(mpi);
        }
        if settings.on_deadlock == OnDeadlock::Off {
            return Duration::MAX;
        }
        BlockedWaits::get_global(mpi).entries.borrow_mut()[self.key].task_completion_count =
            Requests::get_global(mpi).get_completion_count();
        let (idle_time, has_messages) =
            (self.update_idle_time(age), !mpi.engine().detector_messages.is_empty());
        if !self.is_detecting_thread() {
            if has_messages {
                mpi.wake_threads();
            }
            return Duration::MAX;
        }
        if age >= self.detector.deadline() || has_messages {
            BlockedWaits::get_global(mpi).entries.borrow_mut()[self.key].awaited = awaited();
            let own_snapshot = wait_snapshot::take_snapshot(mpi, self.key, idle_time);
            step_detector(mpi, &mut self.detector, age, own_snapshot.as_ref());
            return Duration::ZERO;
        }
        let mut deadline = self.detector.deadline();
        if !settings.long_wait.is_zero()
            && !BlockedWaits::get_global(mpi).has_reported_long_wait.get()
            && (mpi.call() != "MPI_Finalize" || self.is_waiting_for_other_job())
        {
            // The first rank to warn suppresses the others' warnings, so their deadlines are
            // staggered.
            let rank = mpi.own_process();
            deadline = deadline.min(settings.long_wait.saturating_add(
                WARNING_STAGGER * (rank + 1).ilog2() + WARNING_STAGGER * (rank % 16) / 16,
            ));
            if age >= deadline {
                suppress_long_wait_warnings(mpi);
                report_long_wait(mpi, settings.long_wait);
            }
        }
        // The first sample comes before the first detection round; later ones wait for a wake-up.
        let sample = self.idle_monitor.as_ref().filter(|_| idle_time.is_zero());
        sample.map_or(deadline, |it| it.get_deadline().min(deadline)).saturating_sub(age)
    }
}

/// Passes the received messages to `detector`, and executes its actions.
fn step_detector(
    mpi: &Mpi,
    detector: &mut Detector,
    age: Duration,
    own_snapshot: Option<&WaitSnapshot>,
) {
    let (address_table, mut messages) =
        (mpi.job().address_table(), mpi.engine().detector_messages.take_all());
    for (_, message) in &mut messages {
        numbering::translate_peer_numbers(message, &address_table);
    }
    for action in detector.step(age, own_snapshot, messages) {
        execute_action(mpi, action, own_snapshot);
    }
}

fn create_detector(mpi: &Mpi) -> Detector {
    BlockedWaits::get_global(mpi).serial.update(|serial| serial + 1);
    Detector::new(mpi.job().rank, mpi.job().size, BlockedWaits::get_global(mpi).serial.get())
}

fn execute_action(mpi: &Mpi, action: Action, own_snapshot: Option<&WaitSnapshot>) {
    let job = mpi.job();
    match action {
        Action::Send(to, _) if to >= job.address_table().process_count() => {}
        Action::Send(to, message) => mpi.engine().send_detector_message(to, message),
        Action::ReplyWithCallSite(to, round) => {
            crate::check::report_unstarted_requests(mpi);
            let wait = WaitInfo { site: find_call_site(), ..WaitInfo::default() };
            let wait_snapshot = WaitSnapshot { wait, ..own_snapshot.cloned().unwrap_or_default() };
            mpi.engine().send_detector_message(to, DetectorMessage::Reply { round, snapshot: wait_snapshot });
        }
        Action::StartBuffering => {
            if !wait_snapshot::has_other_threads(mpi) {
                crate::check::on_buffering(mpi);
            }
            mpi.engine().start_buffering();
            progress_signal::wake();
        }
        Action::WarnOfBuffering(.., Certainty::Proven) if crate::check::is_enabled(mpi) => {}
        Action::WarnOfBuffering(..) if mpi.engine().buffering.is_enabled() => {}
        Action::WarnOfBuffering(rank, wait, certainty) => job.print_notice(format!(
            "warning: {}this application deadlocks unless MPI buffers its sends, so Ferry now does: \
             {}. To be portable, post the receive first or use MPI_Sendrecv",
            if certainty == Certainty::Proven { "" } else { "if its other threads stay idle, " },
            wait.format_line(rank)
        )),
        Action::SuppressLongWaitWarning => suppress_long_wait_warnings(mpi),
        Action::Report(waits, certainty) => {
            let remote_process_count = waits.iter().filter(|(process, _)| *process >= job.size).count();
            let format = match certainty {
                Certainty::Proven => wait_report::format_deadlock,
                Certainty::Suspected => wait_report::format_suspected_deadlock,
            };
            let report = format(&waits, job.size + remote_process_count as u32);
            // A failed write to stderr cannot be reported.
            let _ = std::io::stderr().write_all((report + &hints::format_legend(mpi, &waits)).as_bytes());
            crate::check::on_deadlock(mpi, &waits, certainty);
            if certainty == Certainty::Suspected {
                BlockedWaits::get_global(mpi).has_reported_suspicion.set(true);
            } else if lifecycle::settings(mpi).on_deadlock == OnDeadlock::Abort {
                snapshot::abort(DEADLOCK_STATUS);
            }
        }
    }
}

/// For the end of `MPI_Finalize`. A root that only sends cannot notice a mismatch by itself.
pub fn check_for_unmatched_collectives(mpi: &Mpi) {
    if let Some(mismatch) = hints::find_mismatched_collective(mpi) {
        fatal(mismatch);
    }
    if let (Some(job), Some(unmatched)) = (mpi.job.get(), hints::find_unmatched_collective(mpi)) {
        job.print_notice(format!("warning: {unmatched}"));
    }
}

/// Floods a hypercube, so that no rank connects to all others. It is for the launchers that print
/// a notice once for each node.
fn suppress_long_wait_warnings(mpi: &Mpi) {
    if BlockedWaits::get_global(mpi).has_reported_long_wait.replace(true) {
        return;
    }
    let job = mpi.job();
    for rank in (0..u32::BITS).map(|bit| job.rank ^ 1 << bit).filter(|&rank| rank < job.size) {
        mpi.engine().send_detector_message(rank, DetectorMessage::SuppressLongWaitWarning);
    }
}

fn report_long_wait(mpi: &Mpi, duration: Duration) {
    let (job, seconds) = (mpi.job(), duration.as_secs_f32());
    let (wait, _) = get_oldest_wait(mpi).expect("this thread waits");
    let topic =
        format!("a wait has lasted {seconds:.1} s, and may still complete, so the job continues");
    let line = WaitInfo { site: find_call_site(), ..wait }.format_line(job.rank);
    job.print_notice(Notice::with_detail(&topic, line));
}

/// The oldest long wait of this process, and its age.
pub fn get_oldest_wait(mpi: &Mpi) -> Option<(WaitInfo, Duration)> {
    let entries = BlockedWaits::get_global(mpi).entries.borrow();
    let (_, oldest) = entries.iter().min_by_key(|(_, entry)| entry.since)?;
    Some((describe::describe_wait(mpi, oldest), oldest.since.elapsed()))
}

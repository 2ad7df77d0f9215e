//! Suspecting a deadlock of a rank that only polls, as with `MPI_Test` or `MPI_Iprobe`.
//!
//! Failed polls take a sample of the traffic and the CPU time now and then. Once the samples have
//! been idle for `FERRY_POLLING_TIMEOUT`, a call hook traces every call for one more period. That
//! collects what the rank polls for, and shows that it makes no other call: those in shared memory
//! cause no packet. From then on, failed polls run the detector as a blocked wait does.

use super::{Awaited, BlockedWaits, Entry, create_detector, idle_monitor, step_detector};
use crate::hooks::{self, CallInfo, Hook, PostCallHook};
use crate::process::define_global;
use crate::request::Requests;
use crate::{Mpi, lifecycle, snapshot};
use ferry_config::OnDeadlock;
use ferry_protocol::Envelope;
use ferry_protocol::deadlock::{Detector, MIN_SUSPECTED_IDLE_TIME, OtherThreads};
use ferry_sys::process;
use rustc_hash::FxHashMap;
use rustix::time::ClockId;
use std::cell::RefCell;
use std::time::{Duration, Instant};

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);

/// The CPU time that a polling loop may use for each poll, apart from the progress step.
const LOOP_CPU_TIME: Duration = Duration::from_micros(1);
/// A whole poll may cost this many times its progress step and its search of the requests.
const POLL_COST_FACTOR: u32 = 4;
/// The CPU time of a sleep between polls, with the cache misses that follow it.
const SLEEP_CPU_TIME: Duration = Duration::from_micros(200);
/// The CPU time of Ferry's threads and of a sample, in one period.
const BACKGROUND_CPU_TIME: Duration = Duration::from_millis(2);

const POLLING_CALL_PREFIXES: [&str; 7] = [
    "MPI_Test",
    "MPI_Iprobe",
    "MPI_Improbe",
    "MPI_Request_get_status",
    "MPI_Parrived",
    "MPI_Win_test",
    "MPI_Wtime",
];

static HOOK: Hook = Hook { pre_call: trace_call };

#[derive(Default)]
struct Polling(RefCell<Option<Monitor>>);

define_global!(Polling);

struct Monitor {
    sample: Sample,
    idle_since: Duration,
    stage: Stage,
    awaited: FxHashMap<AwaitedKey, Awaited>,
    /// Whether the trace found a call that is not a poll.
    has_other_call: bool,
}

enum Stage {
    Sampling,
    Tracing,
    Detecting(Box<Detector>, Instant),
}

#[derive(PartialEq, Eq, Hash)]
enum AwaitedKey {
    Transfer(u32),
    Message(Envelope),
    Described(String),
    Tasks,
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    time: Duration,
    cpu_time: Duration,
    sleep_count: u64,
    poll_count: u32,
    event_count: u64,
}

impl Sample {
    /// A rank with traffic makes no system call here. Its next sample without traffic then includes
    /// the CPU time of earlier periods, which can only delay a report.
    fn take_next(&self, mpi: &Mpi, time: Duration, poll_count: u32) -> Self {
        let sample = Self { time, poll_count, event_count: count_events(mpi), ..*self };
        if sample.event_count != self.event_count {
            return sample;
        }
        let cpu_time = idle_monitor::read_clock(ClockId::ProcessCPUTime);
        Self { cpu_time, sleep_count: process::count_voluntary_context_switches(), ..sample }
    }

    /// Whether the CPU time since `previous` is more than that of the polls, which each cost
    /// `poll_cost` inside the library.
    fn has_computed_since(&self, previous: &Self, poll_cost: Duration) -> bool {
        let poll_count = self.poll_count.wrapping_sub(previous.poll_count);
        let sleep_count = self.sleep_count.saturating_sub(previous.sleep_count);
        let limit = (LOOP_CPU_TIME + poll_cost * POLL_COST_FACTOR) * poll_count
            + SLEEP_CPU_TIME * sleep_count.min(poll_count.into()) as u32
            + BACKGROUND_CPU_TIME;
        self.cpu_time.saturating_sub(previous.cpu_time) > limit
    }
}

/// Changes whenever a packet moves or an operation advances.
fn count_events(mpi: &Mpi) -> u64 {
    let (requests, packet_count) = (Requests::get_global(mpi), idle_monitor::count_packets(mpi));
    packet_count
        + mpi.engine().transfers.completion_count()
        + requests.get_completion_count()
        + requests.get_met_condition_count()
}

/// The least of several measurements, since the first has cold caches.
fn measure_poll_cost(mpi: &Mpi, awaited: &dyn Fn() -> Vec<Awaited>) -> Duration {
    let measure = |_| {
        let start = Instant::now();
        // Unlike a whole progress step, this resumes no task, which could poll again.
        mpi.engine().progress();
        drop(awaited());
        start.elapsed()
    };
    (0..4).map(measure).min().unwrap_or_default()
}

fn trace_call(mpi: &Mpi, call: &CallInfo) -> PostCallHook {
    if POLLING_CALL_PREFIXES.iter().any(|prefix| call.name.starts_with(prefix)) {
        return Box::new(|_, _| {});
    }
    if let Ok(Some(monitor)) = Polling::get_global(mpi).0.try_borrow_mut().as_deref_mut() {
        monitor.has_other_call = true;
    }
    Box::new(|mpi, _| set_tracing(mpi, false))
}

fn set_tracing(mpi: &Mpi, is_tracing: bool) {
    hooks::set_active(&HOOK, is_tracing);
    lifecycle::set_phase(mpi, lifecycle::get_phase(mpi), hooks::is_any_active());
}

/// Runs after some of the failed polls, which number `poll_count` in all. Returns whether it is to
/// run after the next one too.
pub fn monitor_polls(mpi: &Mpi, poll_count: u32, awaited: &dyn Fn() -> Vec<Awaited>) -> bool {
    let now = idle_monitor::read_clock(ClockId::MonotonicCoarse);
    // A signal handler may poll while this function runs.
    let Ok(mut monitor) = Polling::get_global(mpi).0.try_borrow_mut() else { return false };
    let monitor = monitor.get_or_insert_with(|| Monitor {
        sample: Sample { time: now, poll_count, event_count: u64::MAX, ..Sample::default() },
        idle_since: now,
        stage: Stage::Sampling,
        awaited: FxHashMap::default(),
        has_other_call: false,
    });
    if now >= monitor.sample.time + SAMPLE_PERIOD {
        monitor.take_sample(mpi, now, poll_count, awaited);
    }
    match monitor.stage {
        Stage::Sampling => return false,
        Stage::Tracing => monitor.record_awaited(awaited()),
        Stage::Detecting(..) => monitor.run_detector(mpi),
    }
    true
}

impl Monitor {
    #[cold]
    fn take_sample(
        &mut self,
        mpi: &Mpi,
        now: Duration,
        poll_count: u32,
        awaited: &dyn Fn() -> Vec<Awaited>,
    ) {
        let settings = lifecycle::settings(mpi);
        if settings.polling_timeout.is_zero() || settings.on_deadlock == OnDeadlock::Off {
            self.sample.time = now;
            return;
        }
        let previous = self.sample;
        self.sample = previous.take_next(mpi, now, poll_count);
        let was_tracing = matches!(self.stage, Stage::Tracing);
        if was_tracing {
            set_tracing(mpi, false);
        }
        // Tracing itself takes CPU time.
        let is_active = std::mem::take(&mut self.has_other_call)
            || self.sample.event_count != previous.event_count
            || !was_tracing
                && self.sample.has_computed_since(&previous, measure_poll_cost(mpi, awaited));
        if is_active {
            (self.idle_since, self.stage) = (now, Stage::Sampling);
            self.awaited.clear();
        } else if was_tracing {
            self.stage = Stage::Detecting(Box::new(create_detector(mpi)), Instant::now());
        } else if matches!(self.stage, Stage::Sampling)
            && now - self.idle_since >= settings.polling_timeout
        {
            self.stage = Stage::Tracing;
            set_tracing(mpi, true);
        }
    }

    fn record_awaited(&mut self, awaited: Vec<Awaited>) {
        let get_key = |awaited: &Awaited| match awaited {
            Awaited::Transfer(transfer) => AwaitedKey::Transfer(transfer.0),
            &Awaited::Message(pattern) => AwaitedKey::Message(pattern),
            Awaited::Members(_, text) | Awaited::OwnCall(text) => {
                AwaitedKey::Described(text.clone())
            }
            Awaited::Tasks => AwaitedKey::Tasks,
            Awaited::Step(_) | Awaited::External(_) | Awaited::Unknown => AwaitedKey::Unknown,
        };
        self.awaited.extend(awaited.into_iter().map(|awaited| (get_key(&awaited), awaited)));
    }

    fn run_detector(&mut self, mpi: &Mpi) {
        let Stage::Detecting(detector, since) = &mut self.stage else { return };
        let (age, entries) = (since.elapsed(), &BlockedWaits::get_global(mpi).entries);
        let is_due = age >= detector.deadline() || !mpi.engine().detector_messages.is_empty();
        // A blocked thread receives the detector's messages. An event may have reused a transfer.
        if !is_due || !entries.borrow().is_empty() || count_events(mpi) != self.sample.event_count {
            return;
        }
        let key = entries.borrow_mut().insert(Entry {
            call: mpi.call(),
            since: *since,
            awaited: self.awaited.values().cloned().collect(),
            is_main_thread: snapshot::is_main_thread(),
            task_completion_count: Requests::get_global(mpi).get_completion_count(),
        });
        let mut own_snapshot = super::wait_snapshot::take_snapshot(mpi, key, Duration::ZERO);
        entries.borrow_mut().remove(key);
        if let Some(snapshot) = &mut own_snapshot {
            // The application may stop polling, as an idle thread may call MPI. It would gain only
            // one message from buffering, which continues in blocking waits alone.
            snapshot.other_threads =
                Some(OtherThreads { idle_time: MIN_SUSPECTED_IDLE_TIME, blocking_peer: None });
            (snapshot.needs_buffering, snapshot.can_buffer) = (false, false);
            snapshot.wait.is_polling = true;
        }
        step_detector(mpi, detector, age, own_snapshot.as_ref());
    }
}

//! The asynchronous progress thread, which advances transfers while the application computes.
//!
//! It is parked until a call leaves work incomplete. Then it checks periodically, without the lock,
//! whether the application makes progress by itself, and takes over only if not. So an application
//! that waits right after starting its transfers never contends with it.

use crate::lifecycle::{self, Phase};
use crate::progress::{self, activity};
use crate::{Mpi, Result, request};
use ferry_sys::doorbell::Doorbell;
use ferry_sys::progress_signal;
use ferry_sys::{affinity, helper_thread};
use rustix::process::Pid;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The check interval: minimal after the thread made progress, and growing while it makes none.
const MIN_CHECK_INTERVAL: Duration = Duration::from_micros(200);
const MAX_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const MAX_OVERSUBSCRIBED_CHECK_INTERVAL: Duration = Duration::from_millis(80);

/// How long it polls for a peer's next packet before it sleeps.
const POLL_TIMEOUT: Duration = Duration::from_micros(50);

const NAME: &str = "background progress";

static ACTIVE_STEP_COUNT: AtomicU64 = AtomicU64::new(0);

/// Changes whenever this thread may have written to a buffer. It is read with the lock held.
pub fn get_active_step_count() -> u64 {
    ACTIVE_STEP_COUNT.load(Relaxed)
}

/// Does nothing if background progress is disabled.
pub fn start(mpi: &Mpi) -> Result<()> {
    if !lifecycle::settings(mpi).background_progress {
        return Ok(());
    }
    let (launcher_pid, is_oversubscribed) = (mpi.job().launcher_pid, mpi.job().oversubscribed);
    let progress_doorbell = mpi.engine().transport.progress_doorbell();
    let thread = helper_thread::spawn_with_signals_blocked("ferry-progress", move || {
        ferry_sys::crash::register_progress_thread();
        // This thread works only while the rank's own CPUs are busy, so it uses the job's other
        // CPUs.
        launcher_pid.and_then(|pid| Pid::from_raw(pid as i32)).map(affinity::bind_to_spare_cpus_of);
        let max_interval =
            if is_oversubscribed { MAX_OVERSUBSCRIBED_CHECK_INTERVAL } else { MAX_CHECK_INTERVAL };
        let Err(panic) =
            catch_unwind(AssertUnwindSafe(|| run_monitor_loop(progress_doorbell, max_interval)));
        Mpi::with_lock(move |mpi| lifecycle::abort_after_panic(mpi, NAME, &*panic))
    })
    .map_err(lifecycle::make_thread_error)?;
    progress_signal::register_thread(thread.thread().clone());
    Ok(())
}

fn run_monitor_loop(progress_doorbell: &Doorbell, max_interval: Duration) -> ! {
    let mut interval = max_interval / 10;
    loop {
        while !progress_signal::is_active() && !progress_signal::has_poll_request() {
            std::thread::park();
        }
        activity::clear_has_polled();
        let ticket = progress_doorbell.arm();
        progress_doorbell.sleep(ticket, interval);
        let is_needed = progress_doorbell.has_rung(ticket) || !activity::has_polled();
        let is_outside_mpi = !activity::has_waiters() && !Mpi::is_locked();
        let made_progress = is_needed && is_outside_mpi && Mpi::with_lock(drive_progress);
        interval =
            if made_progress { MIN_CHECK_INTERVAL } else { max_interval.min(interval * 3 / 2) };
    }
}

/// Drives progress until no work remains or the application calls MPI. Returns whether it made any.
fn drive_progress(mpi: &Mpi) -> bool {
    let (mut has_progressed, mut last_progress) = (false, Instant::now());
    let (mut ticket, mut timeout) = (None, progress::FIRST_SLEEP_TIMEOUT);
    activity::clear_has_polled();
    while !mpi.has_lock_waiters() && !activity::has_polled() {
        let is_requested = progress_signal::take_poll_request();
        if lifecycle::get_phase(mpi) != Phase::Running || !(is_requested || has_work(mpi)) {
            progress_signal::mark_idle();
            break;
        }
        // The poll may find work that outlasts the request.
        progress_signal::wake();
        if progress_once(mpi) {
            ACTIVE_STEP_COUNT.fetch_add(1, Relaxed);
            // A step that finds a packet may not have polled every transport.
            is_requested.then(progress_signal::request_poll);
            (has_progressed, last_progress, ticket, timeout) =
                (true, Instant::now(), None, progress::FIRST_SLEEP_TIMEOUT);
        } else if has_progressed && last_progress.elapsed() < POLL_TIMEOUT {
            mpi.with_lock_released(std::thread::yield_now);
        } else if let Some(ticket) = ticket.take() {
            let doorbell = mpi.engine().transport.doorbell();
            mpi.with_lock_released(|| doorbell.sleep(ticket, timeout));
            timeout = if doorbell.has_rung(ticket) {
                progress::FIRST_SLEEP_TIMEOUT
            } else {
                progress::LATER_SLEEP_TIMEOUT
            };
        } else {
            ticket = Some(mpi.engine().transport.arm_doorbell());
        }
    }
    has_progressed
}

fn has_work(mpi: &Mpi) -> bool {
    let mut engine = mpi.engine();
    engine.transfers.are_pending()
        || engine.transfers.has_ready_tokens()
        || engine.transport.links().any(|link| link.has_backlog())
}

fn progress_once(mpi: &Mpi) -> bool {
    let progressed = mpi.engine().progress();
    request::resume_in_background(mpi)
        || progressed
        || progress::run_idle_hook(mpi, progress::Poller::ProgressThread)
}

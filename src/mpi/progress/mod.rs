//! The progress loop, and waiting without wasting a core.

pub mod activity;
mod hooks;

pub use activity::record_poll;
pub use hooks::{Awaited, Hooks, IdleHook, Poller, WaitMonitor};

use crate::Mpi;
use crate::process::{Engine, define_global};
use activity::WaiterGuard;
use ferry_protocol::{Envelope, PollResult, TransferId};
use ferry_sys::affinity;
use ferry_sys::doorbell::WaitToken;
use std::cell::{Cell, OnceCell, RefCell};
use std::time::{Duration, Instant};

/// Polls before a waiter starts to yield its core: some tens of microseconds.
const SPIN_COUNT: u32 = 1024;
const SPIN_COUNT_BEFORE_BUFFERING: u32 = 16;
pub const POLLS_PER_YIELD: u32 = 40;
const YIELDS_PER_MIGRATION: u32 = 64;

/// A peer that has not advanced a transfer for this long is probably outside MPI.
const REMOTE_WAKEUP_DELAY: Duration = Duration::from_micros(200);

/// How long a waiter yields before it sleeps. A wake-up takes tens of microseconds, which matters
/// to a rank whose waits are short; a rank whose last wait was long sleeps sooner.
const YIELD_TIMEOUT: Duration = Duration::from_millis(2);
const YIELD_TIMEOUT_AFTER_LONG_WAIT: Duration = Duration::from_micros(100);

/// A yield this long lost the core to a CPU-bound process. A sleeping thread preempts that process
/// on wake-up, so waiters then sleep without yielding for `YIELD_SUSPENSION_TIME`.
const SLOW_YIELD_THRESHOLD: Duration = Duration::from_millis(1);
const YIELD_SUSPENSION_TIME: Duration = Duration::from_millis(100);

/// Short, because a ring can be missed just after arming: see `Doorbell`.
pub const FIRST_SLEEP_TIMEOUT: Duration = Duration::from_millis(10);
pub const LATER_SLEEP_TIMEOUT: Duration = Duration::from_millis(500);

/// The maximum number of packets that a nonblocking call processes.
const MAX_STEPS_PER_TEST: usize = 256;

/// An application may compute between its tests, and this many cost less than one context switch.
const FAILED_TESTS_PER_YIELD: u32 = 16;

/// A power of two. The monitor of failed polls reads a clock, which costs about as much as a poll.
const FAILED_POLLS_PER_SAMPLE: u32 = 32;

struct Progress {
    hooks: OnceCell<Hooks>,
    idle_hook: Cell<Option<IdleHook>>,
    /// Zero where ranks outnumber cores.
    spin_count: Cell<u32>,
    failed_test_count: Cell<u32>,
    /// The application's failed polls. The monitor runs when the bits of the mask are all zero.
    failed_poll_count: Cell<u32>,
    monitored_poll_mask: Cell<u32>,
    yield_count: Cell<u32>,
    node_local_rank: OnceCell<usize>,
    may_sleep: Cell<bool>,
    last_wait_was_long: Cell<bool>,
    last_slow_yield: Cell<Option<Instant>>,
}

define_global!(
    Progress = Progress {
        hooks: OnceCell::new(),
        idle_hook: Cell::new(None),
        spin_count: Cell::new(0),
        failed_test_count: Cell::new(0),
        failed_poll_count: Cell::new(0),
        monitored_poll_mask: Cell::new(FAILED_POLLS_PER_SAMPLE - 1),
        yield_count: Cell::new(0),
        node_local_rank: OnceCell::new(),
        may_sleep: Cell::new(true),
        last_wait_was_long: Cell::new(false),
        last_slow_yield: Cell::new(None),
    }
);

pub fn install_hooks(mpi: &Mpi, hooks: Hooks) {
    Progress::get_global(mpi).hooks.get_or_init(|| hooks);
}

fn get_hooks(mpi: &Mpi) -> &Hooks {
    Progress::get_global(mpi).hooks.get().expect("the first call has installed the hooks")
}

pub fn set_idle_hook(mpi: &Mpi, hook: Option<IdleHook>) {
    Progress::get_global(mpi).idle_hook.set(hook);
}

/// For a thread that has found no other work. Returns whether the hook found any.
#[inline(always)]
pub fn run_idle_hook(mpi: &Mpi, poller: Poller) -> bool {
    Progress::get_global(mpi).idle_hook.get().is_some_and(|hook| hook(mpi, poller))
}

pub fn start(mpi: &Mpi, engine: Engine, is_oversubscribed: bool) {
    mpi.engine.get_or_init(|| RefCell::new(engine));
    Progress::get_global(mpi).spin_count.set(if is_oversubscribed { 0 } else { SPIN_COUNT });
}

pub fn set_may_sleep(mpi: &Mpi, may_sleep: bool) {
    Progress::get_global(mpi).may_sleep.set(may_sleep);
}

pub fn has_started(mpi: &Mpi) -> bool {
    mpi.engine.get().is_some()
}

/// The same on all ranks of a job.
#[inline(always)]
pub fn is_oversubscribed(mpi: &Mpi) -> bool {
    Progress::get_global(mpi).spin_count.get() == 0
}

impl Progress {
    /// Linux leaves ranks that keep yielding on whichever CPUs they woke up on, often unevenly. So
    /// those migrate periodically. Ranks that compute are left for Linux to balance.
    fn record_yield(&self, mpi: &Mpi) {
        self.yield_count.update(|count| count.wrapping_add(1));
        if is_oversubscribed(mpi) && self.yield_count.get().is_multiple_of(YIELDS_PER_MIGRATION) {
            let local_rank = self.node_local_rank.get_or_init(|| {
                let (rank, layout) = (mpi.job().rank, mpi.job().layout());
                layout
                    .ranks_on(layout.node_of(rank))
                    .take_while(|&other_rank| other_rank != rank)
                    .count()
            });
            // A failure affects only performance.
            let _ = affinity::migrate_to_cpu(*local_rank);
        }
    }
}

/// Runs one progress step. Returns whether it made progress.
#[inline(always)]
pub fn progress_once(mpi: &Mpi) -> bool {
    let mut engine = mpi.engine();
    record_poll();
    let progressed = engine.progress();
    if !engine.transfers.has_ready_tokens() {
        return progressed;
    }
    drop(engine);
    (get_hooks(mpi).resume_tasks)(mpi) || progressed
}

/// Repeats `poll` up to `poll_count` times while it finds no packet. When oversubscribed, each
/// yield counts as `POLLS_PER_YIELD` polls.
#[inline(always)]
pub fn poll_direct(
    mpi: &Mpi,
    mut poll_count: u32,
    mut poll: impl FnMut() -> PollResult,
) -> Option<(Envelope, usize)> {
    loop {
        match poll() {
            PollResult::Received(envelope, len) => return Some((envelope, len)),
            PollResult::Empty if pause_between_polls(mpi, &mut poll_count) => {}
            PollResult::Empty | PollResult::NeedsProgress => return None,
        }
    }
}

/// Spins or yields once, unless too few of `poll_count` are left.
#[inline(always)]
fn pause_between_polls(mpi: &Mpi, poll_count: &mut u32) -> bool {
    if *poll_count > 0 && !is_oversubscribed(mpi) {
        std::hint::spin_loop();
        *poll_count -= 1;
    } else if *poll_count >= POLLS_PER_YIELD && !mpi.has_lock_waiters() {
        Progress::get_global(mpi).record_yield(mpi);
        std::thread::yield_now();
        *poll_count -= POLLS_PER_YIELD;
    } else {
        return false;
    }
    true
}

/// Polls `is_done` briefly without driving progress, unless a transfer or a thread is waiting. A call that must
/// not block polls for about two cache misses, which is less than suspending a task costs.
#[inline(always)]
pub fn spin_until(mpi: &Mpi, may_block: bool, is_done: impl Fn() -> bool) -> bool {
    let mut poll_count = if may_block { 16 * POLLS_PER_YIELD } else { 12 };
    while !is_done() {
        let has_other_work = mpi.engine().transfers.are_pending() || mpi.has_lock_waiters();
        if has_other_work || !pause_between_polls(mpi, &mut poll_count) {
            return false;
        }
    }
    true
}

/// Drives progress until `is_done`, or until no work is available. Returns `is_done`.
#[inline]
pub fn test(mpi: &Mpi, mut is_done: impl FnMut() -> bool) -> bool {
    for _ in 0..MAX_STEPS_PER_TEST {
        if is_done() {
            return true;
        }
        if !progress_once(mpi) {
            run_idle_hook(mpi, Poller::Application);
            let failures = &Progress::get_global(mpi).failed_test_count;
            failures.update(|count| count.wrapping_add(1));
            if failures.get().is_multiple_of(FAILED_TESTS_PER_YIELD) {
                yield_if_oversubscribed(mpi);
            }
            return false;
        }
    }
    is_done()
}

/// [`test`] for a call that the application may repeat until `is_done`, as if it waited for
/// `awaited`.
#[inline]
pub fn poll(mpi: &Mpi, awaited: impl Fn() -> Vec<Awaited>, is_done: impl FnMut() -> bool) -> bool {
    if test(mpi, is_done) {
        return true;
    }
    let progress = Progress::get_global(mpi);
    progress.failed_poll_count.update(|count| count.wrapping_add(1));
    if progress.failed_poll_count.get() & progress.monitored_poll_mask.get() == 0 {
        monitor_polls(mpi, &awaited);
    }
    false
}

#[cold]
#[inline(never)]
fn monitor_polls(mpi: &Mpi, awaited: &dyn Fn() -> Vec<Awaited>) {
    let progress = Progress::get_global(mpi);
    let needs_all = (get_hooks(mpi).monitor_polls)(mpi, progress.failed_poll_count.get(), awaited);
    progress.monitored_poll_mask.set(if needs_all { 0 } else { FAILED_POLLS_PER_SAMPLE - 1 });
}

/// For an application that keeps polling, while the rank that it waits for may have no core.
pub fn yield_if_oversubscribed(mpi: &Mpi) {
    if is_oversubscribed(mpi) {
        mpi.with_lock_released(std::thread::yield_now);
    }
}

/// Processes the available work, for a caller whose own check is too slow to repeat each step.
pub fn drain_progress(mpi: &Mpi) {
    for _ in 0..MAX_STEPS_PER_TEST {
        if !progress_once(mpi) {
            break;
        }
    }
    run_idle_hook(mpi, Poller::Application);
}

/// A wait that the deadlock detector cannot analyze. Prefer [`wait_on`], which it can.
#[inline(always)]
pub fn wait_until(mpi: &Mpi, is_done: impl FnMut() -> bool) {
    wait_on(mpi, &|| vec![Awaited::Unknown], is_done);
}

/// Drives progress until `is_done`, which must stay false until an event that `awaited` lists
/// occurs.
#[inline(always)]
pub fn wait_on(mpi: &Mpi, awaited: &dyn Fn() -> Vec<Awaited>, mut is_done: impl FnMut() -> bool) {
    let (mut polls, mut long_wait) = (0, None);
    while !is_done() {
        if progress_once(mpi) || run_idle_hook(mpi, Poller::Application) {
            polls = 0;
            long_wait.iter_mut().for_each(LongWait::record_activity);
        } else if polls < Progress::get_global(mpi).spin_count.get() {
            polls += 1;
            std::hint::spin_loop();
            if polls == SPIN_COUNT_BEFORE_BUFFERING {
                buffer_blocked_sends(mpi);
            }
            mpi.yield_lock();
        } else {
            back_off(mpi, &mut long_wait, awaited);
        }
    }
}

#[inline(never)]
pub fn wait_for(mpi: &Mpi, transfer: TransferId) {
    wait_on(mpi, &|| vec![Awaited::Transfer(transfer)], || {
        mpi.engine().transfers.is_done(transfer)
    });
}

/// Keeps an application that has once needed more buffering from deadlocking again.
#[inline(always)]
fn buffer_blocked_sends(mpi: &Mpi) -> bool {
    let mut engine = mpi.engine();
    engine.buffering.is_enabled() && engine.buffer_blocked_sends()
}

#[cold]
#[inline(never)]
fn back_off<'a>(
    mpi: &'a Mpi,
    long_wait: &mut Option<LongWait<'a>>,
    awaited: &dyn Fn() -> Vec<Awaited>,
) {
    let now = Instant::now();
    let begin =
        || LongWait { since: now, idle: None, blocked_wait: None, _waiter: WaiterGuard::default() };
    if !buffer_blocked_sends(mpi) {
        long_wait.get_or_insert_with(begin).yield_or_sleep(mpi, now, awaited);
    }
}

/// A wait that has outlasted spinning. While idle it yields, and then sleeps.
struct LongWait<'a> {
    since: Instant,
    idle: Option<Idle>,
    blocked_wait: Option<Box<dyn WaitMonitor + 'a>>,
    _waiter: WaiterGuard,
}

struct Idle {
    since: Instant,
    has_woken_peers: bool,
    ticket: Option<WaitToken>,
    sleep_count: u32,
}

impl<'a> LongWait<'a> {
    #[inline(always)]
    fn record_activity(&mut self) {
        self.idle = None;
    }

    fn yield_or_sleep(&mut self, mpi: &'a Mpi, now: Instant, awaited: &dyn Fn() -> Vec<Awaited>) {
        let mut timeout = Duration::MAX;
        if now - self.since >= FIRST_SLEEP_TIMEOUT {
            let begin = || (get_hooks(mpi).monitor_wait)(mpi, self.since, awaited());
            timeout = self.blocked_wait.get_or_insert_with(begin).run_detector(awaited);
        }
        let idle = self.idle.get_or_insert(Idle {
            since: now,
            has_woken_peers: false,
            ticket: None,
            sleep_count: 0,
        });
        let was_long = &Progress::get_global(mpi).last_wait_was_long;
        let yield_timeout =
            if was_long.get() { YIELD_TIMEOUT_AFTER_LONG_WAIT } else { YIELD_TIMEOUT };
        let idle_time = now - idle.since;
        if idle_time >= REMOTE_WAKEUP_DELAY.min(yield_timeout)
            && !std::mem::replace(&mut idle.has_woken_peers, true)
            && !is_oversubscribed(mpi)
        {
            mpi.engine().wake_remote_progress_threads();
        }
        let last_slow_yield = &Progress::get_global(mpi).last_slow_yield;
        let may_yield = last_slow_yield.get().is_none_or(|time| now - time > YIELD_SUSPENSION_TIME);
        let may_sleep = Progress::get_global(mpi).may_sleep.get() && !timeout.is_zero();
        if idle_time < yield_timeout && may_yield || !may_sleep {
            Progress::get_global(mpi).record_yield(mpi);
            mpi.with_lock_released(std::thread::yield_now);
            if !is_oversubscribed(mpi) && now.elapsed() > SLOW_YIELD_THRESHOLD {
                last_slow_yield.set(Some(now));
            }
            return;
        }
        // The caller polls once more between arming and sleeping.
        let Some(ticket) = idle.ticket.take() else {
            idle.ticket = Some(mpi.engine().transport.arm_doorbell());
            return;
        };
        if idle.sleep_count == 2 {
            mpi.engine().transport.shrink_pools();
        }
        let doorbell = mpi.engine().transport.doorbell();
        let timeout = timeout.min(if idle.sleep_count == 0 {
            FIRST_SLEEP_TIMEOUT
        } else {
            LATER_SLEEP_TIMEOUT
        });
        mpi.with_lock_released(|| doorbell.sleep(ticket, timeout));
        // After a ring the doorbell is rearmed, and the next sleep is a first one again.
        idle.sleep_count =
            if doorbell.has_rung(ticket) { 0 } else { idle.sleep_count.saturating_add(1) };
        was_long.set(idle.since.elapsed() > YIELD_TIMEOUT);
    }
}

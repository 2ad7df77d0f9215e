//! State that can be read without the process lock.
//!
//! A signal handler may interrupt the lock's holder, and a forked child may inherit the lock from a
//! thread that it does not have. The local queries and `MPI_Abort` work there through this module.
//! Only the holder of the lock writes it.

use ferry_bootstrap::job::{AbortHandle, Job, to_exit_status};
use ferry_sys::primitives::thread_id;
use ferry_sys::process;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Uninitialized,
    Running,
    Finalized,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    #[default]
    Single,
    Funneled,
    Serialized,
    Multiple,
}

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static WORLD_PHASE: AtomicU8 = AtomicU8::new(Phase::Uninitialized as u8);
static THREAD_LEVEL: AtomicU8 = AtomicU8::new(ThreadLevel::Single as u8);
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static JOB: OnceLock<(AbortHandle, String)> = OnceLock::new();

pub(super) fn set_running(is_running: bool) {
    IS_RUNNING.store(is_running, Release);
}

/// Whether the world model or any session is.
#[inline(always)]
pub fn is_running() -> bool {
    IS_RUNNING.load(Acquire)
}

pub(super) fn set_world_phase(phase: Phase) {
    WORLD_PHASE.store(phase as u8, Release);
}

pub fn get_world_phase() -> Phase {
    [Phase::Uninitialized, Phase::Running, Phase::Finalized][usize::from(WORLD_PHASE.load(Acquire))]
}

/// Makes the calling thread the main one.
pub(super) fn set_thread_level(level: ThreadLevel) {
    THREAD_LEVEL.store(level as u8, Relaxed);
    MAIN_THREAD.store(thread_id(), Relaxed);
}

pub fn get_thread_level() -> ThreadLevel {
    use ThreadLevel::*;
    [Single, Funneled, Serialized, Multiple][usize::from(THREAD_LEVEL.load(Relaxed))]
}

pub fn is_main_thread() -> bool {
    MAIN_THREAD.load(Relaxed) == thread_id()
}

pub(super) fn set_job(job: &Job) {
    JOB.get_or_init(|| (job.abort_handle(), job.host_of(job.rank).to_owned()));
}

/// The name that the launcher placed this rank by, once the job is joined.
pub fn get_host_name() -> Option<&'static str> {
    JOB.get().map(|(_, host)| host.as_str())
}

/// Aborts the whole job, whichever communicator the application named.
pub fn abort(code: i32) -> ! {
    match JOB.get() {
        Some((aborter, _)) => aborter.abort(code),
        None => process::flush_and_exit(to_exit_status(code), || {}),
    }
}

// The lock-free paths of the function table. On `None`, the general entry point reports the error.

pub fn get_initialized() -> Option<bool> {
    Some(get_world_phase() != Phase::Uninitialized)
}

pub fn get_finalized() -> Option<bool> {
    Some(get_world_phase() == Phase::Finalized)
}

pub fn get_running_thread_level() -> Option<ThreadLevel> {
    is_running().then(get_thread_level)
}

pub fn get_is_thread_main() -> Option<bool> {
    is_running().then(is_main_thread)
}

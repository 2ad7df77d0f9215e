//! The phase, thread level and settings of this process. `startup` sets them; every layer reads them.

pub use crate::snapshot::{Phase, ThreadLevel};

use crate::process::define_global;
use crate::{Class, Error, Mpi, Result, snapshot};
use ferry_config::{Environment, Settings};
use ferry_sys::Fatal;
use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) struct Lifecycle {
    /// Running while the world model or any session is.
    phase: Cell<Phase>,
    /// The number of open sessions, plus one for the world model.
    pub reference_count: Cell<usize>,
    /// Values written through the tool interface, which override the environment.
    overrides: RefCell<BTreeMap<&'static str, String>>,
    /// The highest level that the world model or any session has requested.
    pub highest_thread_level: Cell<ThreadLevel>,
    pub settings: OnceCell<Settings>,
}

define_global!(
    Lifecycle = Lifecycle {
        phase: Cell::new(Phase::Uninitialized),
        reference_count: Cell::new(0),
        overrides: RefCell::new(BTreeMap::new()),
        highest_thread_level: Cell::new(ThreadLevel::Single),
        settings: OnceCell::new(),
    }
);

/// Whether MPI is running, and is not being profiled.
static IS_FAST_PATH_ENABLED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_fast_path_enabled() -> bool {
    IS_FAST_PATH_ENABLED.load(Relaxed)
}

pub(crate) fn set_phase(mpi: &Mpi, phase: Phase, has_active_hook: bool) {
    Lifecycle::get_global(mpi).phase.set(phase);
    snapshot::set_running(phase == Phase::Running);
    IS_FAST_PATH_ENABLED.store(phase == Phase::Running && !has_active_hook, Relaxed);
}

pub fn get_phase(mpi: &Mpi) -> Phase {
    Lifecycle::get_global(mpi).phase.get()
}

#[inline(always)]
pub fn settings(mpi: &Mpi) -> &Settings {
    Lifecycle::get_global(mpi).settings.get().expect("MPI_Init has read them")
}

/// The settings in force, or those that MPI would start with now.
pub fn get_current_settings(
    mpi: &Mpi,
) -> std::result::Result<Settings, ferry_config::InvalidSetting> {
    if let Some(settings) = Lifecycle::get_global(mpi).settings.get() {
        return Ok(settings.clone());
    }
    let mut environment = Environment::from_process();
    Lifecycle::get_global(mpi)
        .overrides
        .borrow()
        .iter()
        .for_each(|(name, text)| environment.set(name, text));
    Settings::read(&environment)
}

pub fn override_setting(mpi: &Mpi, name: &'static str, text: String) {
    Lifecycle::get_global(mpi).overrides.borrow_mut().insert(name, text);
}

pub(crate) fn make_thread_error(error: std::io::Error) -> Error {
    let hint =
        if error.kind() == std::io::ErrorKind::WouldBlock { ": raise `ulimit -u`" } else { "" };
    Error::new(Class::Other, format!("cannot start a thread ({error}){hint}"))
}

/// Aborts the job after `runtime::fatal`, or a bug, has unwound out of `call`.
pub fn abort_after_panic(mpi: &Mpi, call: &str, panic: &(dyn Any + Send)) -> ! {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let panic_message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    let cause = panic
        .downcast_ref::<Fatal>()
        .map_or(format!("a bug in Ferry: {panic_message}"), |fatal| fatal.0.clone());
    let rank = mpi.job.get().map(|job| format!("rank {}: ", job.rank)).unwrap_or_default();
    // A failed write to stderr cannot be reported.
    let _ = std::io::stderr().write_all(format!("ferry: {rank}{call}: {cause}\n").as_bytes());
    snapshot::abort(1)
}

pub fn initialized(_: &Mpi) -> Result<bool> {
    Ok(snapshot::get_world_phase() != Phase::Uninitialized)
}

pub fn finalized(_: &Mpi) -> Result<bool> {
    Ok(has_finalized_world())
}

pub fn has_finalized_world() -> bool {
    snapshot::get_world_phase() == Phase::Finalized
}

pub fn has_open_session(mpi: &Mpi) -> bool {
    Lifecycle::get_global(mpi).reference_count.get()
        > usize::from(snapshot::get_world_phase() == Phase::Running)
}

pub fn highest_thread_level(mpi: &Mpi) -> ThreadLevel {
    Lifecycle::get_global(mpi).highest_thread_level.get()
}

pub fn query_thread(_: &Mpi) -> Result<ThreadLevel> {
    Ok(snapshot::get_thread_level())
}

pub fn is_thread_main(_: &Mpi) -> Result<bool> {
    Ok(snapshot::is_main_thread())
}

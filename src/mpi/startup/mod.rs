//! Initialization and finalization of MPI in this process.

mod entry;
pub mod session;

use crate::collective::SelectionOverrides;
use crate::comm::Comm;
use crate::lifecycle::{
    Lifecycle, Phase, ThreadLevel, abort_after_panic, get_current_settings, get_phase,
    has_open_session, make_thread_error, set_phase, settings,
};
use crate::process::define_global;
use crate::{
    Class, Error, Mpi, Result, abi_conflict, check, collective, comm, drain, dynamic, progress,
    progress_thread, request, snapshot, stall, status_server,
};
use ferry_bootstrap::BootstrapError;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::spawn;
use ferry_memory::cuda;
use ferry_protocol::{Engine, Limits};
use ferry_sys::{crash, process, standard_streams};
use ferry_transport as transport;
use std::cell::Cell;
use std::os::fd::AsRawFd;

/// What earlier initializations and finalizations of this process did.
#[derive(Default)]
struct History {
    has_had_session: Cell<bool>,
    has_disconnected: Cell<bool>,
}

define_global!(History);

fn make_error(reason: impl std::fmt::Display) -> Error {
    Error::new(Class::Other, reason.to_string())
}

pub fn init(mpi: &Mpi) -> Result<()> {
    init_thread(mpi, ThreadLevel::Single).map(drop)
}

/// Every level is provided as requested; none costs more than another.
pub fn init_thread(mpi: &Mpi, required: ThreadLevel) -> Result<ThreadLevel> {
    if snapshot::get_world_phase() != Phase::Uninitialized {
        return Err(make_error("MPI can be initialized only once in a process".to_owned()));
    }
    let job = acquire(mpi, required)?;
    // Not an error, since the program may never call the library that has the other ABI.
    if let Some(conflict) = abi_conflict::describe() {
        job.print_notice(format!("warning: {conflict}"));
    }
    comm::create_predefined(mpi, job.rank, job.size);
    snapshot::set_thread_level(required);
    snapshot::set_world_phase(Phase::Running);
    // As in all other MPIs, what any rank did before `MPI_Init` is done when it returns.
    // The launcher's fence, unlike a barrier, opens no channel to a peer.
    if job.size > 1 && !job.address_table().has_fenced() {
        mpi.with_lock_released(|| job.fence()).map_err(make_error)?;
        SelectionOverrides::get_global(mpi).check_consistency(job)?;
    }
    dynamic::connect_to_parent(mpi)?;
    Ok(required)
}

/// Adds a reference for the world model or a session. The first one initializes the shared state.
fn acquire(mpi: &Mpi, level: ThreadLevel) -> Result<&Job> {
    match (get_phase(mpi), mpi.job.get()) {
        (_, None) => start(mpi)?,
        (Phase::Uninitialized, Some(_)) => {
            return Err(make_error("MPI has failed to start before"));
        }
        (Phase::Running, Some(_)) => {}
        (Phase::Finalized, Some(job)) => resume(mpi, job)?,
    }
    if get_phase(mpi) != Phase::Running && settings(mpi).profile {
        crate::profile::start(mpi);
    }
    if get_phase(mpi) != Phase::Running && settings(mpi).check {
        check::start(mpi);
    }
    Lifecycle::get_global(mpi).reference_count.update(|count| count + 1);
    Lifecycle::get_global(mpi).highest_thread_level.update(|highest| highest.max(level));
    set_phase(mpi, Phase::Running, crate::hooks::is_any_active());
    Ok(mpi.job())
}

/// Initialization opens many descriptors, and any of those calls may be the one that hits the
/// limit.
fn add_descriptor_hint(error: Error) -> Error {
    const MIN_FREE_DESCRIPTOR_COUNT: usize = 16;
    if process::has_free_descriptors(MIN_FREE_DESCRIPTOR_COUNT) {
        return error;
    }
    make_error(format!("{}. Few descriptors are free: raise `ulimit -n`", error.message))
}

fn start(mpi: &Mpi) -> Result<()> {
    standard_streams::reserve_descriptors();
    standard_streams::make_stdout_line_buffered();
    let job = Job::join().map_err(|error| match error {
        BootstrapError::DescriptorLimit => make_error(error),
        _ => add_descriptor_hint(make_error(error)),
    })?;
    let job = mpi.job.get_or_init(|| job);
    snapshot::set_job(job);
    let mut settings = get_current_settings(mpi).map_err(make_error)?;
    settings.strict_sends |= settings.check;
    let settings = Lifecycle::get_global(mpi).settings.get_or_init(|| settings);
    if settings.backtrace {
        crash::install_handlers(crash::CrashContext {
            process_name: format!("rank {} on host {}", job.rank, job.host_of(job.rank)),
            node_file: job.shared_memory.as_raw_fd(),
            get_current_call: Mpi::get_current_call,
        });
    }
    SelectionOverrides::get_global(mpi).initialize(job, settings)?;
    let network =
        transport::connect(job, settings, ferry_sys::progress_signal::wake).map_err(|error| {
            match error.kind() {
                transport::ErrorKind::DescriptorLimit => make_error(error),
                _ => add_descriptor_hint(make_error(error)),
            }
        })?;
    SelectionOverrides::get_global(mpi).check_consistency(job)?;
    let limits =
        Limits { eager_cap: settings.eager_cap, deadlock_buffering_cap: settings.rescue_cap };
    progress::start(
        mpi,
        Engine::new(network, job.rank, job.size as usize, limits),
        job.oversubscribed,
    );
    progress::set_may_sleep(mpi, settings.idle_sleep);
    comm::set_process_identity(mpi, job.rank, job.size);
    cuda::ipc::set_enabled(settings.cuda_ipc);
    // SAFETY: `mpi` shows that the lock is held.
    unsafe { cuda::detect_driver(|detect| detect()) };
    if settings.strict_sends {
        mpi.engine().disable_short_sends();
    }
    if job.size > 1 {
        progress_thread::start(mpi).map_err(add_descriptor_hint)?;
    }
    status_server::start(job).map_err(make_thread_error).map_err(add_descriptor_hint)?;
    snapshot::set_thread_level(ThreadLevel::Multiple);
    Ok(())
}

pub fn finalize(mpi: &'static Mpi) -> Result<()> {
    let world = Comm::table(mpi).get(comm::WORLD, "MPI_COMM_WORLD")?;
    let delete_result = comm::delete_predefined_attributes(mpi);
    check::begin_finalize(mpi, &world);
    // Connection setup needs the peer to reply, even if the message is never received.
    drain_links(mpi);
    // Until every rank arrives, one may still receive a buffered or freed local send, or cancel a
    // send.
    let reduce_or = async |flag| collective::reduce_or_in_finalize(mpi, &world, flag);
    request::block_on(mpi, drain::match_transfers(mpi, world.group(), |_| true, reduce_or))?;
    drain::complete_matched_transfers(mpi, |_| true);
    progress::drain_progress(mpi);
    if !has_open_session(mpi) {
        stall::check_for_unmatched_collectives(mpi);
        if !check::is_enabled(mpi) {
            stall::warn_of_unfinished_communication(mpi);
        }
    }
    delete_result?;
    comm::remove_predefined(mpi);
    snapshot::set_world_phase(Phase::Finalized);
    release(mpi);
    Ok(())
}

fn acquire_for_session(mpi: &Mpi, level: ThreadLevel) -> Result<()> {
    acquire(mpi, level).map(|_| History::get_global(mpi).has_had_session.set(true))
}

/// Drops the reference of the world model or a session.
fn release(mpi: &Mpi) {
    let job = mpi.job();
    drain_links(mpi);
    Lifecycle::get_global(mpi).reference_count.update(|count| count - 1);
    if Lifecycle::get_global(mpi).reference_count.get() > 0 {
        return;
    }
    dynamic::disconnect_remote_jobs(mpi);
    drain_links(mpi);
    dynamic::check_disconnected_peers(mpi);
    check::finish(mpi);
    set_phase(mpi, Phase::Finalized, crate::hooks::is_any_active());
    crate::profile::finish(mpi, job);
    if settings(mpi).stats {
        crate::statistics::print(mpi, job.rank as usize);
    }
    let has_spawned_jobs = spawn::detach_all();
    if History::get_global(mpi).has_had_session.get() {
        // Only the exit shows that no further session follows, and `_exit` runs no handler.
        mpi.engine().transport.links().for_each(|link| link.notify_pause());
        drain_links(mpi);
        job.report_paused();
    } else {
        disconnect(mpi);
    }
    // Registered only now, so that it also runs if this call comes from an exit handler.
    if has_spawned_jobs
        || History::get_global(mpi).has_had_session.get()
        || check::must_fail_at_exit(mpi)
    {
        process::on_successful_exit(finalize_at_exit);
    }
}

/// Waits for the peers on each link to disconnect too.
fn disconnect(mpi: &Mpi) {
    History::get_global(mpi).has_disconnected.set(true);
    mpi.engine().transport.links().for_each(|link| link.begin_shutdown());
    drain_links(mpi);
    mpi.job.get().inspect(|job| job.report_finalized());
}

/// Makes a successful exit wait for the peers of sessions, and for the jobs that this process
/// spawned. Returns the exit status of the first such job that failed, or 1 after a check's error,
/// or 0.
extern "C" fn finalize_at_exit() -> i32 {
    const NAME: &str = "exit";
    let disconnect_if_idle = |mpi: &Mpi| {
        let is_idle = get_phase(mpi) == Phase::Finalized;
        if is_idle && History::get_global(mpi).has_had_session.get() {
            disconnect(mpi);
        }
        (is_idle, check::must_fail_at_exit(mpi))
    };
    // SAFETY: the closure stores nothing, and returns only flags.
    match std::panic::catch_unwind(|| unsafe { Mpi::enter(NAME, disconnect_if_idle) }) {
        Ok((is_idle, must_fail)) => {
            if is_idle { spawn::wait_for_all() } else { 0 }.max(must_fail.into())
        }
        // SAFETY: the closure does not return.
        Err(panic) => unsafe { Mpi::enter(NAME, |mpi| abort_after_panic(mpi, NAME, &*panic)) },
    }
}

fn resume(mpi: &Mpi, job: &Job) -> Result<()> {
    if mpi.engine().transport.links().any(|link| link.is_closed()) {
        let cause =
            "MPI_Finalize has closed the RDMA connections: open the first session before it";
        return Err(make_error(cause.to_owned()));
    }
    job.resume(History::get_global(mpi).has_disconnected.get()).map_err(make_error)
}

fn drain_links(mpi: &Mpi) {
    progress::wait_until(mpi, || !mpi.engine().transport.links().any(|link| link.has_backlog()));
}

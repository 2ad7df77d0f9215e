//! Spawning: the root opens a port and starts a job, whose `MPI_Init` connects to it.

use super::ports::{accept_connection, connect, connect_through_root, create_port};
use crate::collective::{Team, broadcast_from_leader};
use crate::comm;
use crate::comm::Comm;
use crate::comm::Communicators;
use crate::dynamic::DynamicProcessState;
use crate::group::{ProcessId, check_rank};
use crate::info::{INITIAL_ERRHANDLER_KEY, Info};
use crate::{Class, Error, Mpi, Result, snapshot};
use ferry_bootstrap::launcher_protocol::{decode, encode};
use ferry_bootstrap::spawn;
use ferry_bootstrap::spawn::{Program, SpawnRequest};
use ferry_config::{InitialErrhandler, Value};
use ferry_sys::c_string;
use parking_lot::Mutex;
use std::cell::RefCell;
use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

pub struct Command {
    /// The executable and its arguments.
    pub argv: Vec<OsString>,
    pub maxprocs: i32,
    pub info: Option<Rc<Info>>,
}

/// State shared between the root and the thread that monitors the launcher.
#[derive(Default)]
struct LaunchState {
    has_connected: bool,
    /// Why the job exited before connecting.
    failure: Option<String>,
    /// One of its processes, once the groups are connected.
    process: Option<ProcessId>,
}

/// Sets `count` to the number of processes that the root requested, even if they fail to start.
pub fn spawn(
    mpi: &Mpi,
    get_root_arguments: impl FnOnce() -> Result<Vec<Command>>,
    root: i32,
    comm: &Rc<Comm>,
    count: &mut usize,
) -> Result<Rc<Comm>> {
    comm.require_intra("comm")?;
    let (leader, mut programs) = (check_rank(root, comm.size(), "root")?, Vec::new());
    let encoded_count = broadcast_from_leader(mpi, Team::from_comm(comm), leader, || {
        programs = get_root_arguments()?.into_iter().map(parse_command).collect::<Result<_>>()?;
        programs.retain(|program| program.rank_count > 0);
        match programs.iter().map(|program| program.rank_count as usize).sum::<usize>() {
            0 => Err(Error::argument(Class::Arg, "maxprocs", 0, "start at least one process")),
            sum => Ok(encode(&sum)),
        }
    })?;
    *count = decode(&encoded_count).expect("the root has sent a number");
    let launch = Arc::<Mutex<LaunchState>>::default();
    let intercomm = connect_through_root(mpi, comm, root, || {
        let (port, name) = create_port(mpi)?;
        let request = SpawnRequest { port: name, universe_size: mpi.job().universe_size, programs };
        start_launcher(mpi, &request, launch.clone())?;
        let check =
            || launch.lock().failure.take().map_or(Ok(()), |reason| Err(make_spawn_error(reason)));
        let description = "the spawned processes to call MPI_Init";
        let bootstrap = accept_connection(mpi, &RefCell::new(port), description, check)?;
        launch.lock().has_connected = true;
        check().map(|()| bootstrap)
    })?;
    launch.lock().process = Some(intercomm.peer(0));
    Ok(intercomm)
}

fn make_spawn_error(reason: impl std::fmt::Display) -> Error {
    Error::new(Class::Spawn, reason)
}

fn parse_command(Command { argv: words, maxprocs, info: hints }: Command) -> Result<Program> {
    let make_negative_error =
        |_| Error::argument(Class::Arg, "maxprocs", maxprocs, "it must be at least 0");
    let hint = |key| hints.as_ref()?.get_value(key);
    let path_hint = |key| hint(key).as_deref().map(c_string::to_os_string);
    let initial_errhandler = hint(INITIAL_ERRHANDLER_KEY);
    if let Some(name) = &initial_errhandler
        && InitialErrhandler::parse(name.trim()).is_none()
    {
        let value = format_args!("an info object with {INITIAL_ERRHANDLER_KEY}={name:?}");
        let rule = format_args!("use {}", InitialErrhandler::ACCEPTS);
        return Err(Error::argument(Class::InfoValue, "info", value, rule));
    }
    Ok(Program {
        initial_errhandler,
        rank_count: maxprocs.try_into().map_err(make_negative_error)?,
        argv: words,
        directory: path_hint("wdir"),
        search_path: path_hint("path"),
        hosts: hint("host").or_else(|| hint("hosts")),
        host_file: path_hint("hostfile"),
    })
}

fn start_launcher(
    mpi: &Mpi,
    request: &SpawnRequest,
    launch: Arc<Mutex<LaunchState>>,
) -> Result<()> {
    let (job, doorbell) = (mpi.job(), mpi.engine().transport.doorbell());
    let on_exit = move |status: std::result::Result<i32, ferry_bootstrap::LaunchError>| {
        let mut launch = launch.lock();
        launch.failure = Some(match status {
            Ok(status) if launch.has_connected => {
                let process = launch.process;
                drop(launch);
                if status != 0 && Mpi::with_lock(|mpi| is_connected(mpi, process)) {
                    snapshot::abort(status);
                }
                return status;
            }
            Ok(0) => "the processes ended without calling MPI_Init".to_owned(),
            Ok(status) => {
                format!("the processes did not start (status {status}): see the message above")
            }
            Err(error) => error.to_string(),
        });
        doorbell.ring();
        0
    };
    spawn::start_job(request, job.launcher_pid, on_exit).map_err(|error| {
        make_spawn_error(format_args!(
            "cannot start a launcher ({error}): raise `ulimit -u` or `ulimit -n`"
        ))
    })
}

/// Freeing a communicator leaves its processes connected, as the standard says.
fn is_connected(mpi: &Mpi, process: Option<ProcessId>) -> bool {
    snapshot::is_running()
        && process.is_none_or(|process| {
            !DynamicProcessState::get_global(mpi).disconnected.borrow().contains(&process)
                || Communicators::get_global(mpi).has_member(|member| member == process)
        })
}

/// For `MPI_Comm_disconnect`.
pub fn record_disconnect(mpi: &Mpi, comm: &Comm) {
    let remote_processes = comm.get_members().filter(|&process| process >= mpi.job().size);
    DynamicProcessState::get_global(mpi).disconnected.borrow_mut().extend(remote_processes);
}

/// For `MPI_Init`.
pub fn connect_to_parent(mpi: &Mpi) -> Result<()> {
    let Some(port) = mpi.job().parent_port.clone() else { return Ok(()) };
    let world = Comm::table(mpi).get(comm::WORLD, "MPI_COMM_WORLD")?;
    let parent = connect(mpi, || Ok((port, None)), 0, &world)?;
    comm::set_name(mpi, &parent, "MPI_COMM_PARENT")?;
    DynamicProcessState::get_global(mpi).parent.replace(Some(parent));
    Ok(())
}

pub fn get_parent(mpi: &Mpi) -> Result<Option<Rc<Comm>>> {
    Ok(DynamicProcessState::get_global(mpi).parent.borrow().clone())
}

/// A single free releases the parent's handle, however often `MPI_Comm_get_parent` returned it.
pub fn release_if_parent(mpi: &Mpi, freed: &Rc<Comm>) {
    if DynamicProcessState::get_global(mpi)
        .parent
        .borrow_mut()
        .take_if(|parent| Rc::ptr_eq(parent, freed))
        .is_some()
    {
        while !Comm::table(mpi).is_last_reference(freed) {
            Comm::table(mpi).release(freed);
        }
    }
}

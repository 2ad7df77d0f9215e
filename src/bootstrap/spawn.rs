//! Starting another job from this one, with an `mpirun` of its own.
//!
//! A thread waits for each such launcher, whichever launcher started this process. The launcher's
//! stdin is a socket: if that closes before [`detach_all`] has written to it, the new job ends.

use super::launcher_protocol::encode;
use crate::error::LaunchError;
use ferry_sys::{helper_thread, shared_object, standard_streams};
use parking_lot::{Condvar, Mutex};
use rustix::net::{SendFlags, send};
use rustix::process::Pid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, OsString};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// The process name of such a launcher, by which an agent knows to wait for it.
pub const LAUNCHER_NAME: &CStr = c"ferry-spawn";

/// Makes `ferry` read a length-prefixed [`SpawnRequest`] from stdin, which keeps the port's secret
/// off the command line.
pub const SPAWN_OPTION: &str = "--spawn";

#[derive(Serialize, Deserialize)]
pub struct SpawnRequest {
    /// Where the new job's ranks find their parent.
    pub port: String,
    /// The parent's `MPI_UNIVERSE_SIZE`.
    pub universe_size: u32,
    pub programs: Vec<Program>,
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub rank_count: u32,
    /// The application and its arguments.
    pub argv: Vec<OsString>,
    pub directory: Option<OsString>,
    pub search_path: Option<OsString>,
    pub hosts: Option<String>,
    pub host_file: Option<OsString>,
    pub initial_errhandler: Option<String>,
}

struct Launchers {
    /// The stdin of each that still runs.
    sockets: Vec<Arc<UnixStream>>,
    /// The exit status of the first job that failed after it was disconnected, or 0.
    failure_status: i32,
}

static LAUNCHERS: Mutex<Launchers> =
    Mutex::new(Launchers { sockets: Vec::new(), failure_status: 0 });
static LAUNCHER_ENDED: Condvar = Condvar::new();

/// Calls `on_exit` in another thread with the new job's exit status, or with the launch error. It
/// returns the status that this process must exit with, or 0.
pub fn start_job(
    request: &SpawnRequest,
    launcher_pid: Option<u32>,
    on_exit: impl FnOnce(Result<i32, LaunchError>) -> i32 + Send + 'static,
) -> io::Result<()> {
    let request = encode(request);
    standard_streams::reserve_descriptors();
    let (socket, stdin) = UnixStream::pair()?;
    let registration = Registration(Arc::new(socket));
    LAUNCHERS.lock().sockets.push(registration.0.clone());
    let wait_for_exit = move || {
        let program = find_launcher(launcher_pid);
        let status = run_launcher(&program, &request, launcher_pid, &registration.0, stdin.into());
        let status =
            on_exit(status.map_err(|source| LaunchError { program: program.into(), source }));
        let failure_status = &mut LAUNCHERS.lock().failure_status;
        *failure_status = if *failure_status == 0 { status } else { *failure_status };
    };
    helper_thread::spawn_with_signals_blocked("ferry-spawned", wait_for_exit).map(drop)
}

struct Registration(Arc<UnixStream>);

impl Drop for Registration {
    fn drop(&mut self) {
        LAUNCHERS.lock().sockets.retain(|socket| !Arc::ptr_eq(socket, &self.0));
        LAUNCHER_ENDED.notify_all();
    }
}

/// Lets the spawned jobs outlive this process. Returns whether [`wait_for_all`] has any effect.
pub fn detach_all() -> bool {
    let launchers = LAUNCHERS.lock();
    for socket in &launchers.sockets {
        // A launcher that has ended needs no message.
        let _ = send(socket, &[0], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }
    !launchers.sockets.is_empty() || launchers.failure_status != 0
}

/// A scheduler would treat this process's exit as the end of everything that it started. Returns
/// the status that this process is to exit with.
pub fn wait_for_all() -> i32 {
    let mut launchers = LAUNCHERS.lock();
    LAUNCHER_ENDED.wait_while(&mut launchers, |launchers| !launchers.sockets.is_empty());
    launchers.failure_status
}

fn run_launcher(
    program: &Path,
    request: &[u8],
    launcher_pid: Option<u32>,
    mut socket: &UnixStream,
    stdin: OwnedFd,
) -> io::Result<i32> {
    // The new ranks inherit this thread's CPUs, and should have the job's, not only this rank's.
    if let Some(launcher) = launcher_pid.and_then(|pid| Pid::from_raw(pid as i32)) {
        let _ = sched_getaffinity(Some(launcher)).and_then(|cpus| sched_setaffinity(None, &cpus));
    }
    let mut child = Command::new(program).arg(SPAWN_OPTION).stdin(stdin).spawn()?;
    // A launcher that does not read this fails, and reports the error.
    let _ = socket.write_all(&[&(request.len() as u32).to_le_bytes(), request].concat());
    // The status is unavailable if the application reaps all its children.
    Ok(child.wait().map_or(0, |status| status.code().unwrap_or(1)))
}

/// The launcher in this library's install prefix. A statically linked application has none.
fn find_launcher(launcher_pid: Option<u32>) -> PathBuf {
    let library = shared_object::get_library_path().unwrap_or_default();
    let installed = library.ancestors().skip(2).take(2).map(|root| root.join("bin/ferry"));
    let running =
        launcher_pid.and_then(|pid| procfs::process::Process::new(pid as i32).ok()?.exe().ok());
    let mut candidates = installed.chain(running.filter(|path| path.ends_with("ferry")));
    candidates.find(|path| path.exists()).unwrap_or("ferry".into())
}

//! Thin safe wrappers over Linux, for what only the launcher needs.

use crate::signals;
use ferry_config::Environment;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, access};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

/// Which descriptors can be read, or are closed, by `deadline`. Waits for at least one.
pub fn poll_readable<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> Vec<bool> {
    poll_descriptors(PollFlags::IN, descriptors, deadline)
}

pub fn poll_writable(descriptor: BorrowedFd, deadline: Option<Instant>) -> bool {
    poll_descriptors(PollFlags::OUT, [descriptor], deadline)[0]
}

fn poll_descriptors<'a>(
    flags: PollFlags,
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> Vec<bool> {
    let mut entries: Vec<_> =
        descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, flags)).collect();
    let timeout = deadline.and_then(|deadline| {
        Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
    });
    retry_on_intr(|| poll(&mut entries, timeout.as_ref())).expect("poll failed");
    entries.iter().map(|entry| !entry.revents().is_empty()).collect()
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Searches `directory`, and then `PATH`.
pub fn find_program(
    name: &str,
    directory: Option<PathBuf>,
    environment: &Environment,
) -> Option<PathBuf> {
    let search_path = environment.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut candidates = directory.into_iter().chain(search_path).map(|path| path.join(name));
    candidates.find(|path| is_executable(path))
}

/// Returns the child's pid to the parent, and `None` to the child. Call before starting a thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: `mpirun` has one thread, so the child inherits no held lock.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// A child that has ended, if any has; an error if there is no child at all.
pub fn reap_child() -> io::Result<Option<(Pid, ExitStatus)>> {
    let child = rustix::process::wait(WaitOptions::NOHANG)?;
    Ok(child.map(|(pid, status)| (pid, ExitStatus::from_raw(status.as_raw()))))
}

/// Rows and columns.
pub fn get_window_size(terminal: BorrowedFd) -> Option<(u16, u16)> {
    rustix::termios::tcgetwinsize(terminal).ok().map(|size| (size.ws_row, size.ws_col))
}

/// Whether `file` is our terminal, and another job is in its foreground.
// Not through rustix, whose `Pid` cannot hold the 0 of a group outside the PID namespace.
pub fn is_in_background(file: &File) -> bool {
    // SAFETY: neither call accesses memory.
    let (foreground_group, own_group) =
        unsafe { (libc::tcgetpgrp(file.as_raw_fd()), libc::getpgrp()) };
    foreground_group != -1 && foreground_group != own_group
}

/// Keeps a child from the terminal's signals and from prompting there, and ends it with us.
pub fn detach(command: &mut Command) {
    let apply = || {
        rustix::process::setsid()?;
        set_parent_process_death_signal(Some(Signal::TERM))?;
        signals::unblock_all()
    };
    // SAFETY: `apply` only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(apply) };
}

/// Settings that a rank's process applies between fork and exec.
pub struct RankSetup {
    pub cpus: Option<CpuSet>,
    pub descriptor_limits: Rlimit,
    /// The read end of a pipe, opened for this rank alone. When the write end closes, the kernel
    /// kills the rank's process group: this works even if the agent has been killed.
    pub kill_pipe: Option<OwnedFd>,
}

impl RankSetup {
    pub fn attach(self, command: &mut Command) {
        // SAFETY: `apply` only makes system calls, and allocates nothing.
        unsafe { command.process_group(0).pre_exec(move || self.apply()) };
    }

    fn apply(&self) -> io::Result<()> {
        self.kill_pipe.as_ref().map_or(Ok(()), arm_kill_pipe)?;
        // For a rank that has no kill pipe, or closes the descriptors that it does not know.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if let Some(cpus) = &self.cpus {
            sched_setaffinity(None, cpus)?;
        }
        setrlimit(Resource::Nofile, self.descriptor_limits)?;
        signals::unblock_all()
    }
}

/// Before Linux 5.6, closing any end of a pipe signals every reader: the first rank to exit would
/// kill the others.
pub fn is_kill_pipe_supported() -> bool {
    is_version_at_least(&rustix::system::uname().release().to_string_lossy(), [5, 6])
}

fn arm_kill_pipe(kill_pipe: &OwnedFd) -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    let group = -rustix::process::getpid().as_raw_nonzero().get();
    for (request, value) in [
        (libc::F_SETOWN, group),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
        (libc::F_SETFD, 0),
    ] {
        // SAFETY: each of these requests takes an integer.
        if unsafe { libc::fcntl(kill_pipe.as_raw_fd(), request, value) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// As in `Thu Jan  7 11:30:14 2027`.
pub fn format_local_time(epoch_seconds: u64) -> String {
    let (time, mut buffer) = (epoch_seconds as libc::time_t, [0u8; 26]);
    // SAFETY: `ctime_r` writes at most 26 bytes.
    unsafe { libc::ctime_r(&time, buffer.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&buffer).trim_end_matches(['\n', '\0']).into()
}

pub fn is_glibc_at_least(required: [u32; 2]) -> bool {
    // SAFETY: the function has no preconditions, and returns a static string.
    is_version_at_least(
        &unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy(),
        required,
    )
}

fn is_version_at_least(version: &str, required: [u32; 2]) -> bool {
    version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge(required)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        let versions = ["4.18.0-553.el8_10.x86_64", "5.4.0-216", "5.6-rc7", "5.14.0", "6.1.0+"];
        assert_eq!(
            versions.map(|it| is_version_at_least(it, [5, 6])),
            [false, false, true, true, true]
        );
    }
}

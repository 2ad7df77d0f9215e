//! The tree of processes below the agent.

use crate::sys;
use procfs::process::{Process, Stat};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use std::ffi::CStr;
use std::time::{Duration, Instant};

/// A process may be stuck in the kernel, or belong to another user.
const KILL_TIMEOUT: Duration = Duration::from_secs(3);

/// Kills the child processes, then the orphans reparented to this subreaper, until none remains.
pub fn kill_descendants() {
    let deadline = Instant::now() + KILL_TIMEOUT;
    while Instant::now() < deadline {
        match sys::reap_child() {
            Ok(Some(_)) => continue,
            Ok(None) => list_children().for_each(|child| {
                // The pid cannot be reused before it is reaped, so no unrelated process is
                // signalled.
                let _ = kill_process_group(child, Signal::KILL);
                let _ = kill_process(child, Signal::KILL);
            }),
            Err(_) => return,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn list_children() -> impl Iterator<Item = Pid> {
    // Not `procfs::process::all_processes`, which opens a descriptor for each process.
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let peek_options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    pids.filter_map(Pid::from_raw)
        .filter(move |&pid| waitid(WaitId::Pid(pid), peek_options).is_ok())
}

pub fn has_child_named(name: &CStr) -> bool {
    list_children()
        .filter_map(|pid| read_stat(pid.as_raw_nonzero().get()))
        .any(|stat| stat.comm.as_bytes() == name.to_bytes())
}

pub fn is_descendant_of(pid: u32, ancestor: u32) -> bool {
    std::iter::successors(read_stat(pid as i32), |stat| read_stat(stat.ppid))
        .any(|stat| stat.ppid as u32 == ancestor)
}

fn read_stat(pid: i32) -> Option<Stat> {
    Process::new(pid).ok()?.stat().ok()
}

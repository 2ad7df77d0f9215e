//! `ferry status`: finds the user's jobs on this machine and queries their ranks.

pub mod server;
pub mod view;

use crate::failure::{Context, Failure};
use crate::link;
use ferry_bootstrap::status;
use ferry_bootstrap::status::{RankReply, SOCKET_PREFIX};
use ferry_sys::packet_socket::PeerCredentials;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

const REPLY_TIMEOUT: Duration = Duration::from_secs(4);

fn get_job_socket_address(job: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{SOCKET_PREFIX}{job}"))
}

/// `arguments` may contain `--json`, and the names of jobs or the process ids of their `mpirun`s.
pub fn run(arguments: &[&str]) -> Result<String, Failure> {
    let (options, requested): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|argument| argument.starts_with('-'));
    if let Some(unknown) = options.iter().find(|&&option| option != "--json") {
        return Err(Failure::usage(format!("status has no option {unknown:?}; see ferry --help")));
    }
    let is_requested = |name: &str| requested.is_empty() || requested.contains(&name);
    let jobs: Vec<_> = list_listening_jobs()?
        .into_iter()
        .filter_map(|(name, ranks)| {
            let mpirun = get_job_socket_address(&name)
                .and_then(|address| UnixStream::connect_addr(&address))
                .ok();
            let peer = mpirun.as_ref().and_then(|socket| PeerCredentials::from_socket(socket).ok());
            let mpirun_pid = peer.map(|peer| peer.pid.unwrap_or(0) as i32);
            if !is_requested(&name) && !mpirun_pid.is_some_and(|pid| is_requested(&pid.to_string()))
            {
                return None;
            }
            // Under another launcher, or away from `mpirun`'s machine, only this node's ranks are seen.
            let replies = mpirun.and_then(receive_replies).or_else(|| {
                let replies = status::query_ranks(&name, &Vec::from_iter(ranks));
                replies.iter().any(|reply| reply.1.is_some()).then_some(replies)
            })?;
            Some(view::Job { name, mpirun_pid, replies })
        })
        .collect();
    match options.is_empty() {
        false => Ok(view::format_json(&jobs)),
        true if jobs.is_empty() => {
            Err(Failure::new("no such job of yours is running on this machine"))
        }
        true => Ok(jobs.iter().map(view::format_job).collect()),
    }
}

fn receive_replies(mpirun: UnixStream) -> Option<Vec<RankReply>> {
    PeerCredentials::from_socket(&mpirun).ok().filter(PeerCredentials::may_be_queried)?;
    mpirun.set_read_timeout(Some(REPLY_TIMEOUT)).ok()?;
    link::receive(&mpirun).ok()
}

/// The name of each job that has a socket here, with the ranks that have one.
fn list_listening_jobs() -> Result<BTreeMap<String, BTreeSet<u32>>, Failure> {
    // Not through procfs, which fails if the name of any socket on the host is not UTF-8.
    let sockets = std::fs::read("/proc/net/unix").cannot("list sockets")?;
    let mut jobs = BTreeMap::<_, BTreeSet<_>>::new();
    for line in String::from_utf8_lossy(&sockets).lines() {
        let Some((_, name)) = line.split_once(&format!(" @{SOCKET_PREFIX}")) else { continue };
        let (job, rank) = name.split_once('/').unwrap_or((name, ""));
        jobs.entry(job.to_owned()).or_default().extend(rank.parse::<u32>());
    }
    Ok(jobs)
}

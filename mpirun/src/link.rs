//! The messages between `mpirun` and an agent, over any byte stream.

use crate::failure::Failure;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_bootstrap::status::RankReply;
use ferry_sys::cpu_topology::{CpuList, Topology};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

/// Changes whenever a message or the plan does.
pub const VERSION: u32 = 8;

const MAX_MESSAGE_BYTES: usize = 1 << 29;

/// From `mpirun`. An agent whose link closes kills its ranks and exits.
#[derive(Debug, Serialize, Deserialize)]
pub enum AgentCommand {
    /// Every node is ready; this has an entry for each. Only a job with remote nodes waits for it.
    Start(Vec<CpuShare>),
    /// For the process group of each rank.
    Signal { signal: i32, except: Option<u32> },
    /// Kill every process of the job, and deliver what they wrote.
    Kill,
    /// The contents of the address file, which complete the fence.
    Addresses(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The debugger has attached, so the ranks may join the job.
    Resume,
    /// Query each rank's status.
    Status,
}

/// From an agent.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The node can start its ranks.
    Ready(NodeInfo),
    /// The node has started all its ranks.
    Started(Vec<StartedProgram>),
    Rank(u32, RankEvent),
    Notice(Notice),
    /// The rank waits in the fence.
    Address(u32, #[serde(with = "serde_bytes")] Vec<u8>),
    Status(Vec<RankReply>),
    Profile(u32, Vec<ferry_report::profile::Entry>),
    Finding(ferry_bootstrap::launcher_protocol::Finding),
    /// The agent cannot continue the job.
    Failed(Failure),
    /// The reader of the job's output has closed it.
    OutputClosed,
    /// The last message: no process is left, and all output is delivered.
    Done {
        stderr_mid_line: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RankEvent {
    Joined,
    Finalized,
    /// Its last session has ended, though the other ranks may expect it to start another.
    Paused,
    Resumed,
    Aborted(i32),
    /// The MPI process disconnected without finalizing. Its wrapper script may still be running.
    Disconnected,
    Exited(u8),
    Killed(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StartedProgram {
    pub executable: OsString,
    /// The rank and process id of each of its processes on one node. It is not empty.
    pub processes: Vec<(u32, i32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeInfo {
    pub node: u32,
    pub rank_count: u32,
    /// Equal for nodes that run on the same CPUs of one machine.
    pub cpuset_id: String,
    pub usable_cpu_count: u32,
    pub topology: Topology,
}

/// A node's part of the CPUs that it may share with other nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CpuShare {
    /// For each of its ranks; `None` if it is unbound.
    pub rank_cpus: Vec<Option<CpuList>>,
    pub oversubscribed: bool,
}

/// The streams passed to an agent. For a stream that is `None`, it gets no separate descriptor.
pub struct AgentStreams {
    pub link: UnixStream,
    pub stdin: Option<OwnedFd>,
    /// Stdout and stderr.
    pub output: Option<[OwnedFd; 2]>,
}

/// Sends events towards `mpirun`, from any thread.
#[derive(Clone)]
pub struct EventSender(Arc<Mutex<UnixStream>>);

impl EventSender {
    pub fn new(link: UnixStream) -> Self {
        Self(Arc::new(Mutex::new(link)))
    }

    pub fn report(&self, event: Event) {
        // A lost `mpirun` is noticed when its link is read.
        let _ = send(&*self.0.lock().expect("sending does not panic"), &event);
    }
}

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode_frame(message)?)
}

pub fn encode_frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = postcard::to_vec(message).map_err(io::Error::other)?;
    Ok([&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = Vec::new();
    if stream.take(length as u64).read_to_end(&mut body)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(io::Error::other)
}

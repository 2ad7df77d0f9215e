//! Joining a job that `srun` or MPICH's `mpiexec` started.
//!
//! Such a launcher provides a key-value store and a barrier. The leader (first rank) of each node
//! uses them to collect what an agent would provide, and distributes it to its [`node_peers`].

mod node_peers;
mod node_reports;
mod pmi;
mod pmix;

use super::address_table::AddressSource;
use super::foreign_launcher;
use super::launcher::{JobInfo, Launcher, Predicate, to_exit_status};
use super::launcher_protocol::{FromRank, JoinReply, Notice, Secret, decode, encode};
use super::layout::Layout;
use super::resources::{create_shared_memory, generate_secret, get_host_name};
use crate::error::BootstrapError;
use crate::notices;
use ferry_config::Environment;
use ferry_sys::cpu_topology;
use node_peers::{JoinListener, NodePeers};
use node_reports::{NodeReport, read_node_reports};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

/// A connection to the launcher.
trait KeyValueStore: Send + Sync {
    fn put(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError>;
    /// For a value that only ranks of this node get.
    fn put_for_node(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        self.put(key, value)
    }
    /// Waits for all ranks, after which each can get what any has put.
    fn fence(&self) -> Result<(), BootstrapError>;
    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>, BootstrapError>;
    fn finalize(&self);
    /// Ends every rank.
    fn abort(&self, code: i32);
}

/// What the launcher reports about this process.
struct ProcessInfo {
    rank: u32,
    size: u32,
    app_number: u32,
    universe_size: u32,
    /// The ranks of this node in ascending order, including `rank`.
    local_ranks: Vec<u32>,
}

/// `None` if no such launcher started this process.
pub fn join(environment: &Environment) -> Result<Option<JobInfo>, BootstrapError> {
    let (store, process_info): (Arc<dyn KeyValueStore>, _) =
        if foreign_launcher::is_pmi_available(environment) {
            pmi::Pmi::connect(environment)
                .map(|(pmi, process_info)| (Arc::new(pmi) as _, process_info))?
        } else if environment.get("PMIX_NAMESPACE").is_some() {
            pmix::Pmix::connect(environment)
                .map(|(pmix, process_info)| (Arc::new(pmix) as _, process_info))?
        } else {
            return Ok(None);
        };
    wire_up(&store, &process_info, environment).map(Some).inspect_err(|reason| {
        // The other ranks would wait for this one, and the launcher may not end them.
        notices::print_notice(&format!("rank {} cannot join its job: {reason}", process_info.rank));
        store.abort(1);
    })
}

fn wire_up(
    store: &Arc<dyn KeyValueStore>,
    process_info: &ProcessInfo,
    environment: &Environment,
) -> Result<JobInfo, BootstrapError> {
    // Slurm calls a node by a name of its own, which is the one that its users know.
    let host = environment.get("SLURMD_NODENAME").map_or_else(get_host_name, Into::into);
    let local_ranks = &process_info.local_ranks;
    let listener = (local_ranks[0] == process_info.rank).then(JoinListener::open).transpose()?;

    store.put_for_node("cpus", &encode(&cpu_topology::get_allowed_cpus()))?;
    if let Some(listener) = &listener {
        store.put_for_node("listener", listener.name().as_bytes())?;
    }
    if process_info.rank == 0 {
        store.put("secret", &generate_secret()?)?;
    }
    store.fence()?;
    if listener.is_some() {
        // A scheduler binds each rank to its own CPUs, so the node's set is their union.
        let mut cpus = BTreeSet::new();
        for &rank in local_ranks {
            cpus.extend(get_decoded::<Vec<usize>>(store, rank, "cpus")?);
        }
        store.put(
            "node",
            &encode(&NodeReport::new(host, local_ranks.len() > cpus.len(), local_ranks)),
        )?;
    }
    store.fence()?;

    let (node_peers, join_reply, layout, shared_memory) = match listener {
        Some(listener) => {
            let (join_reply, layout) = build_join_reply(store, process_info)?;
            let memory =
                create_shared_memory().map_err(BootstrapError::cannot("create shared memory"))?;
            let node_peers = listener.serve(&local_ranks[1..], &join_reply, &layout, &memory)?;
            (node_peers, join_reply, layout, memory)
        }
        None => {
            let name = store.get(local_ranks[0], "listener")?;
            NodePeers::connect_to_leader(
                &String::from_utf8_lossy(&name),
                process_info.rank,
                local_ranks,
            )?
        }
    };
    let node_peers =
        node_peers.start_monitor(layout.host_of(process_info.rank).into(), store.clone())?;
    Ok(JobInfo {
        rank: process_info.rank,
        join_reply: JoinReply { app_number: process_info.app_number, ..join_reply },
        layout,
        shared_memory,
        launcher_pid: Some(std::os::unix::process::parent_id()).filter(|&pid| pid != 0),
        launcher: Box::new(Scheduler {
            store: store.clone(),
            rank: process_info.rank,
            node_peers,
            startup_notices: notices::list_rank_notices(environment),
            fence_count: AtomicU32::new(0),
        }),
    })
}

fn get_decoded<T: DeserializeOwned>(
    store: &Arc<dyn KeyValueStore>,
    rank: u32,
    key: &str,
) -> Result<T, BootstrapError> {
    decode(&store.get(rank, key)?).ok_or(BootstrapError::VersionMismatch { rank })
}

fn build_join_reply(
    store: &Arc<dyn KeyValueStore>,
    process_info: &ProcessInfo,
) -> Result<(JoinReply, Layout), BootstrapError> {
    let (reports, layout) =
        read_node_reports(process_info.size, |leader| get_decoded(store, leader, "node"))?;
    let join_reply = JoinReply {
        parent_port: None,
        app_number: process_info.app_number,
        universe_size: process_info.universe_size.max(process_info.size),
        oversubscribed: reports[layout.node_of(process_info.rank) as usize].oversubscribed,
        any_oversubscribed: reports.iter().any(|report| report.oversubscribed),
        secret: get_decoded::<Secret>(store, 0, "secret")?,
    };
    Ok((join_reply, layout))
}

struct Scheduler {
    store: Arc<dyn KeyValueStore>,
    rank: u32,
    node_peers: Arc<NodePeers>,
    /// Notices that every rank generates, which only rank 0 prints. Others are printed once per
    /// node.
    startup_notices: Vec<String>,
    fence_count: AtomicU32,
}

impl Scheduler {
    /// For the next fence, since PMI does not allow a key to be put twice.
    fn make_unique_key(&self, name: &str) -> String {
        format!("{name}{}", self.fence_count.fetch_add(1, Ordering::Relaxed))
    }
}

impl Launcher for Scheduler {
    fn fence(&self, addresses: Vec<u8>) -> Result<Box<dyn AddressSource>, BootstrapError> {
        let key = self.make_unique_key("addresses");
        self.store.put(&key, &addresses)?;
        self.store.fence()?;
        Ok(Box::new(PublishedAddresses { store: self.store.clone(), key }))
    }

    fn evaluate_once(&self, predicate: Predicate) -> Result<bool, BootstrapError> {
        let key = self.make_unique_key("result");
        if self.rank == 0 {
            self.store.put(&key, &encode(&predicate()?))?;
        }
        self.store.fence()?;
        get_decoded(&self.store, 0, &key)
    }

    fn print_notice(&self, notice: Notice) {
        if self.rank == 0 || !self.startup_notices.contains(&notice.topic) {
            self.node_peers.print_notice(notice);
        }
    }

    fn report_finalized(&self) {
        self.node_peers.report_finalized();
        self.store.finalize();
    }

    fn report_paused(&self) {
        self.node_peers.send_message(&FromRank::Paused);
    }

    fn resume(&self, was_finalized: bool) -> Result<(), BootstrapError> {
        if !was_finalized {
            self.node_peers.send_message(&FromRank::Resumed);
            return Ok(());
        }
        Err(BootstrapError::AlreadyFinalized)
    }

    fn abort(&self, code: i32) {
        notices::print_notice(&format!("rank {}: aborted with code {code}", self.rank));
        self.node_peers.report_finalized();
        self.store.abort(to_exit_status(code).into());
    }
}

struct PublishedAddresses {
    store: Arc<dyn KeyValueStore>,
    key: String,
}

impl AddressSource for PublishedAddresses {
    fn get_addresses(&self, rank: u32) -> Result<Vec<u8>, BootstrapError> {
        self.store.get(rank, &self.key)
    }
}

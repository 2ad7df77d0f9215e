//! The processes of other jobs that this process knows through spawn, connect or join.
//!
//! Their process indices follow the job's own ranks, in order of registration. The indices differ
//! between processes, so messages carry a [`GlobalId`].

use super::launcher_protocol::Secret;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A process or a node among all jobs: a random number for the job, plus its rank or node number.
pub type GlobalId = u64;

/// What a process needs in order to connect to a process of another job.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PeerDescriptor {
    pub global_id: GlobalId,
    pub node: GlobalId,
    /// In its own `MPI_COMM_WORLD`.
    pub rank: u32,
    pub host: String,
    /// Half of the secret of each of its connections.
    pub key: Secret,
    pub addresses: String,
}

/// Why a process is disconnected.
#[derive(Clone)]
pub enum DisconnectReason {
    Finalized,
    /// A connection attempt failed, perhaps only because it has exited. Contains the error.
    Unreachable(String),
    /// Its established connection failed.
    Lost(String),
}

#[derive(Default)]
pub struct RemoteJobPeers {
    pub descriptors: Vec<Arc<PeerDescriptor>>,
    pub indices: FxHashMap<GlobalId, usize>,
    pub disconnect_reasons: FxHashMap<u32, DisconnectReason>,
}

impl RemoteJobPeers {
    /// A known id with a new key is the next program that a wrapper script runs as that rank.
    pub fn register_peer(&mut self, descriptor: PeerDescriptor) -> usize {
        let known_index = self.indices.get(&descriptor.global_id).copied();
        known_index.filter(|&index| self.descriptors[index].key == descriptor.key).unwrap_or_else(
            || {
                self.indices.insert(descriptor.global_id, self.descriptors.len());
                self.descriptors.push(Arc::new(descriptor));
                self.descriptors.len() - 1
            },
        )
    }
}

/// Maps one process's process indices to global ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessIdMap {
    pub job: GlobalId,
    pub size: u32,
    pub remote_ids: Vec<GlobalId>,
}

impl ProcessIdMap {
    pub fn global_id_of(&self, process: u32) -> GlobalId {
        let remote_index = process.checked_sub(self.size);
        remote_index
            .map_or(self.job + GlobalId::from(process), |index| self.remote_ids[index as usize])
    }
}

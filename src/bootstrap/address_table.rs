//! The address table: what the job's ranks have published, and the known processes of other jobs.
//!
//! Each rank publishes one [`EndpointAddresses`]. They are fetched on demand, so a rank's memory
//! does not grow with the job.

use super::launcher_protocol::Secret;
use super::layout::Layout;
use super::remote_jobs::{
    DisconnectReason, GlobalId, PeerDescriptor, ProcessIdMap, RemoteJobPeers,
};
use crate::error::BootstrapError;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Keys and values together, in bytes.
pub(crate) const MAX_ENDPOINT_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct EndpointAddresses(BTreeMap<String, Vec<u8>>);

impl EndpointAddresses {
    pub fn set(&mut self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        self.0.insert(key.into(), value.into());
        if self.encode().len() > MAX_ENDPOINT_BYTES {
            self.0.remove(key);
            return Err(BootstrapError::AddressesTooLarge {
                key: key.into(),
                limit: MAX_ENDPOINT_BYTES,
            });
        }
        Ok(())
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_vec(&self.0).expect("a map of bytes can be encoded")
    }
}

/// Provides each rank's encoded addresses after the fence.
pub trait AddressSource: Send + Sync {
    fn get_addresses(&self, rank: u32) -> Result<Vec<u8>, BootstrapError>;
}

#[derive(Clone)]
pub struct AddressTable(Arc<AddressTableState>);

struct AddressTableState {
    layout: Layout,
    /// From the latest fence.
    source: Mutex<Option<Arc<dyn AddressSource>>>,
    /// The global id of rank 0 and of node 0.
    base_id: GlobalId,
    remote_peers: Mutex<RemoteJobPeers>,
}

impl AddressTable {
    pub(super) fn new(layout: Layout, secret: &Secret) -> Self {
        let random = blake3::derive_key("ferry job name", secret);
        let base_id =
            GlobalId::from_le_bytes(*random.first_chunk().expect("a key has 32 bytes")) >> 1;
        Self(Arc::new(AddressTableState {
            layout,
            source: Mutex::default(),
            base_id,
            remote_peers: Mutex::default(),
        }))
    }

    pub(super) fn set_source(&self, source: Box<dyn AddressSource>) {
        *self.0.source.lock() = Some(source.into());
    }

    /// Whether the job's ranks have waited for each other to exchange addresses.
    pub fn has_fenced(&self) -> bool {
        self.0.source.lock().is_some()
    }

    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub fn host_of(&self, process: u32) -> String {
        let get_local = || self.layout().host_of(process).to_owned();
        self.get_remote_peer(process).map_or_else(get_local, |peer| peer.host.clone())
    }

    /// What `rank` published under `key` before the fence.
    pub fn lookup(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, BootstrapError> {
        let add_context =
            |source| BootstrapError::Lookup { rank, key: key.into(), source: Box::new(source) };
        let source =
            self.0.source.lock().clone().ok_or_else(|| add_context(BootstrapError::NotFenced))?;
        let addresses = source.get_addresses(rank).map_err(add_context)?;
        let mut entries: BTreeMap<&str, &[u8]> = postcard::from_bytes(&addresses)
            .map_err(|error| add_context(BootstrapError::MalformedAddresses(error)))?;
        Ok(entries.remove(key).map(Into::into))
    }

    /// The job's ranks, and the processes of other jobs that are numbered after them.
    pub fn process_count(&self) -> u32 {
        self.layout().size() + self.0.remote_peers.lock().descriptors.len() as u32
    }

    /// `None` for a rank of this job.
    pub fn get_remote_peer(&self, process: u32) -> Option<Arc<PeerDescriptor>> {
        let index = process.checked_sub(self.layout().size())?;
        Some(self.0.remote_peers.lock().descriptors[index as usize].clone())
    }

    pub fn global_id_of(&self, process: u32) -> GlobalId {
        self.get_remote_peer(process)
            .map_or(self.0.base_id + GlobalId::from(process), |peer| peer.global_id)
    }

    /// Jobs share no memory, so two on one host have different nodes.
    pub fn node_of(&self, process: u32) -> GlobalId {
        let get_local = || self.0.base_id + GlobalId::from(self.layout().node_of(process));
        self.get_remote_peer(process).map_or_else(get_local, |peer| peer.node)
    }

    pub fn find_process(&self, global_id: GlobalId) -> Option<u32> {
        let size = self.layout().size();
        match global_id.wrapping_sub(self.0.base_id) {
            rank if rank < size.into() => Some(rank as u32),
            _ => {
                self.0.remote_peers.lock().indices.get(&global_id).map(|&index| size + index as u32)
            }
        }
    }

    /// Returns the process index of the peer, and assigns one if it is new.
    pub fn register_peer(&self, descriptor: PeerDescriptor) -> u32 {
        let size = self.layout().size();
        let local_rank = self.find_process(descriptor.global_id).filter(|&process| process < size);
        local_rank
            .unwrap_or_else(|| size + self.0.remote_peers.lock().register_peer(descriptor) as u32)
    }

    /// `None` while this process knows only its own job.
    pub fn get_id_map(&self) -> Option<ProcessIdMap> {
        let remote_ids: Vec<_> =
            self.0.remote_peers.lock().descriptors.iter().map(|peer| peer.global_id).collect();
        let (job, size) = (self.0.base_id, self.layout().size());
        (!remote_ids.is_empty()).then_some(ProcessIdMap { job, size, remote_ids })
    }

    pub fn describe_process(&self, process: u32) -> String {
        match self.get_remote_peer(process) {
            Some(peer) => {
                format!("rank {} of another job, on {}", peer.rank, peer.host.escape_debug())
            }
            None => format!("rank {process} on {}", self.host_of(process)),
        }
    }

    /// A `reason` of `None` marks the process as connected again.
    pub fn set_disconnect_reason(&self, process: u32, reason: Option<DisconnectReason>) {
        let reasons = &mut self.0.remote_peers.lock().disconnect_reasons;
        match reason {
            Some(reason) => reasons.insert(process, reason),
            None => reasons.remove(&process),
        };
    }

    pub fn get_disconnect_reason(&self, process: u32) -> Option<DisconnectReason> {
        self.0.remote_peers.lock().disconnect_reasons.get(&process).cloned()
    }

    pub fn disconnected_count(&self) -> usize {
        self.0.remote_peers.lock().disconnect_reasons.len()
    }

    pub fn list_disconnected(&self) -> Vec<(u32, DisconnectReason)> {
        self.0.remote_peers.lock().disconnect_reasons.clone().into_iter().collect()
    }
}

/// The addresses of all ranks in one memfd that a node shares: an offset table, then the data.
pub struct AddressFile(File);

impl AddressFile {
    pub fn write(all_addresses: &[Vec<u8>]) -> io::Result<OwnedFd> {
        create_memfd(&Self::encode(all_addresses))
    }

    pub fn encode(all_addresses: &[Vec<u8>]) -> Vec<u8> {
        let mut end = (all_addresses.len() + 1) * size_of::<u64>();
        let mut contents = Vec::from((end as u64).to_le_bytes());
        for addresses in all_addresses {
            end += addresses.len();
            contents.extend((end as u64).to_le_bytes());
        }
        all_addresses.iter().for_each(|addresses| contents.extend(addresses));
        contents
    }

    pub fn open(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl AddressSource for AddressFile {
    fn get_addresses(&self, rank: u32) -> Result<Vec<u8>, BootstrapError> {
        let read = |out: &mut [u8], offset| {
            self.0.read_exact_at(out, offset).map_err(BootstrapError::AddressFile)
        };
        let mut bounds = [[0; 8]; 2];
        read(bounds.as_flattened_mut(), u64::from(rank) * 8)?;
        let [start, end] = bounds.map(u64::from_le_bytes);
        let mut addresses = vec![0; (end.saturating_sub(start) as usize).min(MAX_ENDPOINT_BYTES)];
        read(&mut addresses, start).map(|()| addresses)
    }
}

pub fn create_memfd(contents: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(crate::resources::create_shared_memory()?);
    file.write_all(contents)?;
    Ok(file.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookup_returns_published_values() {
        let mut all_addresses = [
            EndpointAddresses::default(),
            EndpointAddresses::default(),
            EndpointAddresses::default(),
        ];
        all_addresses[0].set("tcp", b"first").unwrap();
        all_addresses[2].set("tcp", &[0, 255]).unwrap();
        assert!(
            all_addresses[2]
                .set("verbs", &[0; MAX_ENDPOINT_BYTES])
                .unwrap_err()
                .to_string()
                .contains("verbs")
        );
        let address_table = AddressTable::new(Layout::one_node(3, "a".into()), &[0; 32]);
        assert!(address_table.lookup(0, "tcp").is_err());
        let file = AddressFile::write(&all_addresses.map(|addresses| addresses.encode())).unwrap();
        address_table.set_source(Box::new(AddressFile::open(file)));
        assert_eq!(address_table.lookup(0, "tcp").unwrap(), Some(b"first".into()));
        assert_eq!(address_table.lookup(1, "tcp").unwrap(), None);
        assert_eq!(address_table.lookup(2, "tcp").unwrap(), Some(vec![0, 255]));
        assert_eq!(address_table.lookup(2, "verbs").unwrap(), None);
    }
}

//! Registering a window with the ranks' RDMA adapters, and what each rank may then do by RDMA.

use super::Window;
use super::storage::WindowAllocator;
use crate::comm::Comm;
use crate::{Mpi, Result, request};
use ferry_memory::Buffer;
use ferry_protocol::{LockWords, RdmaTarget};
use ferry_sys::mapping::Mapping;
use ferry_transport::{ExposedMemory, RdmaAddress, RdmaCapabilities, RdmaOperation, Transport};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// A window of up to this many ranks connects them all, so that no access waits for its target.
const MAX_PRECONNECTED_RANK_COUNT: usize = 16;

/// What one rank has exposed: each key and address.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Exposure {
    segment: Option<[u64; 2]>,
    /// Present only if its adapter has atomics.
    lock_words: Option<[u64; 2]>,
    /// Whether it can send all its word atomics through adapters, and the hint requests that.
    allows_rdma_atomics: bool,
}

pub struct Registration {
    capabilities: RdmaCapabilities,
    /// Indexed by rank.
    exposures: Box<[Exposure]>,
    /// Whether every rank updates aligned words through adapters alone, even its own words.
    pub has_rdma_atomics: bool,
    exposed_memory: RefCell<Vec<ExposedMemory>>,
    lock_words: Option<Mapping>,
}

/// `None` unless RDMA is this process's route to some rank of `comm`.
pub fn find_rdma_capabilities(mpi: &Mpi, comm: &Comm) -> Option<RdmaCapabilities> {
    let transport = &mut mpi.engine().transport;
    let capabilities = transport.rdma_access()?.get_rdma_capabilities();
    let is_routed = |process| transport.capabilities(process).route == capabilities.route;
    comm.group().processes().any(is_routed).then_some(capabilities)
}

/// # Safety
/// The bytes are valid until the result is withdrawn.
unsafe fn expose_memory(mpi: &Mpi, address: *mut u8, len: usize) -> Option<ExposedMemory> {
    let transport = &mut mpi.engine().transport;
    // SAFETY: guaranteed by the caller.
    unsafe { transport.rdma_access().filter(|_| len > 0)?.expose_memory(address as usize, len) }
}

impl Registration {
    /// Collective. Returns `None` on a rank without RDMA. `host_memory` is the rank's segment, or
    /// empty. If it cannot be registered, it is left to messages.
    pub fn create(
        allocator: &WindowAllocator,
        host_memory: *mut [u8],
        requests_rdma_atomics: bool,
    ) -> Result<Option<Self>> {
        let WindowAllocator { mpi, comm } = *allocator;
        let Some(capabilities) = find_rdma_capabilities(mpi, comm) else {
            let exposure = Exposure { segment: None, lock_words: None, allows_rdma_atomics: false };
            return allocator.allgather(&exposure).map(|_| None);
        };
        let map_words = || Mapping::new_private(size_of::<LockWords>(), 1).ok();
        let lock_words = capabilities.has_atomics.then(map_words).flatten();
        // SAFETY: `MPI_Win_free` withdraws both before either can be freed.
        let exposed_memory = unsafe {
            let expose_words =
                |it: &Mapping| expose_memory(mpi, it.address(), size_of::<LockWords>());
            [
                lock_words.as_ref().and_then(expose_words),
                expose_memory(mpi, host_memory.cast(), host_memory.len()),
            ]
        };
        let [words_start, segment_start] = exposed_memory
            .each_ref()
            .map(|memory| memory.as_ref().map(|it| [it.start.key, it.start.address]));
        let is_reachable = |process| {
            let (route, job) = (mpi.engine().transport.capabilities(process).route, mpi.job());
            route == capabilities.route
                || capabilities.has_loopback
                    && process < job.size
                    && job.node_of(process) == job.node_of(job.rank)
        };
        let exposures = allocator.allgather(&Exposure {
            segment: segment_start,
            lock_words: words_start,
            allows_rdma_atomics: requests_rdma_atomics
                && words_start.is_some()
                && comm.group().processes().all(is_reachable),
        })?;
        Ok(Some(Self {
            capabilities,
            has_rdma_atomics: exposures.iter().all(|exposure| exposure.allows_rdma_atomics),
            exposures: exposures.into(),
            exposed_memory: exposed_memory.into_iter().flatten().collect::<Vec<_>>().into(),
            lock_words,
        }))
    }

    /// After all ranks have completed their operations.
    pub fn withdraw_memory(&self, mpi: &Mpi) {
        if let Some(access) = mpi.engine().transport.rdma_access() {
            self.exposed_memory.take().into_iter().for_each(|it| access.withdraw_memory(it));
        }
    }

    pub fn get_lock_words(&self) -> Option<&LockWords> {
        // SAFETY: the mapping is long enough and aligned, and any bits are valid atomics.
        self.lock_words.as_ref().map(|mapping| unsafe { &*mapping.address().cast() })
    }
}

impl Window {
    fn is_routed_by_rdma(&self, mpi: &Mpi, rank: usize) -> bool {
        let route = mpi.engine().transport.capabilities(self.comm.peer(rank)).route;
        self.get_registration().is_some_and(|it| it.capabilities.route == route)
    }

    fn make_rdma_target(&self, rank: usize, [key, address]: [u64; 2]) -> RdmaTarget {
        let (peer, context) = (self.comm.peer(rank), self.comm.context());
        RdmaTarget { peer, address: RdmaAddress { key, address }, context }
    }

    /// The start of the segment of `rank`, if it is exposed, whatever the route to it.
    pub(super) fn find_exposed_segment(&self, rank: usize) -> Option<RdmaTarget> {
        Some(self.make_rdma_target(rank, self.get_registration()?.exposures[rank].segment?))
    }

    /// [`Self::find_exposed_segment`], if RDMA is the route to `rank`.
    pub(super) fn find_rdma_segment(&self, mpi: &Mpi, rank: usize) -> Option<RdmaTarget> {
        self.find_exposed_segment(rank).filter(|_| self.is_routed_by_rdma(mpi, rank))
    }

    /// The [`LockWords`] of `rank`, if RDMA is the route to it and both ends have atomics.
    pub(super) fn find_rdma_lock(&self, mpi: &Mpi, rank: usize) -> Option<RdmaTarget> {
        let registration = self.get_registration().filter(|it| it.capabilities.has_atomics)?;
        let words = registration.exposures[rank].lock_words?;
        self.is_routed_by_rdma(mpi, rank).then(|| self.make_rdma_target(rank, words))
    }

    /// Collective, in a window where some rank has RDMA.
    pub(super) fn preconnect(&self, mpi: &'static Mpi) -> Result<()> {
        let rank_count = self.segments.len();
        if rank_count > MAX_PRECONNECTED_RANK_COUNT {
            return Ok(());
        }
        let targets: Vec<_> =
            (0..rank_count).filter_map(|rank| self.find_rdma_segment(mpi, rank)).collect();
        if self
            .get_registration()
            .is_some_and(|it| targets.len() <= it.capabilities.max_connections)
        {
            // SAFETY: an empty read accesses no memory.
            let connect = |target| unsafe {
                mpi.engine().start_rdma(target, RdmaOperation::Read(Buffer::EMPTY))
            };
            for transfer in targets.into_iter().map(connect).collect::<Vec<_>>() {
                request::block_on(mpi, request::finish_transfer(mpi, transfer));
            }
        }
        self.barrier(mpi)
    }
}

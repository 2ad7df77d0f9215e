//! Seeded adapters inside one process, for testing the link.
//!
//! They delay work, lose ACKs, drop and duplicate datagrams, fail registrations, charge queues to
//! the memlock limit, and fail the test at any use of verbs that a real adapter would not allow.

mod device;
mod profile;
mod state;

pub use profile::AdapterProfile;
pub use state::Adapter;

use super::adapter::{InitializedDevice, JobShape};
use super::connection_manager::ConnectionManager;
use super::datagram::DatagramCodec;
use super::striping::{self, StartedRail};
use super::{RuntimeServices, Verbs};
use crate::{ErrorKind, Peer, TransportError};
use device::Endpoint;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::Settings;
use ferry_memory::pinned::UnmapMonitor;
use ferry_verbs_interface::Address;
use parking_lot::{Mutex, MutexGuard};
use state::FabricState;
use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(8);

#[derive(Clone, Copy)]
pub struct FabricConfig {
    pub limit: Option<usize>,
    /// The percentage of registrations after startup that fail at random.
    pub registration_failure_percent: u8,
    /// The percentage of datagrams that are lost, of those that are duplicated, and of lost ACKs.
    pub loss_percent: u8,
    pub profile: AdapterProfile,
    /// Consecutive ranks share one adapter's queue pairs.
    pub ranks_per_node: usize,
    pub keeps_registrations: bool,
    /// The equal ports of each node. Those with different indices are on separate networks.
    pub port_count: usize,
}

impl FabricConfig {
    pub const DEFAULT: Self = Self {
        limit: Some(128 << 20),
        registration_failure_percent: 0,
        loss_percent: 16,
        profile: AdapterProfile::MLX5,
        ranks_per_node: 1,
        keeps_registrations: true,
        port_count: 1,
    };
}

/// The asynchronous parts of the simulation: adapters, connection managers and the clock.
pub struct Fabric {
    state: Rc<RefCell<FabricState>>,
    ranks: Vec<SimulatedServices>,
    /// The networks of the nodes' further ports.
    pub secondary_rails: Vec<Fabric>,
}

impl Fabric {
    pub fn new(config: FabricConfig, seed: u64) -> Self {
        let create_rail = |index| Self::new(FabricConfig { port_count: 1, ..config }, seed + index);
        Self {
            state: Rc::new(RefCell::new(FabricState::new(config, seed))),
            ranks: Vec::new(),
            secondary_rails: (1..config.port_count as u64).map(create_rail).collect(),
        }
    }

    /// Starts the next of `rank_count` ranks. The error is the reason that users would see.
    pub fn add_rank(
        &mut self,
        rank_count: usize,
        settings: &Settings,
        secret: &[u8; 32],
    ) -> Result<Verbs, String> {
        let (rank, config) = (self.ranks.len(), self.state.borrow().config);
        let (_, rail_count) = striping::count_rails(config.port_count, config.limit, settings);
        let shape = JobShape {
            peer_count: rank_count - 1,
            loopback_peer_count: 1,
            adapter_rank_count: config.ranks_per_node,
            rail_index: 0,
            rail_count,
        };
        self.state.borrow_mut().adapters.resize_with(rank + 1, Adapter::default);
        let mut rails = vec![self.start_rail(rank, shape, settings, secret)?];
        for (fabric, rail_index) in self.secondary_rails.iter_mut().zip(1..) {
            fabric.state.borrow_mut().adapters.resize_with(rank + 1, Adapter::default);
            if rail_index < rail_count {
                let shape = JobShape { rail_index, ..shape };
                rails.push(fabric.start_rail(rank, shape, settings, secret)?);
            }
        }
        let monitor = config.keeps_registrations.then(|| Box::new(NullMonitor) as _);
        Ok(Verbs::from_rails(rank as Peer, rails, settings, monitor))
    }

    fn start_rail(
        &mut self,
        rank: usize,
        shape: JobShape,
        settings: &Settings,
        secret: &[u8; 32],
    ) -> Result<StartedRail<SimulatedServices>, String> {
        let config = self.state.borrow().config;
        let endpoint = Endpoint { state: self.state.clone(), rank };
        let device = Rc::new(endpoint.clone());
        let device = InitializedDevice::new(device, config.limit, shape, settings, secret)
            .map_err(|error| error.to_string())?;
        endpoint.adapter().registration_failure_percent = config.registration_failure_percent;
        let codec = DatagramCodec::new(rank as Peer, device.address, secret);
        let (manager, events) = ConnectionManager::new(codec);
        let services = SimulatedServices { endpoint, manager: Rc::new(Mutex::new(manager)) };
        self.ranks.push(services.clone());
        Ok(StartedRail { name: format!("port{}", shape.rail_index), device, events, services })
    }

    pub fn adapter(&self, rank: usize) -> RefMut<'_, Adapter> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.adapters[rank])
    }

    /// The queue pairs in use on a node. Increase it to simulate another job there.
    pub fn get_queue_pair_count(&self, node: usize) -> RefMut<'_, u32> {
        RefMut::map(self.state.borrow_mut(), |state| state.get_queue_pair_count(node))
    }

    pub fn get_time(&self) -> Duration {
        self.state.borrow().now
    }

    pub fn tick(&mut self) {
        self.advance_time(TICK);
    }

    pub fn advance_time(&mut self, time: Duration) {
        self.state.borrow_mut().now += time;
        for rail in &mut self.secondary_rails {
            rail.advance_time(time);
            for (rank, services) in self.ranks.iter().enumerate() {
                let (source, mut target) = (&mut *rail.adapter(rank), services.endpoint.adapter());
                target.has_poll_request |= std::mem::take(&mut source.has_poll_request);
                target.warnings.append(&mut source.warnings);
            }
        }
        for SimulatedServices { endpoint, manager } in &self.ranks {
            let mut manager = manager.lock();
            let (now, mut has_events) = (self.get_time(), manager.read_device_events(endpoint));
            // A manager takes one step in a tick, which bounds the datagrams that it serves.
            for _ in 0..time.div_duration_f32(TICK).ceil() as u32 {
                has_events |= manager.make_progress(endpoint, now);
                if manager.next_deadline().is_none_or(|deadline| deadline > now) {
                    break;
                }
            }
            endpoint.adapter().has_poll_request |= has_events;
            self.state.borrow_mut().execute_some_work(endpoint.rank);
        }
    }
}

struct NullMonitor;

impl UnmapMonitor for NullMonitor {
    fn monitor_range(&self, _: &Range<usize>) -> bool {
        true
    }

    fn is_synchronized(&self) -> bool {
        true
    }

    fn has_events(&self) -> bool {
        false
    }

    fn pop_event(&self) -> Option<Range<usize>> {
        None
    }
}

#[derive(Clone)]
struct SimulatedServices {
    endpoint: Endpoint,
    manager: Rc<Mutex<ConnectionManager>>,
}

impl RuntimeServices for SimulatedServices {
    fn lookup_address(&self, peer: Peer) -> Result<Address, TransportError> {
        if self.endpoint.state.borrow().adapters.get(peer as usize).is_some_and(Adapter::is_unused)
        {
            return Err(TransportError::new(ErrorKind::Unreachable(peer), "it has no address"));
        }
        Ok(Address { ud_queue_pair: peer, ..Address::default() })
    }

    fn get_host_name(&self, rank: Peer) -> String {
        format!("host{rank}")
    }

    fn warn(&self, notice: Notice) {
        let text = notice.to_string();
        self.endpoint.adapter().warnings.push(text);
    }

    fn get_time(&self) -> Duration {
        self.endpoint.state.borrow().now
    }

    fn lock_connection_manager(&self) -> MutexGuard<'_, ConnectionManager> {
        self.manager.lock()
    }

    fn wake_connection_manager(&self) {}

    fn descriptor(&self) -> BorrowedFd<'_> {
        unreachable!("simulated ranks do not sleep")
    }

    fn clear_event_signal(&self) {}
}

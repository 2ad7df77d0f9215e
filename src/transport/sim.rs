//! A seeded network inside one process, for testing the protocol layer.
//!
//! It delays packets, interleaves senders, keeps windows tiny and fails remote accesses at random.

pub use crate::verbs::Verbs;
pub use crate::verbs::sim::{AdapterProfile, Fabric, FabricConfig};
pub use ferry_verbs_interface::DeviceEvent;

use super::shm::Shm;
use super::{
    Capabilities, FastPath, Header, Link, MAX_SHORT_PACKET_BYTES, Network, Packet, Peer,
    RemoteAccess, RemoteKey, Route, Router, Transport, TransportError,
};
use ferry_bootstrap::job::create_shared_memory;
use ferry_memory::{Buffer, SendBuffer, SendSpan};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

const FRAGMENT_BYTES: usize = 4096;
const WINDOW_PACKETS: usize = 2;

#[derive(Clone)]
struct SimPacket {
    header: Header,
    payload: Rc<[u8]>,
}

/// For each receiver, the packets in flight from each sender.
type Links = Vec<BTreeMap<Peer, VecDeque<SimPacket>>>;

pub struct SimulatedTransport {
    rank: Peer,
    links: Rc<RefCell<Links>>,
    random: fastrand::Rng,
    loopback_capabilities: Capabilities,
    capabilities: Capabilities,
}

/// The network of a job with one rank.
pub fn create_loopback_network(eager_limit: usize) -> Network {
    create_private_network(vec![Route::Loopback], eager_limit)
}

/// A network that sends to all `rank_count` ranks through `link`, and never polls it.
pub fn create_send_only_network(link: Box<dyn Link>, rank_count: usize) -> Network {
    let Capabilities { route, eager_limit, .. } = *link.capabilities(0);
    let mut network = create_private_network(vec![route; rank_count], eager_limit);
    network.add_unwatched_link(link);
    network
}

/// A network whose shared memory has no other rank.
fn create_private_network(routes: Vec<Route>, eager_limit: usize) -> Network {
    let file = create_shared_memory().expect("a memfd can be created");
    // SAFETY: the file is new, and has no other user.
    let shm = unsafe { Shm::open(file, 0, 1, eager_limit, usize::MAX) };
    let mut shm = shm.expect("the memfd can be mapped");
    shm.resize_peer_table(routes.len());
    Network::new(shm, routes, eager_limit, || ())
}

impl SimulatedTransport {
    /// One endpoint for each rank.
    pub fn create_network(
        rank_count: u32,
        seed: u64,
        self_eager_limit: usize,
        eager_limit: usize,
    ) -> Vec<Self> {
        let links = Rc::new(RefCell::new(vec![BTreeMap::new(); rank_count as usize]));
        let mut random = fastrand::Rng::with_seed(seed);
        (0..rank_count)
            .map(|rank| Self {
                rank,
                links: links.clone(),
                random: random.fork(),
                loopback_capabilities: Capabilities::for_loopback(self_eager_limit),
                capabilities: Capabilities {
                    speculative_lengths: 1..[0, 20_000, usize::MAX][random.usize(..3)],
                    min_single_copy_bytes: 0,
                    ..Capabilities::new(Self::ROUTE, eager_limit, FRAGMENT_BYTES)
                },
            })
            .collect()
    }

    /// Whether no packet is in flight anywhere.
    pub fn is_quiescent(&self) -> bool {
        self.links.borrow().iter().all(BTreeMap::is_empty)
    }
}

impl Transport for SimulatedTransport {
    fn capabilities(&self, peer: Peer) -> &Capabilities {
        if peer == self.rank { &self.loopback_capabilities } else { &self.capabilities }
    }

    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError> {
        let payload: Rc<[u8]> = [prefix, &data.to_vec()].concat().into();
        assert!(
            payload.len()
                <= if prefix.is_empty() { FRAGMENT_BYTES } else { MAX_SHORT_PACKET_BYTES }
        );
        let packet = SimPacket { header, payload };
        self.links.borrow_mut()[to as usize].entry(self.rank).or_default().push_back(packet);
        Ok(())
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        self.links.borrow()[to as usize]
            .get(&self.rank)
            .is_none_or(|link| link.len() < WINDOW_PACKETS)
    }

    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        let from = self.random.choice(self.links.borrow()[self.rank as usize].keys()).copied();
        // SAFETY: the contract is the same.
        Ok(from.and_then(|from| unsafe { self.peek(from) }))
    }

    unsafe fn release(&mut self, packet: Packet) {
        let links = &mut self.links.borrow_mut()[self.rank as usize];
        let link = links.get_mut(&packet.sender).expect("the sender has a queued packet");
        link.pop_front();
        if link.is_empty() {
            links.remove(&packet.sender);
        }
    }

    fn remote_access(&mut self, _peer: Peer) -> Option<&mut dyn RemoteAccess> {
        Some(self)
    }
}

impl FastPath for SimulatedTransport {
    const ROUTE: Route = Route::Shm;

    fn fast_path_eager_limit(&self) -> usize {
        self.capabilities.eager_limit
    }

    fn has_fast_path(&self, peer: Peer) -> bool {
        peer != self.rank
    }

    fn send_short(&mut self, to: Peer, header: Header, data: SendSpan<'_>) -> bool {
        // SAFETY: `send` only reads the span, and does not retain it.
        let data = unsafe { Buffer::contiguous(data.address().cast_mut(), data.len()) };
        self.has_fast_path(to)
            && data.len() <= MAX_SHORT_PACKET_BYTES
            && self.random.bool()
            && self.send(to, header, &[], &data).is_ok()
    }

    unsafe fn peek(&mut self, from: Peer) -> Option<Packet> {
        let is_delayed = self.random.u8(..4) == 0;
        let links = self.links.borrow();
        let packet = links[self.rank as usize].get(&from)?.front().filter(|_| !is_delayed)?;
        // SAFETY: the payload is on the heap, and stays in its link until it is released.
        Some(unsafe { Packet::new(from, packet.header, &raw const *packet.payload) })
    }
}

/// Every rank is in this process, so a key is an address.
impl RemoteAccess for SimulatedTransport {
    fn create_key(&mut self, memory: &SendBuffer) -> Option<RemoteKey> {
        self.get_key_for_address(memory.as_contiguous()? as u64)
    }

    fn get_key_for_address(&self, address: u64) -> Option<RemoteKey> {
        RemoteKey::from_bits(address)
    }

    unsafe fn get(
        &mut self,
        _from: Peer,
        key: RemoteKey,
        offset: usize,
        destination: &Buffer,
    ) -> bool {
        let address = (key.to_bits() as usize + offset) as *mut u8;
        // SAFETY: the caller guarantees the range.
        let source = unsafe { Buffer::contiguous(address, destination.len()) };
        self.random.bool().then(|| destination.fill_from(&source)).is_some()
    }

    unsafe fn put(&mut self, _to: Peer, key: RemoteKey, offset: usize, data: &SendBuffer) -> bool {
        let address = (key.to_bits() as usize + offset) as *mut u8;
        // SAFETY: the caller guarantees the range.
        let destination = unsafe { Buffer::contiguous(address, data.len()) };
        self.random.bool().then(|| destination.fill_from(data)).is_some()
    }
}

/// Lets the protocol layer's tests run directly on the simulated adapter.
impl FastPath for Verbs {
    const ROUTE: Route = Route::Verbs;

    fn fast_path_eager_limit(&self) -> usize {
        0
    }

    fn has_fast_path(&self, _peer: Peer) -> bool {
        false
    }

    fn send_short(&mut self, _to: Peer, _header: Header, _data: SendSpan<'_>) -> bool {
        false
    }

    unsafe fn peek(&mut self, _from: Peer) -> Option<Packet> {
        None
    }
}

/// Simulated ranks have no per-peer tables, and never sleep.
macro_rules! implement_router {
    ($($transport:ty),+) => {$(
        impl Router for $transport {
            fn resize_peer_table(&mut self, _peer_count: usize) {}

            fn wake_remote_progress_thread(&self, _peer: Peer) {}

            fn wake_local_threads(&self) {}
        }
    )+};
}

implement_router!(SimulatedTransport, Verbs);

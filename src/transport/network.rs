//! All of a process's transports as one, with a route to each peer.

use super::shm::Shm;
use super::{
    BulkTransfer, Capabilities, Deferral, FastPath, Header, Link, Packet, Peer, PerRoute,
    RdmaAccess, RemoteAccess, Route, Router, SendOutcome, Transport, TransportError,
};
use ferry_memory::{SendBuffer, SendSpan};
use ferry_sys::doorbell::{Doorbell, WaitToken};
use ferry_sys::epoll_thread::EpollThread;
use std::io;
use std::os::fd::BorrowedFd;

pub struct Network {
    /// Always present, since every wait sleeps on its doorbell.
    shm: Shm,
    routes: Vec<Route>,
    capabilities: PerRoute<Capabilities>,
    /// Called when a send leaves a backlog, which needs progress even if the caller stops polling.
    on_backlog: fn(),
    links: PerRoute<Option<Box<dyn Link>>>,
    /// Present if there is any link.
    epoll_thread: Option<EpollThread>,
    /// Whether the links were polled first last time, so that shared memory starves none.
    links_polled_first: bool,
}

impl Network {
    /// Add a link for each of the `routes` that needs one.
    pub(crate) fn new(
        shm: Shm,
        routes: Vec<Route>,
        self_eager_limit: usize,
        on_backlog: fn(),
    ) -> Self {
        let mut capabilities = Route::ALL.map(|_| Capabilities::for_loopback(self_eager_limit));
        capabilities[Route::Shm as usize] = shm.capabilities(0).clone();
        Self {
            capabilities,
            on_backlog,
            shm,
            routes,
            links: PerRoute::default(),
            epoll_thread: None,
            links_polled_first: false,
        }
    }

    pub(crate) fn add_link(&mut self, link: Box<dyn Link>) -> io::Result<()> {
        self.epoll_thread()?.register(link.descriptor())?;
        self.add_unwatched_link(link);
        // A thread that is asleep has not armed this link.
        self.doorbell().ring();
        Ok(())
    }

    /// A network with no other link never polls it.
    pub(crate) fn add_unwatched_link(&mut self, link: Box<dyn Link>) {
        // A link has the same capabilities for all peers.
        let capabilities = link.capabilities(0).clone();
        let index = capabilities.route as usize;
        (self.capabilities[index], self.links[index]) = (capabilities, Some(link));
    }

    fn epoll_thread(&mut self) -> io::Result<&EpollThread> {
        let watcher = match self.epoll_thread.take() {
            Some(watcher) => watcher,
            None => EpollThread::start(self.doorbell())?,
        };
        Ok(self.epoll_thread.insert(watcher))
    }

    /// Rings the doorbell once, when `descriptor` is readable. On failure, sleep timeouts apply.
    pub fn wake_on_input(&mut self, descriptor: BorrowedFd) {
        if let Ok(watcher) = self.epoll_thread()
            && watcher.register(descriptor).is_ok()
        {
            watcher.rearm(descriptor);
        }
    }

    /// The offset of `len` bytes of the node's shared file that nothing else will use.
    pub fn reserve_node_memory(&self, len: u64) -> u64 {
        self.shm.reserve_range(len)
    }

    /// Wakes the sleeping threads of `peer`, which shares memory with this process.
    pub fn wake_peer(&self, peer: Peer) {
        self.get_peer_doorbell(peer).ring();
    }

    pub(crate) fn get_peer_doorbell(&self, peer: Peer) -> &'static Doorbell {
        self.shm.peer_doorbell(peer)
    }

    pub(crate) fn get_directory_offset(&self) -> &'static std::sync::atomic::AtomicU64 {
        self.shm.get_directory_offset()
    }

    pub fn links(&mut self) -> impl Iterator<Item = &mut Box<dyn Link>> {
        self.links.iter_mut().flatten()
    }

    #[inline(always)]
    pub fn doorbell(&self) -> &'static Doorbell {
        self.shm.doorbell()
    }

    pub fn progress_doorbell(&self) -> &'static Doorbell {
        self.shm.progress_doorbell()
    }

    /// Arms the doorbell for the next packet on any route.
    pub fn arm_doorbell(&mut self) -> WaitToken {
        let ticket = self.doorbell().arm();
        self.shm.check_unpolled_channels();
        for link in self.links.iter_mut().flatten() {
            link.prepare_to_sleep();
            self.epoll_thread.as_ref().inspect(|watcher| watcher.rearm(link.descriptor()));
        }
        ticket
    }

    /// Releases the memory allocated during a burst. Called when the rank has been idle.
    pub fn shrink_pools(&mut self) {
        self.shm.shrink_pool();
    }

    #[inline(always)]
    fn transport(&mut self, peer: Peer) -> &mut dyn Transport {
        match &mut self.links[self.routes[peer as usize] as usize] {
            Some(link) => &mut **link,
            None => &mut self.shm,
        }
    }

    /// # Safety
    /// As for [`Transport::receive`].
    #[inline(never)]
    unsafe fn receive_from_all(&mut self) -> Result<Option<Packet>, TransportError> {
        self.links_polled_first ^= true;
        // SAFETY: the caller's contract covers each transport.
        unsafe {
            if !self.links_polled_first
                && let Some(packet) = self.shm.receive()?
            {
                return Ok(Some(packet));
            }
            for link in self.links() {
                if let Some(packet) = link.receive()? {
                    return Ok(Some(packet));
                }
            }
            if self.links_polled_first { self.shm.receive() } else { Ok(None) }
        }
    }
}

impl Transport for Network {
    #[inline(always)]
    fn capabilities(&self, peer: Peer) -> &Capabilities {
        &self.capabilities[self.routes[peer as usize] as usize]
    }

    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError> {
        let Some(link) = &mut self.links[self.routes[to as usize] as usize] else {
            return self.shm.send(to, header, prefix, data);
        };
        link.send(to, header, prefix, data)?;
        if link.has_backlog() {
            (self.on_backlog)();
        }
        Ok(())
    }

    fn send_deferrable(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
        deferral: Deferral,
    ) -> Result<SendOutcome, TransportError> {
        let Some(link) = &mut self.links[self.routes[to as usize] as usize] else {
            return self.shm.send_deferrable(to, header, prefix, data, deferral);
        };
        let outcome = link.send_deferrable(to, header, prefix, data, deferral)?;
        if link.has_backlog() {
            (self.on_backlog)();
        }
        Ok(outcome)
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        self.transport(to).has_send_window(to)
    }

    #[inline(always)]
    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        // SAFETY: the contract is the same.
        unsafe {
            if self.epoll_thread.is_none() { self.shm.receive() } else { self.receive_from_all() }
        }
    }

    #[inline(always)]
    unsafe fn release(&mut self, packet: Packet) {
        // SAFETY: the packet came from the one transport that reaches its sender.
        unsafe {
            if !self.shm.release_from(packet.sender) {
                std::hint::cold_path();
                self.transport(packet.sender).release(packet.move_fields());
            }
        }
    }

    #[inline(always)]
    fn bulk_transfer(&mut self, peer: Peer) -> Option<&mut dyn BulkTransfer> {
        self.links[self.routes[peer as usize] as usize].as_mut()?.bulk_transfer(peer)
    }

    #[inline(always)]
    fn remote_access(&mut self, peer: Peer) -> Option<&mut dyn RemoteAccess> {
        match self.routes[peer as usize] {
            Route::Shm => self.shm.remote_access(peer),
            route => self.links[route as usize].as_mut()?.remote_access(peer),
        }
    }

    fn rdma_access(&mut self) -> Option<&mut dyn RdmaAccess> {
        self.links().find_map(|link| link.rdma_access())
    }
}

impl FastPath for Network {
    const ROUTE: Route = Shm::ROUTE;

    fn fast_path_eager_limit(&self) -> usize {
        self.shm.fast_path_eager_limit()
    }

    #[inline(always)]
    fn has_fast_path(&self, peer: Peer) -> bool {
        self.routes[peer as usize] == Self::ROUTE
    }

    #[inline(always)]
    fn send_short(&mut self, to: Peer, header: Header, data: SendSpan<'_>) -> bool {
        self.shm.send_short(to, header, data)
    }

    #[inline(always)]
    unsafe fn peek(&mut self, from: Peer) -> Option<Packet> {
        // SAFETY: the contract is the same.
        unsafe { self.shm.peek(from) }
    }

    #[inline(always)]
    fn consume_if<R>(
        &mut self,
        from: Peer,
        consume: impl FnOnce(&Packet) -> Option<R>,
    ) -> Option<Option<R>> {
        self.shm.consume_if(from, consume)
    }
}

impl Router for Network {
    fn resize_peer_table(&mut self, peer_count: usize) {
        self.routes.resize(peer_count, Route::InterJob);
        self.shm.resize_peer_table(peer_count);
    }

    #[inline]
    fn check_congestion(&mut self, to: Peer) -> Option<usize> {
        self.has_fast_path(to).then(|| self.shm.check_congestion())?
    }

    fn wake_remote_progress_thread(&self, peer: Peer) {
        if self.routes[peer as usize] == Route::Shm {
            self.shm.wake_remote_progress_thread(peer);
        }
    }

    #[inline(always)]
    fn wake_local_threads(&self) {
        self.doorbell().ring();
    }
}

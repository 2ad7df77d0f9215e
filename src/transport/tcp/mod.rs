//! The transport for networks without RDMA: one socket to each peer, connected on demand.
//!
//! [`connection_manager`] authenticates a socket, [`connection`] transfers packets over it, and
//! this file polls them all. Nothing here blocks, and there is no thread.

mod addresses;
mod connection;
mod connection_lifecycle;
mod connection_manager;
mod failure;
mod frame;
mod handshake;
mod inbox;
mod liveness;
mod outbox;
pub mod port;
#[cfg(test)]
mod tests;

pub use addresses::Addresses;

use super::{
    BulkTokens, BulkTransfer, Capabilities, ErrorKind, Header, Link, Packet, Peer, Route,
    Transport, TransportError,
};
use crate::CounterClass;
use crate::error::PendingError;
use connection::Connection;
use connection_manager::ConnectionManager;
use failure::Failures;
use ferry_bootstrap::address_table::AddressTable;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::launcher_protocol::Secret;
use ferry_bootstrap::remote_jobs::GlobalId;
use ferry_config::Settings;
use ferry_memory::{Buffer, SendBuffer};
use ferry_sys::poller::{Interest, IntervalTimer, Poller};
use ferry_sys::tcp_socket::TcpSocket;
use frame::MAX_FRAGMENT_BYTES;
use handshake::Identity;
use inbox::{ReceiveRegion, SpareBuffers};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

const ENDPOINT_KEY: &str = "tcp";

/// Tokens in the poller. Any other is the index of a connection.
const CONNECTION_MANAGER_TOKEN: u64 = u64::MAX;
const TIMER_TOKEN: u64 = u64::MAX - 1;

/// A connection that is the only one ready this many times in a row is polled directly.
const MIN_DIRECT_POLL_EVENTS: u32 = 8;
/// While a connection is polled directly, epoll is called only this often.
const POLL_PERIOD: Duration = Duration::from_micros(8);

pub fn make_setup_error(error: io::Error) -> TransportError {
    TransportError::new(ErrorKind::Device, format_args!("cannot set up TCP: {error}"))
}

pub struct Tcp {
    /// On [`Route::InterJob`], a peer may end without this process.
    capabilities: Capabilities,
    pending_error: PendingError,
    address_table: AddressTable,
    addresses: Addresses,
    connection_manager: ConnectionManager,
    failures: Failures,
    poller: Poller,
    timer: IntervalTimer,
    next_check: Instant,
    connections: Vec<Connection>,
    index_by_peer: FxHashMap<Peer, usize>,
    spare_buffers: SpareBuffers,
    /// Tokens from the poller that are still to be served.
    ready_tokens: Vec<u64>,
    /// The connection that was read last, and may hold more packets.
    current_index: Option<usize>,
    /// The connection that was ready last, and how many times in a row.
    consecutive_events: (usize, u32),
    /// Read directly and removed from epoll, which saves two epoll operations for each message.
    direct_poll_index: Option<usize>,
    last_poll: Instant,
    /// The connections that were sent to since the last poll.
    burst_indices: Vec<usize>,
    /// Progress and completion events of bulk sends.
    bulk_events: VecDeque<Packet>,
    backlog_count: usize,
    is_shutting_down: bool,
}

impl Tcp {
    /// Starts to listen, and publishes the endpoint.
    pub fn open(job: &Job, settings: &Settings) -> Result<Self, TransportError> {
        let addresses = Addresses::discover(settings, job.node_count() > 1)?;
        let (listener, endpoint) = addresses.listen(settings)?;
        job.publish(ENDPOINT_KEY, endpoint.as_bytes()).map_err(TransportError::from_bootstrap)?;
        let secret = *job.secret();
        Self::new(job, settings, Route::Tcp, addresses, listener, move |_| Some(secret))
            .map_err(make_setup_error)
    }

    /// Returns the inter-job link and its endpoint string.
    pub fn open_inter_job(
        job: &Job,
        settings: &Settings,
        local_key: Secret,
    ) -> Result<(Self, String), TransportError> {
        let (addresses, address_table) =
            (Addresses::discover(settings, true)?, job.address_table());
        let (listener, endpoint) = addresses.listen(settings)?;
        let get_shared_secret = move |name| {
            let other = address_table.get_remote_peer(address_table.find_process(name)?)?;
            Some(std::array::from_fn(|index| local_key[index] ^ other.key[index]))
        };
        let link =
            Self::new(job, settings, Route::InterJob, addresses, listener, get_shared_secret);
        Ok((link.map_err(make_setup_error)?, endpoint))
    }

    fn new(
        job: &Job,
        settings: &Settings,
        route: Route,
        addresses: Addresses,
        listener: TcpSocket,
        get_shared_secret: impl Fn(GlobalId) -> Option<Secret> + 'static,
    ) -> io::Result<Self> {
        let identity = Identity {
            name: job.global_id_of(job.rank),
            get_shared_secret: Box::new(get_shared_secret),
        };
        let connection_manager = ConnectionManager::new(identity, Some(listener))?;
        let (poller, ticker) = (Poller::new()?, IntervalTimer::new(liveness::CHECK_PERIOD)?);
        poller.set_interest(
            &connection_manager.poller,
            CONNECTION_MANAGER_TOKEN,
            Interest::None,
            Interest::Input,
        )?;
        poller.set_interest(&ticker, TIMER_TOKEN, Interest::None, Interest::Input)?;
        Ok(Self {
            capabilities: Capabilities {
                buffers_long_messages: true,
                ..Capabilities::new(route, settings.tcp_eager_limit, MAX_FRAGMENT_BYTES)
            },
            pending_error: PendingError::default(),
            address_table: job.address_table(),
            addresses,
            connection_manager,
            failures: Failures::new(job.rank, job.address_table()),
            poller,
            timer: ticker,
            next_check: Instant::now(),
            connections: Vec::new(),
            index_by_peer: FxHashMap::default(),
            spare_buffers: SpareBuffers::new(),
            ready_tokens: Vec::new(),
            current_index: None,
            consecutive_events: (0, 0),
            direct_poll_index: None,
            last_poll: Instant::now(),
            burst_indices: Vec::new(),
            bulk_events: VecDeque::new(),
            backlog_count: 0,
            is_shutting_down: false,
        })
    }

    #[inline]
    fn get_or_connect(&mut self, peer: Peer) -> usize {
        self.index_by_peer.get(&peer).copied().unwrap_or_else(|| self.connect_peer(peer))
    }

    /// Runs `action` on connection `index`, then updates its epoll interest, or closes it on error.
    #[inline]
    fn with_connection<T: Default>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Connection, &mut SpareBuffers) -> io::Result<T>,
    ) -> T {
        let result = action(&mut self.connections[index], &mut self.spare_buffers);
        let result = result.and_then(|output| self.update_interest(index).map(|()| output));
        result.unwrap_or_else(|error| {
            self.close_connection(index, &error);
            T::default()
        })
    }

    #[inline]
    fn update_interest(&mut self, index: usize) -> io::Result<()> {
        let connection = &mut self.connections[index];
        let has_output = !connection.outbox.is_empty();
        // Closing a socket with unread input drops its unsent output, so each end waits for the
        // other's `DISCONNECT`.
        let mut awaits_disconnect =
            self.is_shutting_down && !connection.inbox.has_received_disconnect;
        if self.capabilities.route == Route::InterJob {
            // Another job may run for days, so a TCP acknowledgement has to suffice.
            awaits_disconnect &=
                connection.socket.as_ref().is_some_and(TcpSocket::has_bytes_in_flight);
            if connection.inbox.has_received_disconnect && !connection.is_closed {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let has_backlog = (has_output || awaits_disconnect) && !connection.is_closed;
        let had_backlog = std::mem::replace(&mut connection.has_backlog, has_backlog);
        self.backlog_count =
            self.backlog_count + usize::from(has_backlog) - usize::from(had_backlog);
        let Some(socket) = &connection.socket else { return Ok(()) };
        let interest = match has_output {
            _ if self.direct_poll_index == Some(index) => Interest::None,
            true => Interest::Both,
            false => Interest::Input,
        };
        let before = std::mem::replace(&mut connection.interest, interest);
        self.poller.set_interest(socket, index as u64, before, interest)
    }

    fn set_direct_poll(&mut self, direct_poll_index: Option<usize>) {
        let previous = std::mem::replace(&mut self.direct_poll_index, direct_poll_index);
        for index in previous.into_iter().chain(direct_poll_index) {
            self.with_connection(index, |_, _| Ok(()));
        }
    }

    /// Fills `ready_tokens`.
    #[inline]
    fn poll_readiness(&mut self) {
        if let Some(index) = self.direct_poll_index {
            self.ready_tokens.push(index as u64);
            let now = Instant::now();
            if now < self.last_poll + POLL_PERIOD {
                return;
            }
            self.last_poll = now;
        }
        self.poller.poll(&mut self.ready_tokens);
    }

    #[inline]
    fn service_connection(&mut self, index: usize) -> Option<Packet> {
        if self.direct_poll_index != Some(index) {
            let count =
                if self.consecutive_events.0 == index { self.consecutive_events.1 + 1 } else { 1 };
            self.consecutive_events = (index, count % MIN_DIRECT_POLL_EVENTS);
            self.set_direct_poll((count == MIN_DIRECT_POLL_EVENTS).then_some(index));
        }
        self.flush_connection(index);
        let packet = self.with_connection(index, |connection, spare_buffers| {
            connection.receive(spare_buffers, true)
        });
        self.current_index = packet.as_ref().map(|_| index);
        packet.or_else(|| self.bulk_events.pop_front())
    }

    #[inline]
    fn flush_connection(&mut self, index: usize) {
        let event = self.write_connection(index, Connection::flush);
        self.bulk_events.extend(event);
    }

    #[inline]
    fn write_connection<T: Default>(
        &mut self,
        index: usize,
        action: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> T {
        let is_inter_job = self.capabilities.route == Route::InterJob;
        let may_have_exited = |error: &io::Error| match error.raw_os_error() {
            Some(libc::EPIPE | libc::ECONNRESET) => true,
            code => is_inter_job && code != Some(libc::EFAULT),
        };
        self.with_connection(index, |connection, _| match action(connection) {
            // Its last messages and its `DISCONNECT` may still be readable.
            Err(error) if may_have_exited(&error) => {
                connection.outbox = Default::default();
                Ok(T::default())
            }
            result => result,
        })
    }

    fn send_packet(&mut self, to: Peer, header: Header, prefix: &[u8], data: &SendBuffer) {
        let index = self.get_or_connect(to);
        if self.connections[index].burst_send_count == 0 {
            self.burst_indices.push(index);
        }
        self.write_connection(index, |connection| connection.send(header, prefix, data));
    }

    fn next_packet(&mut self) -> Option<Packet> {
        while let Some(index) = self.burst_indices.pop() {
            self.connections[index].end_burst();
        }
        if let Some(event) = self.bulk_events.pop_front() {
            return Some(event);
        }
        if let Some(index) = self.current_index {
            match self.with_connection(index, |connection, spare_buffers| {
                connection.receive(spare_buffers, false)
            }) {
                None => self.current_index = None,
                packet => return packet,
            }
        }
        // Tokens left from the last poll may be stale, so a new poll follows them.
        for is_new_poll in [false, true] {
            if is_new_poll {
                self.poll_readiness();
            }
            while let Some(token) = self.ready_tokens.pop() {
                match token {
                    CONNECTION_MANAGER_TOKEN => self.poll_connection_manager(),
                    TIMER_TOKEN => self.handle_timer(),
                    index if let Some(packet) = self.service_connection(index as usize) => {
                        return Some(packet);
                    }
                    _ => {}
                }
            }
        }
        None
    }
}

impl Transport for Tcp {
    fn capabilities(&self, _peer: Peer) -> &Capabilities {
        &self.capabilities
    }

    fn send(
        &mut self,
        to: Peer,
        header: Header,
        prefix: &[u8],
        data: &SendBuffer,
    ) -> Result<(), TransportError> {
        self.send_packet(to, header, prefix, data);
        self.pending_error.take_result()
    }

    fn has_send_window(&mut self, to: Peer) -> bool {
        let index = self.get_or_connect(to);
        !self.connections[index].outbox.has_packets()
    }

    unsafe fn receive(&mut self) -> Result<Option<Packet>, TransportError> {
        let packet = self.next_packet();
        self.pending_error.take_result().map(|()| packet)
    }

    unsafe fn release(&mut self, _packet: Packet) {}

    fn bulk_transfer(&mut self, _peer: Peer) -> Option<&mut dyn BulkTransfer> {
        Some(self)
    }
}

impl BulkTransfer for Tcp {
    fn expect_bulk(&mut self, from: Peer, bulk: BulkTokens, destination: &Buffer) -> bool {
        let Some(region) = ReceiveRegion::new(bulk.receive, destination) else { return false };
        let index = self.get_or_connect(from);
        self.connections[index].inbox.receive_regions.push_back(region);
        true
    }

    fn send_bulk(&mut self, to: Peer, bulk: BulkTokens, data: SendBuffer) {
        let index = self.get_or_connect(to);
        self.connections[index].outbox.add_bulk(bulk, data);
        self.flush_connection(index);
    }
}

impl Link for Tcp {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn prepare_to_sleep(&mut self) {
        self.set_direct_poll(None);
    }

    fn has_backlog(&self) -> bool {
        self.backlog_count > 0
    }

    fn begin_shutdown(&mut self) {
        self.is_shutting_down = true;
        (0..self.connections.len()).for_each(|index| self.send_disconnect(index));
        self.update_timer_period();
    }

    fn notify_pause(&mut self) {
        for index in 0..self.connections.len() {
            let header = Header { kind: frame::PAUSE, words: [0; 2] };
            self.write_connection(index, |connection| {
                connection.send(header, &[], &SendBuffer::EMPTY)
            });
            self.connections[index].end_burst();
        }
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        super::read_counters(
            self,
            if self.capabilities.route == Route::Tcp { COUNTERS } else { &[] },
        )
    }
}

pub(super) const COUNTERS: &[super::Counter<Tcp>] = &[
    (CounterClass::Counter.declare("tcp_connections", "tcp connections"), |link| {
        link.connections.len() as u64
    }),
    (
        CounterClass::Counter.declare("tcp_strangers_turned_away", "tcp strangers turned away"),
        |link| link.connection_manager.rejected_count,
    ),
];

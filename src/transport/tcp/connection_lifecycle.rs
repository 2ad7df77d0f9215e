//! Connection setup and teardown, and timer-driven work.

use super::connection::Connection;
use super::connection_manager::{CONNECT_ATTEMPT_DELAY, ConnectionEvent};
use super::frame::DISCONNECT;
use super::liveness::CHECK_PERIOD;
use super::{ENDPOINT_KEY, Tcp};
use crate::{ErrorKind, Header, Peer, Route, TransportError};
use ferry_bootstrap::remote_jobs::DisconnectReason;
use ferry_memory::SendBuffer;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// A TCP acknowledgement raises no event, so shutdown polls for them this often.
const ACK_POLL_PERIOD: Duration = Duration::from_millis(2);

impl Tcp {
    /// Returns the index of a new connection, which queues packets until it is established.
    #[cold]
    pub(super) fn connect_peer(&mut self, peer: Peer) -> usize {
        let index = self.add_connection(peer);
        match self.lookup_addresses(peer) {
            Ok(addresses) => {
                self.connection_manager.connect(self.address_table.global_id_of(peer), addresses);
                // If the connect completes at once, `Hello` is sent before the application leaves MPI.
                self.poll_connection_manager();
            }
            Err(error) => self.pending_error.record(error),
        }
        index
    }

    fn lookup_addresses(&self, peer: Peer) -> Result<Vec<SocketAddr>, TransportError> {
        let endpoint = match self.address_table.get_remote_peer(peer) {
            Some(remote_peer) => Some(remote_peer.addresses.clone().into()),
            None => self
                .address_table
                .lookup(peer, ENDPOINT_KEY)
                .map_err(TransportError::from_bootstrap)?,
        };
        endpoint.and_then(|endpoint| self.addresses.parse_candidates(&endpoint)).ok_or_else(|| {
            let process = self.address_table.describe_process(peer);
            let message = format_args!("{process} has published no TCP address");
            TransportError::new(ErrorKind::Unreachable(peer), message)
        })
    }

    fn add_connection(&mut self, peer: Peer) -> usize {
        let index = self.connections.len();
        self.connections.push(Connection::new(peer));
        self.index_by_peer.insert(peer, index);
        if self.is_shutting_down {
            self.send_disconnect(index);
        }
        index
    }

    pub(super) fn send_disconnect(&mut self, index: usize) {
        let header = Header { kind: DISCONNECT, words: [0; 2] };
        self.send_packet(self.connections[index].peer, header, &[], &SendBuffer::EMPTY);
    }

    #[cold]
    pub(super) fn close_connection(&mut self, index: usize, cause: &io::Error) {
        let connection = &mut self.connections[index];
        connection.socket.take().inspect(|socket| self.poller.deregister(socket));
        connection.is_closed = true;
        self.backlog_count -= usize::from(std::mem::take(&mut connection.has_backlog));
        self.direct_poll_index.take_if(|polled_index| *polled_index == index);
        if self.capabilities.route == Route::InterJob {
            self.connection_manager.remove_peer(self.address_table.global_id_of(connection.peer));
            connection.outbox = Default::default();
        }
        let has_exited =
            connection.inbox.has_received_disconnect || connection.inbox.is_peer_paused;
        if self.capabilities.route == Route::InterJob && has_exited {
            self.address_table
                .set_disconnect_reason(connection.peer, Some(DisconnectReason::Finalized));
        } else if !self.is_shutting_down && !has_exited {
            self.failures.record_lost(connection.peer, cause);
        }
    }

    #[cold]
    pub(super) fn poll_connection_manager(&mut self) {
        if let Err(error) = self.connection_manager.process_events() {
            let message = format_args!("cannot accept a TCP connection: {error}");
            self.pending_error.record(TransportError::new(ErrorKind::ResourceExhausted, message));
        }
        self.handle_connection_events();
    }

    fn handle_connection_events(&mut self) {
        for event in std::mem::take(&mut self.connection_manager.events) {
            match event {
                ConnectionEvent::Connected(name, socket) => {
                    let Some(peer) = self.address_table.find_process(name) else { continue };
                    let existing_index = self.index_by_peer.get(&peer).copied();
                    let index = existing_index.unwrap_or_else(|| self.add_connection(peer));
                    let connection = &mut self.connections[index];
                    (connection.socket, connection.is_closed) = (Some(socket), false);
                    self.failures.clear_unreachable(peer);
                    self.flush_connection(index);
                }
                ConnectionEvent::Unreachable(name, attempts) => {
                    let peer =
                        self.address_table.find_process(name).expect("the peer is registered");
                    self.failures.record_unreachable(peer, &attempts);
                    if self.capabilities.route == Route::InterJob
                        || !self.connections[self.index_by_peer[&peer]].has_required_packets
                    {
                        self.with_connection(self.index_by_peer[&peer], |connection, _| {
                            connection.is_closed = true;
                            Ok(())
                        });
                    }
                }
            }
        }
        self.update_timer_period();
    }

    fn awaits_acknowledgements(&self) -> bool {
        self.capabilities.route == Route::InterJob
            && self.is_shutting_down
            && self.backlog_count > 0
    }

    pub(super) fn update_timer_period(&mut self) {
        self.timer.set_period(match self.connection_manager.has_untried_addresses() {
            _ if self.awaits_acknowledgements() => ACK_POLL_PERIOD,
            true => CONNECT_ATTEMPT_DELAY,
            false => CHECK_PERIOD,
        });
    }

    #[cold]
    pub(super) fn handle_timer(&mut self) {
        if !self.timer.has_expired() {
            return;
        }
        // Read pending responses first, so that they do not count as timeouts.
        self.poll_connection_manager();
        self.connection_manager.try_more_addresses();
        let now = Instant::now();
        if now >= self.next_check {
            self.next_check = now + CHECK_PERIOD - CONNECT_ATTEMPT_DELAY / 2;
            self.check_connections();
        }
        if self.awaits_acknowledgements() {
            (0..self.connections.len()).for_each(|index| self.flush_connection(index));
        }
        self.handle_connection_events();
        let is_required = |peer| self.connections[self.index_by_peer[&peer]].has_required_packets;
        if let Some(error) = self.failures.get_due_error(is_required) {
            self.pending_error.record(error);
        }
    }

    fn check_connections(&mut self) {
        self.connection_manager.check_timeouts();
        self.spare_buffers.truncate(1);
        for index in 0..self.connections.len() {
            self.with_connection(index, |connection, _| {
                connection.outbox.shrink();
                connection
                    .socket
                    .as_ref()
                    .map_or(Ok(()), |socket| connection.keepalive.check_timeout(socket))
            });
        }
    }
}

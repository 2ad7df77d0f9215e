//! Opening and closing one connection.
//!
//! To open, each end sends its status when it has a queue pair, and again once it can receive. So
//! it does not matter which end initiates, or whether both do.
//!
//! To close, each end posts an empty send after its other work, and reports `Drained` when that
//! completes. An end destroys its queue pair when it has both from its peer: the first shows that
//! it has polled every frame, and the second that the peer needs no further ACK. Unposted work
//! waits for the next queue pair, on which memory keys stay valid.

use super::Verbs;
use super::connection::{Connection, ConnectionState, Lifecycle};
use super::connection_manager::{ConnectionEvent, MAX_CONNECT_ATTEMPTS};
use super::datagram::{ConnectionStatus, Phase};
use super::report::format_striping_warning;
use crate::{ErrorKind, Peer};
use ferry_memory::pinned::Side;
use ferry_verbs_interface::{Address, QueuePair};
use std::fmt::Display;
use std::time::Duration;

/// How long to wait for a `Drained` status that may have been lost as the peer exited. It exceeds
/// the time for which an adapter retransmits.
const LINGER_TIMEOUT: Duration = Duration::from_secs(12);

/// At shutdown, a peer may still owe credit if it was connected this many connections ago.
const RECENT_CONNECTION_COUNT: u64 = 64;

impl Verbs {
    /// Returns the index of the peer's connection, which may be closed, or records an error.
    #[inline]
    pub(super) fn get_connection(&mut self, peer: Peer) -> Option<usize> {
        self.index_by_peer.get(&peer).copied().or_else(|| {
            let address = self.services.lookup_address(peer);
            let address =
                address.map_err(|error| self.record_peer_error(peer, error.kind(), error)).ok()?;
            Some(self.get_or_add_connection(peer, address))
        })
    }

    pub(super) fn get_or_add_connection(&mut self, peer: Peer, address: Address) -> usize {
        *self.index_by_peer.entry(peer).or_insert_with(|| {
            self.connections.push(Connection::new(peer, address));
            self.connections.len() - 1
        })
    }

    #[inline]
    pub(super) fn handle_connection_events(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            self.on_connection_event(event);
        }
    }

    #[cold]
    fn on_connection_event(&mut self, event: ConnectionEvent) {
        match event {
            ConnectionEvent::StatusReceived(peer, address, status) => {
                let index = self.get_or_add_connection(peer, address);
                self.connections[index].peer_status = status;
                self.apply_peer_status(index);
            }
            ConnectionEvent::TimedOut(peer, status) => {
                self.on_timeout(self.index_by_peer[&peer], status)
            }
            ConnectionEvent::ProbeAcknowledged => {}
            ConnectionEvent::DeviceFailed(reason) => self.record_adapter_error(reason),
            ConnectionEvent::PortChanged(event) => self.latest_port_event = Some(event),
        }
    }

    fn apply_peer_status(&mut self, index: usize) {
        use ConnectionState::*;
        let Connection { state, epoch, peer_status: status, .. } = self.connections[index];
        match state {
            Finalized => {}
            _ if status.epoch < epoch => {}
            _ if status.phase == Phase::Refused && state < Established => {
                self.services
                    .lock_connection_manager()
                    .cancel_retransmit(self.connections[index].peer);
                self.finalize_connection(index)
            }
            Closed | Waiting => self.request_queue_pair(index),
            _ => {
                if state == RequestSent {
                    self.connect_queue_pair(index);
                }
                if self.connections[index].state == Finalized {
                    return;
                }
                if status.version() >= (epoch, Phase::Closing) {
                    self.watch_closing(index);
                }
                if status.version() >= (epoch, Phase::Connected) {
                    self.on_peer_connected(index);
                    self.progress_connection(index);
                }
            }
        }
    }

    fn on_timeout(&mut self, index: usize, status: ConnectionStatus) {
        let connection = &self.connections[index];
        let is_opening = (ConnectionState::RequestSent..ConnectionState::Established)
            .contains(&connection.state);
        if status.epoch != connection.epoch || !is_opening {
            return;
        }
        if self.is_shutting_down {
            // The peer has exited, and needed nothing from this connection.
            self.finalize_connection(index);
        } else if self.secondary_port_name.is_some() && status.phase == Phase::Requested {
            // Once this end has answered, the peer may rely on the connection.
            if connection.state == ConnectionState::RequestSent {
                self.abandon_connection(index, "no connection request was acknowledged in 3 s");
            }
        } else if connection.has_only_advisory_frames() && connection.pipeline.transfer_count == 0 {
            // No transfer needs the peer, which may have exited after its last session.
            self.send_status(index, status.phase);
        } else {
            let reason = format_args!(
                "none of {MAX_CONNECT_ATTEMPTS} connection requests in a minute was acknowledged. \
                 If no RDMA network connects the two, \
                 set FERRY_VERBS_DEVICE or FERRY_TRANSPORTS=shm,tcp"
            );
            self.record_connection_error(index, ErrorKind::Unreachable, reason);
        }
    }

    /// For a connection without a queue pair that has work, or whose peer has sent a request.
    #[cold]
    pub(super) fn request_queue_pair(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        if connection.state == ConnectionState::Finalized {
            self.finalize_connection(index);
        } else if self.secondary_port_name.is_some()
            && connection.state == ConnectionState::Closed
            && self.pool.is_full()
        {
            self.refuse_connection(index);
        } else if !self.refuse_if_unneeded(index) {
            let connection = &mut self.connections[index];
            self.pool.enqueue(index, connection);
        }
    }

    /// Starts the next epoch on `queue_pair`.
    pub(super) fn open_connection(&mut self, index: usize, queue_pair: QueuePair) {
        let connection = &mut self.connections[index];
        self.pool.add_open(index, connection);
        connection.queue_pair = queue_pair;
        self.index_by_queue_pair.insert(queue_pair.number, index);
        let (slot, depth) = (connection.lifecycle.slot, self.queue_pair_config.receive_depth);
        let is_requested = connection.peer_status.epoch == connection.epoch;
        (slot * depth..(slot + 1) * depth).for_each(|buffer| self.post_receive(index, buffer));
        match is_requested {
            true => self.connect_queue_pair(index),
            false => self.send_status(index, Phase::Requested),
        }
    }

    fn connect_queue_pair(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        let Connection { peer, address, queue_pair, epoch, peer_status: status, .. } = *connection;
        connection.state = ConnectionState::ReadyToReceive;
        (connection.credits, connection.pending_credits) = (status.window, 0);
        connection.pipeline.peer_fragment_bytes = status.fragment_bytes as usize;
        self.pool.unanswered_count -= 1;
        let psn = self.services.lock_connection_manager().codec.derive_initial_psn(peer, epoch);
        // SAFETY: this device created the queue pair.
        match unsafe { self.device.connect(queue_pair, &address, status.queue_pair, psn) }
            .into_result()
        {
            Ok(()) => self.send_status(index, Phase::Connected),
            Err(error) => {
                let reason = format_args!("cannot connect: {error}");
                match self.secondary_port_name {
                    Some(_) => self.abandon_connection(index, reason),
                    None => self.record_connection_error(index, ErrorKind::Unreachable, reason),
                }
            }
        }
    }

    /// Either a frame or a status shows this, and they may arrive in any order.
    #[inline]
    pub(super) fn on_peer_connected(&mut self, index: usize) {
        let state = &mut self.connections[index].state;
        *state = ConnectionState::Established.max(*state);
    }

    fn send_status(&mut self, index: usize, phase: Phase) {
        let Connection { peer, address, queue_pair, epoch, .. } = self.connections[index];
        let status = ConnectionStatus {
            epoch,
            phase,
            queue_pair: queue_pair.number,
            window: self.receive_window,
            fragment_bytes: self.plan.compute_pipeline_shape(Side::Send).0 as u32,
        };
        let (now, mut manager) =
            (self.services.get_time(), self.services.lock_connection_manager());
        manager.send_status(&*self.device, (peer, address), status, now);
        drop(manager);
        self.services.wake_connection_manager();
    }

    /// The status wakes a peer that is outside MPI, which a frame does not.
    pub(super) fn begin_close(&mut self, index: usize) {
        self.connections[index].state = ConnectionState::Closing;
        self.watch_closing(index);
        self.send_status(index, Phase::Closing);
    }

    pub(super) fn on_close_received(&mut self, index: usize) {
        self.on_peer_connected(index);
        self.connections[index].lifecycle.has_received_close = true;
        self.watch_closing(index);
    }

    pub(super) fn on_drained(&mut self, index: usize) {
        self.connections[index].state = ConnectionState::Drained;
        self.send_status(index, Phase::Drained);
    }

    fn watch_closing(&mut self, index: usize) {
        let closing_since = &mut self.connections[index].lifecycle.closing_since;
        if closing_since.is_none() {
            *closing_since = Some(self.services.get_time());
            self.pool.closing.push(index);
            self.pool.needs_management = true;
        }
    }

    /// Returns whether the connection has closed.
    pub(super) fn advance_close(&mut self, index: usize, now: Duration) -> bool {
        let connection = &mut self.connections[index];
        let has_consumed_close = connection.lifecycle.has_received_close
            && self.received_frames.is_empty()
            && self.unreleased_frame.is_none();
        // Replies to the last frames go first. So does a frame that waits for a buffer, since each
        // epoch must carry some of the work that opened it.
        if connection.state == ConnectionState::Established
            && has_consumed_close
            && !connection.waits_for_buffer
        {
            connection.state = ConnectionState::Closing;
        }
        if connection.state == ConnectionState::Closing && self.try_send_close(index) {
            self.connections[index].state = ConnectionState::CloseSent;
        }
        let connection = &mut self.connections[index];
        if connection.state != ConnectionState::Drained || !has_consumed_close {
            return false;
        }
        let lingering_since = *connection.lifecycle.lingering_since.get_or_insert(now);
        if connection.peer_status.version() < (connection.epoch, Phase::Drained)
            && now - lingering_since < LINGER_TIMEOUT
        {
            return false;
        }
        self.release_queue_pair(index);
        self.connections[index].epoch += 1;
        self.apply_peer_status(index);
        if self.connections[index].state == ConnectionState::Closed {
            self.refuse_if_unneeded(index);
        }
        self.update_backlog(index);
        true
    }

    fn release_queue_pair(&mut self, index: usize) {
        let connection = &mut self.connections[index];
        self.pool.remove_open(index, connection);
        (connection.state, connection.lifecycle) = (ConnectionState::Closed, Lifecycle::default());
        connection.shrink_queues();
        self.index_by_queue_pair.remove(&connection.queue_pair.number);
        // SAFETY: this device created it, and a closed connection does not use it.
        let result = unsafe { self.device.destroy_queue_pair(connection.queue_pair) };
        result.into_result().unwrap_or_else(|error| self.record_adapter_error(error));
    }

    /// Discards the work of a connection that is not established, now and later.
    fn finalize_connection(&mut self, index: usize) {
        match self.connections[index].state {
            ConnectionState::Finalized | ConnectionState::Closed => {}
            ConnectionState::Waiting => self.pool.dequeue(&self.connections[index]),
            _ => self.release_queue_pair(index),
        }
        let connection = &mut self.connections[index];
        connection.state = ConnectionState::Finalized;
        connection.outbox.clear();
        connection.pipeline.discard_work();
        connection.one_sided.discard_work();
        self.update_backlog(index);
    }

    /// During shutdown this rank needs no packet, but a peer may need those in the outbox. Returns
    /// whether the connection, which has not received the peer's queue pair, is now finalized.
    fn refuse_if_unneeded(&mut self, index: usize) -> bool {
        let is_unneeded =
            self.is_shutting_down && self.connections[index].has_only_advisory_frames();
        if is_unneeded {
            self.refuse_connection(index);
        }
        is_unneeded
    }

    /// For a connection that has not told the peer that it can receive.
    pub(super) fn refuse_connection(&mut self, index: usize) {
        self.finalize_connection(index);
        self.send_status(index, Phase::Refused);
    }

    /// For a connection of a secondary rail that cannot be opened. The other rails carry the data.
    pub(super) fn abandon_connection(&mut self, index: usize, reason: impl Display) {
        self.pool.failure_count += 1;
        self.refuse_connection(index);
        let peer_host = self.services.get_host_name(self.connections[index].peer);
        let port_name = self.secondary_port_name.as_deref().unwrap_or_default();
        let host = self.services.get_host_name(self.rank);
        let detail = format!("port {port_name} of {host} does not reach {peer_host}: {reason}");
        self.services.warn(format_striping_warning(&detail));
    }

    /// Tells the peers that may be about to connect, which would otherwise wait for a timeout.
    pub(super) fn refuse_further_connections(&mut self) {
        for index in 0..self.connections.len() {
            let Connection { state, last_use, .. } = self.connections[index];
            let is_recent = self.pool.clock - last_use < RECENT_CONNECTION_COUNT;
            if matches!(state, ConnectionState::Waiting | ConnectionState::RequestSent)
                || state == ConnectionState::Closed && is_recent
            {
                self.refuse_if_unneeded(index);
            }
        }
        self.pool.needs_management = true;
    }
}

//! Keeping a rank's queue pairs within its budget, by closing some connections to open others.
//!
//! A connection that has sent its request holds a queue pair while it waits for the peer's. At
//! most half of the budget may do so, and every other state ends without a further queue pair. So
//! each rank keeps serving the requests that it receives, and no cycle of ranks can wait forever.

use super::Verbs;
use super::connection::{Connection, ConnectionState};
use super::memlock_budget::MIN_CONNECTION_COUNT;
use crate::ErrorKind;
use ferry_config::Settings;
use ferry_verbs_interface::QueuePair;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

/// How long a busy connection keeps its queue pair while others wait for one.
const MIN_HOLD_TIME: Duration = Duration::from_millis(50);
/// After this, a close is assumed to wait for an unresponsive peer, and another one is started.
const SLOW_CLOSE_THRESHOLD: Duration = Duration::from_millis(100);
/// On a secondary rail, by how many the failed and unanswered requests may exceed the answered ones.
const MAX_EXCESS_OPTIONAL_REQUESTS: usize = 2;

#[derive(Default)]
pub struct ConnectionPool {
    pub max_open_count: usize,
    pub peak_open_count: usize,
    /// How many connections have been opened.
    pub clock: u64,
    /// Connections in [`ConnectionState::RequestSent`].
    pub unanswered_count: usize,
    /// Connections of a secondary rail that could not be opened.
    pub failure_count: usize,
    /// Connections that either end has begun to close.
    pub closing: Vec<usize>,
    pub needs_management: bool,
    peer_count: usize,
    open: Vec<usize>,
    free_slots: Vec<u32>,
    /// The waiting connections that a peer has requested, and the others, by ticket.
    incoming: BTreeMap<u64, usize>,
    outgoing: BTreeMap<u64, usize>,
    ticket_count: u64,
    /// False if the user has set the budget, or has been told of it.
    warns_of_eviction: bool,
}

impl ConnectionPool {
    pub fn new(max_open_count: usize, peer_count: usize, settings: &Settings) -> Self {
        let warns_of_eviction = settings.verbs_max_connections.0 != Some(max_open_count as u32);
        Self { max_open_count, peer_count, warns_of_eviction, ..Self::default() }
    }

    /// A connection that already waits keeps its position.
    pub fn enqueue(&mut self, index: usize, connection: &mut Connection) {
        if connection.state == ConnectionState::Waiting {
            self.dequeue(connection);
        } else {
            self.ticket_count += 1;
            connection.lifecycle.ticket = self.ticket_count;
            connection.state = ConnectionState::Waiting;
        }
        let is_incoming = connection.peer_status.epoch == connection.epoch;
        let queue = if is_incoming { &mut self.incoming } else { &mut self.outgoing };
        queue.insert(connection.lifecycle.ticket, index);
        self.needs_management = true;
    }

    pub fn dequeue(&mut self, connection: &Connection) {
        self.incoming.remove(&connection.lifecycle.ticket);
        self.outgoing.remove(&connection.lifecycle.ticket);
    }

    pub fn add_open(&mut self, index: usize, connection: &mut Connection) {
        self.dequeue(connection);
        connection.state = ConnectionState::RequestSent;
        connection.lifecycle.slot = self.free_slots.pop().unwrap_or(self.open.len() as u32);
        (connection.lifecycle.opened_at, connection.last_use) = (self.clock, self.clock);
        self.clock += 1;
        self.unanswered_count += 1;
        self.open.push(index);
        self.peak_open_count = self.peak_open_count.max(self.open.len());
    }

    pub fn remove_open(&mut self, index: usize, connection: &Connection) {
        self.unanswered_count -= usize::from(connection.state == ConnectionState::RequestSent);
        self.free_slots.push(connection.lifecycle.slot);
        self.open.retain(|&other| other != index);
    }

    /// Whether a further connection would have to evict one.
    pub fn is_full(&self) -> bool {
        self.open.len() + self.incoming.len() + self.outgoing.len() >= self.max_open_count
    }

    /// For a secondary rail. It stops trying a port that reaches no peer, since on RoCE each
    /// datagram to an unreachable address can block for a second.
    pub fn allows_optional_request(&self) -> bool {
        let answered_count = self.open.len() - self.unanswered_count;
        let excess_count =
            (self.failure_count + self.unanswered_count).saturating_sub(answered_count);
        !self.is_full()
            && self.count_allowed_requests() > 0
            && excess_count < MAX_EXCESS_OPTIONAL_REQUESTS
    }

    /// How many more requests may be sent before one is answered.
    fn count_allowed_requests(&self) -> usize {
        let is_bounded = self.max_open_count < self.peer_count;
        let max_count = if is_bounded { self.max_open_count / 2 } else { usize::MAX };
        max_count.saturating_sub(self.unanswered_count)
    }

    /// The connection that has waited longest, of those that may open now.
    fn find_next_to_open(&self) -> Option<usize> {
        let outgoing =
            self.outgoing.first_key_value().filter(|_| self.count_allowed_requests() > 0);
        let (_, &index) = outgoing.into_iter().chain(self.incoming.first_key_value()).min()?;
        (self.open.len() < self.max_open_count).then_some(index)
    }
}

impl Verbs {
    #[inline]
    pub(super) fn manage_connections(&mut self) {
        if self.pool.needs_management {
            self.run_pool_step();
        }
    }

    #[cold]
    fn run_pool_step(&mut self) {
        let now = self.services.get_time();
        let mut closing = std::mem::take(&mut self.pool.closing);
        closing.retain(|&index| !self.advance_close(index, now));
        self.pool.closing = closing;
        while !self.pending_error.is_set()
            && let Some(index) = self.pool.find_next_to_open()
        {
            match self.create_queue_pair() {
                Ok(queue_pair) => self.open_connection(index, queue_pair),
                Err(error) => self.on_queue_pair_refused(index, error),
            }
        }
        if self.secondary_port_name.is_some() {
            // Its budget has just shrunk, if any connection still waits.
            while let Some((_, index)) =
                self.pool.incoming.pop_first().or_else(|| self.pool.outgoing.pop_first())
            {
                self.refuse_connection(index);
            }
        }
        // A caller that is about to sleep must have started every close that is needed.
        let previous_count = self.pool.closing.len();
        self.evict_connections(now);
        for position in previous_count..self.pool.closing.len() {
            self.advance_close(self.pool.closing[position], now);
        }
        let pool = &mut self.pool;
        pool.needs_management = !(pool.closing.is_empty() && pool.incoming.is_empty())
            || !pool.outgoing.is_empty()
            || self.is_shutting_down && !pool.open.is_empty();
        if self.is_shutting_down && !pool.needs_management {
            self.services.lock_connection_manager().finish_shutdown(&*self.device);
        }
    }

    /// Closes a connection for each that waits: idle ones first, and the least recently used. During
    /// shutdown, it also closes each that has nothing to send.
    fn evict_connections(&mut self, now: Duration) {
        let pool = &self.pool;
        let is_recent = |&&index: &&usize| {
            let since = self.connections[index].lifecycle.closing_since;
            since.is_some_and(|since| now.saturating_sub(since) < SLOW_CLOSE_THRESHOLD)
        };
        let demand = pool.incoming.len() + pool.outgoing.len().min(pool.count_allowed_requests());
        let supply = pool.closing.iter().filter(is_recent).count();
        let required_count = demand.saturating_sub(supply);
        if required_count == 0 && !self.is_shutting_down {
            return;
        }
        let (mut candidates, mut finished) = (Vec::new(), Vec::new());
        for &index in &pool.open {
            let connection = &mut self.connections[index];
            if connection.state != ConnectionState::Established
                || connection.lifecycle.closing_since.is_some()
                || connection.waits_for_buffer
            {
                continue;
            }
            let since = *connection.lifecycle.contended_since.get_or_insert(now);
            let is_idle = connection.is_idle_after_use();
            if self.is_shutting_down && connection.outbox.is_empty() {
                finished.push(index);
            } else if is_idle || now - since >= MIN_HOLD_TIME {
                candidates.push((!is_idle, connection.last_use, index));
            }
        }
        candidates.sort_unstable();
        candidates.truncate(required_count.saturating_sub(finished.len()));
        if !candidates.is_empty() && std::mem::take(&mut self.pool.warns_of_eviction) {
            self.warn_of_eviction();
        }
        for index in candidates.into_iter().map(|(.., index)| index).chain(finished) {
            self.begin_close(index);
        }
    }

    /// A real adapter charges the queue to the memlock limit.
    fn create_queue_pair(&mut self) -> io::Result<QueuePair> {
        if self.pool.open.len() == self.pool.peak_open_count {
            self.reservation.release_connection(&self.device);
        }
        loop {
            match self.device.create_queue_pair(self.queue_pair_config).into_result() {
                Err(error)
                    if error.kind() == io::ErrorKind::OutOfMemory
                        && (self.cache.evict_any()
                            || self.reservation.release_connection(&self.device)) => {}
                result => return result,
            }
        }
    }

    /// Other jobs may share the adapter. The budget shrinks to what is open, if that can be reused.
    fn on_queue_pair_refused(&mut self, index: usize, error: io::Error) {
        let open_count = self.pool.open.len();
        if self.secondary_port_name.is_some() {
            self.pool.max_open_count = open_count;
            return self
                .abandon_connection(index, format_args!("cannot create a queue pair: {error}"));
        }
        if open_count >= MIN_CONNECTION_COUNT && self.pool.unanswered_count < open_count {
            (self.pool.max_open_count, self.pool.warns_of_eviction) = (open_count, true);
            return;
        }
        let reason = format_args!(
            "cannot create a queue pair, with {open_count} open: {error}. \
             If other jobs share the adapter, lower FERRY_VERBS_MAX_CONNECTIONS"
        );
        self.record_connection_error(index, |_| ErrorKind::ResourceExhausted, reason);
    }
}

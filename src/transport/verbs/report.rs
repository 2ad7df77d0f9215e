//! The link's diagnostics: its counters, warnings and errors.

use super::Verbs;
use crate::{Counter, CounterClass, ErrorKind, Peer, TransportError};
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_memory::pinned::Side;
use ferry_verbs_interface::Operation;
use std::fmt::Display;

#[derive(Default)]
pub struct Counters {
    inline_sends: u64,
    other_sends: u64,
    writes: u64,
    reads: u64,
    atomics: u64,
    pub credit_frames: u64,
    pub bounced_bytes: u64,
    pub striped_receives: u64,
}

impl Counters {
    #[inline]
    pub fn count_operation(&mut self, operation: Operation) {
        *match operation {
            Operation::SendInline => &mut self.inline_sends,
            Operation::Send | Operation::SendEmpty => &mut self.other_sends,
            Operation::Write(_) | Operation::WriteInline(_) | Operation::WriteWithImmediate(..) => {
                &mut self.writes
            }
            Operation::Read(_) => &mut self.reads,
            Operation::FetchAdd(..) | Operation::CompareAndSwap { .. } => &mut self.atomics,
        } += 1;
    }
}

/// Every rank's warning has the same topic, so the job shows one.
pub fn format_memlock_warning(limit: Option<usize>, detail: &str) -> Notice {
    let limit = limit.map_or("unlimited".to_owned(), |bytes| format!("{} kB", bytes >> 10));
    let detail = format!(
        "ulimit -l is {limit}, and {detail}. To \
         raise it, put \"* - memlock unlimited\" in /etc/security/limits.conf, or \
         LimitMEMLOCK=infinity in the systemd unit of sshd or slurmd"
    );
    Notice::with_detail("warning: too little locked memory slows this job", detail)
}

pub fn format_striping_warning(detail: &str) -> Notice {
    let detail = format!("{detail}. If that is intended, set FERRY_VERBS_MAX_RAILS=1");
    Notice::with_detail("warning: large messages are not striped over all equal RDMA ports", detail)
}

impl Verbs {
    pub(super) fn warn_pool_exhausted(&mut self, side: Side, required_bytes: usize) {
        if std::mem::replace(&mut self.has_warned, true) {
            return;
        }
        let pool = self.plan.pool_bytes[side as usize];
        let required_bytes = required_bytes + pool - self.plan.cache_bytes(side);
        // Each rail has an equal share of the pool.
        let [pool, required_bytes] =
            [pool, required_bytes].map(|it| it.saturating_mul(self.plan.rail_count));
        let (name, setting) = [("sends", "SEND"), ("receives", "RECV")][side as usize];
        let cause = match required_bytes > pool {
            true => format!("their pool (FERRY_MEMLOCK_{setting}) is {} kB", pool >> 10),
            false => "the kernel refused".to_owned(),
        };
        let detail = format!(
            "rank {} needed {} kB for {name}, but {cause}",
            self.rank,
            required_bytes >> 10
        );
        self.services.warn(format_memlock_warning(self.plan.limit, &detail));
    }

    pub(super) fn warn_of_eviction(&self) {
        let detail = format!(
            "rank {} has more peers than the {} connections that its share of the adapter and \
             ulimit -l allow. FERRY_VERBS_MAX_CONNECTIONS sets that number",
            self.rank, self.pool.max_open_count
        );
        let topic = "warning: RDMA connections are closed and reopened, which slows this job";
        self.services.warn(Notice::with_detail(topic, detail));
    }

    #[cold]
    pub(super) fn record_connection_error(
        &mut self,
        index: usize,
        kind: fn(Peer) -> ErrorKind,
        reason: impl Display,
    ) {
        let peer = self.connections[index].peer;
        self.record_peer_error(peer, kind(peer), reason);
    }

    #[cold]
    pub(super) fn record_peer_error(&mut self, peer: Peer, kind: ErrorKind, reason: impl Display) {
        let [local_host, remote_host] =
            [self.rank, peer].map(|rank| self.services.get_host_name(rank));
        let message = format!(
            "RDMA between rank {} on {local_host} and rank {peer} on {remote_host} failed: {reason}",
            self.rank
        );
        self.record_error(kind, message);
    }

    #[cold]
    pub(super) fn record_adapter_error(&mut self, reason: impl Display) {
        let (rank, host) = (self.rank, self.services.get_host_name(self.rank));
        let message = format!("the RDMA adapter of rank {rank} on {host} failed: {reason}");
        self.record_error(ErrorKind::Device, message);
    }

    fn record_error(&mut self, kind: ErrorKind, mut message: String) {
        if let Some(name) = &self.secondary_port_name {
            message +=
                &format!(". The port is {name}, which FERRY_VERBS_MAX_RAILS=1 leaves unused");
        }
        if let Some(event) = &self.latest_port_event {
            message += &format!(". The port's latest event was \"{event}\"");
        }
        self.pending_error.record(TransportError::new(kind, message));
    }
}

pub(crate) const COUNTERS: &[Counter<Verbs>] = &[
    (CounterClass::Counter.declare("verbs_connections", "verbs connections"), |link| {
        link.pool.clock
    }),
    (CounterClass::Counter.declare("verbs_work_requests", "verbs work requests"), |link| {
        let Counters { inline_sends, other_sends, writes, reads, atomics, .. } = link.counts;
        inline_sends + other_sends + writes + reads + atomics
    }),
    (CounterClass::Counter.declare("verbs_inline_sends", "verbs inline sends"), |link| {
        link.counts.inline_sends
    }),
    (CounterClass::Counter.declare("verbs_credit_messages", "verbs credit messages"), |link| {
        link.counts.credit_frames
    }),
    (CounterClass::Counter.declare("verbs_rdma_writes", "verbs RDMA writes"), |link| {
        link.counts.writes
    }),
    (CounterClass::Counter.declare("verbs_rdma_reads", "verbs RDMA reads"), |link| {
        link.counts.reads
    }),
    (CounterClass::Aggregate.declare("verbs_bounced_bytes", "verbs bounced bytes"), |link| {
        link.counts.bounced_bytes
    }),
    (CounterClass::Counter.declare("verbs_registrations", "verbs registrations"), |link| {
        link.cache.counters.registrations
    }),
    (
        CounterClass::Counter.declare("verbs_refused_registrations", "verbs refused registrations"),
        |link| link.cache.counters.failures,
    ),
    (CounterClass::Counter.declare("verbs_cache_hits", "verbs cache hits"), |link| {
        link.cache.counters.hits
    }),
    (CounterClass::Counter.declare("verbs_cache_evictions", "verbs cache evictions"), |link| {
        link.cache.counters.evictions
    }),
    (
        CounterClass::HighWatermark
            .declare("verbs_peak_pinned_bytes_send_pool", "verbs peak pinned bytes, send pool"),
        |link| (link.cache.peak_bytes(Side::Send) + link.send_buffers.pinned_bytes()) as u64,
    ),
    (
        CounterClass::HighWatermark.declare(
            "verbs_peak_pinned_bytes_receive_pool",
            "verbs peak pinned bytes, receive pool",
        ),
        |link| (link.cache.peak_bytes(Side::Receive) + link.receive_buffers.pinned_bytes()) as u64,
    ),
    (
        CounterClass::HighWatermark
            .declare("verbs_peak_open_connections", "verbs peak open connections"),
        |link| link.pool.peak_open_count as u64,
    ),
    (CounterClass::Counter.declare("verbs_striped_receives", "verbs striped receives"), |link| {
        link.counts.striped_receives
    }),
];

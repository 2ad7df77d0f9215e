//! Striping large messages over equal ports, or rails.
//!
//! Rail 0 carries all packets, and owns the secondary rails. Each of those is a link of its own,
//! with its share of the memlock limit, and only runs the pipeline for its range of a message.
//!
//! The receiver selects the rails, among those on which it has an established connection to the
//! sender. So both directions of a path have carried datagrams before it carries data, and no
//! message waits for a secondary rail to connect. Such a rail refuses connections beyond its budget
//! instead of evicting others, since reconnecting costs more than a stripe saves.

use super::adapter::InitializedDevice;
use super::connection::ConnectionState;
use super::connection_manager::ConnectionEvent;
use super::frame::kind;
use super::{RuntimeServices, Verbs, shared_monitor};
use crate::{BulkTokens, ErrorKind, Link, Peer};
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::Settings;
use ferry_memory::pinned::UnmapMonitor;
use ferry_memory::{Buffer, SendBuffer};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::mpsc::Receiver;

/// About 5 µs at 200 Gb/s, which outweighs a stripe's request and completions.
const MIN_STRIPE_BYTES: usize = 128 << 10;
const STRIPE_ALIGNMENT: usize = 4 << 10;
/// With less, the smaller pools would cost more than a further rail gains.
pub const MIN_MEMLOCK_BYTES_PER_RAIL: usize = 16 << 20;

/// Bit `n` is set if rail `n` carries a stripe. Rail 0 always does.
type RailMask = u64;

/// A port whose queues and connection manager have started.
pub struct StartedRail<Services> {
    pub name: String,
    pub device: InitializedDevice,
    pub events: Receiver<ConnectionEvent>,
    pub services: Services,
}

pub struct SecondaryRail {
    pub link: Verbs,
    /// The length of this rail's stripe of each active transfer, by token.
    stripe_lengths: FxHashMap<u32, usize>,
    /// An armed queue that holds completions can wake a sleeper again and again.
    is_armed: bool,
}

#[derive(Default)]
pub struct Striping {
    pub rails: Vec<SecondaryRail>,
    /// Printed at the first message that more rails would have carried.
    pub memlock_notice: Option<Notice>,
    /// By send token, between the receiver's `STRIPES` frame and its CTS.
    announced_masks: FxHashMap<u32, RailMask>,
}

/// How many of `port_count` equal ports the settings allow, and how many of those `memlock_limit`.
pub fn count_rails(
    port_count: usize,
    memlock_limit: Option<usize>,
    settings: &Settings,
) -> (usize, usize) {
    let has_pipeline = settings.verbs_operations.write || settings.verbs_operations.read;
    let allowed_count = if has_pipeline { port_count.min(settings.verbs_max_rails.0) } else { 1 };
    let affordable_count = memlock_limit.unwrap_or(usize::MAX) / MIN_MEMLOCK_BYTES_PER_RAIL;
    (allowed_count, affordable_count.clamp(1, allowed_count))
}

fn get_stripe(len: usize, mask: RailMask, rail_index: usize) -> Range<usize> {
    let stripe_bytes = len.div_ceil(mask.count_ones() as usize).next_multiple_of(STRIPE_ALIGNMENT);
    let start = (mask & ((1 << rail_index) - 1)).count_ones() as usize * stripe_bytes;
    start.min(len)..(start + stripe_bytes).min(len)
}

impl Striping {
    /// The secondary rails in `mask`, each with its stripe of `len` bytes.
    fn iter_stripes(
        &mut self,
        len: usize,
        mask: RailMask,
    ) -> impl Iterator<Item = (&mut SecondaryRail, Range<usize>)> {
        let rails = self.rails.iter_mut().zip(1..).filter(move |(_, index)| mask >> index & 1 != 0);
        rails.map(move |(rail, index)| (rail, get_stripe(len, mask, index)))
    }

    pub fn iter_links(&self) -> impl Iterator<Item = &Verbs> {
        self.rails.iter().map(|rail| &rail.link)
    }

    pub fn iter_links_mut(&mut self) -> impl Iterator<Item = &mut Verbs> {
        self.rails.iter_mut().map(|rail| &mut rail.link)
    }

    pub fn prepare_to_sleep(&mut self) {
        for rail in &mut self.rails {
            rail.link.prepare_to_sleep();
            rail.is_armed = true;
        }
    }
}

impl SecondaryRail {
    /// An idle rail's completion queue is not polled, which would delay short messages.
    fn poll(&mut self) -> bool {
        let link = &mut self.link;
        link.handle_connection_events();
        link.cache.invalidate_unmapped();
        let is_busy = !self.stripe_lengths.is_empty() || link.has_backlog();
        (std::mem::take(&mut self.is_armed) || is_busy) && link.poll_completions()
    }
}

impl Verbs {
    /// `rails` is not empty.
    pub(super) fn from_rails(
        rank: Peer,
        rails: Vec<StartedRail<impl RuntimeServices + 'static>>,
        settings: &Settings,
        monitor: Option<Box<dyn UnmapMonitor>>,
    ) -> Self {
        let mut monitors = shared_monitor::share_monitor(monitor, rails.len());
        let mut links = rails.into_iter().map(|StartedRail { name, device, events, services }| {
            (name, Self::new(rank, device, settings, events, monitors.pop(), Box::new(services)))
        });
        let (_, mut primary) = links.next().expect("a link has a rail");
        primary.striping.rails.extend(links.map(|(name, mut link)| {
            link.secondary_port_name = Some(name);
            link.services.lock_connection_manager().treats_requests_as_probes = true;
            SecondaryRail { link, stripe_lengths: FxHashMap::default(), is_armed: false }
        }));
        primary
    }

    /// Starts the secondary rails' stripes of a receive, and returns that of rail 0.
    pub(super) fn stripe_receive(
        &mut self,
        from: Peer,
        bulk: BulkTokens,
        destination: &Buffer,
    ) -> Range<usize> {
        let len = destination.len();
        let mask = self.select_rails(from, len);
        if mask > 1
            && let Some(index) = self.get_connection(from)
        {
            self.counts.striped_receives += 1;
            self.send_control_frame(index, kind::STRIPES, [bulk.send.into(), mask], []);
            for (rail, stripe) in self.striping.iter_stripes(len, mask) {
                rail.stripe_lengths.insert(bulk.receive, stripe.len());
                rail.link.receive_range(from, bulk, destination, stripe.clone(), stripe.len());
            }
        }
        get_stripe(len, mask, 0)
    }

    fn select_rails(&mut self, from: Peer, len: usize) -> RailMask {
        let min_pinned_bytes = super::bulk::get_min_pinned_bytes(self.cache.has_monitor());
        let max_stripe_count = len / MIN_STRIPE_BYTES.max(min_pinned_bytes);
        if max_stripe_count < 2 {
            return 1;
        }
        self.striping.memlock_notice.take().into_iter().for_each(|it| self.services.warn(it));
        let links = self.striping.iter_links_mut().zip(1..);
        let bits = links.filter_map(|(link, index)| link.try_connect(from).then_some(1 << index));
        1 | bits.take(max_stripe_count - 1).sum::<RailMask>()
    }

    /// Returns `None` if the frame is malformed.
    pub(super) fn on_stripes_frame(&mut self, index: usize, send: u32, mask: u64) -> Option<()> {
        if mask & 1 == 0 || mask >> 1 >> self.striping.rails.len() != 0 {
            return None;
        }
        self.striping.announced_masks.insert(send, mask);
        let peer = self.connections[index].peer;
        let is_connected = |rail: &mut SecondaryRail| {
            let index = rail.link.index_by_peer.get(&peer);
            index.is_some_and(|&it| rail.link.connections[it].state > ConnectionState::RequestSent)
        };
        if !self.striping.iter_stripes(0, mask).all(|(rail, _)| is_connected(rail)) {
            let reason = "the peer selected a secondary rail that has no connection to it";
            self.record_connection_error(index, ErrorKind::PeerLost, reason);
        }
        Some(())
    }

    /// Starts the secondary rails' stripes of a send. The receiver requests the range of each.
    pub(super) fn stripe_send(&mut self, to: Peer, bulk: BulkTokens, data: &SendBuffer) {
        let Some(mask) = self.striping.announced_masks.remove(&bulk.send) else { return };
        for (rail, stripe) in self.striping.iter_stripes(data.len(), mask) {
            rail.stripe_lengths.insert(bulk.send, stripe.len());
            rail.link.serve_send(to, bulk, data.clone(), stripe.len());
        }
    }

    /// Returns whether anything completed.
    #[inline(never)]
    pub(super) fn poll_secondary_rails(&mut self) -> bool {
        let mut has_completions = false;
        for index in 0..self.striping.rails.len() {
            let rail = &mut self.striping.rails[index];
            has_completions |= rail.poll();
            self.progressed_peer = rail.link.progressed_peer.take().or(self.progressed_peer);
            if let Err(error) = rail.link.pending_error.take_result() {
                self.pending_error.record(error);
            }
            while let rail = &mut self.striping.rails[index]
                && let Some((_, token)) = rail.link.transfers.completed.pop_front()
            {
                let len = rail.stripe_lengths.remove(&token).expect("the stripe is active");
                self.complete_bytes(token, len);
            }
        }
        has_completions
    }

    /// For a secondary rail. Returns whether its connection to `peer` is established, and otherwise
    /// starts to open one, for later messages.
    fn try_connect(&mut self, peer: Peer) -> bool {
        if let Some(&index) = self.index_by_peer.get(&peer) {
            return self.connections[index].state == ConnectionState::Established;
        }
        if self.pool.allows_optional_request() {
            // A peer with fewer rails has published no address for this one.
            let address = self.services.lookup_address(peer).ok();
            let index = self.get_or_add_connection(peer, address.unwrap_or_default());
            if address.is_none() {
                self.connections[index].state = ConnectionState::Finalized;
            }
            self.request_queue_pair(index);
            self.manage_connections();
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stripes_partition_message() {
        for mask in (1..256).step_by(2) {
            let min_len = RailMask::count_ones(mask) as usize * MIN_STRIPE_BYTES;
            for len in [min_len, min_len + 1, 5 << 30 | 7] {
                let rail_indices = (0..8).filter(|index| mask >> index & 1 != 0);
                let end = rail_indices.fold(0, |end, rail_index| {
                    let stripe = get_stripe(len, mask, rail_index);
                    assert!(stripe.start == end && !stripe.is_empty(), "{mask:b} of {len}");
                    stripe.end
                });
                assert_eq!(end, len);
            }
        }
    }
}

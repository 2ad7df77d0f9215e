//! Detecting failed peers and lost messages, and the handshake before exit.
//!
//! A provider may reconnect without reporting what the broken connection lost. So a channel that has
//! gone idle sends a probe with its message count, which the peer compares with its own.

use super::Libfabric;
use super::frame::kind;
use super::outbox::Delivery;
use crate::{ErrorKind, Peer, TransportError};
use ferry_bootstrap::launcher_protocol::Notice;
use rustix::io::Errno;
use std::ffi::c_int;
use std::time::{Duration, Instant};

const CHECK_PERIOD: Duration = Duration::from_secs(1);

// Checks are counted, not timed, so that time spent outside MPI causes no timeout.
/// A lost peer has usually been killed, which the launcher can diagnose better in this time.
const GRACE_CHECK_COUNT: u32 = 3;
const MAX_MISSING_MESSAGE_CHECKS: u32 = 5;
/// A provider returns `FI_EAGAIN` both for a peer that has exited and for one that is outside MPI.
const MAX_REFUSED_CHECKS_AFTER_EXIT: u32 = 2;
const MAX_REFUSED_CHECKS_WITHOUT_DESCRIPTOR: u32 = 2;
const REFUSED_CHECKS_BEFORE_WARNING: u32 = 30;
const MAX_SHUTDOWN_CHECKS: u32 = 10;

#[derive(Default)]
pub struct Liveness {
    /// Whether either end has sent a packet that must arrive.
    is_used: bool,
    /// Whether the peer has ended its last session.
    pub is_paused: bool,
    has_received_disconnect: bool,
    has_sent_disconnect: bool,
    /// The cause, and the checks since.
    failure: Option<(String, u32)>,
    refused_check_count: u32,
    /// The count of sent messages at the last check, and in the last probe.
    checked_message_count: u32,
    probed_message_count: u32,
    /// The count in the peer's last probe, until as many have arrived.
    pub announced_message_count: Option<u32>,
    missing_message_check_count: u32,
}

impl Liveness {
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn is_peer_required(&self) -> bool {
        self.is_used && !self.is_paused && !self.has_received_disconnect
    }
}

pub struct Lifecycle {
    pub rank_count: Peer,
    next_check: Instant,
    has_failure: bool,
    is_paused: bool,
    /// The checks since shutdown began.
    shutdown_check_count: Option<u32>,
}

impl Lifecycle {
    pub fn new(rank_count: Peer) -> Self {
        let next_check = Instant::now() + CHECK_PERIOD;
        Self {
            rank_count,
            next_check,
            has_failure: false,
            is_paused: false,
            shutdown_check_count: None,
        }
    }
}

impl Libfabric {
    pub(super) fn describe_channel(&self, index: usize) -> String {
        let [local, remote] = [self.rank, self.channels[index].peer]
            .map(|rank| self.address_table.describe_process(rank));
        let provider = self.endpoint.offer.get_provider_name();
        format!("libfabric's provider {provider} between {local} and {remote}")
    }

    #[cold]
    pub(super) fn record_provider_error(&mut self, index: usize, code: c_int) {
        let cause = self.endpoint.offer.library.describe_error(code);
        match code {
            libc::EMFILE => self.store_failure(index, cause),
            _ => self.record_failure(index, cause),
        }
    }

    #[cold]
    pub(super) fn record_failure(&mut self, index: usize, cause: String) {
        let hint = "The second rank has ended, or its host or the network between them has failed";
        self.store_failure(index, format!("{cause}. {hint}"));
    }

    fn store_failure(&mut self, index: usize, cause: String) {
        self.channels[index].liveness.failure.get_or_insert((cause, 0));
        self.lifecycle.has_failure = true;
        self.discard_queued_frames(index);
    }

    /// This process sends a packet that must arrive.
    #[inline]
    pub(super) fn mark_used(&mut self, index: usize) {
        self.channels[index].liveness.is_used = true;
        self.lifecycle.is_paused = false;
    }

    #[inline]
    pub(super) fn on_required_packet(&mut self, index: usize) {
        let liveness = &mut self.channels[index].liveness;
        (liveness.is_used, liveness.is_paused) = (true, false);
    }

    pub(super) fn on_disconnect(&mut self, index: usize) {
        let liveness = &mut self.channels[index].liveness;
        (liveness.is_used, liveness.has_received_disconnect) = (true, true);
        if self.lifecycle.shutdown_check_count.is_some() {
            self.send_disconnect(index);
        }
    }

    fn send_disconnect(&mut self, index: usize) {
        let liveness = &mut self.channels[index].liveness;
        // A paused peer does not wait for it, unless it has sent its own.
        let is_awaited = liveness.is_peer_required() || liveness.has_received_disconnect;
        if is_awaited && !std::mem::replace(&mut liveness.has_sent_disconnect, true) {
            self.send_control_record(index, kind::DISCONNECT, 0, Delivery::Confirmed);
        }
    }

    pub(super) fn disconnect_channels(&mut self) {
        self.lifecycle.shutdown_check_count = Some(0);
        (0..self.channels.len()).for_each(|index| self.send_disconnect(index));
    }

    pub(super) fn pause_channels(&mut self) {
        self.lifecycle.is_paused = true;
        for index in 0..self.channels.len() {
            if self.channels[index].liveness.is_used {
                self.send_control_record(index, kind::PAUSE, 0, Delivery::Confirmed);
            }
        }
    }

    /// Whether a failure is yet to be reported, or at shutdown a peer may still need this process.
    #[inline]
    pub(super) fn is_waiting_for_peers(&self) -> bool {
        let is_waiting_for_failed = match self.lifecycle.shutdown_check_count {
            None if self.lifecycle.has_failure => true,
            Some(..MAX_SHUTDOWN_CHECKS) => false,
            _ => return false,
        };
        self.channels.iter().any(|channel| {
            channel.liveness.is_peer_required()
                && channel.liveness.has_failed() == is_waiting_for_failed
        })
    }

    /// Does nothing until the next check is due.
    pub(super) fn check_channels(&mut self, now: Instant) {
        if now < self.lifecycle.next_check {
            return;
        }
        self.lifecycle.next_check = now + CHECK_PERIOD;
        self.lifecycle.shutdown_check_count.iter_mut().for_each(|count| *count += 1);
        for index in 0..self.channels.len() {
            if self.channels[index].liveness.has_failed() {
                self.report_failure(index);
            } else {
                self.check_refusals(index);
                self.check_announced_messages(index);
                self.probe_if_idle(index);
            }
        }
    }

    fn report_failure(&mut self, index: usize) {
        let (peer, description) = (self.channels[index].peer, self.describe_channel(index));
        let liveness = &mut self.channels[index].liveness;
        let is_fatal = liveness.is_peer_required() && self.lifecycle.shutdown_check_count.is_none();
        let Some((cause, check_count)) = &mut liveness.failure else { return };
        *check_count += 1;
        if is_fatal && *check_count >= GRACE_CHECK_COUNT {
            let message = format_args!("{description} failed: {cause}");
            self.pending_error.record(TransportError::new(ErrorKind::PeerLost(peer), message));
        }
    }

    fn check_refusals(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        let liveness = &mut channel.liveness;
        liveness.refused_check_count =
            if channel.outbox.is_refused { liveness.refused_check_count + 1 } else { 0 };
        let shutdown_check_count = self.lifecycle.shutdown_check_count;
        let may_have_exited = liveness.has_received_disconnect
            || liveness.is_paused && (self.lifecycle.is_paused || shutdown_check_count.is_some())
            || shutdown_check_count >= Some(MAX_SHUTDOWN_CHECKS);
        if may_have_exited && liveness.refused_check_count >= MAX_REFUSED_CHECKS_AFTER_EXIT {
            self.record_failure(index, "it accepts no message".to_owned());
        } else if liveness.refused_check_count >= MAX_REFUSED_CHECKS_WITHOUT_DESCRIPTOR
            && channel.outbox.sent_message_count == 0
            && self.endpoint.offer.uses_sockets()
            && rustix::io::fcntl_dupfd_cloexec(&self.poller, 0).err() == Some(Errno::MFILE)
        {
            // The provider retries a failed `accept` forever, and reports nothing.
            self.record_provider_error(index, libc::EMFILE);
        } else if liveness.is_used && liveness.refused_check_count == REFUSED_CHECKS_BEFORE_WARNING
        {
            let detail = format!(
                "{} has accepted no message for {REFUSED_CHECKS_BEFORE_WARNING} s. The second rank \
                 is outside MPI, has ended or has no free descriptor, or the network does not \
                 reach it",
                self.describe_channel(index)
            );
            (self.print_notice)(Notice::with_detail("warning: a send is not progressing", detail));
        }
    }

    fn check_announced_messages(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        let (liveness, received_count) =
            (&mut channel.liveness, channel.inbox.received_message_count);
        let count_missing = |announced: u32| announced.wrapping_sub(received_count) as i32;
        let missing_count = liveness.announced_message_count.map_or(0, count_missing);
        if missing_count <= 0 {
            (liveness.announced_message_count, liveness.missing_message_check_count) = (None, 0);
            return;
        }
        liveness.missing_message_check_count += 1;
        if liveness.missing_message_check_count == MAX_MISSING_MESSAGE_CHECKS {
            liveness.is_used = true;
            self.record_failure(index, format!("{missing_count} sent messages never arrived"));
        }
    }

    fn probe_if_idle(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        let (liveness, sent_count) = (&mut channel.liveness, channel.outbox.sent_message_count);
        let is_idle = std::mem::replace(&mut liveness.checked_message_count, sent_count)
            == sent_count
            && channel.outbox.is_idle();
        if is_idle
            && liveness.is_peer_required()
            && liveness.probed_message_count != sent_count
            && self.post_probe(index)
        {
            self.channels[index].liveness.probed_message_count = sent_count;
        }
    }
}

//! Reliable delivery of each connection's status to its peer, over unreliable datagrams (UD).
//!
//! The connection manager has its own thread, and acknowledges a status whatever the application
//! is doing. That distinguishes a peer that computes for hours from an unreachable one.

use super::datagram::{ConnectionStatus, DatagramCodec, Message, Phase};
use crate::Peer;
use ferry_verbs_interface::{Address, Datagram, Device, DeviceEvent};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

const INITIAL_RETRANSMIT_TIMEOUT: Duration = Duration::from_millis(32);
const MAX_RETRANSMIT_TIMEOUT: Duration = Duration::from_secs(1);
/// About a minute. Attempts are counted, not seconds, so a job survives being suspended.
pub const MAX_CONNECT_ATTEMPTS: u32 = 64;
/// About three seconds, which outlasts a repeated neighbour lookup on RoCE.
pub const MAX_PROBE_ATTEMPTS: u32 = 24;
const MAX_PROBE_TIMEOUT: Duration = Duration::from_millis(128);
/// How often to repeat a request that the peer has acknowledged and not yet answered.
const BUSY_PEER_PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// Bounds the time for which the link can be locked out, and alternates receives with sends.
const MAX_DATAGRAMS_PER_STEP: usize = 256;

pub enum ConnectionEvent {
    /// Each status of a peer is newer than its previous one.
    StatusReceived(Peer, Address, ConnectionStatus),
    TimedOut(Peer, ConnectionStatus),
    ProbeAcknowledged,
    DeviceFailed(String),
    PortChanged(String),
}

struct PendingRetransmit {
    address: Address,
    status: ConnectionStatus,
    attempt_count: u32,
    deadline: Duration,
}

pub struct ConnectionManager {
    pub codec: DatagramCodec,
    events: Sender<ConnectionEvent>,
    retransmits: FxHashMap<Peer, PendingRetransmit>,
    deadlines: BTreeSet<(Duration, Peer)>,
    received_versions: FxHashMap<Peer, (u32, Phase)>,
    has_unread_datagrams: bool,
    /// The link has finished its shutdown, and no longer reads events.
    refuses_requests: bool,
    /// On a secondary rail, a connection request also checks the port, and times out as soon.
    pub treats_requests_as_probes: bool,
}

impl ConnectionManager {
    pub fn new(codec: DatagramCodec) -> (Self, Receiver<ConnectionEvent>) {
        let (events, event_receiver) = channel();
        let manager = Self {
            codec,
            events,
            retransmits: FxHashMap::default(),
            deadlines: BTreeSet::new(),
            received_versions: FxHashMap::default(),
            has_unread_datagrams: false,
            refuses_requests: false,
            treats_requests_as_probes: false,
        };
        (manager, event_receiver)
    }

    /// When to call [`Self::make_progress`] again if nothing arrives.
    pub fn next_deadline(&self) -> Option<Duration> {
        let earliest = self.deadlines.first().map(|&(deadline, _)| deadline);
        self.has_unread_datagrams.then_some(Duration::ZERO).or(earliest)
    }

    /// Sends `status` now, and again until it is acknowledged or replaced by a later one.
    pub fn send_status(
        &mut self,
        device: &dyn Device,
        (peer, address): (Peer, Address),
        status: ConnectionStatus,
        now: Duration,
    ) {
        self.cancel_retransmit(peer);
        let retransmit = PendingRetransmit { address, status, attempt_count: 0, deadline: now };
        self.transmit(device, peer, retransmit, now);
    }

    /// The process may exit as soon as this returns.
    pub fn finish_shutdown(&mut self, device: &dyn Device) {
        self.refuses_requests = true;
        device.flush_datagrams();
    }

    pub fn cancel_retransmit(&mut self, peer: Peer) {
        self.remove_retransmit(peer);
    }

    /// Returns whether any event was queued.
    pub fn make_progress(&mut self, device: &dyn Device, now: Duration) -> bool {
        let (mut events, mut datagram) = (Vec::new(), Datagram::default());
        self.has_unread_datagrams = (0..MAX_DATAGRAMS_PER_STEP).all(|_| {
            let has_datagram = device.receive_datagram(&mut datagram);
            let message = has_datagram.then(|| self.codec.verify_and_decode(&datagram)).flatten();
            events.extend(message.and_then(|message| self.on_message(device, message, now)));
            has_datagram
        });
        for _ in 0..MAX_DATAGRAMS_PER_STEP {
            let Some(&(_, peer)) = self.deadlines.first().filter(|(time, _)| *time <= now) else {
                break;
            };
            let retransmit = self.remove_retransmit(peer).expect("a deadline has a retransmit");
            let is_probe = self.is_probe(retransmit.status.phase);
            let max_attempts = if is_probe { MAX_PROBE_ATTEMPTS } else { MAX_CONNECT_ATTEMPTS };
            match retransmit.attempt_count < max_attempts {
                true => self.transmit(device, peer, retransmit, now),
                false => events.push(ConnectionEvent::TimedOut(peer, retransmit.status)),
            }
        }
        self.queue_events(events)
    }

    /// Queues the device's asynchronous events. Returns whether there were any.
    pub fn read_device_events(&self, device: &dyn Device) -> bool {
        // SAFETY: a device's descriptions are static C strings.
        let to_text =
            |text: *const c_char| unsafe { CStr::from_ptr(text) }.to_string_lossy().into();
        let events = std::iter::from_fn(|| match device.poll_event() {
            DeviceEvent::None => None,
            DeviceEvent::Fatal(text) => Some(ConnectionEvent::DeviceFailed(to_text(text))),
            DeviceEvent::PortChanged(text) => Some(ConnectionEvent::PortChanged(to_text(text))),
        });
        self.queue_events(events)
    }

    fn is_probe(&self, phase: Phase) -> bool {
        phase == Phase::Probe || phase == Phase::Requested && self.treats_requests_as_probes
    }

    fn queue_events(&self, events: impl IntoIterator<Item = ConnectionEvent>) -> bool {
        events.into_iter().filter_map(|event| self.events.send(event).ok()).count() > 0
    }

    fn transmit(
        &mut self,
        device: &dyn Device,
        peer: Peer,
        mut retransmit: PendingRetransmit,
        now: Duration,
    ) {
        device
            .send_datagram(&retransmit.address, &self.codec.encode(peer, retransmit.status, false));
        let is_probe = self.is_probe(retransmit.status.phase);
        let timeout = (INITIAL_RETRANSMIT_TIMEOUT * (1 << retransmit.attempt_count.min(8)))
            .min(if is_probe { MAX_PROBE_TIMEOUT } else { MAX_RETRANSMIT_TIMEOUT });
        retransmit.attempt_count += 1;
        self.schedule_retransmit(peer, retransmit, now, timeout);
    }

    /// The jitter of 25% either way keeps many ranks from overrunning one peer's queue in step.
    fn schedule_retransmit(
        &mut self,
        peer: Peer,
        retransmit: PendingRetransmit,
        now: Duration,
        timeout: Duration,
    ) {
        let jitter = self.codec.derive_jitter(now);
        let deadline = now + timeout * (384 + u32::from(jitter)) / 512;
        self.deadlines.insert((deadline, peer));
        self.retransmits.insert(peer, PendingRetransmit { deadline, ..retransmit });
    }

    fn remove_retransmit(&mut self, peer: Peer) -> Option<PendingRetransmit> {
        let retransmit = self.retransmits.remove(&peer)?;
        self.deadlines.remove(&(retransmit.deadline, peer));
        Some(retransmit)
    }

    fn on_message(
        &mut self,
        device: &dyn Device,
        Message { sender: peer, address, status, is_ack }: Message,
        now: Duration,
    ) -> Option<ConnectionEvent> {
        if is_ack {
            self.retransmits.get(&peer).filter(|it| it.status.version() == status.version())?;
            let retransmit = self.remove_retransmit(peer)?;
            if status.phase == Phase::Requested {
                let retransmit = PendingRetransmit { attempt_count: 0, ..retransmit };
                self.schedule_retransmit(peer, retransmit, now, BUSY_PEER_PROBE_INTERVAL);
            }
            return (status.phase == Phase::Probe).then_some(ConnectionEvent::ProbeAcknowledged);
        }
        if self.refuses_requests && status.phase == Phase::Requested {
            let refusal = ConnectionStatus { phase: Phase::Refused, ..status };
            device.send_datagram(&address, &self.codec.encode(peer, refusal, false));
            return None;
        }
        device.send_datagram(&address, &self.codec.encode(peer, status, true));
        let latest = self.received_versions.entry(peer).or_default();
        (status.version() > *latest).then(|| {
            *latest = status.version();
            ConnectionEvent::StatusReceived(peer, address, status)
        })
    }
}

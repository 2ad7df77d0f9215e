//! Distributed deadlock detection, independent of the launcher.
//!
//! A rank that has been blocked for an interval probes the ranks that it waits for, transitively,
//! for their [`WaitSnapshot`]. Only blocked ranks reply. If some are deadlocked it probes the whole
//! job again, and the lowest rank that was deadlocked in both rounds resolves or reports the
//! deadlock.
//!
//! A rank is deadlocked only if all those ranks are. So it probes them in growing batches, stops at
//! one that does not reply, and delegates the search to any blocked rank that precedes it. Most
//! ranks thus probe one other, and the detector opens no mesh of connections.
//!
//! A thread that is outside MPI may yet end a wait. A deadlocked set with such threads still gets
//! buffering, and is reported as suspected once they have been idle for long.

mod frontier;
#[cfg(test)]
mod tests;
mod wait_for_graph;

pub use wait_for_graph::{OtherThreads, WaitSnapshot};

use ferry_report::wait_report;
use ferry_report::wait_report::WaitInfo;
use ferry_transport::Peer;
use frontier::Frontier;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::time::Duration;
use wait_for_graph::WaitSnapshots;

/// The wait before a rank's first round. In a large job a round costs more, and waits are longer.
const INITIAL_INTERVAL: Duration = Duration::from_millis(300);
const LARGE_JOB_INITIAL_INTERVAL: Duration = Duration::from_millis(1200);
const LARGE_JOB_RANK_COUNT: u32 = 32;
const MAX_INTERVAL: Duration = Duration::from_secs(60);
/// A wait's first rounds also start one at the rank that they delegate to, whose interval may have
/// grown. This is how far the interval may have doubled by then.
const MAX_REQUESTING_BACKOFF: u32 = 16;
/// How long missing replies delay the next stage.
const REPLY_TIMEOUT: Duration = Duration::from_millis(200);
const CALL_SITE_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long all other threads of a deadlocked set must be idle for a suspected deadlock.
pub const MIN_SUSPECTED_IDLE_TIME: Duration = Duration::from_secs(8);

/// After this, sends are buffered without a warning, since a busy thread may be about to receive.
const BUSY_THREADS_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Proven,
    Suspected,
}

/// A message between the detectors of two ranks.
#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "detector messages are few and short-lived")]
pub enum DetectorMessage {
    Probe {
        round: u64,
        include_call_site: bool,
    },
    Reply {
        round: u64,
        snapshot: WaitSnapshot,
    },
    /// The sender has delegated its search to the recipient.
    RequestRound,
    /// The recipient is the lowest rank of a deadlocked set.
    AssignLeader,
    /// The recipient is to buffer the sends that are blocked on it.
    StartBuffering,
    /// A long wait has been reported, so the recipient is not to report another.
    SuppressLongWaitWarning,
}

pub enum Action {
    Send(Peer, DetectorMessage),
    /// Reply to a probe, with the call site in the snapshot.
    ReplyWithCallSite(Peer, u64),
    /// Start buffering the sends that are blocked on this rank.
    StartBuffering,
    /// The job continues only because this rank's send is now buffered.
    WarnOfBuffering(Peer, WaitInfo, Certainty),
    SuppressLongWaitWarning,
    Report(Vec<(Peer, WaitInfo)>, Certainty),
}

enum Stage {
    Exploring,
    /// With the first round's snapshots of the ranks that were deadlocked in it.
    Confirming(WaitSnapshots),
    CollectingCallSites(Vec<(Peer, WaitInfo)>, Certainty),
}

#[derive(Clone, Copy, PartialEq)]
enum Delegation {
    Forbidden,
    Silent,
    WithRequest,
}

struct DetectionRound {
    stage: Stage,
    probed_ranks: BTreeSet<Peer>,
    frontier: Frontier,
    delegation: Delegation,
    snapshots: WaitSnapshots,
    /// When to continue without the missing replies.
    deadline: Duration,
    needs_evaluation: bool,
}

/// One rank's detector, for one wait. Times are the age of that wait.
pub struct Detector {
    rank: Peer,
    rank_count: u32,
    round: u64,
    detection: Option<DetectionRound>,
    next_detection_time: Duration,
    interval: Duration,
    has_reported: bool,
    has_round_request: bool,
    /// A rank that did not reply in the last round, and is probed first in the next.
    unresponsive_rank: Option<Peer>,
    actions: Vec<Action>,
}

fn get_initial_interval(rank_count: u32) -> Duration {
    if rank_count > LARGE_JOB_RANK_COUNT { LARGE_JOB_INITIAL_INTERVAL } else { INITIAL_INTERVAL }
}

/// Whether a detection round can have a result. Many correct applications have a thread that waits
/// long.
fn should_start_detection(own_snapshot: &WaitSnapshot) -> bool {
    own_snapshot.other_threads.as_ref().is_none_or(|threads| {
        own_snapshot.needs_buffering
            || threads.blocking_peer.is_some() && !threads.idle_time.is_zero()
            || threads.idle_time >= MIN_SUSPECTED_IDLE_TIME && !own_snapshot.has_reported
    })
}

impl Detector {
    pub fn new(rank: Peer, rank_count: u32, serial: u64) -> Self {
        let interval = get_initial_interval(rank_count);
        let (detection, next_detection_time, actions) = (None, Duration::ZERO, Vec::new());
        let mut detector = Self {
            rank,
            rank_count,
            round: serial << 24,
            detection,
            next_detection_time,
            interval,
            has_reported: false,
            has_round_request: false,
            unresponsive_rank: None,
            actions,
        };
        detector.schedule_next_round(Duration::ZERO);
        detector
    }

    /// Resets the backoff between rounds, because this rank's snapshot has changed.
    pub fn reset_backoff(&mut self, now: Duration) {
        let scheduled = self.next_detection_time;
        self.interval = get_initial_interval(self.rank_count);
        self.schedule_next_round(now);
        self.next_detection_time = self.next_detection_time.min(scheduled);
    }

    /// When [`Self::step`] is next due, if no message arrives first.
    pub fn deadline(&self) -> Duration {
        let pending = self.detection.as_ref().filter(|detection| detection.needs_evaluation);
        let start = if self.has_round_request { Duration::ZERO } else { self.next_detection_time };
        pending.map_or(start, |detection| detection.deadline)
    }

    /// `own_snapshot` is `None` while this rank's wait may still complete by itself.
    pub fn step(
        &mut self,
        now: Duration,
        own_snapshot: Option<&WaitSnapshot>,
        messages: Vec<(Peer, DetectorMessage)>,
    ) -> Vec<Action> {
        let (mut is_due, mut is_leader) = (now >= self.next_detection_time, false);
        for (from, message) in messages {
            match (message, own_snapshot) {
                (DetectorMessage::StartBuffering, _) => {
                    self.actions.push(Action::StartBuffering);
                    *self = Self {
                        round: self.round,
                        actions: std::mem::take(&mut self.actions),
                        ..Self::new(self.rank, self.rank_count, 0)
                    };
                    self.schedule_next_round(now);
                    is_due = false;
                }
                (DetectorMessage::SuppressLongWaitWarning, _) => {
                    self.actions.push(Action::SuppressLongWaitWarning)
                }
                (_, None) => {}
                (DetectorMessage::Probe { round, include_call_site: true }, _) => {
                    self.actions.push(Action::ReplyWithCallSite(from, round))
                }
                (DetectorMessage::Probe { round, .. }, Some(own_snapshot)) => {
                    self.actions.push(Action::Send(
                        from,
                        DetectorMessage::Reply { round, snapshot: own_snapshot.clone() },
                    ));
                }
                (DetectorMessage::Reply { round, snapshot }, _) if round == self.round => {
                    self.on_reply(now, from, snapshot)
                }
                (DetectorMessage::Reply { .. }, _) => {}
                (DetectorMessage::RequestRound, _) => self.has_round_request = true,
                (DetectorMessage::AssignLeader, _) => {
                    is_leader = true;
                    self.detection.iter_mut().for_each(|it| it.delegation = Delegation::Forbidden);
                    is_due |=
                        self.detection.as_ref().is_none_or(|detection| !detection.needs_evaluation)
                }
            }
        }
        self.probe_next_batch(now);
        let is_ready = |detection: &mut DetectionRound| {
            detection.needs_evaluation
                && (now >= detection.deadline
                    || detection.snapshots.len() == detection.probed_ranks.len())
        };
        if let Some(detection) = self.detection.take_if(is_ready) {
            self.evaluate_round(now, detection);
        } else if (is_due || self.has_round_request)
            && self.detection.as_ref().is_none_or(|detection| !detection.needs_evaluation)
        {
            self.detection = None;
            let is_requested = std::mem::take(&mut self.has_round_request);
            if let Some(own_snapshot) = own_snapshot
                .filter(|own_snapshot| !own_snapshot.wait.is_finalizing() && !self.has_reported)
            {
                let is_early =
                    self.interval < get_initial_interval(self.rank_count) * MAX_REQUESTING_BACKOFF;
                // The predecessor may not know the processes of other jobs that this rank knows.
                let delegation = if is_leader || own_snapshot.numbering.is_some() {
                    Delegation::Forbidden
                } else if is_requested || is_early {
                    Delegation::WithRequest
                } else {
                    Delegation::Silent
                };
                if is_due {
                    self.interval = MAX_INTERVAL.min(self.interval * 2);
                }
                if is_leader || should_start_detection(own_snapshot) {
                    self.begin_exploring(now, own_snapshot, delegation);
                }
            }
            if is_due {
                self.schedule_next_round(now);
            }
        }
        std::mem::take(&mut self.actions)
    }

    fn begin_exploring(
        &mut self,
        now: Duration,
        own_snapshot: &WaitSnapshot,
        delegation: Delegation,
    ) {
        self.begin_round(now, Stage::Exploring, [self.rank]);
        let hints = own_snapshot.get_blocking_peer().into_iter().chain(self.unresponsive_rank);
        let detection = self.detection.as_mut().expect("the round has begun");
        detection.frontier = Frontier::new(self.rank, own_snapshot, hints.collect());
        detection.delegation = delegation;
    }

    /// Doubles the number of probed ranks, once all of them have replied.
    fn probe_next_batch(&mut self, now: Duration) {
        let Some(detection) = &mut self.detection else { return };
        if detection.snapshots.len() == detection.probed_ranks.len() {
            let batch = detection.frontier.take_batch(detection.probed_ranks.len());
            detection.deadline = now + REPLY_TIMEOUT;
            self.send_probes(batch, false);
        }
    }

    /// Higher ranks wait a little longer, so that one is usually first.
    fn schedule_next_round(&mut self, now: Duration) {
        self.next_detection_time =
            now + self.interval + self.interval * (self.rank + 1).ilog2() / 32;
    }

    fn begin_round(
        &mut self,
        now: Duration,
        stage: Stage,
        targets: impl IntoIterator<Item = Peer>,
    ) {
        let include_call_site = matches!(stage, Stage::CollectingCallSites(..));
        let deadline = now + if include_call_site { CALL_SITE_TIMEOUT } else { REPLY_TIMEOUT };
        self.round += 1;
        self.detection = Some(DetectionRound {
            stage,
            probed_ranks: BTreeSet::new(),
            frontier: Frontier::default(),
            delegation: Delegation::Forbidden,
            snapshots: WaitSnapshots::new(),
            deadline,
            needs_evaluation: true,
        });
        self.send_probes(targets, include_call_site);
    }

    fn send_probes(&mut self, targets: impl IntoIterator<Item = Peer>, include_call_site: bool) {
        let Some(detection) = &mut self.detection else { return };
        let unprobed = targets.into_iter().filter(|&peer| detection.probed_ranks.insert(peer));
        self.actions.extend(unprobed.map(|peer| {
            Action::Send(peer, DetectorMessage::Probe { round: self.round, include_call_site })
        }));
    }

    fn on_reply(&mut self, now: Duration, from: Peer, snapshot: WaitSnapshot) {
        let Some(detection) = &mut self.detection else { return };
        if !std::mem::replace(&mut detection.needs_evaluation, true) {
            detection.deadline = now + REPLY_TIMEOUT;
        }
        let can_detect = from < self.rank_count
            && frontier::precedes(from, self.rank)
            && !snapshot.wait.is_finalizing()
            && should_start_detection(&snapshot);
        if matches!(detection.stage, Stage::Exploring) {
            detection.frontier.add_ranges(&snapshot.waits_for);
        }
        detection.snapshots.insert(from, snapshot);
        // A wait for an exiting peer is a proof that only this rank's own round includes.
        let snapshots = &detection.snapshots;
        let blocking_peer = snapshots.get(&self.rank).and_then(WaitSnapshot::get_blocking_peer);
        let may_wait_for_exit = blocking_peer
            .is_some_and(|peer| snapshots.get(&peer).is_none_or(|it| it.wait.is_finalizing()));
        if can_detect && !may_wait_for_exit && detection.delegation != Delegation::Forbidden {
            if detection.delegation == Delegation::WithRequest {
                self.actions.push(Action::Send(from, DetectorMessage::RequestRound));
            }
            self.detection = None;
        }
    }

    /// Advances to the next stage, or else keeps the round open for late replies.
    fn evaluate_round(&mut self, now: Duration, mut detection: DetectionRound) {
        let snapshots = &mut detection.snapshots;
        match detection.stage {
            Stage::Exploring => {
                let deadlocked = wait_for_graph::find_deadlocked(snapshots.iter());
                if !deadlocked.is_empty() {
                    snapshots.retain(|rank, _| deadlocked.contains(rank));
                    let targets = (0..self.rank_count).chain(deadlocked);
                    return self.begin_round(now, Stage::Confirming(detection.snapshots), targets);
                }
            }
            Stage::Confirming(ref first_snapshots) => {
                // Waits on shared memory change without a packet, so they must span both rounds.
                let is_unchanged = |(rank, snapshot): &(&Peer, &WaitSnapshot)| {
                    first_snapshots
                        .get(rank)
                        .is_some_and(|earlier| earlier.serial == snapshot.serial)
                };
                let unchanged =
                    wait_for_graph::find_deadlocked(snapshots.iter().filter(is_unchanged));
                if !unchanged.is_empty() {
                    let unchanged = snapshots.iter().filter(|(rank, _)| unchanged.contains(rank));
                    let is_proven = !wait_for_graph::find_proven(unchanged).is_empty();
                    let deadlocked = wait_for_graph::find_deadlocked(snapshots.iter());
                    snapshots.retain(|rank, _| deadlocked.contains(rank));
                    if !snapshots.is_empty() {
                        return self.resolve_deadlock(now, detection.snapshots, is_proven);
                    }
                }
            }
            Stage::CollectingCallSites(mut waits, certainty) => {
                for (rank, wait) in &mut waits {
                    wait.site = snapshots.remove(rank).and_then(|snapshot| snapshot.wait.site);
                }
                self.has_reported = certainty == Certainty::Proven;
                return self.actions.push(Action::Report(waits, certainty));
            }
        }
        let mut probed_ranks = detection.probed_ranks.iter().copied();
        self.unresponsive_rank = probed_ranks.find(|rank| !detection.snapshots.contains_key(rank));
        self.detection = Some(DetectionRound { needs_evaluation: false, ..detection });
    }

    fn resolve_deadlock(&mut self, now: Duration, mut deadlocked: WaitSnapshots, is_proven: bool) {
        let leader = deadlocked.iter().find(|(_, snapshot)| !snapshot.wait.is_finalizing());
        if let Some((&leader, _)) = leader.filter(|(rank, _)| **rank != self.rank) {
            return self.actions.push(Action::Send(leader, DetectorMessage::AssignLeader));
        }
        let threads = || deadlocked.values().filter_map(|snapshot| snapshot.other_threads.as_ref());
        let idle_time = threads().map(|it| it.idle_time).min().unwrap_or(Duration::MAX);
        let certainty = if is_proven { Certainty::Proven } else { Certainty::Suspected };
        let sender = deadlocked.iter().find(|(_, snapshot)| snapshot.needs_buffering);
        if let Some((&rank, sender)) =
            sender.filter(|_| deadlocked.values().any(|snapshot| snapshot.can_buffer))
        {
            if is_proven || !idle_time.is_zero() {
                self.actions.push(Action::WarnOfBuffering(rank, sender.wait.clone(), certainty));
            } else if now < BUSY_THREADS_TIMEOUT {
                return;
            }
            return self.actions.extend(
                deadlocked.keys().map(|&rank| Action::Send(rank, DetectorMessage::StartBuffering)),
            );
        }
        if is_proven {
            let proven = wait_for_graph::find_proven(deadlocked.iter());
            deadlocked.retain(|rank, _| proven.contains(rank));
        } else if idle_time < MIN_SUSPECTED_IDLE_TIME
            || deadlocked.values().any(|it| it.has_reported)
        {
            return;
        }
        let waits: Vec<_> =
            deadlocked.into_iter().map(|(rank, snapshot)| (rank, snapshot.wait)).collect();
        let targets = wait_report::select_representatives(&waits, self.rank_count);
        self.begin_round(now, Stage::CollectingCallSites(waits, certainty), targets);
    }
}

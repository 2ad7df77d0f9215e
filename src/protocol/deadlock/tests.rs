//! Seeded random applications over the simulated network: no false positives or negatives.

use super::*;
use crate::{ANY_SOURCE, Engine, Envelope, Limits, TransferId, Unmatched};
use fastrand::Rng;
use ferry_memory::{Buffer, SendBuffer};
use ferry_transport::sim::SimulatedTransport;
use std::collections::VecDeque;

const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
enum Step {
    Send {
        to: Peer,
        tag: i32,
        is_synchronous: bool,
    },
    Receive {
        source: i32,
        tag: i32,
    },
    /// Outside MPI, for this many ticks.
    Compute(u32),
}

struct Rank {
    engine: Engine<SimulatedTransport>,
    program: VecDeque<Step>,
    /// The transfer that it is blocked on, unless it is in `MPI_Finalize`; and since when.
    waiting: Option<(Option<TransferId>, Duration, Detector)>,
    wait_count: u64,
    /// The other ranks that its detector has sent to.
    contacted_ranks: BTreeSet<Peer>,
}

/// Deadlock-free, since all ranks process the messages in one global order. Each has a unique tag.
fn generate_programs(random: &mut Rng, ranks: u32) -> Vec<VecDeque<Step>> {
    let mut programs = vec![VecDeque::new(); ranks as usize];
    for tag in 0..random.i32(1..12) {
        let from = random.u32(..ranks);
        let to = (from + random.u32(1..ranks)) % ranks;
        if random.u8(..3) == 0 {
            programs[random.usize(..ranks as usize)].push_back(Step::Compute(random.u32(..80)));
        }
        programs[from as usize].push_back(Step::Send { to, tag, is_synchronous: random.bool() });
        let source = if random.u8(..4) == 0 { ANY_SOURCE } else { from as i32 };
        programs[to as usize].push_back(Step::Receive { source, tag });
    }
    programs
}

impl Rank {
    fn take_snapshot(&self, transfer: Option<TransferId>, ranks: u32) -> Option<WaitSnapshot> {
        let waits_for = match transfer.map(|transfer| self.engine.get_unmatched(transfer)) {
            None => 0..0,
            Some(None) => return None,
            Some(Some(Unmatched::Send { to, .. })) => to..to + 1,
            Some(Some(Unmatched::Receive(Envelope { source: ANY_SOURCE, .. }))) => 0..ranks,
            Some(Some(Unmatched::Receive(Envelope { source, .. }))) => {
                source as u32..source as u32 + 1
            }
        };
        let call = if transfer.is_some() { "MPI_Wait" } else { "MPI_Finalize" }.to_owned();
        let (waits_for, packet_counts, wait) = (
            vec![waits_for],
            self.engine.get_packet_counts(),
            WaitInfo { call, ..WaitInfo::default() },
        );
        Some(WaitSnapshot {
            serial: self.wait_count,
            waits_for,
            packet_counts,
            wait,
            ..WaitSnapshot::default()
        })
    }

    /// Returns the ranks of a deadlock that this rank reports.
    fn run_step(&mut self, rank: Peer, ranks: u32, now: Duration) -> Option<Vec<Peer>> {
        let envelope = |source, tag| Envelope { context: 0, source, tag };
        let Some((transfer, since, _)) = self.waiting else {
            let transfer = match self.program.pop_front() {
                Some(Step::Compute(ticks)) => {
                    ticks
                        .checked_sub(1)
                        .inspect(|&remaining| self.program.push_front(Step::Compute(remaining)));
                    return None;
                }
                Some(Step::Send { to, tag, is_synchronous }) => Some(self.engine.send(
                    to,
                    envelope(rank as i32, tag),
                    &SendBuffer::EMPTY,
                    is_synchronous,
                )?),
                Some(Step::Receive { source, tag }) => {
                    Some(self.engine.receive(envelope(source, tag), Buffer::EMPTY.into()))
                }
                None => None,
            };
            self.wait_count += 1;
            self.waiting = Some((transfer, now, Detector::new(rank, ranks, self.wait_count)));
            return None;
        };
        (0..ranks * 2).for_each(|_| _ = self.engine.progress());
        if transfer.is_some_and(|transfer| self.engine.transfers.is_done(transfer)) {
            self.waiting = None;
            return None;
        }
        if self.engine.detector_messages.is_empty()
            && now - since < self.waiting.as_ref()?.2.deadline()
        {
            return None;
        }
        let (own_snapshot, messages) =
            (self.take_snapshot(transfer, ranks), self.engine.detector_messages.take_all());
        for action in self.waiting.as_mut()?.2.step(now - since, own_snapshot.as_ref(), messages) {
            match action {
                Action::Send(to, message) => {
                    self.contacted_ranks.extend((to != rank).then_some(to));
                    self.engine.send_detector_message(to, message)
                }
                Action::ReplyWithCallSite(to, round) => self.engine.send_detector_message(
                    to,
                    DetectorMessage::Reply { round, snapshot: own_snapshot.clone()? },
                ),
                Action::Report(waits, _) => {
                    return Some(waits.into_iter().map(|entry| entry.0).collect());
                }
                Action::StartBuffering
                | Action::SuppressLongWaitWarning
                | Action::WarnOfBuffering(..) => {
                    unreachable!("no rank needs buffering")
                }
            }
        }
        None
    }

    fn is_finalizing(&self) -> bool {
        matches!(self.waiting, Some((None, ..)))
    }
}

fn create_ranks(programs: Vec<VecDeque<Step>>, seed: u64) -> Vec<Rank> {
    let size = programs.len() as u32;
    let limits = Limits { eager_cap: 0, deadlock_buffering_cap: 0 };
    (0..)
        .zip(SimulatedTransport::create_network(size, seed, 0, 0))
        .zip(programs)
        .map(|((rank, sim), program)| Rank {
            engine: Engine::new(sim, rank, size as usize, limits),
            program,
            waiting: None,
            wait_count: 0,
            contacted_ranks: BTreeSet::new(),
        })
        .collect()
}

/// The ranks of the first report, and how long after the last step of any application it came.
fn run_simulation(programs: Vec<VecDeque<Step>>, seed: u64) -> Option<(Vec<Peer>, Duration)> {
    let (size, random) = (programs.len() as u32, &mut Rng::with_seed(seed));
    let mut ranks = create_ranks(programs, seed);
    let (mut now, mut last_step) = (Duration::ZERO, Duration::ZERO);
    // Occasionally a rank is delayed for seconds, as by a slow link or a stopped process.
    let mut paused = (0, Duration::ZERO);
    while !ranks.iter().all(Rank::is_finalizing) {
        now += TICK;
        assert!(now - last_step < Duration::from_secs(30), "seed {seed} hangs without a report");
        if now == last_step + TICK && now > paused.1 && random.u8(..40) == 0 {
            paused = (random.u32(..size), now + TICK * random.u32(..100));
        }
        for (number, rank) in
            (0..).zip(&mut ranks).filter(|(number, _)| *number != paused.0 || now > paused.1)
        {
            let is_endless = matches!(rank.program.front(), Some(Step::Compute(1000..)));
            last_step = if rank.waiting.is_none() && !is_endless { now } else { last_step };
            if let Some(deadlocked) = rank.run_step(number, size, now) {
                return Some((deadlocked, now.saturating_sub(last_step.max(paused.1))));
            }
        }
    }
    None
}

#[test]
fn correct_programs_cause_no_false_positive() {
    for seed in 0..10_000 {
        let random = &mut Rng::with_seed(seed);
        let ranks = random.u32(2..7);
        assert_eq!(run_simulation(generate_programs(random, ranks), seed), None, "seed {seed}");
    }
}

#[test]
fn tag_mismatch_is_reported_within_five_seconds() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let ranks = random.u32(2..7);
        let mut programs = generate_programs(random, ranks);
        let receives = (0..).zip(&mut programs).flat_map(|(rank, program)| {
            program
                .iter_mut()
                .filter(|step| matches!(step, Step::Receive { .. }))
                .map(move |step| (rank, step))
        });
        let receives: Vec<(Peer, _)> = receives.collect();
        let Some((_, Step::Receive { tag, .. })) = random.choice(receives) else { unreachable!() };
        *tag = 99;
        let (deadlocked, delay) = run_simulation(programs, seed).expect("the program deadlocks");
        assert!(!deadlocked.is_empty() && delay < Duration::from_secs(5), "seed {seed}: {delay:?}");
    }
}

#[test]
fn cycle_is_detected_while_other_ranks_compute() {
    let receive = |source| VecDeque::from([Step::Receive { source, tag: 0 }]);
    let programs = vec![
        receive(4),
        receive(2),
        receive(3),
        receive(1),
        [Step::Compute(u32::MAX)].into(),
        receive(ANY_SOURCE),
    ];
    assert_eq!(run_simulation(programs, 1).map(|report| report.0), Some(vec![1, 2, 3]));
}

#[test]
fn idle_workers_contact_few_ranks() {
    const SIZE: u32 = 41;
    for coordinator in [0, SIZE - 1] {
        let get_step = |rank| match rank == coordinator {
            true => Step::Compute(u32::MAX),
            false => Step::Receive { source: ANY_SOURCE, tag: 0 },
        };
        let mut ranks = create_ranks((0..SIZE).map(|rank| [get_step(rank)].into()).collect(), 1);
        for tick in 0..500 {
            for (number, rank) in (0..).zip(&mut ranks) {
                assert_eq!(rank.run_step(number, SIZE, TICK * tick), None);
            }
        }
        let counts: Vec<_> = ranks.iter().map(|rank| rank.contacted_ranks.len()).collect();
        assert!(counts.iter().all(|&count| count <= 7), "{counts:?}");
        assert!((SIZE as usize - 1..2 * SIZE as usize).contains(&counts.iter().sum()));
    }
}

#[test]
fn deadlock_is_reported_promptly_after_others_have_waited_long() {
    const SIZE: u32 = 20;
    for last_rank in [0, 7, SIZE - 1] {
        let wildcard = Step::Receive { source: ANY_SOURCE, tag: 0 };
        let mut programs = vec![VecDeque::from([wildcard]); SIZE as usize];
        programs[last_rank as usize].push_front(Step::Compute(999));
        let (deadlocked, delay) = run_simulation(programs, 2).expect("the program deadlocks");
        assert!(deadlocked.into_iter().eq(0..SIZE) && delay < Duration::from_secs(3), "{delay:?}");
    }
}

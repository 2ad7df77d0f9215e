//! The protocol over the verbs link, on simulated adapters.

mod connections;
mod scale;
mod striping;
mod windows;

use super::*;
use fastrand::Rng;
use ferry_config::Settings;
use ferry_memory::layout::Shape;
use ferry_memory::{Buffer, Layout, Scratch};
use ferry_sys::Fatal;
use ferry_transport::Link;
use ferry_transport::sim::{AdapterProfile, DeviceEvent, Fabric, FabricConfig, Verbs};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;
const LIMITS: Limits = Limits { eager_cap: 0, deadlock_buffering_cap: 0 };
const RANKS_PER_NODE: usize = 128;
const MAX_TICK_COUNT: usize = 200_000;
const DEFAULT_CONDITIONS: FabricConfig = FabricConfig::DEFAULT;

/// The memory of a message, of which every other 8 bytes are a gap if it is scattered.
struct Memory {
    buffer: Buffer,
    _bytes: Scratch,
}

impl Memory {
    fn new(len: usize, is_scattered: bool, seed: u64) -> Rc<Self> {
        let mut bytes = vec![0; if is_scattered { 2 * len + 16 } else { len }];
        Rng::with_seed(seed).fill(&mut bytes);
        let scratch = Scratch::from_bytes(&bytes);
        let layout = Rc::new(Layout::new(&Shape::run(8), 16));
        let buffer = match is_scattered {
            // SAFETY: the scratch covers the elements, and is kept with the buffer.
            true => unsafe { Buffer::scattered(scratch.address(), len, layout) },
            false => scratch.buffer(),
        };
        Rc::new(Self { buffer, _bytes: scratch })
    }
}

struct Simulation {
    fabric: Fabric,
    engines: Vec<Engine<Verbs>>,
    /// Ranks that are outside MPI.
    computing_ranks: Vec<usize>,
    /// Whether those poll when their connection manager asks, and while they have a backlog.
    has_progress_threads: bool,
    pending: Vec<(usize, TransferId)>,
    /// Each message's source and destination.
    buffer_pairs: Vec<[Rc<Memory>; 2]>,
    seed: u64,
}

fn parse_settings(variables: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::read(&variables.iter().copied().collect()).unwrap();
    settings.verbs_eager_limit = 16 * KB;
    settings
}

fn list_rails(fabric: &Fabric) -> impl Iterator<Item = &Fabric> {
    [fabric].into_iter().chain(&fabric.secondary_rails)
}

impl Simulation {
    fn new(ranks: usize, conditions: FabricConfig, variables: &[(&str, &str)], seed: u64) -> Self {
        let (mut fabric, settings) = (Fabric::new(conditions, seed), parse_settings(variables));
        let engine = |rank| {
            let link = fabric.add_rank(ranks, &settings, &[7; 32]).expect("the limit allows verbs");
            Engine::new(link, rank as Peer, ranks, LIMITS)
        };
        let engines = (0..ranks).map(engine).collect();
        Self {
            fabric,
            engines,
            computing_ranks: vec![],
            has_progress_threads: false,
            pending: vec![],
            buffer_pairs: vec![],
            seed,
        }
    }

    /// Full nodes without a memlock limit, on a network that loses datagrams.
    fn create_cluster(rank_count: usize, profile: AdapterProfile) -> Self {
        let conditions = FabricConfig {
            limit: None,
            loss_percent: 1,
            profile,
            ranks_per_node: RANKS_PER_NODE,
            ..DEFAULT_CONDITIONS
        };
        Self::new(rank_count, conditions, &[], 1)
    }

    /// Returns the peak connection count and pinned bytes of any of `ranks`, and checks that a node
    /// of such ranks fits the adapter.
    fn check_peaks(&self, ranks: Range<usize>, profile: AdapterProfile) -> (usize, usize) {
        let open_counts = ranks.clone().map(|it| self.get_counter(it, "peak open connections"));
        let open_count = open_counts.max().unwrap() as usize;
        assert!((open_count + 1) * RANKS_PER_NODE <= profile.limits.max_queue_pairs as usize);
        (open_count, ranks.map(|rank| self.fabric.adapter(rank).peak_pinned_bytes).max().unwrap())
    }

    /// Starts a send and its receive. Only their order distinguishes two messages of a rank pair.
    fn start_transfer(
        &mut self,
        from: usize,
        to: usize,
        data: Rc<Memory>,
        destination: Rc<Memory>,
    ) {
        let envelope = Envelope { context: 4, source: from as i32, tag: 0 };
        let send = self.engines[from].send(to as Peer, envelope, &data.buffer, false);
        self.pending.extend(send.map(|send| (from, send)));
        self.pending
            .push((to, self.engines[to].receive(envelope, destination.buffer.clone().into())));
        self.buffer_pairs.push([data, destination]);
    }

    fn start_new_transfer(&mut self, from: usize, to: usize, len: usize) {
        let seed = 1 + self.buffer_pairs.len() as u64;
        self.start_transfer(from, to, Memory::new(len, false, seed), Memory::new(len, false, 0));
    }

    fn tick(&mut self) {
        self.fabric.tick();
        for (rank, engine) in self.engines.iter_mut().enumerate() {
            let is_requested = std::mem::take(&mut self.fabric.adapter(rank).has_poll_request);
            let is_polling = !self.computing_ranks.contains(&rank)
                || self.has_progress_threads && (is_requested || engine.transport.has_backlog());
            while is_polling && engine.progress() {}
        }
    }

    fn run_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let has_finished = (0..MAX_TICK_COUNT).any(|_| {
            self.tick();
            is_done(self)
        });
        assert!(has_finished, "seed {} hangs", self.seed);
    }

    fn finish_transfers(&mut self) {
        self.run_until(|Self { pending, engines, .. }| {
            pending.retain(|&(rank, transfer)| !engines[rank].transfers.is_done(transfer));
            pending.is_empty()
        });
        for [data, destination] in self.buffer_pairs.drain(..) {
            assert!(data.buffer.to_vec() == destination.buffer.to_vec(), "seed {}", self.seed);
        }
    }

    /// Each rank disconnects as soon as its link has no backlog.
    fn finalize(mut self) {
        self.finish_transfers();
        self.engines.iter_mut().for_each(|engine| engine.transport.begin_shutdown());
        self.run_until(|this| {
            let active_ranks = this.engines.iter().enumerate().filter(|(rank, engine)| {
                for rail in list_rails(&this.fabric) {
                    rail.adapter(*rank).is_unreachable |= !engine.transport.has_backlog();
                }
                engine.transport.has_backlog()
            });
            active_ranks.count() == 0
        });
    }

    fn get_counter(&self, rank: usize, name: &str) -> u64 {
        let counters = self.engines[rank].transport.counters();
        counters.iter().find(|counter| counter.0 == format!("verbs {name}")).unwrap().1
    }

    fn expect_failure(&mut self) -> String {
        let failure = catch_unwind(AssertUnwindSafe(|| self.finish_transfers())).unwrap_err();
        failure.downcast::<Fatal>().expect("the error is fatal").0
    }
}

#[test]
fn random_traffic_is_delivered_despite_injected_failures() {
    for seed in 0..120 {
        let random = &mut Rng::with_seed(seed);
        let conditions = FabricConfig {
            limit: random.choice([Some(256 * KB), Some(MB), Some(8 * MB), None]).unwrap(),
            registration_failure_percent: random.choice([0, 0, 20, 100]).unwrap(),
            profile: random.choice(AdapterProfile::ALL).unwrap().1,
            keeps_registrations: random.bool(),
            ..DEFAULT_CONDITIONS
        };
        let variables = [
            ("FERRY_VERBS_OPERATIONS", random.choice(["send", "read", "write", "310"]).unwrap()),
            ("FERRY_VERBS_PIECE_SIZE", random.choice(["1", "40k", "1M"]).unwrap()),
            ("FERRY_VERBS_PIPELINE_DEPTH", random.choice(["1", "4", "1000"]).unwrap()),
            ("FERRY_MEMLOCK_SEND", random.choice(["auto", "auto", "0", "1G"]).unwrap()),
            ("FERRY_MEMLOCK_RECV", random.choice(["auto", "auto", "0", "1G"]).unwrap()),
            ("FERRY_VERBS_MAX_CONNECTIONS", random.choice(["auto", "2", "2", "3"]).unwrap()),
        ];
        let ranks = random.usize(2..7);
        let mut simulation = Simulation::new(ranks, conditions, &variables, seed);
        for message_index in 0..60 {
            let sizes = [0, 8, 104, 105, 16 * KB, 16 * KB + 1, 32 * KB, 100_001, 300 * KB];
            let (len, from) = (random.choice(sizes).unwrap(), random.usize(..ranks));
            let [data, destination] =
                [message_index + 1, 0].map(|seed| Memory::new(len, random.u8(..5) == 0, seed));
            simulation.start_transfer(
                from,
                (from + random.usize(1..ranks)) % ranks,
                data,
                destination,
            );
            if random.u8(..4) == 0 {
                simulation.computing_ranks = vec![random.usize(..2 * ranks)];
                (0..random.u8(..20)).for_each(|_| simulation.tick());
            }
        }
        simulation.computing_ranks.clear();
        simulation.finalize();
    }
}

#[test]
fn bidirectional_large_sends_complete_under_any_memlock_limit_with_one_warning() {
    for limit in [256 * KB, MB, 8 * MB] {
        let mut simulation =
            Simulation::new(2, FabricConfig { limit: Some(limit), ..DEFAULT_CONDITIONS }, &[], 1);
        (0..32)
            .for_each(|message| simulation.start_new_transfer(message / 16, 1 - message / 16, MB));
        simulation.finish_transfers();
        let pools = ["send", "receive"]
            .map(|pool| simulation.get_counter(0, &format!("peak pinned bytes, {pool} pool")));
        assert!(pools[0] + pools[1] <= limit as u64 * 3 / 4);
        let warnings = &simulation.fabric.adapter(0).warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(&format!("-l is {} kB", limit / KB)));
    }
}

#[test]
fn concurrent_sends_from_one_buffer_share_registrations() {
    for keeps_registrations in [true, false] {
        let mut simulation =
            Simulation::new(2, FabricConfig { keeps_registrations, ..DEFAULT_CONDITIONS }, &[], 2);
        let [data, destination] = [1, 0].map(|seed| Memory::new(4 * MB, false, seed));
        for round in 1..=2 {
            (0..16)
                .for_each(|_| simulation.start_transfer(0, 1, data.clone(), destination.clone()));
            simulation.finish_transfers();
            let expected = if keeps_registrations { 4 } else { 4 * round };
            assert_eq!(
                [0, 1].map(|rank| simulation.get_counter(rank, "registrations")),
                [expected; 2]
            );
        }
        assert!(simulation.fabric.adapter(0).warnings.is_empty());
    }
}

/// The table in `docs/rdma.md`.
#[test]
fn work_request_counts_match_documentation() {
    for (operations, len, expected) in [
        ("write", 8, [1, 0]),
        ("write", 16 * KB, [1, 0]),
        ("write", 24 * KB, [3, 1]),
        ("write", MB, [2, 2]),
        ("write", 4 * MB, [5, 5]),
        ("read", MB, [2, 4]),
        ("send", MB, [65, 1]),
    ] {
        let mut simulation =
            Simulation::new(2, DEFAULT_CONDITIONS, &[("FERRY_VERBS_OPERATIONS", operations)], 3);
        simulation.start_new_transfer(0, 1, len);
        simulation.finish_transfers();
        let count = |rank, name| simulation.get_counter(rank, name);
        let requests =
            [0, 1].map(|rank| count(rank, "work requests") - count(rank, "credit messages"));
        // An eager message of a sixteenth of the protocol's credit has that credit returned.
        let returned = u64::from(len == 16 * KB);
        assert_eq!(requests, [expected[0], expected[1] + returned], "{operations} of {len}");
    }
}

#[test]
fn connections_succeed_after_memlock_limit_is_exhausted() {
    let mut simulation =
        Simulation::new(40, FabricConfig { limit: Some(8 * MB), ..DEFAULT_CONDITIONS }, &[], 4);
    for peer in 1..40 {
        simulation.fabric.adapter(0).pinned_bytes = 8 * MB;
        simulation.start_new_transfer(0, peer, 200 * KB);
        simulation.start_new_transfer(peer, 0, 200 * KB);
        simulation.tick();
    }
    simulation.finalize();
}

#[test]
fn job_of_4096_ranks_completes_with_small_pools() {
    const RANKS: usize = 4096;
    let conditions = FabricConfig {
        limit: Some(32 * MB),
        registration_failure_percent: 20,
        ..DEFAULT_CONDITIONS
    };
    let pools = [
        ("FERRY_MEMLOCK_SEND", "128k"),
        ("FERRY_MEMLOCK_RECV", "128k"),
        ("FERRY_VERBS_MAX_CONNECTIONS", "64"),
    ];
    let mut simulation = Simulation::new(RANKS, conditions, &pools, 5);
    for rank in 1..RANKS {
        simulation.start_new_transfer(rank, rank % (RANKS - 1) + 1, 33 * KB);
    }
    for rank in (16..RANKS).step_by(16) {
        simulation.start_new_transfer(rank, 0, if rank % 64 == 0 { 40 * KB } else { 200 });
    }
    simulation.finish_transfers();
    let open_counts = [0, 9, 16].map(|rank| simulation.get_counter(rank, "peak open connections"));
    assert_eq!(open_counts, [64, 2, 3]);
    assert!(simulation.get_counter(0, "peak pinned bytes, receive pool") <= 128 << 10);
    simulation.finalize();
}

#[test]
fn memlock_limit_below_queue_size_fails_at_startup() {
    for (limit, ranks) in [(0, 2), (64 * KB, 2), (128 * KB, 4096)] {
        let mut fabric = Fabric::new(FabricConfig { limit: Some(limit), ..DEFAULT_CONDITIONS }, 6);
        let error = fabric.add_rank(ranks, &parse_settings(&[]), &[7; 32]).err();
        assert_eq!(error.as_deref(), Some("RDMA needs 256 kB free to start"));
    }
}

#[test]
fn peers_outside_mpi_for_hours_neither_time_out_nor_block_others() {
    let mut simulation =
        Simulation::new(5, FabricConfig { limit: Some(2 * MB), ..DEFAULT_CONDITIONS }, &[], 7);
    (1..3).for_each(|peer| simulation.start_new_transfer(0, peer, 8));
    simulation.finish_transfers();
    simulation.computing_ranks = vec![1, 2, 3];
    (0..36).for_each(|message| simulation.start_new_transfer(0, 1 + message % 3, 16 * KB));
    assert!(simulation.pending.iter().all(|&(rank, _)| rank != 0), "eager sends are done");
    for _ in 0..3 * 3600 {
        simulation.fabric.advance_time(Duration::from_secs(1));
        simulation.tick();
    }
    let (pending, copies) = (simulation.pending.split_off(0), simulation.buffer_pairs.split_off(0));
    simulation.start_new_transfer(0, 4, MB);
    simulation.finish_transfers();
    (simulation.pending, simulation.buffer_pairs, simulation.computing_ranks) =
        (pending, copies, vec![]);
    simulation.finalize();
}

#[test]
fn unreachable_peer_error_names_both_ranks_and_hosts() {
    for (was_connected, cause) in [(true, "retry counter exceeded"), (false, "connection requests")]
    {
        let mut simulation = Simulation::new(3, DEFAULT_CONDITIONS, &[], 8);
        simulation.start_new_transfer(1, if was_connected { 2 } else { 0 }, 8);
        simulation.finish_transfers();
        (0..100).for_each(|_| simulation.tick());
        simulation.fabric.adapter(2).is_unreachable = true;
        simulation.start_new_transfer(1, 2, 8);
        let failure = simulation.expect_failure();
        assert!(failure.contains("rank 1 on host1 and rank 2 on host2") && failure.contains(cause));
    }
}

#[test]
fn connection_request_without_job_secret_is_rejected() {
    let mut simulation = Simulation::new(1, DEFAULT_CONDITIONS, &[], 9);
    let unauthenticated = simulation.fabric.add_rank(2, &parse_settings(&[]), &[8; 32]).unwrap();
    simulation.engines.push(Engine::new(unauthenticated, 1, 2, LIMITS));
    simulation.start_new_transfer(1, 0, 8);
    assert!(simulation.expect_failure().contains("connection requests"));
    assert_eq!(simulation.get_counter(0, "connections"), 0);
}

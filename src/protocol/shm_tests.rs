//! The protocol over the shared memory of a node with many ranks, all in one thread.

use super::*;
use ferry_bootstrap::job::Job;
use ferry_config::Settings;
use ferry_memory::Scratch;
use ferry_transport::{Network, connect};
use std::os::unix::fs::MetadataExt;

const RANK_COUNT: u32 = 256;
const LIMITS: Limits = Limits { eager_cap: 64 << 20, deadlock_buffering_cap: 0 };

struct Node {
    engines: Vec<Engine<Network>>,
    shared_memory: std::fs::File,
}

impl Node {
    fn new() -> Self {
        let mut jobs = Job::simulate_node(RANK_COUNT);
        let shared_memory = std::fs::File::from(jobs[0].shared_memory.try_clone().unwrap());
        for job in &mut jobs {
            job.shared_memory = shared_memory.try_clone().unwrap().into();
        }
        let settings = Settings::read(&Default::default()).unwrap();
        let create_engine = |job: &Job| {
            let network = connect(job, &settings, || ()).unwrap();
            Engine::new(network, job.rank, RANK_COUNT as usize, LIMITS)
        };
        Self { engines: jobs.iter().map(create_engine).collect(), shared_memory }
    }

    fn get_allocated_bytes(&self) -> u64 {
        self.shared_memory.metadata().unwrap().blocks() * 512
    }

    fn run_until_idle(&mut self) {
        let mut has_progressed = true;
        while std::mem::take(&mut has_progressed) {
            for engine in &mut self.engines {
                while engine.progress() {
                    has_progressed = true;
                }
            }
        }
    }

    /// Starts a message of `len` bytes for each pair, and then runs one rank at a time until it is
    /// blocked, which maximizes the backlog.
    fn transfer(&mut self, pairs: &[(Peer, Peer)], len: usize) {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        let data = Scratch::from_bytes(&bytes).buffer();
        let mut receives = Vec::new();
        for &(from, to) in pairs {
            let envelope = Envelope { context: 4, source: from as i32, tag: 0 };
            let buffer = Scratch::from_bytes(&vec![0; len]).buffer();
            let receive = self.engines[to as usize].receive(envelope, buffer.clone().into());
            receives.push((to, receive, buffer));
            self.engines[from as usize].send(to, envelope, &data, false);
        }
        self.run_until_idle();
        for (to, receive, buffer) in &receives {
            assert!(self.engines[*to as usize].transfers.is_done(*receive));
            assert!(buffer.to_vec() == bytes);
        }
    }
}

#[test]
fn rank_that_sends_to_255_peers_allocates_under_8_mb() {
    let mut node = Node::new();
    // A rank allocates only for its own sends, so from here on all growth is that of rank 0.
    node.transfer(&Vec::from_iter((1..RANK_COUNT).map(|peer| (peer, 0))), 8);
    let initial_bytes = node.get_allocated_bytes();
    let pairs = Vec::from_iter((1..RANK_COUNT).map(|peer| (0, peer)));
    for len in [900, 4_000, 70_000, 530_000] {
        node.transfer(&pairs, len);
    }
    let allocated_bytes = node.get_allocated_bytes() - initial_bytes;
    assert!((1_000_000..8_000_000).contains(&allocated_bytes), "{allocated_bytes} bytes");
}

#[test]
fn exhausted_budget_does_not_block_other_peers() {
    let mut node = Node::new();
    let data = Scratch::from_bytes(&[0; 60_000]).buffer();
    // These eager messages hold the whole budget, since their receivers do not run.
    for peer in 4..60 {
        node.engines[0].send(peer, Envelope { context: 4, source: 0, tag: 0 }, &data, false);
    }
    node.engines.truncate(4);
    assert!(node.engines[0].transport.check_congestion(2).is_some());
    node.transfer(&[(0, 2), (0, 3)], 2_000_000);
}

#[test]
fn speculation_stops_after_a_late_receive_and_resumes_after_an_early_one() {
    let mut node = Node::new();
    let envelope = Envelope { context: 4, source: 0, tag: 0 };
    let data = Scratch::from_bytes(&[7; 100_000]).buffer();
    let completes_without_sender = |is_late: bool| {
        node.engines[0].send(1, envelope, &data, false);
        while is_late && node.engines[1].progress() {}
        let buffer = Scratch::from_bytes(&[0; 100_000]).buffer();
        let receive = node.engines[1].receive(envelope, buffer.clone().into());
        while node.engines[1].progress() {}
        let is_done = node.engines[1].transfers.is_done(receive);
        node.run_until_idle();
        assert!(buffer.to_vec() == data.to_vec());
        is_done
    };
    let results = [false, true, false, false].map(completes_without_sender);
    assert_eq!(results, [true, false, false, true]);
}

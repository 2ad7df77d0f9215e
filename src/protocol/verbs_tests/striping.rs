//! Large messages over several equal ports.

use super::*;

const TWO_PORTS: FabricConfig = FabricConfig { port_count: 2, ..DEFAULT_CONDITIONS };

impl Simulation {
    /// Moves a message that makes the secondary rails connect, and waits for their timeout.
    fn connect_rails(&mut self, from: usize, to: usize) {
        self.start_new_transfer(from, to, MB);
        self.finish_transfers();
        let deadline = self.fabric.get_time() + Duration::from_secs(4);
        self.run_until(|this| this.fabric.get_time() > deadline);
    }

    fn count_striped_receives(&mut self, from: usize, to: usize, len: usize) -> u64 {
        let previous_count = self.get_counter(to, "striped receives");
        self.start_new_transfer(from, to, len);
        self.finish_transfers();
        self.get_counter(to, "striped receives") - previous_count
    }

    fn list_warnings(&self, rank: usize) -> Vec<String> {
        self.fabric.adapter(rank).warnings.clone()
    }
}

#[test]
fn each_rail_carries_equal_share_of_large_message() {
    for (port_count, max_rails, len, expected) in [
        (2, "4", 256 * KB - 1, vec![256, 0]),
        (2, "4", 256 * KB, vec![128, 128]),
        (2, "1", 4 * MB, vec![4096, 0]),
        (4, "4", 384 * KB, vec![128, 128, 128, 0]),
        (5, "4", 8 * MB, vec![2048, 2048, 2048, 2048, 0]),
    ] {
        for operations in ["write", "read"] {
            let variables =
                [("FERRY_VERBS_MAX_RAILS", max_rails), ("FERRY_VERBS_OPERATIONS", operations)];
            let conditions = FabricConfig { port_count, ..DEFAULT_CONDITIONS };
            let mut simulation = Simulation::new(2, conditions, &variables, 1);
            simulation.connect_rails(0, 1);
            let take_kilobytes = |rail: &Fabric| {
                let take = |rank| std::mem::take(&mut rail.adapter(rank).rdma_bytes);
                (take(0) + take(1)).div_ceil(KB)
            };
            list_rails(&simulation.fabric).for_each(|rail| _ = take_kilobytes(rail));
            simulation.start_new_transfer(0, 1, len);
            simulation.finish_transfers();
            let kilobytes: Vec<_> = list_rails(&simulation.fabric).map(take_kilobytes).collect();
            assert_eq!(kilobytes, expected, "{operations} of {len}");
            assert_eq!(simulation.list_warnings(1), [""; 0]);
            simulation.finalize();
        }
    }
}

#[test]
fn random_striped_traffic_is_delivered_within_memlock_limit() {
    let mut striped_count = 0;
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let conditions = FabricConfig {
            limit: random.choice([Some(32 * MB), Some(64 * MB), None]).unwrap(),
            registration_failure_percent: random.choice([0, 0, 20, 100]).unwrap(),
            profile: AdapterProfile::ALL[seed as usize % 4].1,
            keeps_registrations: random.bool(),
            port_count: random.usize(2..5),
            ..DEFAULT_CONDITIONS
        };
        let variables = [
            ("FERRY_VERBS_OPERATIONS", random.choice(["read", "write"]).unwrap()),
            ("FERRY_VERBS_PIECE_SIZE", random.choice(["40k", "1M"]).unwrap()),
            ("FERRY_MEMLOCK_SEND", random.choice(["auto", "0", "1G"]).unwrap()),
            ("FERRY_MEMLOCK_RECV", random.choice(["auto", "0", "1G"]).unwrap()),
            ("FERRY_VERBS_MAX_CONNECTIONS", random.choice(["auto", "2"]).unwrap()),
        ];
        let rank_count = random.usize(2..6);
        let mut simulation = Simulation::new(rank_count, conditions, &variables, seed);
        simulation.has_progress_threads = random.bool();
        for message_index in 0..30 {
            let len = random.choice([8, 40 * KB, 256 * KB, 512 * KB + 1, MB + 7]).unwrap();
            let [data, destination] =
                [message_index + 1, 0].map(|seed| Memory::new(len, random.u8(..16) == 0, seed));
            let from = random.usize(..rank_count);
            let to = (from + random.usize(1..rank_count)) % rank_count;
            simulation.start_transfer(from, to, data, destination);
            simulation.computing_ranks = vec![random.usize(..2 * rank_count)];
            (0..random.u8(..40)).for_each(|_| simulation.tick());
        }
        simulation.computing_ranks.clear();
        simulation.finish_transfers();
        for rank in 0..rank_count {
            let rails = list_rails(&simulation.fabric);
            let pinned_bytes: usize = rails.map(|rail| rail.adapter(rank).peak_pinned_bytes).sum();
            assert!(conditions.limit.is_none_or(|limit| pinned_bytes <= limit), "seed {seed}");
            striped_count += simulation.get_counter(rank, "striped receives");
        }
        simulation.finalize();
    }
    assert!(striped_count > 50, "{striped_count}");
}

#[test]
fn rails_share_each_memlock_pool() {
    let pools = [("FERRY_MEMLOCK_SEND", "6M"), ("FERRY_MEMLOCK_RECV", "6M")];
    let mut simulation = Simulation::new(2, TWO_PORTS, &pools, 2);
    simulation.connect_rails(0, 1);
    assert_eq!(simulation.count_striped_receives(0, 1, 12 * MB), 1);
    for (rank, pool) in ["send", "receive"].into_iter().enumerate() {
        let peak_bytes = simulation.get_counter(rank, &format!("peak pinned bytes, {pool} pool"));
        assert!((5 << 20..=6 << 20).contains(&peak_bytes), "{pool}: {peak_bytes}");
        assert!(simulation.list_warnings(rank)[0].contains("is 6144 kB"));
    }
}

#[test]
fn striped_sends_from_one_buffer_share_registrations() {
    let conditions = FabricConfig { keeps_registrations: false, ..TWO_PORTS };
    let mut simulation = Simulation::new(2, conditions, &[], 3);
    simulation.connect_rails(0, 1);
    let previous_count = simulation.get_counter(0, "registrations");
    let [data, destination] = [1, 0].map(|seed| Memory::new(2 * MB, false, seed));
    (0..8).for_each(|_| simulation.start_transfer(0, 1, data.clone(), destination.clone()));
    simulation.finish_transfers();
    assert_eq!(simulation.get_counter(0, "registrations") - previous_count, 2);
}

#[test]
fn unreachable_rail_carries_no_data_and_is_reported() {
    for unreachable_rank in [0, 1] {
        let mut simulation = Simulation::new(3, TWO_PORTS, &[], 4);
        simulation.fabric.secondary_rails[0].adapter(unreachable_rank).is_unreachable = true;
        simulation.connect_rails(0, 1);
        assert_eq!(simulation.count_striped_receives(0, 1, MB), 0);
        let warnings = simulation.list_warnings(1);
        assert!(warnings[0].contains("port port1 of host1 does not reach host0"), "{warnings:?}");
        let reachable_rank = 1 - unreachable_rank;
        simulation.connect_rails(2, reachable_rank);
        assert_eq!(simulation.count_striped_receives(2, reachable_rank, MB), 1);
        simulation.finalize();
    }
}

#[test]
fn rail_that_reaches_no_peer_stops_connecting() {
    let mut simulation = Simulation::new(6, TWO_PORTS, &[], 5);
    (1..6)
        .for_each(|rank| simulation.fabric.secondary_rails[0].adapter(rank).is_unreachable = true);
    (1..6).for_each(|rank| simulation.connect_rails(rank, 0));
    assert_eq!(simulation.list_warnings(0).len(), 2);
    simulation.finalize();
}

#[test]
fn ranks_with_different_rail_counts_use_common_rails() {
    let mut simulation = Simulation::new(0, FabricConfig { port_count: 3, ..TWO_PORTS }, &[], 6);
    for (max_rails, rank) in ["3", "2", "1"].into_iter().zip(0..) {
        let settings = parse_settings(&[("FERRY_VERBS_MAX_RAILS", max_rails)]);
        let link = simulation.fabric.add_rank(3, &settings, &[7; 32]).unwrap();
        simulation.engines.push(Engine::new(link, rank, 3, LIMITS));
    }
    for (from, to, expected) in [(1, 0, 1), (0, 1, 1), (2, 0, 0), (0, 2, 0)] {
        simulation.connect_rails(from, to);
        assert_eq!(simulation.count_striped_receives(from, to, MB), expected, "{from} to {to}");
        assert_eq!(simulation.list_warnings(to), [""; 0]);
    }
    simulation.finalize();
}

/// A sixteenth of 128 queue pairs, for 2 ranks, is a datagram queue pair and 3 connections.
#[test]
fn full_secondary_rail_refuses_connections_without_evicting() {
    let mut conditions = FabricConfig { ranks_per_node: 2, ..TWO_PORTS };
    conditions.profile.limits.max_queue_pairs = 128;
    for is_root_sender in [false, true] {
        let mut simulation = Simulation::new(6, conditions, &[], 7);
        let get_ends = |peer| if is_root_sender { (0, peer) } else { (peer, 0) };
        (1..6).map(get_ends).for_each(|(from, to)| simulation.connect_rails(from, to));
        let striped_counts: Vec<_> = (1..6)
            .map(get_ends)
            .map(|(from, to)| simulation.count_striped_receives(from, to, MB))
            .collect();
        assert_eq!(striped_counts, [1, 1, 1, 0, 0]);
        assert_eq!(simulation.get_counter(0, "connections"), 5 + 3);
        simulation.finalize();
    }
}

#[test]
fn secondary_rail_without_free_queue_pairs_is_reported() {
    for exhausted_rank in [0, 1] {
        let mut simulation = Simulation::new(2, TWO_PORTS, &[], 8);
        *simulation.fabric.secondary_rails[0].get_queue_pair_count(exhausted_rank) =
            AdapterProfile::MLX5.limits.max_queue_pairs;
        simulation.connect_rails(0, 1);
        assert_eq!(simulation.count_striped_receives(0, 1, MB), 0);
        assert!(simulation.list_warnings(exhausted_rank)[0].contains("cannot create a queue pair"));
        simulation.finalize();
    }
}

#[test]
fn failure_of_connected_rail_ends_job_and_names_port() {
    let mut simulation = Simulation::new(2, TWO_PORTS, &[], 9);
    simulation.connect_rails(0, 1);
    simulation.fabric.secondary_rails[0].adapter(0).is_unreachable = true;
    simulation.start_new_transfer(0, 1, MB);
    let failure = simulation.expect_failure();
    assert!(failure.contains("retry counter exceeded") && failure.contains("The port is port1"));
}

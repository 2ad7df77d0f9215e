//! Bounded connections, and the limits and failures of adapters.

use super::*;

const BUDGET_OF_TWO: [(&str, &str); 1] = [("FERRY_VERBS_MAX_CONNECTIONS", "2")];

impl Simulation {
    fn start_all_to_all(&mut self, mut get_len: impl FnMut() -> usize) {
        let rank_count = self.engines.len();
        for distance in 1..rank_count {
            for rank in 0..rank_count {
                self.start_new_transfer(rank, (rank + distance) % rank_count, get_len());
            }
        }
    }
}

#[test]
fn all_to_all_with_two_connections_keeps_data_and_order() {
    for seed in 0..80 {
        let random = &mut Rng::with_seed(seed);
        let conditions = FabricConfig {
            limit: random.choice([Some(256 * KB), Some(8 * MB)]).unwrap(),
            loss_percent: random.choice([0, 16, 40]).unwrap(),
            profile: AdapterProfile::ALL[seed as usize % 4].1,
            ..DEFAULT_CONDITIONS
        };
        let rank_count = random.usize(4..9);
        let mut simulation = Simulation::new(rank_count, conditions, &BUDGET_OF_TWO, seed);
        for _ in 0..3 {
            simulation
                .start_all_to_all(|| random.choice([0, 8, 8, 900, 20 * KB, 70 * KB]).unwrap());
            (0..random.u8(..)).for_each(|_| simulation.tick());
        }
        simulation.finish_transfers();
        for rank in 0..rank_count {
            assert_eq!(simulation.get_counter(rank, "peak open connections"), 2, "seed {seed}");
        }
        simulation.finalize();
    }
}

/// The rounds of a dissemination barrier, after which each rank exits without waiting for others.
#[test]
fn ranks_exit_independently_after_final_barrier() {
    for seed in 0..100 {
        let rank_count = 3 + seed as usize % 11;
        let conditions = FabricConfig { loss_percent: 0, ..DEFAULT_CONDITIONS };
        let mut simulation = Simulation::new(rank_count, conditions, &BUDGET_OF_TWO, seed);
        // Each message is long enough to have its credit returned, which no rank waits for.
        let memory = Memory::new(16 * KB, false, 1);
        let mut rounds = vec![(1, None); rank_count];
        simulation.run_until(|Simulation { engines, fabric, .. }| {
            for (rank, (engine, (distance, receive))) in
                engines.iter_mut().zip(&mut rounds).enumerate()
            {
                if receive.is_some_and(|receive| !engine.transfers.is_done(receive)) {
                    continue;
                }
                if *distance >= rank_count {
                    engine.transport.begin_shutdown();
                    fabric.adapter(rank).is_unreachable |= !engine.transport.has_backlog();
                    continue;
                }
                let envelope = Envelope { context: 4, source: 0, tag: *distance as i32 };
                let to = (rank + *distance) % rank_count;
                assert!(engine.send(to as Peer, envelope, &memory.buffer, false).is_none());
                *receive = Some(engine.receive(envelope, memory.buffer.clone().into()));
                *distance *= 2;
            }
            (0..rank_count).all(|rank| fabric.adapter(rank).is_unreachable)
        });
        let time = simulation.fabric.get_time();
        assert!(time < Duration::from_secs(5), "seed {seed} waited for a timeout: {time:?}");
    }
}

#[test]
fn computing_peers_do_not_keep_connections_from_others() {
    let mut simulation = Simulation::new(4, DEFAULT_CONDITIONS, &BUDGET_OF_TWO, 1);
    (1..3).for_each(|peer| simulation.start_new_transfer(0, peer, 8));
    simulation.finish_transfers();
    (simulation.computing_ranks, simulation.has_progress_threads) = (vec![1, 2], true);
    // More than the window, so that both connections stay busy.
    (0..100).for_each(|message| simulation.start_new_transfer(0, 1 + message % 2, 8));
    let (pending, pairs) = (simulation.pending.split_off(0), simulation.buffer_pairs.split_off(0));
    simulation.start_new_transfer(0, 3, MB);
    simulation.finish_transfers();
    (simulation.pending, simulation.buffer_pairs) = (pending, pairs);
    simulation.computing_ranks.clear();
    simulation.finalize();
}

#[test]
fn least_recently_used_connection_is_closed() {
    let budget = [("FERRY_VERBS_MAX_CONNECTIONS", "3")];
    let mut simulation = Simulation::new(20, DEFAULT_CONDITIONS, &budget, 2);
    for peer in (2..20).flat_map(|peer| [1, peer]) {
        simulation.start_new_transfer(peer, 0, 8);
        simulation.finish_transfers();
    }
    assert_eq!(simulation.get_counter(1, "connections"), 1);
    assert!(simulation.fabric.adapter(0).warnings.is_empty(), "the user has set the budget");
}

#[test]
fn budget_is_share_of_adapter_queue_pairs() {
    let mut conditions = FabricConfig { ranks_per_node: 8, ..DEFAULT_CONDITIONS };
    conditions.profile.limits.max_queue_pairs = 64;
    let mut simulation = Simulation::new(24, conditions, &[], 3);
    simulation.start_all_to_all(|| 300);
    simulation.finish_transfers();
    assert!((0..24).all(|rank| simulation.get_counter(rank, "peak open connections") == 6));
    let warnings = simulation.fabric.adapter(0).warnings.clone();
    assert!(warnings.len() == 1 && warnings[0].contains("than the 6 connections"), "{warnings:?}");
    simulation.finalize();
}

#[test]
fn budget_shrinks_when_another_job_takes_queue_pairs() {
    let mut simulation = Simulation::new(12, DEFAULT_CONDITIONS, &[], 4);
    *simulation.fabric.get_queue_pair_count(0) = AdapterProfile::MLX5.limits.max_queue_pairs - 3;
    (1..12).for_each(|peer| simulation.start_new_transfer(peer, 0, 40 * KB));
    simulation.finish_transfers();
    assert_eq!(simulation.get_counter(0, "peak open connections"), 3);
    simulation.finalize();
}

#[test]
fn adapter_without_free_queue_pairs_fails_at_startup() {
    let mut fabric = Fabric::new(DEFAULT_CONDITIONS, 5);
    *fabric.get_queue_pair_count(0) = AdapterProfile::MLX5.limits.max_queue_pairs;
    let error = fabric.add_rank(2, &parse_settings(&[]), &[7; 32]).err().unwrap();
    assert!(error.starts_with("its queues cannot be created"), "{error}");
}

#[test]
fn inline_size_is_largest_that_adapter_accepts() {
    for ((name, profile), expected) in AdapterProfile::ALL.into_iter().zip([3, 2, 2, 0]) {
        let mut simulation =
            Simulation::new(2, FabricConfig { profile, ..DEFAULT_CONDITIONS }, &[], 6);
        [0, 72, 104, 105].into_iter().for_each(|len| simulation.start_new_transfer(0, 1, len));
        simulation.finish_transfers();
        assert_eq!(simulation.get_counter(0, "inline sends"), expected, "{name}");
    }
}

#[test]
fn partition_with_full_membership_is_selected() {
    let mut conditions = DEFAULT_CONDITIONS;
    conditions.profile.partition_keys = &[0x7FFF, 0, 0x8012];
    let send_message = |key| {
        let mut simulation = Simulation::new(2, conditions, &[("FERRY_VERBS_PKEY", key)], 7);
        simulation.start_new_transfer(0, 1, 8);
        simulation
    };
    ["auto", "0x12", "0x8012"].into_iter().for_each(|key| send_message(key).finalize());
    assert!(send_message("0xffff").expect_failure().contains("connection requests"));
    let settings = parse_settings(&[("FERRY_VERBS_PKEY", "0x8013")]);
    let error = Fabric::new(conditions, 7).add_rank(2, &settings, &[7; 32]).err();
    assert_eq!(error.as_deref(), Some("its partition table lacks FERRY_VERBS_PKEY=0x8013"));
}

#[test]
fn fatal_event_ends_job_and_names_latest_port_event() {
    let mut simulation = Simulation::new(2, DEFAULT_CONDITIONS, &[], 8);
    simulation.start_new_transfer(0, 1, MB);
    simulation.fabric.adapter(1).events.extend([
        DeviceEvent::PortChanged(c"port error".as_ptr()),
        DeviceEvent::Fatal(c"CQ error".as_ptr()),
    ]);
    assert_eq!(
        simulation.expect_failure(),
        "the RDMA adapter of rank 1 on host1 failed: CQ error. \
         The port's latest event was \"port error\""
    );
}

#[test]
fn pinned_memory_does_not_grow_with_job() {
    for limit in [None, Some(8 * MB)] {
        let get_pinned_bytes = |rank_count| {
            let conditions = FabricConfig { limit, ranks_per_node: 128, ..DEFAULT_CONDITIONS };
            let mut fabric = Fabric::new(conditions, 9);
            let _link = fabric.add_rank(rank_count, &parse_settings(&[]), &[7; 32]).unwrap();
            fabric.adapter(0).pinned_bytes
        };
        assert_eq!(get_pinned_bytes(131_072), get_pinned_bytes(2048));
    }
}

#[test]
fn burst_of_requests_that_overruns_datagram_queue_is_served() {
    let conditions = FabricConfig { limit: Some(512 * KB), ..DEFAULT_CONDITIONS };
    let mut simulation = Simulation::new(200, conditions, &[], 10);
    (1..200).for_each(|rank| simulation.start_new_transfer(rank, 0, 8));
    simulation.finish_transfers();
    assert!(simulation.fabric.adapter(0).overrun_datagram_count > 0);
    simulation.finalize();
}

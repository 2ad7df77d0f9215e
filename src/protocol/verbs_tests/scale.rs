//! Dense traffic between nodes of 128 ranks, within the limits of each adapter.

use super::*;
use ferry_memory::SendBuffer;
use ferry_transport::{Header, Transport};

/// Each rank sends 8 bytes to those of its `targets` that are on other nodes.
fn exchange_words<Targets: Iterator<Item = usize>>(
    simulation: &mut Simulation,
    get_targets: impl Fn(usize) -> Targets,
) {
    let get_word = |from: usize, to: usize| ((from << 32 | to) as u64).to_le_bytes();
    // One bit for each sender, so that a duplicate cannot hide a loss.
    let rank_count = simulation.engines.len();
    let mut expected_senders = vec![vec![0u64; rank_count.div_ceil(64)]; rank_count];
    let mut remaining_count = 0;
    for (rank, engine) in simulation.engines.iter_mut().enumerate() {
        for to in get_targets(rank).filter(|to| to / RANKS_PER_NODE != rank / RANKS_PER_NODE) {
            let (header, word) = (Header { kind: 0, words: [0; 2] }, get_word(rank, to));
            engine.transport.send(to as Peer, header, &word, &SendBuffer::EMPTY).unwrap();
            expected_senders[to][rank / 64] |= 1 << (rank % 64);
            remaining_count += 1;
        }
    }
    for _ in 0..MAX_TICK_COUNT {
        simulation.fabric.tick();
        for (rank, engine) in simulation.engines.iter_mut().enumerate() {
            // SAFETY: each packet is released before the next is received.
            unsafe {
                while let Some(packet) = engine.transport.receive().unwrap() {
                    let sender = packet.sender as usize;
                    assert_eq!(packet.payload(), get_word(sender, rank));
                    let bits = &mut expected_senders[rank][sender / 64];
                    assert!(*bits >> (sender % 64) & 1 == 1, "{sender} sent {rank} a duplicate");
                    *bits ^= 1 << (sender % 64);
                    remaining_count -= 1;
                    engine.transport.release(packet);
                }
            }
        }
        if remaining_count == 0 {
            return;
        }
    }
    panic!("the exchange hangs");
}

/// All ranks send to a root that stays outside MPI for longer than a request's timeout.
fn gather_at_busy_root(simulation: &mut Simulation) {
    simulation.computing_ranks = vec![0];
    for rank in RANKS_PER_NODE..simulation.engines.len() {
        simulation.start_new_transfer(rank, 0, if rank % 64 == 0 { 40 * KB } else { 200 });
    }
    for _ in 0..200 {
        simulation.fabric.advance_time(Duration::from_millis(500));
        simulation.tick();
    }
    simulation.computing_ranks.clear();
    simulation.finish_transfers();
}

/// The first `dense_rank_count` ranks exchange a message with every rank. That loads their adapters
/// as a whole all-to-all or `MPI_Win_lock_all` does.
fn run_dense_job(rank_count: usize, dense_rank_count: usize, name: &str, profile: AdapterProfile) {
    let mut simulation = Simulation::create_cluster(rank_count, profile);
    gather_at_busy_root(&mut simulation);
    exchange_words(&mut simulation, |rank| {
        let count = if rank < dense_rank_count { rank_count } else { dense_rank_count };
        (0..count).map(move |distance| (rank + distance) % count)
    });
    let (open_count, pinned_bytes) = simulation.check_peaks(0..rank_count, profile);
    println!("{name}, {rank_count} ranks: {open_count} connections, {} kB", pinned_bytes / KB);
    // Each connection's queues, the shared queues and buffers, and the gather's cached messages.
    assert!(pinned_bytes <= open_count * 35 * KB + 20 * MB + rank_count / 64 * 44 * KB);
    simulation.finalize();
}

#[test]
fn dense_traffic_of_512_ranks_fits_omni_path() {
    run_dense_job(512, 8, "Omni-Path", AdapterProfile::OMNI_PATH);
}

/// Each pair of tests prints a row of the table in `docs/rdma.md`.
macro_rules! declare_slow_tests {
    ($name:ident, $profile:ident) => {
        mod $name {
            use super::*;

            #[test]
            #[ignore = "it takes minutes: make test-rdma"]
            fn whole_all_to_all_of_1024_ranks_fits_adapter() {
                run_dense_job(1024, 1024, stringify!($name), AdapterProfile::$profile);
            }

            /// The whole job's would open 33 million connections.
            #[test]
            #[ignore = "it takes minutes: make test-rdma"]
            fn one_node_of_all_to_all_of_8192_ranks_fits_adapter() {
                run_dense_job(8192, RANKS_PER_NODE, stringify!($name), AdapterProfile::$profile);
            }
        }
    };
}

declare_slow_tests!(mlx5, MLX5);
declare_slow_tests!(broadcom, BROADCOM);
declare_slow_tests!(e810, E810);
declare_slow_tests!(omni_path, OMNI_PATH);

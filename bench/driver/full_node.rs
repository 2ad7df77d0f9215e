//! The rows that use every CPU, and their targets.

use crate::benchmark::{Benchmark, Configuration};

/// With fewer CPUs, these rows run only on request.
pub const MIN_CPU_COUNT: usize = 8;
pub const MEAN_TARGET: f64 = 2.0;

const MAX_SMALL_BYTES: u32 = 4_000;
/// Also limits the sum of a rank's blocks, where it has one for each peer.
const MAX_BYTES: u32 = 32_000_000;

const VECTOR_BYTES: [u32; 7] = [8, 360, MAX_SMALL_BYTES, 16_000, 256_000, 4_000_000, MAX_BYTES];
const BLOCK_BYTES: [u32; 6] = [8, 360, MAX_SMALL_BYTES, 16_000, 120_000, MAX_BYTES];

const KERNELS_WITH_BLOCKS: [&str; 4] = ["allgather", "alltoall", "reduce_scatter", "ssend_all"];

const SIZES: [(&str, &[u32]); 17] = [
    ("barrier", &[0]),
    ("allreduce", &VECTOR_BYTES),
    ("reduce", &VECTOR_BYTES),
    ("bcast", &VECTOR_BYTES),
    ("allgather", &BLOCK_BYTES),
    ("alltoall", &BLOCK_BYTES),
    ("reduce_scatter", &[16_000, 120_000, MAX_BYTES]),
    ("alltoallv", &[1_600, 64_000]),
    ("halo", &[800, 32_000, 512_000]),
    ("ssend_all", &[8, 22_000, 300_000]),
    ("manager", &[88, 22_000]),
    ("allocated-get", &[8, 4_000]),
    ("allocated-put", &[8, 4_000]),
    ("allocated-fetch", &[8]),
    ("created-get", &[8, 4_000]),
    ("created-put", &[8, 4_000]),
    ("created-fetch", &[8]),
];

pub fn list_benchmarks(cpu_count: u32) -> Vec<Benchmark> {
    let configuration = Configuration::FullNode;
    let max_block_bytes = (MAX_BYTES / cpu_count / 8_000).max(1) * 8_000;
    let mut rows = Vec::new();
    for (kernel, sizes) in SIZES {
        let limit = if KERNELS_WITH_BLOCKS.contains(&kernel) { max_block_bytes } else { MAX_BYTES };
        let sizes = sizes.iter().map(|&size| size.min(limit));
        rows.extend(sizes.map(|size| Benchmark {
            kernel,
            size,
            rank_count: cpu_count,
            configuration,
        }));
    }
    rows.dedup();
    for (kernel, thread_count) in [("threads-4x", 4), ("threads-8x", 8)] {
        let pair_count = (cpu_count / thread_count / 2).max(1);
        rows.push(Benchmark { kernel, size: 8, rank_count: 2 * pair_count, configuration });
    }
    rows
}

/// The ratio to the best reference MPI that a full-node row is to reach.
pub fn get_target(benchmark: &Benchmark) -> Option<f64> {
    benchmark.is_full_node().then_some(match benchmark.kernel {
        "barrier" | "allreduce" | "reduce" | "bcast" | "allgather" | "alltoall" => {
            if benchmark.size <= MAX_SMALL_BYTES { 2.5 } else { 1.7 }
        }
        "reduce_scatter" | "alltoallv" => 1.7,
        "halo" | "ssend_all" | "manager" => 1.5,
        _ => 2.0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_the_cpus_and_the_buffers() {
        for cpu_count in [16, 96, 256] {
            for row in list_benchmarks(cpu_count) {
                match row.kernel {
                    "threads-4x" => assert_eq!(row.rank_count * 4, cpu_count),
                    "threads-8x" => assert_eq!(row.rank_count * 8, cpu_count),
                    _ => assert_eq!(row.rank_count, cpu_count),
                }
                assert_eq!(row.size % 8, 0);
                if KERNELS_WITH_BLOCKS.contains(&row.kernel) {
                    assert!(row.size * cpu_count <= MAX_BYTES);
                }
            }
        }
    }
}

//! Benchmarks Ferry against other MPIs. Each round runs `bench/program` under every implementation,
//! and `samples` compares the measurements at equal core distance.

mod benchmark;
mod full_node;
mod implementation;
mod launch;
mod plot;
mod report;
mod samples;

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use benchmark::Benchmark;
use implementation::Implementation;
use launch::Launcher;
use samples::Samples;

/// Jobs of many ranks take seconds each. With fewer, one disturbed job would shift the median.
const MAX_MANY_RANK_ROUND_COUNT: usize = 3;

/// Times Ferry beside other MPIs, on two CPUs and, with 8 or more, on all of them.
#[derive(Parser)]
struct Options {
    /// Row names, or their prefixes: latency-8, stream, n8, node, node-bcast [default: all]
    rows: Vec<String>,
    /// The implementations to run [default: all]
    #[arg(short, long, value_delimiter = ',')]
    contestants: Vec<Implementation>,
    /// Runs per implementation (at most 3 with more than two ranks)
    #[arg(short, long, default_value_t = 5)]
    rounds: usize,
    /// An installed Ferry
    #[arg(short, long, default_value = "build/release")]
    tree: PathBuf,
    /// Another installed Ferry. By default, only it and --tree then run
    #[arg(long, required_if_eq("contestants", "previous"))]
    previous_tree: Option<PathBuf>,
    /// Also draw the ratios into this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Run the node rows as for this many CPUs [default: all, if there are 8 or more]
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..))]
    node_ranks: Option<u32>,
    /// The CPUs of the other rows [default: the first, with the second and the last in turn]
    #[arg(long, num_args = 2, value_name = "CPU")]
    cpus: Option<Vec<usize>>,
    /// Keep the compiled programs in this directory, and reuse those already there
    #[arg(long)]
    program_directory: Option<PathBuf>,
    /// Also write each sample to this file, as it is taken
    #[arg(long)]
    sample_log: Option<PathBuf>,
    /// Print the row names
    #[arg(long)]
    list: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Options { mut contestants, rounds, tree, previous_tree, .. } = options;
    let all_cpus = launch::get_allowed_cpus()?;
    ensure!(all_cpus.len() >= 2, "the benchmark needs two CPUs");
    let default_node_ranks =
        (all_cpus.len() >= full_node::MIN_CPU_COUNT).then_some(all_cpus.len() as u32);
    let rows = select_benchmarks(&options.rows, options.node_ranks.or(default_node_ranks))?;
    if options.list {
        rows.iter().for_each(|benchmark| println!("{}", benchmark.name()));
        return Ok(());
    }
    if contestants.is_empty() && previous_tree.is_some() {
        contestants = vec![Implementation::Ferry, Implementation::Previous];
    } else if contestants.is_empty() {
        contestants = Implementation::value_variants().to_vec();
        contestants.retain(|&implementation| implementation != Implementation::Previous);
    }
    let previous_tree = std::path::absolute(previous_tree.as_ref().unwrap_or(&tree))?;
    let temporary_directory = tempfile::tempdir()?;
    let program_directory =
        options.program_directory.unwrap_or_else(|| temporary_directory.path().to_owned());
    std::fs::create_dir_all(&program_directory)?;
    let mut launcher = Launcher {
        prefix: std::path::absolute(tree)?,
        previous_prefix: previous_tree,
        program_directory: std::path::absolute(program_directory)?,
        sample_log: options.sample_log.map(File::create).transpose()?,
        failed_kernels: HashSet::new(),
    };
    let mut samples = Samples::default();

    // Benchmarks without samples at a common distance get up to `rounds` extra rounds.
    for round in 0..2 * rounds {
        let is_pending = |benchmark: &Benchmark| match benchmark.rank_count {
            2 if !benchmark.is_full_node() => {
                round < rounds || samples.compare(*benchmark).is_empty()
            }
            _ => round < rounds.min(MAX_MANY_RANK_ROUND_COUNT),
        };
        let pending: Vec<_> = rows.iter().copied().filter(is_pending).collect();
        if pending.is_empty() {
            break;
        }
        // The first and the last CPU are the least likely to share a cache.
        let second_cpu = if round % 2 == 0 { all_cpus[1] } else { all_cpus[all_cpus.len() - 1] };
        let cpu_pair = options.cpus.clone().unwrap_or_else(|| vec![all_cpus[0], second_cpu]);
        eprint!("round {}: {} rows", round + 1, pending.len());
        for job in pending.chunk_by(can_share_job) {
            let cpus = if job[0].is_full_node() { &all_cpus } else { &cpu_pair };
            eprint!("\n  from {}:", job[0].name());
            for index in 0..contestants.len() {
                let implementation = contestants[(index + round) % contestants.len()];
                let started = Instant::now();
                launcher.run(implementation, job, cpus, &mut samples)?;
                eprint!(" {} {:.1?}", implementation.name(), started.elapsed());
            }
        }
        eprintln!();
    }

    let comparisons: Vec<_> =
        rows.iter().flat_map(|benchmark| samples.compare(*benchmark)).collect();
    report::print_report(&contestants, &comparisons);
    if let Some(path) = options.plot {
        plot::draw_ratios(&comparisons, &path)?;
    }
    for benchmark in rows.iter().filter(|benchmark| samples.compare(**benchmark).is_empty()) {
        println!("{}: no samples at a common distance", benchmark.name());
    }
    ensure!(!samples.ferry_failed, "a job failed under Ferry");
    Ok(())
}

fn select_benchmarks(filters: &[String], node_ranks: Option<u32>) -> Result<Vec<Benchmark>> {
    let mut rows = Benchmark::all();
    rows.extend(node_ranks.into_iter().flat_map(full_node::list_benchmarks));
    for filter in filters {
        ensure!(
            rows.iter().any(|benchmark| benchmark.matches(filter)),
            "no row '{filter}': see --list and --node-ranks"
        );
    }
    rows.retain(|benchmark| {
        filters.is_empty() || filters.iter().any(|filter| benchmark.matches(filter))
    });
    Ok(rows)
}

fn can_share_job(left: &Benchmark, right: &Benchmark) -> bool {
    (left.rank_count, left.configuration) == (right.rank_count, right.configuration)
        && left.has_threads() == right.has_threads()
        && [left, right].iter().all(|benchmark| !benchmark.is_start() && !benchmark.is_memory())
}

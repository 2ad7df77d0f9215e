//! Runs the program under one implementation, and collects its samples.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::benchmark::{Benchmark, Configuration};
use crate::implementation::Implementation;
use crate::samples::{Sample, Samples};

const TIMEOUT_SECONDS: &str = "40";
const MAX_ERROR_LINE_COUNT: usize = 12;

pub struct Launcher {
    pub prefix: PathBuf,
    pub previous_prefix: PathBuf,
    pub program_directory: PathBuf,
    pub sample_log: Option<File>,
    /// Full-node kernels that crashed or timed out. They are not run again.
    pub failed_kernels: HashSet<(Implementation, &'static str)>,
}

pub fn get_allowed_cpus() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

impl Launcher {
    /// `rows` can share one job. If it fails in a full-node row, the later rows get another.
    pub fn run(
        &mut self,
        implementation: Implementation,
        rows: &[Benchmark],
        cpus: &[usize],
        samples: &mut Samples,
    ) -> Result<()> {
        // Each job inherits this process's affinity.
        let mut affinity = CpuSet::new();
        cpus.iter().for_each(|&cpu| affinity.set(cpu));
        sched_setaffinity(None, &affinity)?;
        let mut rows = rows.to_vec();
        loop {
            rows.retain(|row| {
                let has_failed = self.failed_kernels.contains(&(implementation, row.kernel));
                implementation.supports(row) && !(row.is_full_node() && has_failed)
            });
            match self.run_job(implementation, &rows, cpus, samples)? {
                Some(index) if rows[index].is_full_node() => {
                    self.failed_kernels.insert((implementation, rows[index].kernel));
                    rows.drain(..=index);
                }
                _ => return Ok(()),
            }
        }
    }

    /// Returns the index of the row in which the job failed, if any.
    fn run_job(
        &mut self,
        implementation: Implementation,
        rows: &[Benchmark],
        cpus: &[usize],
        samples: &mut Samples,
    ) -> Result<Option<usize>> {
        let Some(&first) = rows.first() else { return Ok(None) };
        let mut job = self.create_command(implementation, rows, cpus)?;
        let started = Instant::now();
        let output = job.output()?;
        let value = started.elapsed().as_secs_f64();

        let mut current_index = None;
        let find_row =
            |name| rows.iter().position(|row| row.argument() == name).context("unknown row");
        let stdout = String::from_utf8_lossy(&output.stdout);
        for output_line in stdout.lines() {
            match output_line.split(' ').collect::<Vec<_>>()[..] {
                ["row", name] => current_index = Some(find_row(name)?),
                ["sample", name, value, before, after] => {
                    let row = rows[find_row(name)?];
                    if let Some(log) = &mut self.sample_log {
                        let names = format!("{} {}", implementation.name(), row.name());
                        writeln!(log, "{names} {value} {before} {after}")?;
                    }
                    let cache_line_seconds = [before.parse()?, after.parse()?];
                    let sample = Sample { value: value.parse()?, cache_line_seconds };
                    samples.add(row, implementation, sample);
                }
                _ => {}
            }
        }
        if output.status.success() {
            if first.is_start() {
                samples.add(first, implementation, Sample { value, cache_line_seconds: [0.0; 2] });
            }
            return Ok(None);
        }
        let location = current_index.map_or("start-up".to_owned(), |index| rows[index].name());
        eprintln!("{} failed in {location}: {}", implementation.name(), output.status);
        let stderr = String::from_utf8_lossy(&output.stderr);
        stderr.lines().take(MAX_ERROR_LINE_COUNT).for_each(|line| eprintln!("{line}"));
        samples.ferry_failed |= implementation.is_ferry();
        Ok(current_index)
    }

    fn create_command(
        &self,
        implementation: Implementation,
        rows: &[Benchmark],
        cpus: &[usize],
    ) -> Result<Command> {
        let first = &rows[0];
        let mut job = Command::new("timeout");
        job.args(["--foreground", "--kill-after=5", TIMEOUT_SECONDS]).stdin(Stdio::null());
        let is_previous = implementation == Implementation::Previous;
        let prefix = if is_previous { &self.previous_prefix } else { &self.prefix };
        job.args(implementation.get_launcher_argv(prefix, first)?);
        if first.configuration == Configuration::Tcp {
            job.arg("env").args(implementation.get_tcp_settings());
        }
        job.args(implementation.build_program(
            first.configuration,
            &self.prefix,
            &self.program_directory,
        )?);
        if !first.is_start() {
            job.arg(if first.is_full_node() { "node" } else { "pair" });
            job.arg(cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(","));
            // A sample of ranks that share cores must span many time slices.
            let has_cores = first.is_two_rank_timing() || first.is_full_node();
            job.args(if has_cores { ["0.01", "3"] } else { ["0.1", "1"] });
            job.args(rows.iter().map(Benchmark::argument));
        }
        Ok(job)
    }
}

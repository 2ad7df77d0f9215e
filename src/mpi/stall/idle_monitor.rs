//! Measuring how long the threads that are outside MPI have been idle.

use crate::Mpi;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
/// Threads that use less than one part in this many of a CPU are idle. Ferry's own stay below it.
const IDLE_CPU_DIVISOR: u32 = 50;

/// Times are relative to the start of the wait that owns it.
pub struct IdleMonitor {
    sample: Sample,
    idle_since: Duration,
}

#[derive(Clone, Copy)]
struct Sample {
    time: Duration,
    /// Of all threads but the calling one.
    cpu_time: Duration,
    packet_count: u64,
}

impl Sample {
    fn take(mpi: &Mpi, time: Duration) -> Self {
        let [thread, process] = [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime].map(read_clock);
        Self { time, cpu_time: process.saturating_sub(thread), packet_count: count_packets(mpi) }
    }
}

pub fn read_clock(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// The packets that this process has sent and received.
pub fn count_packets(mpi: &Mpi) -> u64 {
    let counts = mpi.engine().get_packet_counts().into_iter().flat_map(|(_, counts)| counts);
    counts.map(u64::from).sum()
}

impl IdleMonitor {
    pub fn new(mpi: &Mpi, now: Duration) -> Self {
        Self { sample: Sample::take(mpi, now), idle_since: now }
    }

    pub fn get_deadline(&self) -> Duration {
        self.sample.time + SAMPLE_PERIOD
    }

    pub fn update(&mut self, mpi: &Mpi, now: Duration) {
        if now < self.get_deadline() {
            return;
        }
        let previous = std::mem::replace(&mut self.sample, Sample::take(mpi, now));
        let cpu_time = self.sample.cpu_time.saturating_sub(previous.cpu_time);
        if cpu_time * IDLE_CPU_DIVISOR > now - previous.time
            || self.sample.packet_count != previous.packet_count
        {
            self.idle_since = now;
        }
    }

    /// Zero unless they were idle between the last two samples.
    pub fn get_idle_time(&self) -> Duration {
        self.sample.time - self.idle_since
    }
}

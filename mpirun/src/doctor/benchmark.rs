//! Measuring latency and bandwidth between hosts, with one rank on each.

use super::library::Library;
use super::pattern::Pattern;
use crate::failure::Failure;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// In each round, every rank has one partner.
const MAX_ROUND_COUNT: usize = 16;
const SHORT_MESSAGE_BYTES: usize = 8;
const LONG_MESSAGE_BYTES: usize = 8 << 20;
const MAX_SHORT_SAMPLE_COUNT: usize = 500;
const MAX_LONG_SAMPLE_COUNT: usize = 5;
/// A measurement takes no further sample after this time.
const MEASUREMENT_DURATION: Duration = Duration::from_millis(500);

/// One direction between two ranks.
#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub source: usize,
    pub destination: usize,
    pub latency_seconds: f64,
    pub bytes_per_second: f64,
}

/// Returns the measurements whose source is `rank`. All ranks must call it.
pub fn measure_links(
    library: &Library,
    rank: usize,
    size: usize,
) -> Result<Vec<Measurement>, Failure> {
    let (pattern, buffer) = (Pattern::new(LONG_MESSAGE_BYTES), vec![0; LONG_MESSAGE_BYTES]);
    let (mut benchmark, mut measurements) =
        (Benchmark { library, rank, pattern, buffer }, Vec::new());
    for peer in list_partners(rank, size) {
        for source in [rank.min(peer), rank.max(peer)] {
            if source == peer {
                benchmark.respond(peer, SHORT_MESSAGE_BYTES)?;
                benchmark.respond(peer, LONG_MESSAGE_BYTES)?;
                continue;
            }
            let short =
                benchmark.time_round_trip(peer, SHORT_MESSAGE_BYTES, MAX_SHORT_SAMPLE_COUNT);
            let long = benchmark.time_round_trip(peer, LONG_MESSAGE_BYTES, MAX_LONG_SAMPLE_COUNT);
            measurements.push(Measurement {
                source,
                destination: peer,
                latency_seconds: short / 2.0,
                bytes_per_second: LONG_MESSAGE_BYTES as f64 / long,
            });
        }
    }
    Ok(measurements)
}

/// The partners of `rank` in a round-robin tournament, or in evenly spaced rounds of a long one.
fn list_partners(rank: usize, size: usize) -> impl Iterator<Item = usize> {
    // The other ranks pair up so that their sum is the round. The one left over gets the last rank.
    let last_rank = size.next_multiple_of(2) - 1;
    let round_count = last_rank.min(MAX_ROUND_COUNT);
    let partners = (0..round_count).map(move |index| {
        let leftover_rank = index * last_rank / round_count;
        match rank {
            _ if rank == last_rank => leftover_rank,
            _ if rank == leftover_rank => last_rank,
            _ => (2 * leftover_rank + last_rank - rank) % last_rank,
        }
    });
    partners.filter(move |&partner| partner < size)
}

/// The upper one of an even number. `values` is not empty.
pub fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

struct Benchmark<'a> {
    library: &'a Library,
    rank: usize,
    pattern: Pattern,
    buffer: Vec<u8>,
}

impl Benchmark<'_> {
    /// The median seconds from sending `len` bytes to receiving a one-byte reply.
    fn time_round_trip(&self, peer: usize, len: usize, max_sample_count: usize) -> f64 {
        let (deadline, mut samples) = (Instant::now() + MEASUREMENT_DURATION, Vec::new());
        while samples.len() < 2 || samples.len() <= max_sample_count && Instant::now() < deadline {
            // This exchange keeps the peer's check of the previous message out of the sample.
            self.library.send(peer, &[true.into()]);
            self.library.receive(peer, &mut [0]);
            let start = Instant::now();
            self.library.send(peer, self.pattern.get_payload(self.rank, samples.len(), len));
            self.library.receive(peer, &mut [0]);
            samples.push(start.elapsed().as_secs_f64());
        }
        self.library.send(peer, &[false.into()]);
        // The first sample includes registration and page faults.
        compute_median(samples.split_off(1))
    }

    fn respond(&mut self, peer: usize, len: usize) -> Result<(), Failure> {
        for sample_index in 0.. {
            let mut has_next = [0];
            self.library.receive(peer, &mut has_next);
            if has_next == [0] {
                break;
            }
            self.library.send(peer, &[0]);
            self.library.receive(peer, &mut self.buffer[..len]);
            self.library.send(peer, &[0]);
            self.pattern.check_payload(peer, sample_index, &self.buffer[..len], self.rank)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn partners_are_mutual_and_distinct() {
        for size in 2..40 {
            let partners: Vec<Vec<_>> =
                (0..size).map(|it| list_partners(it, size).collect()).collect();
            for (rank, peers) in partners.iter().enumerate() {
                let distinct_count =
                    peers.iter().filter(|&&it| it != rank).collect::<BTreeSet<_>>().len();
                assert_eq!(distinct_count, peers.len());
                assert!(peers.len() == size - 1 || size > 16 && peers.len() >= 15);
                assert!(peers.iter().all(|&peer| partners[peer].contains(&rank)));
            }
        }
    }
}

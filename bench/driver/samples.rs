//! Sorts samples by the distance between the two cores, and compares those at equal distance.
//!
//! A hypervisor can move two cores between near and far at any moment, and every figure moves
//! with them. The time of a bare cache line before and after a sample tells which it was.

use std::collections::HashMap;

use crate::benchmark::Benchmark;
use crate::implementation::Implementation;

/// Line times that differ by less than this factor are one distance.
const MIN_DISTANCE_RATIO: f64 = 1.7;
/// Separates near from far in a run that saw only one distance.
const DEFAULT_THRESHOLD_SECONDS: f64 = 150e-9;

pub struct Sample {
    /// Seconds for an operation, or bytes.
    pub value: f64,
    /// Seconds for a bare cache line, before and after.
    pub cache_line_seconds: [f64; 2],
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Distance {
    Near,
    Far,
    /// The benchmark does not depend on one pair of cores.
    Any,
}

/// One row at one distance.
pub struct Comparison {
    pub benchmark: Benchmark,
    pub distance: Distance,
    pub cache_line_seconds: f64,
    /// An MPI is absent only if it has no sample for this benchmark.
    pub medians: HashMap<Implementation, f64>,
}

impl Comparison {
    /// How many times better than the best peer or, if none ran, than the previous Ferry.
    pub fn ratio(&self, rated: Implementation) -> Option<f64> {
        let peers = self.medians.iter().filter(|(implementation, _)| implementation.is_peer());
        let best = peers.map(|(_, median)| median).min_by(|left, right| left.total_cmp(right));
        let best = best.or(self.medians.get(&Implementation::Previous))?;
        Some(best / self.medians.get(&rated)?)
    }
}

#[derive(Default)]
pub struct Samples {
    by_benchmark: HashMap<Benchmark, HashMap<Implementation, Vec<Sample>>>,
    pub ferry_failed: bool,
}

impl Samples {
    pub fn add(&mut self, benchmark: Benchmark, implementation: Implementation, sample: Sample) {
        self.by_benchmark
            .entry(benchmark)
            .or_default()
            .entry(implementation)
            .or_default()
            .push(sample);
    }

    /// The row at each distance at which every MPI has a sample.
    pub fn compare(&self, benchmark: Benchmark) -> Vec<Comparison> {
        let Some(implementations) = self.by_benchmark.get(&benchmark) else { return Vec::new() };
        let threshold = self.find_distance_threshold().filter(|_| benchmark.is_two_rank_timing());
        let distance_of = |cache_line_seconds| match threshold {
            None => Distance::Any,
            Some(threshold) if cache_line_seconds < threshold => Distance::Near,
            Some(_) => Distance::Far,
        };
        let compare_at = |distance| {
            let (mut medians, mut cache_line_times) = (HashMap::new(), Vec::new());
            for (implementation, samples) in implementations {
                let matching = samples
                    .iter()
                    .filter(|s| s.cache_line_seconds.map(distance_of) == [distance; 2]);
                match compute_quantile(matching.clone().map(|s| s.value), 0.5) {
                    Some(median) => medians.insert(*implementation, median),
                    None if implementation.is_mpi() => return None,
                    None => continue,
                };
                cache_line_times.extend(matching.flat_map(|sample| sample.cache_line_seconds));
            }
            Some(Comparison {
                benchmark,
                distance,
                cache_line_seconds: compute_quantile(cache_line_times, 0.5)?,
                medians,
            })
        };
        [Distance::Near, Distance::Far, Distance::Any].into_iter().filter_map(compare_at).collect()
    }

    /// The line time between near and far.
    fn find_distance_threshold(&self) -> Option<f64> {
        let pairs =
            self.by_benchmark.iter().filter(|(benchmark, _)| benchmark.is_two_rank_timing());
        let cache_line_times = pairs
            .flat_map(|(_, samples)| samples.values().flatten())
            .flat_map(|s| s.cache_line_seconds);
        let (near, far) = (
            compute_quantile(cache_line_times.clone(), 0.03)?,
            compute_quantile(cache_line_times, 0.97)?,
        );
        Some(match near.midpoint(far) {
            _ if far > near * MIN_DISTANCE_RATIO => (near * far).sqrt(),
            ..DEFAULT_THRESHOLD_SECONDS => f64::INFINITY,
            _ => 0.0,
        })
    }
}

/// Between two values it takes their mean, as the median of an even number does.
fn compute_quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let position = values.len().checked_sub(1)? as f64 * fraction;
    Some(values[position.floor() as usize].midpoint(values[position.ceil() as usize]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Implementation::{Ferry, Intel, Mpich};

    fn compute_ratios(
        measurements: &[(Implementation, f64, [f64; 2])],
    ) -> Vec<(Distance, Option<f64>)> {
        let benchmark = Benchmark::all()[0];
        let mut samples = Samples::default();
        for &(implementation, value, cache_line_seconds) in measurements {
            samples.add(benchmark, implementation, Sample { value, cache_line_seconds });
        }
        samples
            .compare(benchmark)
            .iter()
            .map(|benchmark| (benchmark.distance, benchmark.ratio(Ferry)))
            .collect()
    }

    const NEAR: [f64; 2] = [70e-9, 72e-9];
    const FAR: [f64; 2] = [220e-9, 215e-9];

    #[test]
    fn ratio_compares_medians_with_the_best_reference() {
        let ferry = [1.0, 2.0, 90.0].map(|value| (Ferry, value, FAR));
        let measurements = [&ferry[..], &[(Intel, 3.0, FAR), (Mpich, 8.0, FAR)]].concat();
        assert_eq!(compute_ratios(&measurements), [(Distance::Far, Some(1.5))]);
    }

    #[test]
    fn distance_missing_from_one_reference_is_not_compared() {
        let near = [(Ferry, 1.0, NEAR), (Mpich, 9.0, NEAR)];
        let far = [(Ferry, 4.0, FAR), (Mpich, 20.0, FAR), (Intel, 8.0, FAR)];
        assert_eq!(compute_ratios(&[&near[..], &far].concat()), [(Distance::Far, Some(2.0))]);
    }

    #[test]
    fn a_sample_during_which_the_cores_moved_is_dropped() {
        assert_eq!(
            compute_ratios(&[
                (Ferry, 1.0, [NEAR[0], FAR[0]]),
                (Intel, 2.0, NEAR),
                (Intel, 6.0, FAR)
            ]),
            []
        );
    }
}

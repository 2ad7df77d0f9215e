//! Converts the benchmark's measurements into findings.

use super::benchmark::{Measurement, compute_median};
use super::findings::{Finding, Severity};
use super::job_result::JobResult;

struct Metric {
    name: &'static str,
    /// Higher is worse.
    get_cost: fn(&Measurement) -> f64,
    format_cost: fn(f64) -> String,
    /// A host is slow if its cost exceeds the median host's by this factor.
    max_cost_ratio: f64,
}

const METRICS: [Metric; 2] = [
    Metric {
        name: "latency",
        get_cost: |measurement| measurement.latency_seconds,
        format_cost: |cost| format!("{:.1} us", cost * 1e6),
        // Each further switch adds latency.
        max_cost_ratio: 3.0,
    },
    Metric {
        name: "bandwidth",
        get_cost: |measurement| measurement.bytes_per_second.recip(),
        format_cost: |cost| format!("{:.0} MB/s", 1e-6 / cost),
        // A link at half its width or rate must exceed it.
        max_cost_ratio: 1.5,
    },
];

/// `hosts` has the host of each rank of `job`.
pub fn check_performance(job: &JobResult, hosts: &[&String]) -> Vec<Finding> {
    if job.error.is_some() || job.measurements.is_empty() {
        return Vec::new();
    }
    METRICS.iter().flat_map(|metric| metric.evaluate(&job.measurements, hosts)).collect()
}

impl Metric {
    fn evaluate(&self, measurements: &[Measurement], hosts: &[&String]) -> Vec<Finding> {
        let Self { name, get_cost, format_cost, max_cost_ratio } = *self;
        let worst =
            measurements.iter().max_by(|left, right| get_cost(left).total_cmp(&get_cost(right)));
        let worst = worst.expect("there is a measurement");
        let summary = format!(
            "median {}; worst {}, from {} to {}",
            format_cost(compute_median(measurements.iter().map(get_cost).collect())),
            format_cost(get_cost(worst)),
            hosts[worst.source],
            hosts[worst.destination],
        );
        // A host's own link limits even its best result, as sender or as receiver.
        let mut best_costs = vec![[f64::INFINITY; 2]; hosts.len()];
        for measurement in measurements {
            for (role, rank) in
                [measurement.source, measurement.destination].into_iter().enumerate()
            {
                best_costs[rank][role] = best_costs[rank][role].min(get_cost(measurement));
            }
        }
        let host_costs: Vec<_> =
            best_costs.iter().map(|[send, receive]| send.max(*receive)).collect();
        let median_cost = compute_median(host_costs.clone());
        let slow_hosts =
            hosts.iter().zip(host_costs).filter(|(_, cost)| *cost > median_cost * max_cost_ratio);
        let warnings = slow_hosts.map(|(host, cost)| {
            let [cost, median_cost] = [cost, median_cost].map(format_cost);
            let message = format!("{host} has {cost} at best, and the median host {median_cost}");
            Finding::new(Severity::Warning, name, message).with_hint(
                "check its link's rate and error counters, and that it runs no other job",
            )
        });
        [Finding::new(Severity::Ok, name, summary)].into_iter().chain(warnings).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_with_a_slow_link_gets_a_warning() {
        let measurements =
            [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)].map(|(source, destination)| {
                let bytes_per_second = if source == 2 { 5e9 } else { 1e10 };
                Measurement { source, destination, latency_seconds: 2e-6, bytes_per_second }
            });
        let hosts = ["a", "b", "c"].map(String::from);
        let findings = METRICS.iter().flat_map(|it| it.evaluate(&measurements, &hosts.each_ref()));
        let expected = [
            "median 2.0 us; worst 2.0 us, from c to b",
            "median 10000 MB/s; worst 5000 MB/s, from c to b",
            "c has 5000 MB/s at best, and the median host 10000 MB/s",
        ];
        assert_eq!(findings.map(|finding| finding.message).collect::<Vec<_>>(), expected);
    }
}

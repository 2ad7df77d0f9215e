//! The outcome of a probe job, decoded from its output.

use super::benchmark::Measurement;
use super::host_info::HostInfo;
use super::probe::Report;
use std::collections::BTreeSet;
use std::process::Output;

#[derive(Default)]
pub struct JobResult {
    pub host_info: Option<HostInfo>,
    /// The transports that carried the messages.
    pub transports: BTreeSet<String>,
    pub measurements: Vec<Measurement>,
    /// If the job failed: the first rank's error, or else the launcher's.
    pub error: Option<String>,
    /// What the launcher printed.
    pub notices: Vec<String>,
}

impl JobResult {
    pub fn decode(output: &Output) -> Self {
        let remove_prefix = |line: &str| {
            let prefixes = ["mpirun: ", "ferry: ", "warning: "];
            prefixes.iter().fold(line, |rest, prefix| rest.trim_start_matches(prefix)).to_owned()
        };
        let notices = String::from_utf8_lossy(&output.stderr).lines().map(remove_prefix).collect();
        let (mut result, mut rank_error) = (Self { notices, ..Self::default() }, None);
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            match serde_json::from_str(line) {
                Ok(Report::Host(host_info)) => result.host_info = Some(host_info),
                Ok(Report::Transports(names)) => result.transports.extend(names),
                Ok(Report::Measurements(measurements)) => result.measurements.extend(measurements),
                Err(_) => rank_error = rank_error.or(Some(remove_prefix(line))),
            }
        }
        if !output.status.success() || result.host_info.is_none() {
            let cause = rank_error.or_else(|| result.notices.pop());
            result.error = Some(cause.unwrap_or_else(|| output.status.to_string()));
        }
        result
    }

    pub fn format_transports(&self) -> String {
        Vec::from_iter(self.transports.iter().map(String::as_str)).join(" and ")
    }
}

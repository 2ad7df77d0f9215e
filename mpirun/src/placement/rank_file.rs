//! Open MPI's rank files, with lines such as `rank 0=a slot=1:0-2`.

use super::error::{HostError, PlacementError, RankFileError};
use super::instances::{Cpus, Instances, parse_cpu_set};
use crate::hosts::{Host, MAX_RANK_COUNT};
use crate::text_file;
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub struct RankFile {
    path: PathBuf,
    /// By rank.
    lines: Vec<Line>,
}

struct Line {
    host: HostName,
    /// Empty for an unbound rank.
    slots: Vec<Slots>,
}

enum HostName {
    Absolute(Host),
    /// `+n0` is the first of the job's hosts.
    Relative(usize),
}

/// Logical numbers, where `None` means all. Cores are numbered within each of the `packages`.
struct Slots {
    packages: Option<CpuList>,
    cores: Option<CpuList>,
}

impl RankFile {
    pub fn read(path: &Path) -> Result<Self, PlacementError> {
        let bytes = text_file::read(path).map_err(RankFileError::Unreadable);
        match bytes.and_then(|bytes| parse_lines(&text_file::decode(&bytes))) {
            Ok(lines) => Ok(Self { path: path.into(), lines }),
            Err(source) => Err(PlacementError::RankFile { path: path.into(), source }),
        }
    }

    /// An entry of one slot for each rank. `job_hosts` are distinct.
    pub fn list_hosts(&self, job_hosts: &[Host]) -> Result<Vec<Host>, PlacementError> {
        let resolve = |line: &Line| {
            let host = match &line.host {
                HostName::Absolute(host) => host,
                &HostName::Relative(index) => job_hosts.get(index).ok_or_else(|| {
                    self.wrap_error(RankFileError::MissingHost { index, count: job_hosts.len() })
                })?,
            };
            Ok(Host { slots: Some(1), max_slots: None, ..host.clone() })
        };
        self.lines.iter().map(resolve).collect()
    }

    pub fn check_rank_count(&self, rank_count: u32) -> Result<(), PlacementError> {
        let line_count = self.lines.len() as u32;
        match rank_count <= line_count {
            true => Ok(()),
            false => Err(self.wrap_error(RankFileError::MissingRank(line_count))),
        }
    }

    /// `unit` is what the file's cores stand for. An unbound rank has no CPUs.
    pub fn assign_cpus(
        &self,
        topology: &Topology,
        unit: Resource,
        ranks: &[u32],
    ) -> Result<Vec<Cpus>, HostError> {
        let packages = Instances::new(topology, Resource::Package)?;
        let list_units =
            |scope: &Cpus| Instances::new(&topology.filter_cpus(|cpu| scope.contains(&cpu)), unit);
        let host_units = Instances::new(topology, unit)?;
        let package_units = packages.list.iter().map(list_units).collect::<Result<Vec<_>, _>>()?;
        let resolve = |slots: &Slots| {
            let select = |units: &Instances| match &slots.cores {
                Some(indices) => Ok(units.select(indices)?.concat()),
                None => Ok(units.list.concat()),
            };
            let Some(indices) = &slots.packages else { return Ok(vec![select(&host_units)?]) };
            let scopes = packages.select(indices)?;
            scopes.iter().map(|cpus| select(&package_units[packages.get_index(cpus[0])])).collect()
        };
        let assign = |&rank: &u32| {
            let mut cpus = BTreeSet::new();
            for slots in &self.lines[rank as usize].slots {
                cpus.extend(resolve(slots)?.into_iter().flatten());
            }
            Ok(Vec::from_iter(cpus))
        };
        ranks.iter().map(assign).collect()
    }

    fn wrap_error(&self, source: RankFileError) -> PlacementError {
        PlacementError::RankFile { path: self.path.clone(), source }
    }
}

fn parse_lines(text: &str) -> Result<Vec<Line>, RankFileError> {
    let mut lines = BTreeMap::new();
    for (line_number, text) in (1..).zip(text.lines()) {
        let text = text.split('#').next().unwrap_or_default().trim();
        if !text.is_empty() {
            let (rank, line) = parse_line(text).ok_or(RankFileError::InvalidLine(line_number))?;
            if lines.insert(rank, line).is_some() {
                return Err(RankFileError::RepeatedRank { line_number, rank });
            }
        }
    }
    let first_missing_rank = (0..).find(|rank| !lines.contains_key(rank)).unwrap_or_default();
    match lines.is_empty() || (first_missing_rank as usize) < lines.len() {
        true => Err(RankFileError::MissingRank(first_missing_rank)),
        false => Ok(lines.into_values().collect()),
    }
}

fn parse_line(text: &str) -> Option<(u32, Line)> {
    const MAX_LINE_BYTES: usize = 1024;
    let (rank, rest) = text.split_once('=').filter(|_| text.len() <= MAX_LINE_BYTES)?;
    let rank = rank.to_ascii_lowercase().strip_prefix("rank")?.trim().parse().ok()?;
    let rest = rest.trim_start();
    let (host, slots) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let host = match host.to_ascii_lowercase().strip_prefix("+n") {
        Some(index) => HostName::Relative(index.parse().ok()?),
        None => HostName::Absolute(Host::parse(host).ok().filter(|host| host.slots.is_none())?),
    };
    let slots = match slots.to_ascii_lowercase().replace([' ', '\t'], "").split_once('=') {
        Some(("slot" | "slots", list)) => parse_slots(list)?,
        _ if slots.is_empty() => Vec::new(),
        _ => return None,
    };
    (rank < MAX_RANK_COUNT).then_some((rank, Line { host, slots }))
}

/// Such as `0-3`, `1:0,2`, `0:*;1:0` or `p1`.
fn parse_slots(text: &str) -> Option<Vec<Slots>> {
    let parse_list =
        |text: &str| if text == "*" { Some(None) } else { parse_cpu_set(text).map(Some) };
    let mut slots = Vec::new();
    for item in text.split(';') {
        let (mut packages, lists_packages) = (None, item.starts_with(['p', 's']));
        for range in item.split(',').map(|range| range.trim_start_matches(['p', 's'])) {
            let cores = match range.split_once(':') {
                Some((package, cores)) => {
                    packages = parse_list(package)?;
                    cores.trim_start_matches('c')
                }
                None if lists_packages && !item.contains(':') => {
                    packages = parse_list(range)?;
                    "*"
                }
                None => range,
            };
            slots.push(Slots { packages: packages.clone(), cores: parse_list(cores)? });
        }
    }
    Some(slots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_rank_files_are_rejected_clearly() {
        let examples = ["rank 0=a slot=1:0-2\nrank 1=+n1 slot=0:*;p1 # two\r\nrank 2=b slot=1,3"];
        ferry_fuzz::fuzz(&examples, 1 << 20, |bytes| {
            parse_lines(&text_file::decode(bytes)).map(drop).map_err(|error| error.to_string())
        });
    }
}

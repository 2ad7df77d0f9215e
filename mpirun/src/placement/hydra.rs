//! The binding of MPICH's launcher, Hydra: `-bind-to core:2 -map-by socket`.

use super::error::HostError;
use super::instances::{Cpus, Instances, Level, get_level_name, parse_cpu_set, parse_resource};
use crate::hosts::parse_count;
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};
use std::collections::BTreeSet;

/// The length of a `user:` list with its repetitions written out.
const MAX_USER_LIST_BYTES: usize = 128 << 10;

/// `count` adjacent instances of a level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Domain {
    pub level: Level,
    pub count: usize,
}

impl From<Resource> for Domain {
    fn from(resource: Resource) -> Self {
        Self { level: Some(resource), count: 1 }
    }
}

impl Domain {
    /// `None` for a domain that only Hydra has.
    pub fn get_single_resource(self) -> Option<Resource> {
        self.level.filter(|_| self.count == 1)
    }

    /// Fails if the host has fewer than `count`.
    pub fn list_instances(self, topology: &Topology) -> Result<Instances, HostError> {
        let instances = Instances::new(topology, self.level)?;
        let (available, unit) = (instances.list.len(), get_level_name(self.level));
        match self.count <= available {
            true => Ok(instances),
            false => Err(HostError::RankTooLarge {
                required: self.count,
                unit,
                level: "host",
                available,
            }),
        }
    }
}

/// `LEVEL` or `LEVEL:N`, in lower case.
pub fn parse_domain(text: &str) -> Option<Domain> {
    let (name, count) = text.split_once(':').unwrap_or((text, "1"));
    let level =
        if matches!(name, "machine" | "board") { None } else { Some(parse_resource(name)?) };
    Some(Domain { level, count: parse_count(count)? as usize })
}

/// Such as `0+2,4-7x2`, where `x2` repeats an entry.
pub fn parse_user_lists(text: &str) -> Option<Vec<CpuList>> {
    let (mut lists, mut expanded_bytes) = (Vec::new(), 0);
    for entry in text.split(',') {
        let (cpus, repetitions) = entry.split_once('x').unwrap_or((entry, "1"));
        let repetitions = parse_count(repetitions)? as usize;
        expanded_bytes += cpus.len() * repetitions;
        if expanded_bytes > MAX_USER_LIST_BYTES {
            return None;
        }
        lists.extend(std::iter::repeat_n(parse_cpu_set(&cpus.replace('+', ","))?, repetitions));
    }
    Some(lists)
}

/// Such as `0,2:4-7`, as MVAPICH and HPE Cray systems write them.
pub fn parse_colon_lists(text: &str) -> Option<Vec<CpuList>> {
    text.split(':').map(parse_cpu_set).collect()
}

/// Ranks go round-robin over the `map` domains. Where several `bind` domains fit in one of those,
/// each round takes the next.
pub fn assign_cpus(
    bind: Domain,
    map: Domain,
    topology: &Topology,
    rank_count: usize,
) -> Result<Vec<Cpus>, HostError> {
    let (targets, starts) = (bind.list_instances(topology)?, map.list_instances(topology)?.list);
    // Domains wrap around the host, until one starts at the first instance again.
    let domain_count =
        (1..).find(|count| (count * map.count).is_multiple_of(starts.len())).unwrap_or(1);
    let assign = |rank: usize| {
        let (round, first_index) = (rank / domain_count, rank % domain_count * map.count);
        let domain = starts.iter().cycle().skip(first_index % starts.len()).take(map.count);
        let cpus: Cpus = domain.flatten().copied().collect();
        let first_target = targets.get_index(cpus[0]);
        let mut candidates =
            Vec::from_iter(BTreeSet::from_iter(cpus.into_iter().map(|cpu| targets.get_index(cpu))));
        let mut offset = round * bind.count;
        if candidates.len() <= bind.count {
            (candidates, offset) = ((0..targets.list.len()).collect(), 0);
        }
        offset += candidates.partition_point(|&index| index < first_target);
        let selected = candidates.iter().cycle().skip(offset % candidates.len()).take(bind.count);
        selected.flat_map(|&index| &targets.list[index]).copied().collect()
    };
    Ok((0..rank_count).map(assign).collect())
}

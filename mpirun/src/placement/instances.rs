//! The instances of one level of a topology.

use super::error::HostError;
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};
use rustix::thread::CpuSet;
use std::collections::{BTreeMap, HashMap};

/// In logical order.
pub type Cpus = Vec<usize>;

/// `None` is the whole host.
pub type Level = Option<Resource>;

/// `text` is in lower case.
pub fn parse_resource(text: &str) -> Option<Resource> {
    Some(match text {
        "package" | "socket" | "sock" | "skt" => Resource::Package,
        "numa" | "numanode" => Resource::NumaNode,
        "l3cache" | "l3dcache" | "l3ucache" | "cache3" => Resource::L3Cache,
        "l2cache" | "l2dcache" | "l2ucache" | "cache2" => Resource::L2Cache,
        "l1cache" | "l1dcache" | "l1ucache" | "cache1" | "core" | "cores" => Resource::Core,
        "hwthread" | "hwthreads" | "thread" => Resource::HardwareThread,
        _ => return None,
    })
}

/// Rejects a list with more entries than a host can have CPUs, since it is expanded.
pub fn parse_cpu_set(text: &str) -> Option<CpuList> {
    CpuList::parse(text).filter(|list| list.iter().nth(CpuSet::MAX_CPU).is_none())
}

pub fn get_level_name(level: Level) -> &'static str {
    match level {
        None => "host",
        Some(Resource::Package) => "package",
        Some(Resource::NumaNode) => "NUMA node",
        Some(Resource::L3Cache) => "L3 cache",
        Some(Resource::L2Cache) => "L2 cache",
        Some(Resource::Core) => "core",
        Some(Resource::HardwareThread) => "hardware thread",
    }
}

/// `list` has the operating system's numbers, which must all be in `topology`.
pub fn check_cpus(list: &CpuList, topology: &Topology) -> Result<Cpus, HostError> {
    let allowed = topology.cpus();
    match list.iter().find(|cpu| !allowed.contains(cpu)) {
        Some(cpu) => Err(HostError::MissingCpu { cpu, allowed: allowed.iter().copied().collect() }),
        None => Ok(list.iter().collect()),
    }
}

pub struct Instances {
    level: Level,
    /// Never empty.
    pub list: Vec<Cpus>,
    indices_by_cpu: HashMap<usize, usize>,
}

impl Instances {
    pub fn new(topology: &Topology, level: impl Into<Level>) -> Result<Self, HostError> {
        let level = level.into();
        let list = match level {
            _ if topology.cpus().is_empty() => return Err(HostError::UnreadableCpus),
            Some(resource) => topology.list_instances(resource),
            None => vec![topology.cpus().to_vec()],
        };
        if list.is_empty() {
            return Err(HostError::MissingLevel(get_level_name(level)));
        }
        let pairs = list.iter().zip(0..).flat_map(|(cpus, i)| cpus.iter().map(move |&c| (c, i)));
        Ok(Self { level, indices_by_cpu: pairs.collect(), list })
    }

    /// Of the instance that contains `cpu`.
    pub fn get_index(&self, cpu: usize) -> usize {
        self.indices_by_cpu[&cpu]
    }

    /// The instances with these logical `indices`, in that order.
    pub fn select(&self, indices: &CpuList) -> Result<Vec<Cpus>, HostError> {
        let (level, count) = (get_level_name(self.level), self.list.len());
        let get = |index| {
            self.list.get(index).cloned().ok_or(HostError::MissingInstance { level, index, count })
        };
        indices.iter().map(get).collect()
    }

    /// Groups `sets` by the instance that contains their first CPU. No group is empty.
    pub fn group(&self, sets: impl IntoIterator<Item = Cpus>) -> Vec<Vec<Cpus>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        sets.into_iter()
            .for_each(|set| groups.entry(self.get_index(set[0])).or_default().push(set));
        groups.into_values().collect()
    }
}

/// The first item of each group, then the second of each, and so on.
pub fn interleave<T>(groups: Vec<Vec<T>>) -> Vec<T> {
    let mut items: Vec<_> = groups.into_iter().flat_map(|it| it.into_iter().enumerate()).collect();
    items.sort_by_key(|(round, _)| *round);
    items.into_iter().map(|(_, item)| item).collect()
}

/// `count` sets, wrapping around after the last.
pub fn repeat_sets(sets: Vec<Cpus>, count: usize) -> Vec<Cpus> {
    sets.into_iter().cycle().take(count).collect()
}

//! Distributes ranks evenly over a host's hardware, for Intel MPI's domains and orders.

use super::error::HostError;
use super::instances::{Cpus, Instances, interleave, repeat_sets};
use ferry_sys::cpu_topology::{Resource, Topology};

/// Divides `count` in proportion to the lengths of `groups`. The first ones get the remainder.
pub fn apportion(count: usize, groups: &[Vec<Cpus>]) -> Vec<usize> {
    let mut counts = vec![0; groups.len()];
    for _ in 0..count {
        let least_loaded = (0..groups.len()).min_by(|&left, &right| {
            ((counts[left] + 1) * groups[right].len())
                .cmp(&((counts[right] + 1) * groups[left].len()))
        });
        counts[least_loaded.expect("a host has a CPU")] += 1;
    }
    counts
}

/// Selects `count` of `domains`, evenly over the instances of each of `levels`.
pub fn spread_domains(mut domains: Vec<Cpus>, count: usize, levels: &[Instances]) -> Vec<Cpus> {
    let Some((level, inner_levels)) = levels.split_first() else {
        domains.truncate(count);
        return domains;
    };
    let mut groups = level.group(domains);
    if count < groups.len() {
        groups = (0..count).map(|index| groups[index * groups.len() / count].clone()).collect();
    }
    let parts = apportion(count, &groups).into_iter().zip(groups);
    parts.flat_map(|(count, group)| spread_domains(group, count, inner_levels)).collect()
}

/// Orders `domains` so that consecutive ones are in different instances of each of `levels`.
pub fn scatter_domains(domains: Vec<Cpus>, levels: &[Instances]) -> Vec<Cpus> {
    let Some((level, inner_levels)) = levels.split_first() else { return domains };
    let groups = level.group(domains).into_iter();
    interleave(groups.map(|group| scatter_domains(group, inner_levels)).collect())
}

/// The `auto` domains, which use every CPU and avoid crossing packages and NUMA nodes.
pub fn divide_host(topology: &Topology, rank_count: usize) -> Result<Vec<Cpus>, HostError> {
    let cores = Instances::new(topology, Resource::Core)?.list;
    if rank_count > topology.cpus().len() {
        return Ok(repeat_sets(cores, rank_count));
    }
    let mut parts = vec![(rank_count, cores)];
    for resource in [Resource::Package, Resource::NumaNode] {
        let instances = Instances::new(topology, resource)?;
        let is_even = resource == Resource::NumaNode
            && parts.iter().all(|(count, cores)| cores.len().is_multiple_of(*count));
        let split_part = |(count, cores): (usize, Vec<Cpus>)| {
            let groups = instances.group(cores.clone());
            match is_even || count < groups.len() {
                true => vec![(count, cores)],
                false => apportion(count, &groups).into_iter().zip(groups).collect(),
            }
        };
        parts = parts.into_iter().flat_map(split_part).filter(|(count, _)| *count > 0).collect();
    }
    let mut domains = Vec::new();
    for (count, cores) in parts {
        if count <= cores.len() {
            domains.extend(split_evenly(&cores, count).map(<[Cpus]>::concat));
            continue;
        }
        for (index, threads) in cores.iter().enumerate() {
            // The last cores get the remainder.
            let core_rank_count = (count + index) / cores.len();
            let sets = split_evenly(threads, core_rank_count.min(threads.len())).map(Cpus::from);
            domains.extend(repeat_sets(sets.collect(), core_rank_count));
        }
    }
    Ok(domains)
}

/// Into `count` slices, of which the first ones are longer.
fn split_evenly<T>(mut items: &[T], count: usize) -> impl Iterator<Item = &[T]> {
    (1..=count)
        .rev()
        .filter_map(move |remaining| items.split_off(..items.len().div_ceil(remaining)))
}

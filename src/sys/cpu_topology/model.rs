//! A host's CPUs, and the hardware that they share.

use super::{Resource, get_allowed_cpus, read_cpu_list};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// The CPUs are in hwloc's logical order, in which those that share hardware are adjacent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    cpus: Vec<usize>,
    /// For each `Resource`, the lowest CPU of the instance that each of `cpus` is in. Empty for a
    /// cache that the host lacks.
    instance_ids: [Vec<usize>; Resource::ALL.len()],
}

impl Topology {
    /// Of the CPUs that this thread may use. Empty where [`get_allowed_cpus`] is.
    pub fn read() -> Self {
        let cpus = get_allowed_cpus();
        let instance_ids = Resource::ALL.map(|resource| read_instance_ids(resource, &cpus));
        Self::new(&cpus, instance_ids)
    }

    /// `instance_ids` has, for each `Resource`, a value for each of `cpus` that is equal within an
    /// instance. Without them, there is one package and one NUMA node, and each CPU is a core.
    pub(super) fn new(
        cpus: &[usize],
        mut instance_ids: [Option<Vec<usize>>; Resource::ALL.len()],
    ) -> Self {
        for resource in [Resource::Package, Resource::NumaNode] {
            instance_ids[resource as usize].get_or_insert_with(|| vec![0; cpus.len()]);
        }
        for resource in [Resource::Core, Resource::HardwareThread] {
            instance_ids[resource as usize].get_or_insert_with(|| cpus.to_vec());
        }
        let instance_ids = instance_ids.map(|ids| {
            let (ids, mut lowest_cpus) = (ids.unwrap_or_default(), HashMap::new());
            for (id, &cpu) in ids.iter().zip(cpus) {
                let lowest_cpu = lowest_cpus.entry(id).or_insert(cpu);
                *lowest_cpu = cpu.min(*lowest_cpu);
            }
            ids.iter().map(|id| lowest_cpus[id]).collect()
        });
        let unordered = Self { cpus: cpus.to_vec(), instance_ids };
        let levels = unordered.list_levels();
        let mut indices = Vec::from_iter(0..cpus.len());
        indices.sort_by_cached_key(|&index| {
            Vec::from_iter(levels.iter().map(|&level| unordered.get_instance_ids(level)[index]))
        });
        unordered.select_cpus(&indices)
    }

    pub fn cpus(&self) -> &[usize] {
        &self.cpus
    }

    /// The resources that the host has, outermost first. An L3 cache may contain NUMA nodes.
    pub fn list_levels(&self) -> Vec<Resource> {
        let mut levels = Resource::ALL.to_vec();
        levels.retain(|&level| !self.get_instance_ids(level).is_empty());
        levels.sort_by_cached_key(|&level| self.list_instances(level).len());
        levels
    }

    /// The CPUs of each instance of `resource`. Both are in logical order.
    pub fn list_instances(&self, resource: Resource) -> Vec<Vec<usize>> {
        let (mut instances, mut indices) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for (id, &cpu) in self.get_instance_ids(resource).iter().zip(&self.cpus) {
            let index = *indices.entry(id).or_insert(instances.len());
            instances.resize(instances.len().max(index + 1), Vec::new());
            instances[index].push(cpu);
        }
        instances
    }

    /// The topology of the CPUs for which `is_kept` is true.
    pub fn filter_cpus(&self, mut is_kept: impl FnMut(usize) -> bool) -> Self {
        let indices = (0..self.cpus.len()).filter(|&index| is_kept(self.cpus[index]));
        self.select_cpus(&Vec::from_iter(indices))
    }

    fn get_instance_ids(&self, resource: Resource) -> &[usize] {
        &self.instance_ids[resource as usize]
    }

    fn select_cpus(&self, indices: &[usize]) -> Self {
        let select = |values: &Vec<usize>| {
            indices.iter().filter_map(|&index| values.get(index).copied()).collect()
        };
        Self { cpus: select(&self.cpus), instance_ids: self.instance_ids.each_ref().map(select) }
    }
}

/// Reads one file for each instance, since every job's start waits for this.
fn read_instance_ids(resource: Resource, cpus: &[usize]) -> Option<Vec<usize>> {
    let (mut ids, mut file) = (HashMap::new(), resource.find_list_file(*cpus.first()?)?);
    for &cpu in cpus {
        if !ids.contains_key(&cpu) {
            let sharing_cpus = read_cpu_list(cpu, &file).or_else(|| {
                file = resource.find_list_file(cpu)?;
                read_cpu_list(cpu, &file)
            })?;
            ids.extend(sharing_cpus.into_iter().chain([cpu]).map(|other| (other, cpu)));
        }
    }
    Some(cpus.iter().map(|cpu| ids[cpu]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_topology_agrees_with_each_cpus_own_files() {
        let (topology, allowed_cpus) = (Topology::read(), get_allowed_cpus());
        assert_eq!(topology.cpus().len(), allowed_cpus.len());
        for resource in Resource::ALL {
            for mut instance in topology.list_instances(resource) {
                instance.sort_unstable();
                if let Some(mut expected) = resource.get_sharing_cpus(instance[0]) {
                    expected.retain(|cpu| allowed_cpus.contains(cpu));
                    assert_eq!(instance, expected, "{resource:?}");
                }
            }
        }
    }

    #[test]
    fn filtered_instances_keep_only_their_remaining_cpus() {
        let topology = Topology::parse_synthetic("core:4 pu:2(indexes=2*4:1*2)").unwrap();
        let topology = topology.filter_cpus(|cpu| [1, 4, 5].contains(&cpu));
        assert_eq!(topology.list_instances(Resource::Core), [vec![4], vec![1, 5]]);
    }
}

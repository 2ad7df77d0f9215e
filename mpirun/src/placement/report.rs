//! The text of `--dry-run` and `--report-bindings`: a line for each rank.

use ferry_bootstrap::layout::Layout;
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};

/// `topologies` has an entry for each node. With `has_details`, a line also has the logical numbers
/// of the packages and cores.
pub fn format_bindings(
    layout: &Layout,
    topologies: &[&Topology],
    rank_cpus: &[Option<CpuList>],
    has_details: bool,
) -> String {
    let list_instances = |topology: &&Topology| {
        [Resource::Package, Resource::Core].map(|resource| topology.list_instances(resource))
    };
    let instances: Vec<_> = topologies.iter().map(list_instances).collect();
    let format_line = |(rank, cpus): (u32, &Option<CpuList>)| {
        let node = layout.node_of(rank) as usize;
        let details = match cpus {
            _ if !has_details => String::new(),
            None => " (unbound)".into(),
            Some(cpus) => {
                let [packages, cores] = instances[node].each_ref().map(|instances| {
                    let is_used =
                        |&index: &usize| instances[index].iter().any(|&it| cpus.contains(it));
                    (0..instances.len()).filter(is_used).collect::<CpuList>()
                });
                format!(" (package {packages}, core {cores})")
            }
        };
        let all_cpus = || topologies[node].cpus().iter().copied().collect();
        let (host, cpus) = (layout.host_of(rank), cpus.clone().unwrap_or_else(all_cpus));
        format!("rank {rank} host {host} cpus {cpus}{details}\n")
    };
    (0..).zip(rank_cpus).map(format_line).collect()
}

//! Dividing CPUs among the nodes of a job, once all are ready.

use crate::failure::Failure;
use crate::link::{CpuShare, NodeInfo};
use crate::placement::{NodeHardware, Placement};
use ferry_bootstrap::layout::Layout;
use std::collections::HashMap;

/// Nodes that turn out to run on the same CPUs, as containers on one machine do, divide them.
pub fn compute_cpu_shares(
    nodes: &mut [NodeInfo],
    layout: &Layout,
    placement: &Placement,
) -> Result<Vec<CpuShare>, Failure> {
    nodes.sort_by_key(|node| node.node);
    let mut shares: Vec<_> = find_oversubscribed_nodes(nodes)
        .map(|oversubscribed| CpuShare { rank_cpus: Vec::new(), oversubscribed })
        .collect();
    let hardware = nodes
        .iter()
        .map(|node| NodeHardware { topology: &node.topology, cpuset_id: Some(&node.cpuset_id) });
    for (rank, cpus) in (0..).zip(placement.bind_ranks(layout, hardware.collect())?) {
        shares[layout.node_of(rank) as usize].rank_cpus.push(cpus);
    }
    Ok(shares)
}

fn find_oversubscribed_nodes(nodes: &[NodeInfo]) -> impl Iterator<Item = bool> {
    let mut rank_counts = HashMap::<&str, u32>::new();
    for node in nodes {
        *rank_counts.entry(&node.cpuset_id).or_default() += node.rank_count;
    }
    nodes.iter().map(move |node| rank_counts[node.cpuset_id.as_str()] > node.usable_cpu_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_on_the_same_cpus_count_together() {
        let create_node = |cpuset_id: &str| NodeInfo {
            node: 0,
            rank_count: 2,
            cpuset_id: cpuset_id.into(),
            usable_cpu_count: 3,
            topology: Default::default(),
        };
        let nodes = ["x", "y", "x"].map(create_node);
        assert_eq!(Vec::from_iter(find_oversubscribed_nodes(&nodes)), [true, false, true]);
    }
}

//! Which ranks share a node, and each node's host name.

use serde::{Deserialize, Serialize};

/// Nodes are numbered in the order of their first ranks, and none is empty.
///
/// Every rank has a copy, so block and cyclic mappings take memory only for each node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    size: u32,
    /// The mapping of the first ranks, which the later ones repeat.
    runs: Vec<Run>,
    hosts: Vec<String>,
}

/// Consecutive ranks on one node, from the end of the previous run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    end: u32,
    node: u32,
}

impl Layout {
    /// `node_keys` has one entry for each rank; equal entries share a node.
    pub fn new<NodeKey: Copy + Eq + std::hash::Hash>(
        node_keys: impl IntoIterator<Item = NodeKey>,
        host: impl FnMut(NodeKey) -> String,
    ) -> Self {
        let mut nodes = indexmap::IndexSet::new();
        let node_of: Vec<_> =
            node_keys.into_iter().map(|node_key| nodes.insert_full(node_key).0 as u32).collect();
        let period = (1..node_of.len())
            .find(|&rank| node_of[rank] == 0 && node_of[rank - 1] != 0)
            .filter(|&period| node_of.starts_with(&node_of[period..]))
            .unwrap_or(node_of.len());
        let runs = node_of[..period].chunk_by(u32::eq).scan(0, |end, ranks| {
            *end += ranks.len() as u32;
            Some(Run { end: *end, node: ranks[0] })
        });
        let hosts = nodes.into_iter().map(host).collect();
        Self { size: node_of.len() as u32, runs: runs.collect(), hosts }
    }

    pub fn one_node(size: u32, host: String) -> Self {
        Self { size, runs: vec![Run { end: size, node: 0 }], hosts: vec![host] }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn node_count(&self) -> u32 {
        self.hosts.len() as u32
    }

    fn get_period(&self) -> u32 {
        self.runs.last().map_or(1, |run| run.end)
    }

    pub fn node_of(&self, rank: u32) -> u32 {
        assert!(rank < self.size, "the job has no rank {rank}");
        let offset = rank % self.get_period();
        self.runs[self.runs.partition_point(|run| run.end <= offset)].node
    }

    pub fn host(&self, node: u32) -> &str {
        &self.hosts[node as usize]
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.host(self.node_of(rank))
    }

    /// In ascending order.
    pub fn ranks_on(&self, node: u32) -> impl Iterator<Item = u32> {
        let starts = std::iter::once(0).chain(self.runs.iter().map(|run| run.end));
        let runs = starts.zip(&self.runs).filter(|(_, run)| run.node == node);
        let offsets: Vec<_> = runs.flat_map(|(start, run)| start..run.end).collect();
        let bases = (0..self.size).step_by(self.get_period() as usize);
        bases
            .flat_map(move |base| offsets.clone().into_iter().map(move |offset| base + offset))
            .take_while(|&rank| rank < self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launcher_protocol::encode;

    #[test]
    fn every_mapping_of_seven_ranks_to_three_hosts_is_preserved() {
        for digits in 0..3u32.pow(7) {
            let hosts: Vec<_> = (0..7).map(|rank| digits / 3u32.pow(rank) % 3).collect();
            let layout = Layout::new(&hosts, u32::to_string);
            for (rank, host) in (0..).zip(&hosts) {
                assert_eq!(layout.host_of(rank), host.to_string());
                let expected = (0..7).filter(|&other| hosts[other as usize] == *host);
                assert!(layout.ranks_on(layout.node_of(rank)).eq(expected));
            }
        }
    }

    #[test]
    fn size_of_a_regular_mapping_depends_only_on_the_node_count() {
        for block_size in [1, 2, 128] {
            let nodes = (0..131_072).map(|rank| rank / block_size % 1024);
            assert!(encode(&Layout::new(nodes, |_| String::new())).len() < 8 * 1024);
        }
    }
}

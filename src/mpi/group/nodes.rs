//! Which members of a group share a node.

use super::Group;
use crate::Mpi;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

/// For a group that spans several nodes, numbered in the order of their first ranks.
pub struct NodeMap {
    node_of: Vec<u32>,
    /// The ranks, sorted by node.
    ranks_by_node: Vec<u32>,
    /// Each node's start index in `ranks_by_node`, followed by the group size.
    starts: Vec<usize>,
    /// The members on this process's node.
    pub node_local_group: Rc<Group>,
    /// The first member on each node.
    pub leaders: Rc<Group>,
    pub subtrees: OnceCell<Subtrees>,
}

/// The maximal subtrees that lie within one node. The first rank of each is its root.
pub struct Subtrees {
    /// The root of each subtree, followed by the rank count.
    pub starts: Vec<usize>,
    pub local_group: Rc<Group>,
    pub roots: Rc<Group>,
    /// Each subtree's index in the array of partial results, which is ordered by node.
    pub slots: Vec<usize>,
    /// Each node's first slot, followed by the slot count.
    pub node_slots: Vec<usize>,
}

impl NodeMap {
    fn from_group(mpi: &Mpi, group: &Group) -> Option<Self> {
        let job = mpi.job.get()?;
        let mut node_indices = FxHashMap::default();
        let mut get_node_index = |rank| {
            let next = node_indices.len() as u32;
            *node_indices.entry(job.node_of(group.process(rank))).or_insert(next)
        };
        let node_of: Vec<u32> = (0..group.size()).map(&mut get_node_index).collect();
        let local_node = get_node_index(group.own_rank()?) as usize;
        if node_indices.len() == 1 {
            return None;
        }
        let mut order: Vec<u32> = (0..group.size() as u32).collect();
        order.sort_by_key(|&rank| node_of[rank as usize]);
        let start = |node| order.partition_point(|&rank| (node_of[rank as usize] as usize) < node);
        let starts: Vec<_> = (0..=node_indices.len()).map(start).collect();
        let process = |index: usize| group.process(order[index] as usize);
        let own =
            Group::from_processes(mpi, (starts[local_node]..starts[local_node + 1]).map(process));
        let leaders =
            Group::from_processes(mpi, starts[..node_indices.len()].iter().copied().map(process));
        Some(Self {
            node_of,
            ranks_by_node: order,
            starts,
            node_local_group: own,
            leaders,
            subtrees: OnceCell::new(),
        })
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn node_of(&self, rank: usize) -> usize {
        self.node_of[rank] as usize
    }

    /// The indices of the ranks of `node` in `ranks_by_node`.
    pub fn index_range(&self, node: usize) -> Range<usize> {
        self.starts[node]..self.starts[node + 1]
    }

    pub fn rank_at(&self, index: usize) -> usize {
        self.ranks_by_node[index] as usize
    }

    pub fn ranks(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        self.index_range(node).map(|index| self.rank_at(index))
    }

    pub fn leader(&self, node: usize) -> usize {
        self.rank_at(self.starts[node])
    }

    /// The node-local rank of `rank`.
    pub fn index_in_node(&self, rank: usize) -> usize {
        self.ranks_by_node[self.index_range(self.node_of(rank))]
            .partition_point(|&other| (other as usize) < rank)
    }
}

impl Group {
    /// The group must contain this process. `None` if all members are on one node.
    #[inline]
    pub fn nodes(&self, mpi: &Mpi) -> Option<&NodeMap> {
        mpi.job.get().filter(|job| job.node_count() > 1 || self.has_remote_job_members)?;
        self.nodes.get_or_init(|| NodeMap::from_group(mpi, self).map(Box::new)).as_deref()
    }
}

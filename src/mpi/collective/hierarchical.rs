//! Hierarchical reductions. To preserve the canonical reduction order, a node combines only the
//! complete subtrees that it contains, and sends their partial results over the network.

use super::broadcast::broadcast;
use super::context::CollectiveContext;
use super::elements::{Elements, Reduction};
use super::gather::{Direction, allgather_blocks};
use super::reduction_tree::{Leaves, combine_leaves, reduce_binomial};
use super::selection::can_reduce_in_segment;
use super::tree::Tree;
use crate::buffers::PerPeer;
use crate::group::Subtrees;
use crate::group::{Group, NodeMap};
use std::ops::Range;

impl Subtrees {
    pub fn get_or_compute<'a>(context: &CollectiveContext, nodes: &'a NodeMap) -> &'a Self {
        nodes.subtrees.get_or_init(|| Self::compute(context, nodes))
    }

    fn compute(context: &CollectiveContext, nodes: &NodeMap) -> Self {
        let (mut starts, mut to_visit) = (Vec::new(), vec![(0, context.size)]);
        while let Some((low, high)) = to_visit.pop() {
            if (low..high).all(|rank| nodes.node_of(rank) == nodes.node_of(low)) {
                starts.push(low);
            } else {
                let middle = Leaves::Ranks.find_split_index(low..high);
                to_visit.extend([(middle, high), (low, middle)]);
            }
        }
        let holders = Group::from_processes(
            context.mpi,
            starts.iter().map(|&rank| context.local_process(rank)),
        );
        let mut by_node: Vec<_> = starts.iter().map(|&rank| (nodes.node_of(rank), rank)).collect();
        by_node.sort_unstable();
        let slot = |node, rank| by_node.partition_point(|&other| other < (node, rank));
        let slots = starts.iter().map(|&rank| slot(nodes.node_of(rank), rank)).collect();
        let node_slots = (0..=nodes.count()).map(|node| slot(node, 0)).collect();
        starts.push(context.size);
        let next = starts.partition_point(|&start| start <= context.rank);
        let own = (starts[next - 1]..starts[next]).map(|rank| context.local_process(rank));
        Self {
            local_group: Group::from_processes(context.mpi, own),
            starts,
            roots: holders,
            slots,
            node_slots,
        }
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    /// The index of the subtree whose root is `rank`, if any.
    pub fn find_by_root(&self, rank: usize) -> Option<usize> {
        self.starts.binary_search(&rank).ok()
    }
}

/// Reduce to `root`, or allreduce if it is `None`. Each node aggregates its partial results into
/// one message.
pub async fn reduce_hierarchical(
    context: &CollectiveContext<'_>,
    reduction: &Reduction,
    (input, output): (Elements<'_>, Elements<'_>),
    root: Option<usize>,
) {
    let nodes = context.hierarchy().expect("the selection table requires a hierarchy");
    let (subtrees, count) = (Subtrees::get_or_compute(context, nodes), input.count());
    let node = nodes.node_of(context.rank);
    let leaders = context.restrict_to(&nodes.leaders);
    let is_subtree_root = subtrees.find_by_root(context.rank).is_some();
    let slot_count =
        if leaders.is_some() { subtrees.count() } else { usize::from(is_subtree_root) };
    let temporary = reduction.allocate_temporary(slot_count * count);
    let values = temporary.get_array(0);
    let get_slots = |slots: Range<usize>| values.slice(slots.start * count..slots.end * count);
    let value = |subtree: usize| get_slots(subtrees.slots[subtree]..subtrees.slots[subtree] + 1);
    let own = if leaders.is_some() { subtrees.find_by_root(context.rank).map(value) } else { None };
    let own = own.unwrap_or(values);
    let subtree =
        context.restrict_to(&subtrees.local_group).expect("the subgroup contains this rank");
    if can_reduce_in_segment(&subtree, reduction, count * reduction.element_size(), false) {
        let (input, own) = (input.buffer(), own.buffer());
        reduction.pack(&subtree, &input).reduce(&own, Some(0)).await;
    } else {
        reduce_binomial(&subtree, reduction, input, own, 0).await;
    }

    let root_leader = root.map(|root| nodes.leader(nodes.node_of(root)));
    if let Some(leaders) = &leaders {
        for rank in nodes.ranks(node).skip(1) {
            if let Some(subtree) = subtrees.find_by_root(rank) {
                context.receive(context.local_process(rank), value(subtree).buffer());
            }
        }
        context.flush().await;
        let get_node_block = |ends: &[usize]| get_slots(ends[0]..ends[1]).buffer();
        let node_blocks: PerPeer = subtrees.node_slots.windows(2).map(get_node_block).collect();
        match root {
            None => allgather_blocks(leaders, None, &node_blocks).await,
            Some(root) => {
                let tree = Tree::new(leaders, nodes.node_of(root));
                tree.gather_or_scatter(
                    Direction::Receive,
                    &node_blocks[node],
                    &node_blocks,
                    |index| node_blocks[index].len(),
                )
                .await;
            }
        }
        if root_leader.is_none_or(|leader| leader == context.rank) {
            let (leaves, all) = (Leaves::Subtrees(&subtrees.starts), 0..subtrees.count());
            let result = combine_leaves(context.mpi, reduction, leaves, all, &value, &value, None);
            match root.filter(|&root| root != context.rank) {
                Some(root) => context.send(context.local_process(root), &result.buffer()),
                None => output.fill_from(result),
            }
        }
    } else if is_subtree_root {
        context.send(context.local_process(nodes.leader(node)), &own.buffer());
    }

    match root_leader {
        None => {
            let node_context = context
                .restrict_to(&nodes.node_local_group)
                .expect("the subgroup contains this rank");
            broadcast(&node_context, &output.buffer(), 0).await;
        }
        Some(leader) if root == Some(context.rank) && leader != context.rank => {
            context.receive(context.local_process(leader), output.buffer());
        }
        Some(_) => {}
    }
    context.flush().await;
}

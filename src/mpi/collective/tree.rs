//! A k-nomial tree over a group, with any root and one incoming inter-node edge per node.
//!
//! Each rank has a position, 0 at the root, such that every subtree is a contiguous range.

use super::context::CollectiveContext;
use super::gather::Direction;
use super::selection::{select_node_segment, select_radix};
use super::shared::{Blocks, Exchange};
use crate::buffers::PerPeer;
use crate::group::{NodeMap, ProcessId};
use ferry_memory::{Buffer, Scratch};
use smallvec::SmallVec;
use std::ops::Range;

pub const BINOMIAL_RADIX: usize = 2;
/// Up to this many ranks, the k-nomial tree is flat.
pub const KNOMIAL_RADIX: usize = 64;

pub struct Tree<'a> {
    context: &'a CollectiveContext<'a>,
    nodes: Option<&'a NodeMap>,
    /// The index range of the root's node in node order. `root_index` is relative to its start.
    root_node_range: Range<usize>,
    root_index: usize,
    parent: Option<ProcessId>,
    /// The positions of this rank's subtree, its own first.
    subtree_range: Range<usize>,
    /// Each child with the positions of its subtree, in descending order of subtree size.
    children: SmallVec<(ProcessId, Range<usize>), 8>,
}

impl<'a> Tree<'a> {
    pub fn new(context: &'a CollectiveContext<'a>, root: usize) -> Self {
        Self::with_radix(context, root, select_radix(context))
    }

    /// `radix` applies within a node. The tree among node leaders is binomial.
    pub fn with_radix(context: &'a CollectiveContext<'a>, root: usize, radix: usize) -> Self {
        let (rank, size, nodes) = (context.rank, context.size, context.hierarchy());
        let root_node = nodes.map_or(0, |nodes| nodes.node_of(root));
        let mut tree = Self {
            context,
            nodes,
            root_node_range: nodes.map_or(0..size, |nodes| nodes.index_range(root_node)),
            root_index: nodes.map_or(root, |nodes| nodes.index_in_node(root)),
            parent: None,
            subtree_range: 0..size,
            children: SmallVec::new(),
        };
        let Some(nodes) = nodes else {
            tree.add_level((rank + size - root) % size, size, radix, |relative_rank| relative_rank);
            return tree;
        };
        let (count, node, shift) = (nodes.count(), nodes.node_of(rank), tree.root_node_range.start);
        let node_start = |relative_node: usize| match relative_node {
            _ if relative_node == count => size,
            _ => {
                (nodes.index_range((root_node + relative_node) % count).start + size - shift) % size
            }
        };
        let (relative_node, node_size) =
            ((node + count - root_node) % count, nodes.index_range(node).len());
        let leader_index = if node == root_node { tree.root_index } else { 0 };
        let relative_rank = (nodes.index_in_node(rank) + node_size - leader_index) % node_size;
        if relative_rank == 0 {
            tree.add_level(relative_node, count, BINOMIAL_RADIX, node_start);
        }
        tree.add_level(relative_rank, node_size, radix, |relative_rank| {
            node_start(relative_node) + relative_rank
        });
        tree
    }

    /// Adds a k-nomial level of `count` vertices. The parent of `relative_rank` is found by
    /// clearing its lowest nonzero digit in base `radix`.
    fn add_level(
        &mut self,
        relative_rank: usize,
        count: usize,
        radix: usize,
        position: impl Fn(usize) -> usize,
    ) {
        let span = |relative_rank: usize, subtree_size: usize| {
            position(relative_rank)..position(count.min(relative_rank + subtree_size))
        };
        let mut subtree_size = 1;
        while subtree_size < count && relative_rank.is_multiple_of(subtree_size * radix) {
            subtree_size *= radix;
        }
        if relative_rank != 0 {
            self.parent = Some(
                self.process_at(position(relative_rank - relative_rank % (subtree_size * radix))),
            );
            self.subtree_range = span(relative_rank, subtree_size);
        }
        while subtree_size > 1 {
            let step = subtree_size / radix;
            for child in
                (relative_rank + step..count.min(relative_rank + subtree_size)).step_by(step)
            {
                self.children.push((self.process_at(position(child)), span(child, step)));
            }
            subtree_size = step;
        }
    }

    fn rank_at(&self, position: usize) -> usize {
        let node_size = self.root_node_range.len();
        let offset =
            if position < node_size { (position + self.root_index) % node_size } else { position };
        let index = (self.root_node_range.start + offset) % self.context.size;
        self.nodes.map_or(index, |nodes| nodes.rank_at(index))
    }

    /// The index within this rank's node of the rank at which the tree enters it.
    fn get_leader_index(&self) -> usize {
        let own_range = self.nodes.map(|nodes| nodes.index_range(nodes.node_of(self.context.rank)));
        if own_range.is_none_or(|it| it == self.root_node_range) { self.root_index } else { 0 }
    }

    fn process_at(&self, position: usize) -> ProcessId {
        self.context.local_process(self.rank_at(position))
    }

    /// Returns on the root when every rank has called it.
    pub async fn fan_in(&self) {
        self.children.iter().for_each(|(child, _)| self.context.receive(*child, Buffer::EMPTY));
        self.context.flush().await;
        self.parent.inspect(|&parent| self.context.send(parent, &Buffer::EMPTY));
    }

    pub async fn broadcast(&self, buffer: &Buffer) {
        if let Some(parent) = self.parent {
            self.context.receive_and_flush(parent, buffer.clone()).await;
        }
        self.children.iter().for_each(|(child, _)| self.context.send(*child, buffer));
        self.context.flush().await;
    }

    /// Transfers each non-root rank's `local_block` to or from the root's `blocks`. Every rank must
    /// know the length of every block. A node's segment replaces the tree's edges within it.
    pub async fn gather_or_scatter(
        &self,
        root_direction: Direction,
        local_block: &Buffer,
        blocks: &[Buffer],
        get_block_len: impl Fn(usize) -> usize,
    ) {
        let (context, span) = (self.context, self.subtree_range.clone());
        context.require_exact_length();
        let (node_context, leader_index) = (select_node_segment(context), self.get_leader_index());
        let transfer_in_node = async |local_block: Option<&Buffer>, parts: &[Buffer]| {
            let Some((node_context, nodes)) = node_context.as_ref().zip(self.nodes) else { return };
            let mut lengths = nodes.ranks(nodes.node_of(context.rank)).map(&get_block_len);
            let is_uniform = lengths.all(|len| len == get_block_len(context.rank));
            let (root, blocks) =
                ((leader_index, root_direction), (Blocks::List(parts), is_uniform));
            Box::pin(Exchange::rooted(node_context, root, local_block, blocks).run(node_context))
                .await
        };
        if node_context.as_ref().is_some_and(|node| node.rank != leader_index) {
            return transfer_in_node(Some(local_block), &[]).await;
        }
        if let Some(parent) = self.parent.filter(|_| self.children.is_empty()) {
            context.post_transfer(root_direction.reversed(), parent, local_block);
            return context.flush().await;
        }
        let mut offsets = vec![0];
        span.clone().for_each(|position| {
            offsets.push(offsets[offsets.len() - 1] + get_block_len(self.rank_at(position)))
        });
        let packed = Scratch::new(offsets[span.len()]);
        let part = |positions: Range<usize>| {
            packed
                .buffer()
                .slice(offsets[positions.start - span.start]..offsets[positions.end - span.start])
        };
        let local_copies =
            if self.parent.is_some() { span.start..span.start + 1 } else { 1..span.end };
        let local_copies = local_copies.map(|position| {
            (
                if self.parent.is_some() { local_block } else { &blocks[self.rank_at(position)] },
                part(position..position + 1),
            )
        });
        let node_size = node_context.as_ref().map_or(0, |node| node.size);
        let node_parts: PerPeer = (0..node_size)
            .map(|index| span.start + (index + node_size - leader_index) % node_size)
            .map(|position| part(position..position + 1))
            .collect();
        let transfer_with_children = async || {
            // A wait in the segment spins only while no transfer is pending.
            if root_direction == Direction::Receive {
                transfer_in_node(None, &node_parts).await;
            }
            let is_outside_segment = |it: &Range<usize>| it.start >= span.start + node_size;
            for (child, span) in self.children.iter().filter(|(_, it)| is_outside_segment(it)) {
                context.post_transfer(root_direction, *child, &part(span.clone()));
            }
            if root_direction == Direction::Send {
                transfer_in_node(None, &node_parts).await;
            }
            context.flush().await;
        };
        let transfer_with_parent = async || {
            self.parent.inspect(|&to| {
                context.post_transfer(root_direction.reversed(), to, &packed.buffer())
            });
            context.flush().await;
        };
        let is_source = self.parent.is_some() == (root_direction == Direction::Receive);
        local_copies
            .clone()
            .filter(|_| is_source)
            .for_each(|(block, part)| context.copy_local_block(block, &part));
        if root_direction == Direction::Receive {
            transfer_with_children().await;
            transfer_with_parent().await;
        } else {
            transfer_with_parent().await;
            transfer_with_children().await;
        }
        local_copies
            .filter(|_| !is_source)
            .for_each(|(block, part)| context.copy_local_block(&part, block));
    }
}

//! Gather, scatter and allgather, and their vector forms.

use super::broadcast::broadcast;
use super::context::CollectiveContext;
use super::match_key::{Kind, Signature};
use super::selection::{select_allgather, select_gather, select_node_segment, select_scatter};
use super::shared::{Blocks, Exchange};
use super::tree::{BINOMIAL_RADIX, KNOMIAL_RADIX, Tree};
use super::{Collective, Role, create_operation};
use crate::arguments::BufferArguments;
use crate::buffers::{ForEachPeer, PerPeer};
use crate::comm::Comm;
use crate::group::ProcessId;
use crate::{Mpi, Result};
use ferry_config::algorithms::{Allgather, Gather, Scatter};
use ferry_memory::{Buffer, Scratch};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Receive,
    Send,
}

impl Direction {
    pub fn reversed(self) -> Self {
        if self == Self::Receive { Self::Send } else { Self::Receive }
    }
}

impl CollectiveContext<'_> {
    /// Starts a transfer unless the block is empty, which both sides know.
    #[inline]
    pub(super) fn post_transfer(&self, direction: Direction, process: ProcessId, block: &Buffer) {
        match direction {
            _ if block.is_empty() => {}
            Direction::Receive => self.receive(process, block.clone()),
            Direction::Send => self.send(process, block),
        }
    }
}

/// The algorithms that gather and scatter have in common.
#[derive(PartialEq)]
enum RootedAlgorithm {
    SharedMemory,
    Tree { radix: usize },
    Linear,
}

#[inline(always)]
fn select_rooted(
    context: &CollectiveContext,
    root_direction: Direction,
    uniform_len: Option<usize>,
) -> RootedAlgorithm {
    match root_direction {
        Direction::Receive => match select_gather(context, uniform_len) {
            Gather::SharedMemory => RootedAlgorithm::SharedMemory,
            Gather::Knomial => RootedAlgorithm::Tree { radix: KNOMIAL_RADIX },
            Gather::Binomial => RootedAlgorithm::Tree { radix: BINOMIAL_RADIX },
            Gather::Linear => RootedAlgorithm::Linear,
        },
        Direction::Send => match select_scatter(context, uniform_len) {
            Scatter::SharedMemory => RootedAlgorithm::SharedMemory,
            Scatter::Knomial => RootedAlgorithm::Tree { radix: KNOMIAL_RADIX },
            Scatter::Binomial => RootedAlgorithm::Tree { radix: BINOMIAL_RADIX },
            Scatter::Linear => RootedAlgorithm::Linear,
        },
    }
}

/// Gather and scatter, which differ in the direction of the root's transfers.
fn create_gather_or_scatter<B: ForEachPeer>(
    mpi: &Mpi,
    root_direction: Direction,
    local_block: BufferArguments,
    blocks: B,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    let role = Role::from_root(comm, root);
    let kind =
        if matches!(root_direction, Direction::Receive) { Kind::Gather } else { Kind::Scatter };
    let local_block = match role {
        Role::Root => local_block.buffer_unless_in_place(mpi)?,
        Role::NonRoot(_) => Some(local_block.buffer(mpi)?),
        Role::IntercommRoot | Role::NonParticipant => None,
    };
    let blocks = match role {
        Role::Root | Role::IntercommRoot => blocks.buffers(mpi, comm.peer_count())?,
        Role::NonRoot(_) | Role::NonParticipant => PerPeer::new(),
    };
    // In the vector forms only the root knows the block lengths, so no rank can forward a block.
    let uniform_len = blocks.first().or(local_block.as_ref()).map(|block| block.len());
    let uniform_len = uniform_len.filter(|_| B::IS_UNIFORM && !comm.is_inter());
    create_operation(comm, Signature::from_root(kind, root, comm), async move |context| {
        let algorithm = select_rooted(context, root_direction, uniform_len);
        if algorithm == RootedAlgorithm::SharedMemory {
            let (root, blocks) =
                ((root as usize, root_direction), (Blocks::List(&blocks), B::IS_UNIFORM));
            return Exchange::rooted(context, root, local_block.as_ref(), blocks)
                .run(context)
                .await;
        }
        if let (RootedAlgorithm::Tree { radix }, Some(len)) = (algorithm, uniform_len) {
            let local_block = local_block.clone().unwrap_or(Buffer::EMPTY);
            let tree_transfer = async {
                Tree::with_radix(context, root as usize, radix)
                    .gather_or_scatter(root_direction, &local_block, &blocks, |_| len)
                    .await
            };
            Box::pin(tree_transfer).await;
        } else if let (Role::NonRoot(root), Some(local_block)) = (role, &local_block) {
            context.post_transfer(
                root_direction.reversed(),
                context.peer_process(root),
                local_block,
            );
        } else {
            for (rank, block) in blocks.iter().enumerate() {
                if !matches!(role, Role::Root) || rank != context.rank {
                    context.post_transfer(root_direction, context.peer_process(rank), block);
                }
            }
        }
        match (role, root_direction, &local_block) {
            (Role::Root, Direction::Receive, Some(local_block)) => {
                context.copy_local_block(local_block, &blocks[context.rank])
            }
            (Role::Root, Direction::Send, Some(local_block)) => {
                context.copy_local_block(&blocks[context.rank], local_block)
            }
            _ => {}
        }
        context.flush().await;
    })
}

pub fn gather<B: ForEachPeer>(
    mpi: &Mpi,
    local_block: BufferArguments,
    blocks: B,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    create_gather_or_scatter(mpi, Direction::Receive, local_block, blocks, root, comm)
}

pub fn scatter<B: ForEachPeer>(
    mpi: &Mpi,
    blocks: B,
    local_block: BufferArguments,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    create_gather_or_scatter(mpi, Direction::Send, local_block, blocks, root, comm)
}

pub fn allgather<B: ForEachPeer>(
    mpi: &Mpi,
    local_block: BufferArguments,
    blocks: B,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    let is_inter = comm.is_inter();
    let local_block = if is_inter {
        Some(local_block.buffer(mpi)?)
    } else {
        local_block.buffer_unless_in_place(mpi)?
    };
    let blocks = blocks.buffers(mpi, comm.peer_count())?;
    create_operation(comm, Kind::Allgather, async move |context| match &local_block {
        Some(local_block) if is_inter => {
            for (rank, block) in blocks.iter().enumerate() {
                context.post_transfer(Direction::Send, context.peer_process(rank), local_block);
                context.post_transfer(Direction::Receive, context.peer_process(rank), block);
            }
            context.flush().await;
        }
        local_block => allgather_blocks(context, local_block.as_ref(), &blocks).await,
    })
}

/// Allgather over the local group. If `local_block` is `None`, it is already in `blocks`.
pub async fn allgather_blocks(
    context: &CollectiveContext<'_>,
    local_block: Option<&Buffer>,
    blocks: &[Buffer],
) {
    let total_bytes: usize = blocks.iter().map(|block| block.len()).sum();
    match select_allgather(context, total_bytes) {
        Allgather::SharedMemory => {
            Exchange::allgather(context.size, local_block, Blocks::List(blocks)).run(context).await
        }
        Allgather::Hierarchical => {
            copy_own_block(context, local_block, blocks);
            Box::pin(allgather_hierarchical(context, blocks)).await;
        }
        Allgather::GatherBcast => {
            copy_own_block(context, local_block, blocks);
            Box::pin(allgather_gather_bcast(context, blocks, total_bytes)).await;
        }
        Allgather::Linear => {
            let own_block = local_block.unwrap_or(&blocks[context.rank]);
            context.start_windowed_exchange(|_| own_block, blocks).await;
            copy_own_block(context, local_block, blocks);
            context.flush().await;
        }
    }
}

#[inline(always)]
fn copy_own_block(context: &CollectiveContext, local_block: Option<&Buffer>, blocks: &[Buffer]) {
    local_block.inspect(|local_block| context.copy_local_block(local_block, &blocks[context.rank]));
}

/// Gathers to rank 0 over a tree, then broadcasts.
async fn allgather_gather_bcast(
    context: &CollectiveContext<'_>,
    blocks: &[Buffer],
    total_bytes: usize,
) {
    let get_block_len = |rank: usize| blocks[rank].len();
    Tree::new(context, 0)
        .gather_or_scatter(Direction::Receive, &blocks[context.rank], blocks, get_block_len)
        .await;
    let all = Scratch::new(total_bytes);
    let packed = blocks.iter().scan(0, |start, block| {
        *start += block.len();
        Some((block, all.buffer().slice(*start - block.len()..*start)))
    });
    if context.rank == 0 {
        packed.for_each(|(block, part)| part.fill_from(block));
        broadcast(context, &all.buffer(), 0).await;
    } else {
        broadcast(context, &all.buffer(), 0).await;
        packed.for_each(|(block, part)| block.fill_from(&part));
    }
}

/// Each block is sent once to each other node, to a relay rank that distributes it within the node
/// together with its own block.
async fn allgather_hierarchical(context: &CollectiveContext<'_>, blocks: &[Buffer]) {
    let nodes = context.hierarchy().expect("the selection table requires a hierarchy");
    let local_node = nodes.node_of(context.rank);
    let relay = |rank: usize, node: usize| {
        let (indices, source_node) = (nodes.index_range(node), nodes.node_of(rank));
        let index = nodes.index_in_node(rank) + if source_node == node { 0 } else { source_node };
        nodes.rank_at(indices.start + index % indices.len())
    };
    for node in (local_node + 1..nodes.count()).chain(0..local_node) {
        let to = context.local_process(relay(context.rank, node));
        context.post_transfer(Direction::Send, to, &blocks[context.rank]);
    }
    for rank in context.other_ranks().filter(|&rank| relay(rank, local_node) == context.rank) {
        context.post_transfer(Direction::Receive, context.local_process(rank), &blocks[rank]);
    }
    context.flush().await;
    if let Some(node_context) = select_node_segment(context) {
        // Consecutive ranks of a node have distinct relays, so each batch is an allgather.
        for indices in (0..nodes.count()).map(|node| nodes.index_range(node)) {
            for start in indices.clone().step_by(node_context.size) {
                let mut batch: PerPeer = (0..node_context.size).map(|_| Buffer::EMPTY).collect();
                for index in start..indices.end.min(start + node_context.size) {
                    let rank = nodes.rank_at(index);
                    batch[nodes.index_in_node(relay(rank, local_node))] = blocks[rank].clone();
                }
                allgather_blocks(&node_context, None, &batch).await;
            }
        }
        return;
    }
    for (rank, block) in blocks.iter().enumerate() {
        match relay(rank, local_node) {
            relay if relay != context.rank => {
                context.post_transfer(Direction::Receive, context.local_process(relay), block)
            }
            _ => (nodes.ranks(local_node).filter(|&peer| peer != context.rank)).for_each(|peer| {
                context.post_transfer(Direction::Send, context.local_process(peer), block)
            }),
        }
    }
    context.flush().await;
}

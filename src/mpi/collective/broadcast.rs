//! Barrier and broadcast.

use super::context::CollectiveContext;
use super::match_key::{Kind, Signature};
use super::selection::{select_barrier, select_bcast};
use super::tree::{BINOMIAL_RADIX, KNOMIAL_RADIX, Tree};
use super::{Collective, Role, create_operation, shared};
use crate::arguments::BufferArguments;
use crate::comm::Comm;
use crate::group::Group;
use crate::{Mpi, Result};
use ferry_config::algorithms::{Barrier, Bcast};
use ferry_memory::Buffer;
use std::rc::Rc;

#[inline(always)]
pub fn barrier(_mpi: &Mpi, comm: &Rc<Comm>) -> Result<impl Collective + use<>> {
    let is_inter = comm.is_inter();
    create_operation(comm, Kind::Barrier, async move |context| {
        if is_inter {
            return Box::pin(barrier_intercomm(context)).await;
        }
        match select_barrier(context) {
            Barrier::SharedMemory => shared::barrier(context).await,
            Barrier::Linear => context.allgather_linear(&Buffer::EMPTY, |_| Buffer::EMPTY).await,
            Barrier::Knomial => Box::pin(barrier_knomial(context)).await,
            Barrier::Hierarchical => Box::pin(barrier_hierarchical(context)).await,
            Barrier::Dissemination => barrier_dissemination(context).await,
        }
    })
}

/// Dissemination barrier. After the round at distance d, each rank is synchronized with the 2d - 1
/// preceding ranks.
#[inline(always)]
async fn barrier_dissemination(context: &CollectiveContext<'_>) {
    let wrap = |rank: usize| if rank >= context.size { rank - context.size } else { rank };
    let mut distance = 1;
    while distance < context.size {
        context.send(context.local_process(wrap(context.rank + distance)), &Buffer::EMPTY);
        let from = context.local_process(wrap(context.rank + context.size - distance));
        context.receive_and_flush(from, Buffer::EMPTY).await;
        distance *= 2;
    }
}

/// Fan-in, then fan-out.
async fn barrier_knomial(context: &CollectiveContext<'_>) {
    let tree = Tree::with_radix(context, 0, KNOMIAL_RADIX);
    tree.fan_in().await;
    tree.broadcast(&Buffer::EMPTY).await;
}

/// Fan-in within each node, dissemination among node leaders, then fan-out.
async fn barrier_hierarchical(context: &CollectiveContext<'_>) {
    let nodes = context.hierarchy().expect("the selection table requires a hierarchy");
    let node_context =
        context.restrict_to(&nodes.node_local_group).expect("the subgroup contains this rank");
    match node_context.has_segment() {
        true => shared::fan_in(&node_context).await,
        false => Tree::new(&node_context, 0).fan_in().await,
    }
    if let Some(leaders) = context.restrict_to(&nodes.leaders) {
        barrier_dissemination(&leaders).await;
    }
    broadcast(&node_context, &Buffer::EMPTY, 0).await;
}

/// Fan-in within each group, an exchange between the two leaders, then fan-out.
async fn barrier_intercomm(context: &CollectiveContext<'_>) {
    let tree = Tree::new(context, 0);
    tree.fan_in().await;
    if context.rank == 0 {
        context.send(context.peer_process(0), &Buffer::EMPTY);
        context.receive_and_flush(context.peer_process(0), Buffer::EMPTY).await;
    }
    tree.broadcast(&Buffer::EMPTY).await;
}

#[inline]
pub fn bcast(
    mpi: &Mpi,
    data: BufferArguments,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<>> {
    let (role, is_inter) = (Role::from_root(comm, root), comm.is_inter());
    let buffer =
        if matches!(role, Role::NonParticipant) { Buffer::EMPTY } else { data.buffer(mpi)? };
    create_operation(comm, Signature::from_root(Kind::Bcast, root, comm), async move |context| {
        context.require_exact_length();
        let local_root = match role {
            Role::NonParticipant => return,
            Role::IntercommRoot => {
                context.send(context.peer_process(0), &buffer);
                return context.flush().await;
            }
            Role::NonRoot(root) if is_inter => {
                if context.rank == 0 {
                    context.receive_and_flush(context.peer_process(root), buffer.clone()).await;
                }
                0
            }
            Role::NonRoot(root) => root,
            Role::Root => context.rank,
        };
        broadcast(context, &buffer, local_root).await;
    })
}

/// Broadcast within the local group.
#[inline(always)]
pub async fn broadcast(context: &CollectiveContext<'_>, buffer: &Buffer, root: usize) {
    match select_bcast(context, buffer.len()) {
        Bcast::SharedMemory => shared::bcast(context, buffer, root).run(context).await,
        _ if context.size == 1 => {}
        _ if context.size == 2 && context.rank == root => {
            context.send(context.local_process(1 - root), buffer);
            context.flush().await;
        }
        _ if context.size == 2 => {
            context.receive_and_flush(context.local_process(root), buffer.clone()).await
        }
        Bcast::Hierarchical => Box::pin(bcast_hierarchical(context, buffer, root)).await,
        Bcast::ScatterAllgather => bcast_scatter_allgather(context, buffer, root).await,
        Bcast::Knomial => Tree::with_radix(context, root, KNOMIAL_RADIX).broadcast(buffer).await,
        Bcast::Binomial => Tree::with_radix(context, root, BINOMIAL_RADIX).broadcast(buffer).await,
    }
}

/// Broadcasts among node leaders, with `root` as the leader of its node, then within each node.
async fn bcast_hierarchical(context: &CollectiveContext<'_>, buffer: &Buffer, root: usize) {
    let nodes = context.hierarchy().expect("the selection table requires a hierarchy");
    let root_node = nodes.node_of(root);
    let leader = |node| if node == root_node { root } else { nodes.leader(node) };
    let is_leader = leader(nodes.node_of(context.rank)) == context.rank;
    let leaders = match root == nodes.leader(root_node) || !is_leader {
        true => nodes.leaders.clone(),
        false => Group::from_processes(
            context.mpi,
            (0..nodes.count()).map(|node| context.local_process(leader(node))),
        ),
    };
    if let Some(leaders) = context.restrict_to(&leaders).filter(|_| is_leader) {
        broadcast(&leaders, buffer, root_node).await;
    }
    let node_context =
        context.restrict_to(&nodes.node_local_group).expect("the subgroup contains this rank");
    broadcast(&node_context, buffer, nodes.index_in_node(leader(nodes.node_of(context.rank))))
        .await;
}

/// The root sends each byte once, and the other ranks exchange their blocks.
async fn bcast_scatter_allgather(context: &CollectiveContext<'_>, buffer: &Buffer, root: usize) {
    let size = context.size;
    let relative_rank = (context.rank + size - root) % size;
    let process = |relative_rank: usize| context.local_process((root + relative_rank) % size);
    let boundary = |relative_rank: usize| buffer.len() / (size - 1) * relative_rank;
    let end = |relative_rank: usize| {
        if relative_rank == size - 1 { buffer.len() } else { boundary(relative_rank) }
    };
    let get_block =
        |relative_rank: usize| buffer.slice(boundary(relative_rank - 1)..end(relative_rank));
    if relative_rank == 0 {
        (1..size).for_each(|peer| context.send(process(peer), &get_block(peer)));
    } else {
        context.receive_and_flush(process(0), get_block(relative_rank)).await;
        for peer in (relative_rank + 1..size).chain(1..relative_rank) {
            context.receive(process(peer), get_block(peer));
            context.send(process(peer), &get_block(relative_rank));
        }
    }
    context.flush().await;
}

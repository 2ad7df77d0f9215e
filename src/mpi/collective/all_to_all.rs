//! All-to-all and its vector forms.

use super::context::CollectiveContext;
use super::gather::Direction;
use super::match_key::Kind;
use super::selection::select_alltoall;
use super::shared::{Blocks, Exchange, Outgoing};
use super::windowed::MAX_ACTIVE_PEERS;
use super::{Collective, create_operation};
use crate::arguments::Address;
use crate::buffers::ForEachPeer;
use crate::comm::Comm;
use crate::{Mpi, Result};
use ferry_config::algorithms::Alltoall;
use ferry_memory::{Buffer, Scratch};
use std::rc::Rc;

/// An in-place all-to-all completes its pending sends once it has copied this many bytes.
const MAX_IN_PLACE_COPY_BYTES: usize = 1 << 20;

pub fn alltoall<B: ForEachPeer>(
    mpi: &Mpi,
    send: B,
    receive: B,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    let (peer_count, is_inter) = (comm.peer_count(), comm.is_inter());
    let is_in_place = send.address() == Address::InPlace && !is_inter;
    let outgoing = (!is_in_place).then(|| send.buffers(mpi, peer_count)).transpose()?;
    let incoming = receive.buffers(mpi, peer_count)?;
    create_operation(comm, Kind::Alltoall, async move |context| {
        let uniform_len = (B::IS_UNIFORM && !is_inter).then(|| incoming[0].len());
        let outgoing = outgoing.as_ref().unwrap_or(&incoming);
        match select_alltoall(context, uniform_len, is_in_place) {
            Alltoall::SharedMemory => {
                let outgoing = Outgoing::from_blocks(Blocks::List(outgoing), B::IS_UNIFORM);
                Exchange::alltoall(context.size, outgoing, Blocks::List(&incoming), is_in_place)
                    .run(context)
                    .await
            }
            Alltoall::Bruck => Box::pin(alltoall_bruck(context, outgoing, &incoming)).await,
            Alltoall::Pairwise => alltoall_pairwise_in_place(context, &incoming).await,
            Alltoall::Linear => alltoall_linear(context, outgoing, &incoming, is_inter).await,
        }
    })
}

async fn alltoall_linear(
    context: &CollectiveContext<'_>,
    outgoing: &[Buffer],
    incoming: &[Buffer],
    is_inter: bool,
) {
    if is_inter {
        let first = context.rank % outgoing.len();
        for rank in (first..outgoing.len()).chain(0..first) {
            context.post_transfer(Direction::Send, context.peer_process(rank), &outgoing[rank]);
            context.post_transfer(Direction::Receive, context.peer_process(rank), &incoming[rank]);
        }
    } else {
        context.start_windowed_exchange(|rank| &outgoing[rank], incoming).await;
        context.copy_local_block(&outgoing[context.rank], &incoming[context.rank]);
    }
    context.flush().await;
}

/// Bruck's algorithm: a block whose destination is at distance `d` makes one hop per set bit of
/// `d`.
async fn alltoall_bruck(context: &CollectiveContext<'_>, outgoing: &[Buffer], incoming: &[Buffer]) {
    let (rank, size, len) = (context.rank, context.size, incoming[0].len());
    let [rotated, send_buffer, receive_buffer] = [size; 3].map(|blocks| Scratch::new(blocks * len));
    let slot =
        |buffer: &Scratch, index: usize| buffer.buffer().slice(index * len..(index + 1) * len);
    context.require_exact_length();
    for distance in 0..size {
        context.copy_local_block(&outgoing[(rank + distance) % size], &slot(&rotated, distance));
    }
    for hop in (0..).map(|bit| 1 << bit).take_while(|&hop| hop < size) {
        let forwarded = (0..size).filter(|distance| distance & hop != 0).enumerate();
        let bytes = 0..forwarded.clone().count() * len;
        forwarded.clone().for_each(|(index, distance)| {
            slot(&send_buffer, index).fill_from(&slot(&rotated, distance))
        });
        context.send(
            context.local_process((rank + hop) % size),
            &send_buffer.buffer().slice(bytes.clone()),
        );
        let from = context.local_process((rank + size - hop) % size);
        context.receive_and_flush(from, receive_buffer.buffer().slice(bytes)).await;
        forwarded.for_each(|(index, distance)| {
            slot(&rotated, distance).fill_from(&slot(&receive_buffer, index))
        });
    }
    for distance in 0..size {
        incoming[(rank + size - distance) % size].fill_from(&slot(&rotated, distance));
    }
}

/// Pairwise exchange. Ranks `a` and `b` exchange in step `(a + b) % size`, so waiting after any
/// step cannot deadlock.
async fn alltoall_pairwise_in_place(context: &CollectiveContext<'_>, blocks: &[Buffer]) {
    let (mut copies, mut bytes) = (Vec::new(), 0);
    let partners =
        (0..context.size).map(|step| (step + context.size - context.rank) % context.size);
    for rank in partners.filter(|&rank| rank != context.rank) {
        let copy = Scratch::copy_of(&blocks[rank]);
        context.post_transfer(Direction::Send, context.local_process(rank), &copy.buffer());
        context.post_transfer(Direction::Receive, context.local_process(rank), &blocks[rank]);
        copies.push(copy);
        bytes += blocks[rank].len();
        let has_many_peers = copies.len() >= MAX_ACTIVE_PEERS && !context.is_within_node();
        if bytes >= MAX_IN_PLACE_COPY_BYTES || has_many_peers {
            context.flush().await;
            copies.clear();
            bytes = 0;
        }
    }
    context.flush().await;
}

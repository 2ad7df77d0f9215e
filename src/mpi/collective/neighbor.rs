//! Neighborhood collectives.

use super::gather::Direction;
use super::match_key::Kind;
use super::{Collective, create_operation};
use crate::arguments::BufferArguments;
use crate::buffers::{ForEachPeer, PerPeer};
use crate::comm::Comm;
use crate::{Mpi, PROC_NULL, Result};
use std::rc::Rc;

pub fn neighbor_allgather<B: ForEachPeer>(
    mpi: &Mpi,
    send: BufferArguments,
    receive: B,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    let outgoing = match comm.neighbors()?.destinations.len() {
        0 => PerPeer::new(),
        destinations => std::iter::repeat_n(send.buffer(mpi)?, destinations).collect(),
    };
    create_neighbor_exchange(mpi, outgoing, receive, comm)
}

pub fn neighbor_alltoall<B: ForEachPeer>(
    mpi: &Mpi,
    send: B,
    receive: B,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    create_neighbor_exchange(
        mpi,
        send.buffers(mpi, comm.neighbors()?.destinations.len())?,
        receive,
        comm,
    )
}

fn create_neighbor_exchange<B: ForEachPeer>(
    mpi: &Mpi,
    outgoing: PerPeer,
    receive: B,
    comm: &Rc<Comm>,
) -> Result<impl Collective + use<B>> {
    let neighbors = comm.neighbors()?;
    let incoming = receive.buffers(mpi, neighbors.sources.len())?;
    // In a periodic dimension of one or two ranks, both neighbors are the same process. Its send in
    // the negative direction must match the receive from the positive direction, so each pair of
    // receives is posted in reverse order.
    let index_mask = usize::from(comm.is_cartesian());
    let sends = neighbors
        .destinations
        .iter()
        .zip(outgoing)
        .map(|(&rank, block)| (Direction::Send, rank, block));
    let receives = (0..incoming.len()).map(|slot| {
        (
            Direction::Receive,
            neighbors.sources[slot ^ index_mask],
            incoming[slot ^ index_mask].clone(),
        )
    });
    let transfers: Vec<_> =
        sends.chain(receives).filter(|&(_, rank, _)| rank != PROC_NULL).collect();
    create_operation(comm, Kind::Neighbor, async move |context| {
        for (direction, rank, block) in &transfers {
            // Empty blocks are sent too: applications rely on the wait for every neighbor.
            let process = context.local_process(*rank as usize);
            match direction {
                Direction::Receive => context.receive(process, block.clone()),
                Direction::Send => context.send(process, block),
            }
        }
        context.flush().await;
    })
}

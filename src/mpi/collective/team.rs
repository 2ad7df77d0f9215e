//! Blocking collectives on raw bytes, for communicator creation.

use super::broadcast::broadcast;
use super::context::CollectiveContext;
use super::gather::allgather_blocks;
use super::match_key::{CollectiveMatchKey, ContextClass};
use super::sparse::{exchange_sparse, sendrecv_bytes};
use crate::buffers::PerPeer;
use crate::comm::Comm;
use crate::group::Group;
use crate::{Mpi, Result, request};
use ferry_memory::{Buffer, Scratch};
use std::rc::Rc;

/// A group that contains this process, with its own match key.
pub struct Team {
    group: Rc<Group>,
    match_key: CollectiveMatchKey,
    comm: Option<Rc<Comm>>,
}

/// Splits `all` into consecutive blocks of `lengths` bytes.
fn split_into_blocks(all: &Scratch, lengths: impl Iterator<Item = usize>) -> PerPeer {
    let next_block = |start: &mut usize, len| {
        *start += len;
        Some(all.buffer().slice(*start - len..*start))
    };
    lengths.scan(0, next_block).collect()
}

fn encode_length(len: usize) -> Scratch {
    Scratch::from_bytes(&(len as u64).to_le_bytes())
}

fn decode_length(message: &Buffer) -> usize {
    u64::from_le_bytes(message.to_vec().try_into().expect("a length has eight bytes")) as usize
}

impl Team {
    /// The local group of `comm`. This counts as one collective call on it.
    pub fn from_comm(comm: &Rc<Comm>) -> Self {
        Self {
            group: comm.group().clone(),
            match_key: CollectiveMatchKey::next(comm, ContextClass::Blocking),
            comm: Some(comm.clone()),
        }
    }

    pub fn from_group(group: &Rc<Group>, context: u64, tag: i32) -> Self {
        Self {
            group: group.clone(),
            match_key: CollectiveMatchKey::new(context, ContextClass::Setup, tag),
            comm: None,
        }
    }

    fn run<T>(
        &self,
        mpi: &Mpi,
        algorithm: impl AsyncFnOnce(&CollectiveContext<'_>) -> T,
    ) -> Result<T> {
        let mut context = CollectiveContext::new(
            mpi,
            self.own_rank(),
            &self.group,
            &self.group,
            self.match_key,
            true,
        );
        if let Some(comm) = &self.comm {
            context = context.with_segment_slot(comm, &comm.segments.blocking);
        }
        context.require_exact_length();
        let output = request::block_on(mpi, algorithm(&context));
        context.take_result().map(|()| output)
    }

    /// Concatenates every rank's `local_bytes` in rank order. All must have the same length.
    pub fn allgather(&self, mpi: &Mpi, local_bytes: &[u8]) -> Result<Vec<u8>> {
        let all = Scratch::new(local_bytes.len() * self.group.size());
        let blocks =
            split_into_blocks(&all, std::iter::repeat_n(local_bytes.len(), self.group.size()));
        self.allgather_into(mpi, local_bytes, &blocks)?;
        Ok(all.buffer().to_vec())
    }

    /// As [`Self::allgather`], where the lengths may differ.
    pub fn allgatherv(&self, mpi: &Mpi, local_bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths = self.allgather(mpi, &(local_bytes.len() as u64).to_le_bytes())?;
        let lengths = lengths.as_chunks().0.iter().map(|&len| u64::from_le_bytes(len) as usize);
        let all = Scratch::new(lengths.clone().sum());
        let blocks = split_into_blocks(&all, lengths);
        self.allgather_into(mpi, local_bytes, &blocks)?;
        Ok(blocks.iter().map(|block| block.to_vec()).collect())
    }

    fn allgather_into(&self, mpi: &Mpi, local_bytes: &[u8], blocks: &PerPeer) -> Result<()> {
        self.run(mpi, async |context| {
            blocks[context.rank].write(0, local_bytes);
            allgather_blocks(context, None, blocks).await;
        })
    }

    pub fn own_rank(&self) -> usize {
        self.group.own_rank().expect("a team contains this process")
    }

    pub fn broadcast(&self, mpi: &Mpi, bytes: &mut Vec<u8>, root: usize) -> Result<()> {
        let length = encode_length(bytes.len());
        self.run(mpi, async |context| broadcast(context, &length.buffer(), root).await)?;
        bytes.resize(decode_length(&length.buffer()), 0);
        let content = Scratch::from_bytes(bytes);
        self.run(mpi, async |context| broadcast(context, &content.buffer(), root).await)?;
        *bytes = content.buffer().to_vec();
        Ok(())
    }

    /// See [`exchange_sparse`].
    pub fn exchange_sparse(
        &self,
        mpi: &Mpi,
        outgoing: impl Iterator<Item = (usize, Vec<u8>)>,
    ) -> Result<Vec<(usize, Vec<u8>)>> {
        self.run(mpi, async |context| exchange_sparse(context, outgoing).await)
    }
}

/// Exchanges bytes with rank `peer` of `comm`. The application's receives cannot match them.
pub fn sendrecv_with_peer(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    peer: usize,
    tag: i32,
    local_bytes: &[u8],
) -> Result<Vec<u8>> {
    let context = CollectiveContext::from_comm(
        mpi,
        comm,
        CollectiveMatchKey::new(comm.context(), ContextClass::Setup, tag),
        true,
    );
    context.require_exact_length();
    let peer = context.peer_process(peer);
    let received = request::block_on(mpi, sendrecv_bytes(&context, peer, local_bytes, peer));
    context.take_result().map(|()| received)
}

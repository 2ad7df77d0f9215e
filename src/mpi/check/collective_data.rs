//! The blocks that each collective sends and expects, and the memory that it uses for them.

use super::call::{Call, find_argument};
use super::collective::{Block, CollectiveCall, Members};
use super::memory::Region;
use crate::arguments::{Address, ArgumentNames, BufferArguments};
use crate::buffers::TypedBuffer;
use crate::comm::Comm;
use crate::handle::Object;
use crate::hooks::Argument;
use crate::op::{self, Op};
use crate::{PROC_NULL, ROOT};
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    /// Also a call that creates a communicator, a window or a file.
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighborAllgather,
    NeighborAlltoall,
    Reduce,
    Allreduce,
    Exscan,
    ReduceScatter,
}

impl Pattern {
    /// `MPI_Comm_free` is not listed, since applications rely on its being local in every MPI.
    pub fn from_stem(stem: &str) -> Option<Self> {
        Some(match stem {
            "bcast" => Self::Bcast,
            "gather" | "gatherv" => Self::Gather,
            "scatter" | "scatterv" => Self::Scatter,
            "allgather" | "allgatherv" => Self::Allgather,
            "alltoall" | "alltoallv" | "alltoallw" => Self::Alltoall,
            "neighbor_allgather" | "neighbor_allgatherv" => Self::NeighborAllgather,
            "neighbor_alltoall" | "neighbor_alltoallv" | "neighbor_alltoallw" => {
                Self::NeighborAlltoall
            }
            "reduce" => Self::Reduce,
            "allreduce" | "scan" => Self::Allreduce,
            "exscan" => Self::Exscan,
            "reduce_scatter" | "reduce_scatter_block" => Self::ReduceScatter,
            "barrier" | "comm_dup" | "comm_dup_with_info" | "comm_create" | "comm_split" => {
                Self::Barrier
            }
            "comm_split_type" | "intercomm_create" | "intercomm_merge" | "file_open" => {
                Self::Barrier
            }
            "comm_spawn" | "comm_spawn_multiple" | "comm_accept" | "comm_connect" => Self::Barrier,
            "cart_create" | "cart_sub" | "graph_create" | "dist_graph_create" => Self::Barrier,
            "dist_graph_create_adjacent" | "win_create" | "win_create_dynamic" => Self::Barrier,
            "win_allocate" | "win_allocate_shared" => Self::Barrier,
            _ => return None,
        })
    }
}

const SEND_BUFFER: &str = "sendbuf";
const RECEIVE_BUFFER: &str = "recvbuf";

/// Blocks, each with the rank of its peer.
type RankedBlocks = Vec<(i32, TypedBuffer)>;

struct Builder<'a> {
    call: &'a Call<'a>,
    comm: &'a Comm,
    collective: CollectiveCall,
    regions: Vec<Rc<Region>>,
}

/// `None` if an argument is invalid.
pub fn describe_call(call: &Call, pattern: Pattern) -> Option<(CollectiveCall, Vec<Rc<Region>>)> {
    let comm = call.get_comm()?;
    let collective = CollectiveCall::without_data(call.get_origin().clone(), comm.clone());
    let mut builder = Builder { call, comm: &comm, collective, regions: Vec::new() };
    let root = find_argument!(call.info.arguments(), Rank);
    builder.collective.common.root = match root {
        None => None,
        Some(PROC_NULL) if comm.is_inter() => return Some((builder.collective, Vec::new())),
        Some(ROOT) if comm.is_inter() => Some((call.mpi.own_process(), ROOT)),
        Some(rank) if (rank as usize) < comm.peer_count() => Some((comm.peer(rank as usize), rank)),
        Some(_) => return None,
    };
    if let Some(op) = find_argument!(call.info.arguments(), Op) {
        Op::table(call.mpi).find(op)?;
        let name = match op.index() {
            index if index <= Op::PREDEFINED => op::Predefined::ALL[index - 1].name(),
            _ => "user-defined",
        };
        builder.collective.common.op = Some(name.into());
    }
    match (pattern, root) {
        (Pattern::Barrier, _) => {}
        (Pattern::Bcast | Pattern::Gather | Pattern::Scatter, _) => {
            builder.add_rooted(pattern, root?)?
        }
        (Pattern::Reduce | Pattern::Allreduce | Pattern::Exscan, _) => {
            builder.add_reduction(pattern, root)?
        }
        (Pattern::ReduceScatter, _) => builder.add_reduce_scatter()?,
        _ => builder.add_exchange(pattern)?,
    }
    Some((builder.collective, builder.regions))
}

impl Builder<'_> {
    fn get_address(&self, name: &str) -> Option<Address> {
        match self.call.get_argument(name)? {
            Argument::Address(address) => Some(address),
            Argument::Buffer(buffer) => Some(buffer.address),
            Argument::VectorBuffer(buffer) => Some(buffer.address),
            _ => None,
        }
    }

    fn is_in_place(&self, name: &str) -> bool {
        self.get_address(name) == Some(Address::InPlace)
    }

    fn list_peers(&self) -> Vec<i32> {
        Vec::from_iter(0..self.comm.peer_count() as i32)
    }

    /// The argument `name` as one block for each of `ranks`.
    fn split_buffer(&self, name: &str, ranks: &[i32]) -> Option<RankedBlocks> {
        let blocks = match self.call.get_argument(name)? {
            _ if ranks.is_empty() => Vec::new(),
            Argument::Buffer(buffer) => {
                let block = buffer.to_typed_buffer(self.call.mpi).ok()?;
                std::iter::successors(Some(block), |block| Some(block.get_successor()))
                    .take(ranks.len())
                    .collect()
            }
            Argument::VectorBuffer(buffer) => {
                buffer.typed_buffers(self.call.mpi, ranks.len()).ok()?
            }
            _ => return None,
        };
        Some(ranks.iter().copied().zip(blocks).collect())
    }

    /// The argument `name` as the same block for each of `ranks`.
    fn repeat_buffer(&self, name: &str, ranks: &[i32]) -> Option<RankedBlocks> {
        let block = self.split_buffer(name, &ranks[..ranks.len().min(1)])?.pop().map(|it| it.1);
        Some(ranks.iter().filter_map(|&rank| Some((rank, block.clone()?))).collect())
    }

    /// Adjacent blocks become one region.
    fn add_regions(&mut self, name: &'static str, blocks: &[(i32, TypedBuffer)], is_written: bool) {
        let mut merged = Vec::<TypedBuffer>::new();
        for (_, block) in blocks.iter().filter(|(rank, _)| *rank != PROC_NULL) {
            match merged.last_mut().filter(|last| Rc::ptr_eq(&last.datatype, &block.datatype)) {
                Some(last) if last.get_successor().address == block.address => {
                    last.count += block.count
                }
                Some(last)
                    if !is_written
                        && (last.address, last.count) == (block.address, block.count) => {}
                _ => merged.push(block.clone()),
            }
        }
        let origin = self.call.get_origin();
        self.regions
            .extend(merged.into_iter().filter_map(|it| Region::new(origin, name, it, is_written)));
    }

    fn add_blocks(&mut self, blocks: RankedBlocks, is_received: bool) {
        let CollectiveCall { sends, receives, .. } = &mut self.collective;
        let blocks = blocks.into_iter().filter(|(rank, _)| *rank != PROC_NULL);
        if is_received { receives } else { sends }.extend(blocks.map(|(rank, block)| Block {
            peer: self.comm.peer(rank as usize),
            datatype: block.datatype,
            count: block.count,
        }));
    }

    fn add_buffer(&mut self, name: &'static str, blocks: RankedBlocks, is_received: bool) {
        self.add_regions(name, &blocks, is_received);
        self.add_blocks(blocks, is_received);
    }

    fn is_root(&self, root: i32) -> bool {
        root == ROOT || !self.comm.is_inter() && root as usize == self.comm.rank()
    }

    fn add_rooted(&mut self, pattern: Pattern, root: i32) -> Option<()> {
        let (root_buffer, own_buffer) = match pattern {
            Pattern::Bcast => ("buffer", "buffer"),
            Pattern::Gather => (RECEIVE_BUFFER, SEND_BUFFER),
            _ => (SEND_BUFFER, RECEIVE_BUFFER),
        };
        let is_root = self.is_root(root);
        let has_own_block =
            !is_root || root != ROOT && pattern != Pattern::Bcast && !self.is_in_place(own_buffer);
        if is_root {
            let mut blocks = match pattern {
                Pattern::Bcast => self.repeat_buffer(root_buffer, &self.list_peers())?,
                _ => self.split_buffer(root_buffer, &self.list_peers())?,
            };
            blocks.retain(|(rank, _)| has_own_block || *rank != root);
            self.add_buffer(root_buffer, blocks, pattern == Pattern::Gather);
        }
        if has_own_block {
            let blocks = self.split_buffer(own_buffer, &[root])?;
            self.add_buffer(own_buffer, blocks, pattern != Pattern::Gather);
        }
        Some(())
    }

    fn add_exchange(&mut self, pattern: Pattern) -> Option<()> {
        let is_neighborhood =
            matches!(pattern, Pattern::NeighborAllgather | Pattern::NeighborAlltoall);
        let is_gather = matches!(pattern, Pattern::Allgather | Pattern::NeighborAllgather);
        let peers = if is_neighborhood { Vec::new() } else { self.list_peers() };
        let (sources, destinations) = match is_neighborhood {
            true => self.comm.neighbors().map(|it| (&it.sources, &it.destinations)).ok()?,
            false => (&peers, &peers),
        };
        let mut received = self.split_buffer(RECEIVE_BUFFER, sources)?;
        if !is_neighborhood && !self.comm.is_inter() && self.is_in_place(SEND_BUFFER) {
            let select_block = |&(rank, ref block): &(i32, TypedBuffer)| {
                (rank, if is_gather { &received[self.comm.rank()].1 } else { block }.clone())
            };
            self.add_blocks(received.iter().map(select_block).collect(), false);
        } else if is_gather {
            self.add_buffer(SEND_BUFFER, self.repeat_buffer(SEND_BUFFER, destinations)?, false);
        } else {
            self.add_buffer(SEND_BUFFER, self.split_buffer(SEND_BUFFER, destinations)?, false);
        }
        self.add_regions(RECEIVE_BUFFER, &received, true);
        // A send in the negative direction matches the receive from the positive direction.
        if is_neighborhood && self.comm.is_cartesian() {
            received.chunks_mut(2).for_each(<[_]>::reverse);
        }
        self.add_blocks(received, true);
        Some(())
    }

    /// Adds the memory of the operand or the result of a reduction. It has `count` elements.
    fn add_operand(&mut self, name: &'static str, count: i64) -> Option<TypedBuffer> {
        const NAMES: &ArgumentNames =
            &ArgumentNames { buffer: "", count: "", displacements: "", datatype: "" };
        let datatype = self.call.info.arguments().find_map(|(_, argument)| match argument {
            Argument::Buffer(buffer) => Some(buffer.datatype),
            Argument::Datatype(datatype) => Some(datatype),
            _ => None,
        })?;
        let arguments =
            BufferArguments { address: self.get_address(name)?, count, datatype, names: NAMES };
        let buffer = arguments.to_typed_buffer(self.call.mpi).ok()?;
        let is_written = name == RECEIVE_BUFFER;
        self.regions.extend(Region::new(self.call.get_origin(), name, buffer.clone(), is_written));
        Some(buffer)
    }

    /// All ranks must pass equal signatures, so each is compared with the next.
    fn add_chain_links(&mut self, TypedBuffer { count, datatype, .. }: TypedBuffer) {
        let members = Members(self.comm);
        let index = members.get_own_index();
        let make_block = |index| {
            Some(Block { peer: members.get_process(index)?, datatype: datatype.clone(), count })
        };
        self.collective.sends.extend(make_block(index + 1));
        self.collective.receives.extend(index.checked_sub(1).and_then(make_block));
    }

    fn add_reduction(&mut self, pattern: Pattern, root: Option<i32>) -> Option<()> {
        let count = find_argument!(self.call.info.arguments(), Buffer)?.count;
        let is_in_place = self.is_in_place(SEND_BUFFER);
        let has_result = match pattern {
            Pattern::Exscan => is_in_place || self.comm.rank() > 0,
            _ => root.is_none_or(|root| self.is_root(root)),
        };
        let mut buffer = None;
        if root != Some(ROOT) && !is_in_place {
            buffer = Some(self.add_operand(SEND_BUFFER, count)?);
        }
        if has_result {
            buffer = Some(self.add_operand(RECEIVE_BUFFER, count)?);
        }
        let buffer = buffer?;
        match root.filter(|_| self.comm.is_inter()) {
            Some(ROOT) => {
                let blocks = self.list_peers().into_iter().map(|rank| (rank, buffer.clone()));
                self.add_blocks(blocks.collect(), true)
            }
            Some(root) => self.add_blocks(vec![(root, buffer)], false),
            None => self.add_chain_links(buffer),
        }
        Some(())
    }

    fn add_reduce_scatter(&mut self) -> Option<()> {
        let (arguments, size) = (|| self.call.info.arguments(), self.comm.size());
        let counts = match find_argument!(arguments(), Counts) {
            Some(counts) => counts.read_elements(size).ok()?.collect(),
            None => vec![find_argument!(arguments(), Buffer)?.count; size],
        };
        let add_count = |sum: i64, &count: &i64| sum.checked_add(count).filter(|_| count >= 0);
        let (total_count, own_count) =
            (counts.iter().try_fold(0, add_count)?, counts[self.comm.rank()]);
        let is_in_place = self.is_in_place(SEND_BUFFER);
        let input =
            self.add_operand(if is_in_place { RECEIVE_BUFFER } else { SEND_BUFFER }, total_count)?;
        if !is_in_place {
            self.add_operand(RECEIVE_BUFFER, own_count)?;
        }
        if self.comm.is_inter() {
            self.add_chain_links(input);
            return Some(());
        }
        let make_block =
            |rank, count: i64| (rank, TypedBuffer { count: count as usize, ..input.clone() });
        self.add_blocks(
            (0..).zip(counts).map(|(rank, count)| make_block(rank, count)).collect(),
            false,
        );
        self.add_blocks((0..size as i32).map(|rank| make_block(rank, own_count)).collect(), true);
        Some(())
    }
}

//! Graph topologies: every process stores the complete graph.

use super::{
    Neighbors, Topology, check_ranks, copy_prefix, create_on_first_ranks, get_topology_rank,
    make_element_error,
};
use crate::arguments::Array;
use crate::comm::Comm;
use crate::group::{check_rank, rank_or_undefined};
use crate::{Class, Error, Mpi, Result};
use std::rc::Rc;

pub struct Graph {
    /// The end offset of each node's edges in `edges`.
    index: Vec<i32>,
    edges: Vec<i32>,
    pub(super) neighbors: Neighbors,
}

impl Graph {
    /// Validates the graph against the size of `comm`. `neighbors` is left empty.
    fn from_arguments(
        comm: &Comm,
        argument: &str,
        index: &[i32],
        edges: Array<i32>,
    ) -> Result<Self> {
        comm.require_intra(argument)?;
        if index.len() > comm.size() {
            let rule = format_args!("it cannot exceed the communicator's size, {}", comm.size());
            return Err(Error::argument(Class::Arg, "nnodes", index.len(), rule));
        }
        let mut total = 0;
        for (node, &end) in index.iter().enumerate() {
            if end < total {
                let rule =
                    format_args!("it is a cumulative edge count, so it must be at least {total}");
                return Err(make_element_error(Class::Arg, "index", node, end, rule));
            }
            total = end;
        }
        let edges: Vec<i32> = edges.read_elements(total as usize)?.collect();
        check_ranks(&edges, index.len(), "edges")?;
        Ok(Self { index: index.to_vec(), edges, neighbors: Neighbors::default() })
    }

    fn from_comm(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(comm.make_argument_error(Class::Topology, "comm", "it has no graph topology")),
        }
    }

    fn edges_of(&self, node: usize) -> &[i32] {
        let start = node.checked_sub(1).map_or(0, |previous| self.index[previous]);
        &self.edges[start as usize..self.index[node] as usize]
    }
}

pub fn create(
    mpi: &Mpi,
    comm_old: &Rc<Comm>,
    index: &[i32],
    edges: Array<i32>,
    _reorder: bool,
) -> Result<Option<Rc<Comm>>> {
    let graph = Graph::from_arguments(comm_old, "comm_old", index, edges)?;
    create_on_first_ranks(mpi, comm_old, index.len(), |rank| {
        let neighbors = Neighbors::symmetric(graph.edges_of(rank).to_vec());
        Topology::Graph(Graph { neighbors, ..graph })
    })
}

pub fn map(_: &Mpi, comm: &Rc<Comm>, index: &[i32], edges: Array<i32>) -> Result<i32> {
    Graph::from_arguments(comm, "comm", index, edges)?;
    Ok(rank_or_undefined(get_topology_rank(comm, index.len())))
}

/// The numbers of nodes and of edges.
pub fn dims(_: &Mpi, comm: &Rc<Comm>) -> Result<(usize, usize)> {
    Graph::from_comm(comm).map(|graph| (graph.index.len(), graph.edges.len()))
}

pub fn get(
    _: &Mpi,
    comm: &Rc<Comm>,
    maxindex: usize,
    maxedges: usize,
) -> Result<(Vec<i32>, Vec<i32>)> {
    Graph::from_comm(comm)
        .map(|graph| (copy_prefix(&graph.index, maxindex), copy_prefix(&graph.edges, maxedges)))
}

fn neighbors_of(comm: &Comm, rank: i32) -> Result<&[i32]> {
    Ok(Graph::from_comm(comm)?.edges_of(check_rank(rank, comm.size(), "rank")?))
}

pub fn neighbors_count(_: &Mpi, comm: &Rc<Comm>, rank: i32) -> Result<usize> {
    Ok(neighbors_of(comm, rank)?.len())
}

pub fn neighbors(_: &Mpi, comm: &Rc<Comm>, rank: i32, maxneighbors: usize) -> Result<Vec<i32>> {
    Ok(copy_prefix(neighbors_of(comm, rank)?, maxneighbors))
}

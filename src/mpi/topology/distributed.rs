//! Distributed graph topologies: each process stores only its own edges.

use super::{Neighbors, Topology, check_not_negative, check_ranks, copy_prefix};
use crate::arguments::Array;
use crate::collective::Team;
use crate::comm;
use crate::comm::{Comm, wire};
use crate::info::Info;
use crate::{Class, Mpi, PROC_NULL, Result};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A weights argument. `None` is `MPI_UNWEIGHTED`, and `MPI_WEIGHTS_EMPTY` is a null array.
pub type Weights = Option<Array<i32>>;

/// The sources, their weights, the destinations and their weights.
pub type Adjacency = (Vec<i32>, Vec<i32>, Vec<i32>, Vec<i32>);

#[derive(Default)]
pub struct Edges {
    pub(super) neighbors: Neighbors,
    weighted: bool,
    source_weights: Vec<i32>,
    destination_weights: Vec<i32>,
}

/// The direction of an edge, relative to the process that receives its record.
const INCOMING: i32 = 0;
const OUTGOING: i32 = 1;

impl Edges {
    fn from_comm(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Distributed(edges)) => Ok(edges),
            _ => Err(comm.make_argument_error(
                Class::Topology,
                "comm",
                "it has no distributed graph topology",
            )),
        }
    }

    fn into_comm(self, mpi: &Mpi, parent: &Rc<Comm>, info: Option<&Rc<Info>>) -> Result<Rc<Comm>> {
        let (context, group) = (parent.agree_on_context(mpi)?, parent.group().clone());
        let comm = parent.create_with_topology(mpi, context, group, Topology::Distributed(self))?;
        comm::set_info(mpi, &comm, info)?;
        Ok(comm)
    }
}

/// Empty if the graph is unweighted.
fn read_weights(weights: Weights, edges: usize, name: &str) -> Result<Vec<i32>> {
    let Some(weights) = weights else { return Ok(Vec::new()) };
    let weights: Vec<i32> = weights.read_elements(edges)?.collect();
    check_not_negative(&weights, Class::Arg, name)?;
    Ok(weights)
}

#[expect(clippy::too_many_arguments, reason = "the MPI standard defines the arguments")]
pub fn create_adjacent(
    mpi: &Mpi,
    comm_old: &Rc<Comm>,
    sources: &[i32],
    sourceweights: Weights,
    destinations: &[i32],
    destweights: Weights,
    info: Option<&Rc<Info>>,
    _reorder: bool,
) -> Result<Rc<Comm>> {
    comm_old.require_intra("comm_old")?;
    for (ranks, name) in [(sources, "sources"), (destinations, "destinations")] {
        // Applications pass the results of MPI_Cart_shift, so MPI_PROC_NULL is accepted.
        let checked_ranks: Vec<_> =
            ranks.iter().map(|&rank| if rank == PROC_NULL { 0 } else { rank }).collect();
        check_ranks(&checked_ranks, comm_old.size(), name)?;
    }
    let edges = Edges {
        neighbors: Neighbors { sources: sources.to_vec(), destinations: destinations.to_vec() },
        weighted: sourceweights.is_some() || destweights.is_some(),
        source_weights: read_weights(sourceweights, sources.len(), "sourceweights")?,
        destination_weights: read_weights(destweights, destinations.len(), "destweights")?,
    };
    edges.into_comm(mpi, comm_old, info)
}

/// Sends each edge to both endpoints. They order their edges by the rank that specified them, and
/// then by that rank's order, so that duplicate edges match.
#[expect(clippy::too_many_arguments, reason = "the MPI standard defines the arguments")]
pub fn create(
    mpi: &Mpi,
    comm_old: &Rc<Comm>,
    sources: &[i32],
    degrees: &[i32],
    destinations: Array<i32>,
    weights: Weights,
    info: Option<&Rc<Info>>,
    _reorder: bool,
) -> Result<Rc<Comm>> {
    comm_old.require_intra("comm_old")?;
    check_ranks(sources, comm_old.size(), "sources")?;
    check_not_negative(degrees, Class::Arg, "degrees")?;
    let count = degrees.iter().map(|&degree| degree as usize).sum();
    let destinations: Vec<i32> = destinations.read_elements(count)?.collect();
    check_ranks(&destinations, comm_old.size(), "destinations")?;
    let mut edges = Edges { weighted: weights.is_some(), ..Edges::default() };
    let weights = read_weights(weights, count, "weights")?;

    let mut edge_records = FxHashMap::<usize, Vec<u8>>::default();
    let repeated = |(&source, &degree)| std::iter::repeat_n(source, degree as usize);
    let starts = sources.iter().zip(degrees).flat_map(repeated);
    for (index, (source, destination)) in starts.zip(destinations).enumerate() {
        let weight = weights.get(index).copied().unwrap_or(1);
        for (endpoint, direction, neighbor) in
            [(source, OUTGOING, destination), (destination, INCOMING, source)]
        {
            edge_records
                .entry(endpoint as usize)
                .or_default()
                .extend([direction, neighbor, weight].map(i32::to_le_bytes).as_flattened());
        }
    }
    let edge_records = Team::from_comm(comm_old).exchange_sparse(mpi, edge_records.into_iter())?;
    for [direction, neighbor, weight] in
        edge_records.iter().flat_map(|(_, payload)| wire::decode_records(payload))
    {
        let (ranks, weights) = match direction {
            INCOMING => (&mut edges.neighbors.sources, &mut edges.source_weights),
            _ => (&mut edges.neighbors.destinations, &mut edges.destination_weights),
        };
        ranks.push(neighbor);
        weights.extend(edges.weighted.then_some(weight));
    }
    edges.into_comm(mpi, comm_old, info)
}

/// The indegree, the outdegree, and whether the graph is weighted.
pub fn neighbors_count(_: &Mpi, comm: &Rc<Comm>) -> Result<(usize, usize, bool)> {
    let Edges { neighbors, weighted, .. } = Edges::from_comm(comm)?;
    Ok((neighbors.sources.len(), neighbors.destinations.len(), *weighted))
}

/// The weights of an unweighted graph are empty.
pub fn neighbors(
    _: &Mpi,
    comm: &Rc<Comm>,
    maxindegree: usize,
    maxoutdegree: usize,
) -> Result<Adjacency> {
    let edges = Edges::from_comm(comm)?;
    Ok((
        copy_prefix(&edges.neighbors.sources, maxindegree),
        copy_prefix(&edges.source_weights, maxindegree),
        copy_prefix(&edges.neighbors.destinations, maxoutdegree),
        copy_prefix(&edges.destination_weights, maxoutdegree),
    ))
}

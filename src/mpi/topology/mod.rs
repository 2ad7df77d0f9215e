//! Virtual topologies. Ranks are never reordered, which the standard allows.

pub mod cartesian;
pub mod dims;
pub mod distributed;
pub mod graph;

use crate::comm::{Comm, Neighbors, VirtualTopology};
use crate::group::Group;
use crate::{Class, Error, Mpi, Result};
use std::any::Any;
use std::rc::Rc;

pub enum Topology {
    Cartesian(cartesian::Grid),
    Graph(graph::Graph),
    Distributed(distributed::Edges),
}

/// What `MPI_Topo_test` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopologyKind {
    Undefined,
    Cart,
    Graph,
    DistGraph,
}

impl Comm {
    fn topology(&self) -> Option<&Topology> {
        (self.virtual_topology()? as &dyn Any).downcast_ref()
    }
}

impl VirtualTopology for Topology {
    fn is_cartesian(&self) -> bool {
        matches!(self, Self::Cartesian(_))
    }

    fn neighbors(&self) -> &Neighbors {
        match self {
            Self::Cartesian(grid) => &grid.neighbors,
            Self::Graph(graph) => &graph.neighbors,
            Self::Distributed(edges) => &edges.neighbors,
        }
    }
}

pub fn test(_: &Mpi, comm: &Rc<Comm>) -> Result<TopologyKind> {
    Ok(match comm.topology() {
        None => TopologyKind::Undefined,
        Some(Topology::Cartesian(_)) => TopologyKind::Cart,
        Some(Topology::Graph(_)) => TopologyKind::Graph,
        Some(Topology::Distributed(_)) => TopologyKind::DistGraph,
    })
}

/// This process's rank in a topology on the first `node_count` ranks of `comm`.
fn get_topology_rank(comm: &Comm, node_count: usize) -> Option<usize> {
    Some(comm.rank()).filter(|&rank| rank < node_count)
}

/// The communicator of the first `node_count` ranks of `comm`. `None` on the other ranks.
fn create_on_first_ranks(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    node_count: usize,
    create_topology: impl FnOnce(usize) -> Topology,
) -> Result<Option<Rc<Comm>>> {
    let context = comm.agree_on_context(mpi)?;
    let Some(rank) = get_topology_rank(comm, node_count) else { return Ok(None) };
    let group = match node_count == comm.size() {
        true => comm.group().clone(),
        false => Group::from_processes(mpi, comm.group().processes().take(node_count)),
    };
    comm.create_with_topology(mpi, context, group, create_topology(rank)).map(Some)
}

/// The error for element `index` of the array argument `name`.
#[cold]
fn make_element_error(
    class: Class,
    name: &str,
    index: usize,
    value: i32,
    rule: impl std::fmt::Display,
) -> Error {
    Error::argument(class, &format!("{name}[{index}]"), value, rule)
}

fn check_ranks(ranks: &[i32], size: usize, name: &str) -> Result<()> {
    ranks.iter().enumerate().try_for_each(|(index, &rank)| {
        crate::group::check_rank(rank, size, format_args!("{name}[{index}]")).map(drop)
    })
}

fn check_not_negative(values: &[i32], class: Class, name: &str) -> Result<()> {
    match values.iter().position(|&value| value < 0) {
        None => Ok(()),
        Some(index) => {
            Err(make_element_error(class, name, index, values[index], "it cannot be negative"))
        }
    }
}

/// The first `capacity` elements of `values`, or all if there are fewer.
fn copy_prefix(values: &[i32], capacity: usize) -> Vec<i32> {
    values.iter().copied().take(capacity).collect()
}

//! Grids and tori. Ranks run in row-major order.

use super::{Neighbors, Topology, create_on_first_ranks, get_topology_rank, make_element_error};
use crate::arguments::Array;
use crate::comm::Comm;
use crate::group::{Group, check_rank, rank_or_undefined};
use crate::{Class, Error, Mpi, PROC_NULL, Result};
use std::rc::Rc;

pub struct Grid {
    axes: Vec<Axis>,
    pub(super) neighbors: Neighbors,
}

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    periodic: bool,
    /// The rank difference between adjacent points along this axis.
    stride: usize,
}

impl Axis {
    fn coordinate(self, rank: usize) -> usize {
        rank / self.stride % self.length
    }

    /// `None` if `coordinate` is out of range and the axis is not periodic.
    fn wrap(self, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.length as i64);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }

    fn shift(self, rank: usize, distance: i64) -> i32 {
        let from = self.coordinate(rank);
        let to = self.wrap(from as i64 + distance);
        to.map_or(PROC_NULL, |to| (rank - from * self.stride + to * self.stride) as i32)
    }
}

impl Grid {
    /// `shape` gives each dimension's length, and whether it is periodic.
    fn new(shape: impl Iterator<Item = (usize, bool)>, own_rank: usize) -> Self {
        let mut axes: Vec<_> =
            shape.map(|(length, periodic)| Axis { length, periodic, stride: 1 }).collect();
        for index in (1..axes.len()).rev() {
            axes[index - 1].stride = axes[index].stride * axes[index].length;
        }
        let get_neighbors = |axis: &Axis| [axis.shift(own_rank, -1), axis.shift(own_rank, 1)];
        Self {
            neighbors: Neighbors::symmetric(axes.iter().flat_map(get_neighbors).collect()),
            axes,
        }
    }

    fn from_comm(comm: &Comm) -> Result<&Self> {
        match comm.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(comm.make_argument_error(
                Class::Topology,
                "comm",
                "it has no Cartesian topology",
            )),
        }
    }

    fn coordinates(&self, rank: usize, maxdims: usize) -> Result<Vec<i32>> {
        if maxdims < self.axes.len() {
            let rule = format_args!("the grid has {} dimensions", self.axes.len());
            return Err(Error::argument(Class::Arg, "maxdims", maxdims, rule));
        }
        Ok(self.axes.iter().map(|axis| axis.coordinate(rank) as i32).collect())
    }
}

/// The number of points in the grid `dims`, which must not exceed the size of `comm`.
fn count_points(comm: &Comm, argument: &str, dims: &[i32]) -> Result<usize> {
    comm.require_intra(argument)?;
    if let Some(index) = dims.iter().position(|&length| length < 1) {
        return Err(make_element_error(
            Class::Dims,
            "dims",
            index,
            dims[index],
            "it must be at least 1",
        ));
    }
    let points =
        dims.iter().fold(1_usize, |points, &length| points.saturating_mul(length as usize));
    if points > comm.size() {
        let rule = format_args!("the grid is larger than the communicator's size, {}", comm.size());
        return Err(Error::argument(Class::Arg, "dims", format_args!("{dims:?}"), rule));
    }
    Ok(points)
}

pub fn create(
    mpi: &Mpi,
    comm_old: &Rc<Comm>,
    dims: &[i32],
    periods: &[i32],
    _reorder: bool,
) -> Result<Option<Rc<Comm>>> {
    let points = count_points(comm_old, "comm_old", dims)?;
    let shape = dims.iter().zip(periods).map(|(&length, &period)| (length as usize, period != 0));
    create_on_first_ranks(mpi, comm_old, points, |rank| Topology::Cartesian(Grid::new(shape, rank)))
}

pub fn map(_: &Mpi, comm: &Rc<Comm>, dims: &[i32], _periods: &[i32]) -> Result<i32> {
    Ok(rank_or_undefined(get_topology_rank(comm, count_points(comm, "comm", dims)?)))
}

pub fn ndims(_: &Mpi, comm: &Rc<Comm>) -> Result<usize> {
    Ok(Grid::from_comm(comm)?.axes.len())
}

/// The lengths, the periods and this process's coordinates.
pub fn get(_: &Mpi, comm: &Rc<Comm>, maxdims: usize) -> Result<(Vec<i32>, Vec<i32>, Vec<i32>)> {
    let grid = Grid::from_comm(comm)?;
    let (dims, periods) =
        grid.axes.iter().map(|axis| (axis.length as i32, i32::from(axis.periodic))).unzip();
    Ok((dims, periods, grid.coordinates(comm.rank(), maxdims)?))
}

pub fn rank(_: &Mpi, comm: &Rc<Comm>, coords: Array<i32>) -> Result<usize> {
    let axes = &Grid::from_comm(comm)?.axes;
    let offset = |(index, (axis, coordinate)): (usize, (&Axis, i32))| {
        axis.wrap(coordinate.into()).map(|wrapped| wrapped * axis.stride).ok_or_else(|| {
            let rule =
                format_args!("that dimension has {} points and is not periodic", axis.length);
            make_element_error(Class::Arg, "coords", index, coordinate, rule)
        })
    };
    axes.iter().zip(coords.read_elements(axes.len())?).enumerate().map(offset).sum()
}

pub fn coords(_: &Mpi, comm: &Rc<Comm>, rank: i32, maxdims: usize) -> Result<Vec<i32>> {
    Grid::from_comm(comm)?.coordinates(check_rank(rank, comm.size(), "rank")?, maxdims)
}

/// The source and the destination, either of which may be `PROC_NULL`.
pub fn shift(_: &Mpi, comm: &Rc<Comm>, direction: i32, disp: i32) -> Result<(i32, i32)> {
    let axes = &Grid::from_comm(comm)?.axes;
    let axis =
        usize::try_from(direction).ok().and_then(|index| axes.get(index)).ok_or_else(|| {
            let rule = format_args!("the grid has {} dimensions, numbered from 0", axes.len());
            Error::argument(Class::Arg, "direction", direction, rule)
        })?;
    Ok((axis.shift(comm.rank(), -i64::from(disp)), axis.shift(comm.rank(), disp.into())))
}

pub fn sub(mpi: &Mpi, comm: &Rc<Comm>, remain_dims: Array<i32>) -> Result<Rc<Comm>> {
    let axes = &Grid::from_comm(comm)?.axes;
    let remains = axes.iter().zip(remain_dims.read_elements(axes.len())?);
    let remaining_axes: Vec<Axis> =
        remains.filter(|&(_, remain)| remain != 0).map(|(&axis, _)| axis).collect();
    let local_offset: usize =
        remaining_axes.iter().map(|axis| axis.coordinate(comm.rank()) * axis.stride).sum();
    let mut ranks = vec![comm.rank() - local_offset];
    for axis in &remaining_axes {
        let expand_axis =
            |&start: &usize| (0..axis.length).map(move |step| start + step * axis.stride);
        ranks = ranks.iter().flat_map(expand_axis).collect();
    }
    let own_rank = ranks.partition_point(|&rank| rank < comm.rank());
    let grid = Grid::new(remaining_axes.iter().map(|axis| (axis.length, axis.periodic)), own_rank);
    let group = Group::from_processes(mpi, ranks.iter().map(|&rank| comm.group().process(rank)));
    comm.create_with_topology(mpi, comm.agree_on_context(mpi)?, group, Topology::Cartesian(grid))
}

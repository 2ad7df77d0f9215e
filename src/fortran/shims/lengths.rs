//! The lengths of arrays that must be converted. An invalid argument yields 0, and C then reports
//! it.

use super::handles::{self, HandleKind};
use super::{Reference, c, numbers, sentinels};
use crate::abi::RawHandle;
use crate::abi::constants::{MPI_CART, MPI_COMM_NULL, MPI_DIST_GRAPH, MPI_GRAPH, MPI_IN_PLACE};
use std::ffi::c_int;

/// # Safety
/// The [reference contract](super#reference-contract) holds for `T`.
#[inline(always)]
pub unsafe fn read_count<T: TryInto<usize>>(count: Reference) -> usize {
    // SAFETY: the caller's contract.
    unsafe { numbers::read::<T>(count) }.try_into().unwrap_or(0)
}

type Query = unsafe extern "C" fn(RawHandle, *mut c_int) -> c_int;

/// Returns -1 if `comm` is null or `query` fails.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `comm`.
unsafe fn query_comm(query: Query, comm: Reference) -> c_int {
    let mut result = -1;
    // SAFETY: the caller's contract, and `result` is live.
    unsafe {
        if numbers::read::<c_int>(comm) != MPI_COMM_NULL as c_int {
            query(handles::read(HandleKind::Comm, comm), &mut result);
        }
    }
    result
}

fn clamp_length(number: c_int) -> usize {
    number.max(0) as usize
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `root` and `comm`.
pub unsafe fn is_root(root: Reference, comm: Reference) -> bool {
    // SAFETY: the caller's contract.
    unsafe { query_comm(c::PMPI_Comm_rank, comm) == numbers::read::<c_int>(root) }
}

/// Returns `count` at the root, and 0 on the other ranks, where it is not significant.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for each pointer.
pub unsafe fn read_count_at_root(count: Reference, root: Reference, comm: Reference) -> usize {
    // SAFETY: the caller's contract.
    unsafe { if is_root(root, comm) { read_count::<c_int>(count) } else { 0 } }
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `comm`.
pub unsafe fn get_peer_count(comm: Reference) -> usize {
    // SAFETY: the caller's contract.
    clamp_length(unsafe {
        match query_comm(c::PMPI_Comm_test_inter, comm) {
            0 => query_comm(c::PMPI_Comm_size, comm),
            1 => query_comm(c::PMPI_Comm_remote_size, comm),
            _ => 0,
        }
    })
}

/// # Safety
/// The [reference contract](super#reference-contract) holds for `comm` and `sendbuf`.
pub unsafe fn get_send_peer_count(comm: Reference, sendbuf: Reference) -> usize {
    if sentinels::convert_choice_buffer(sendbuf) == MPI_IN_PLACE {
        0
    } else {
        // SAFETY: the caller's contract.
        unsafe { get_peer_count(comm) }
    }
}

/// 0 unless `comm` has a Cartesian topology.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `comm`.
pub unsafe fn get_dimension_count(comm: Reference) -> usize {
    // SAFETY: the caller's contract.
    unsafe {
        let is_cartesian = query_comm(c::PMPI_Topo_test, comm) == MPI_CART;
        if is_cartesian { clamp_length(query_comm(c::PMPI_Cartdim_get, comm)) } else { 0 }
    }
}

/// Returns this rank's numbers of source and destination neighbors.
///
/// # Safety
/// The [reference contract](super#reference-contract) holds for `comm`.
pub unsafe fn get_neighbor_counts(comm: Reference) -> (usize, usize) {
    let (mut sources, mut destinations) = (0, 0);
    // SAFETY: the caller's contract, and the outputs are live.
    unsafe {
        let raw = handles::read(HandleKind::Comm, comm);
        match query_comm(c::PMPI_Topo_test, comm) {
            MPI_CART => {
                sources = 2 * query_comm(c::PMPI_Cartdim_get, comm);
                destinations = sources;
            }
            MPI_GRAPH => {
                c::PMPI_Graph_neighbors_count(
                    raw,
                    query_comm(c::PMPI_Comm_rank, comm),
                    &mut sources,
                );
                destinations = sources;
            }
            MPI_DIST_GRAPH => {
                c::PMPI_Dist_graph_neighbors_count(raw, &mut sources, &mut destinations, &mut 0);
            }
            _ => {}
        }
    }
    (clamp_length(sources), clamp_length(destinations))
}

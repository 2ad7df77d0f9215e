//! Library and host queries, timers, and `MPI_Alloc_mem`.

pub mod abi;
pub mod hardware;
mod retained_blocks;

use crate::arguments::Address;
use crate::info::Info;
use crate::node_memory::NodeMemory;
use crate::{Class, Error, Mpi, Result, node_memory};
use ferry_bootstrap::job::get_host_name;
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use std::rc::Rc;

/// The info key that requests a block which the node's other ranks can map.
const ALLOC_SHARED_KEY: &str = "ferry_alloc_shared";

pub fn library_version(_: &Mpi) -> Result<String> {
    Ok(concat!("Ferry ", env!("CARGO_PKG_VERSION")).to_owned())
}

/// The host name from the launcher's rank placement, so all ranks of a node report the same name.
pub fn processor_name(_: &Mpi) -> Result<String> {
    Ok(crate::snapshot::get_host_name().map_or_else(get_host_name, str::to_owned))
}

fn to_seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Needs no lock. All processes of one machine read the same clock.
#[inline]
pub fn wtime() -> f64 {
    to_seconds(clock_gettime(ClockId::Monotonic))
}

/// After months of uptime, an `f64` is coarser than the clock.
pub fn wtick() -> f64 {
    let now = wtime();
    to_seconds(clock_getres(ClockId::Monotonic)).max(now.next_up() - now)
}

/// The standard reserves this call for profiling libraries; in MPI itself it is a no-op.
pub fn pcontrol(_: &Mpi, _level: i32) -> Result<()> {
    Ok(())
}

pub fn get_requested_alignment(info: Option<&Rc<Info>>) -> usize {
    let requested = info.and_then(|info| info.parse_value::<usize>("mpi_minimum_memory_alignment"));
    requested.filter(|requested| requested.is_power_of_two()).unwrap_or(1)
}

#[inline(always)]
pub fn alloc_mem(mpi: &Mpi, size: isize, info: Option<&Rc<Info>>) -> Result<*mut u8> {
    let block = usize::try_from(size).ok().and_then(|bytes| match info {
        None => allocate_on_heap(mpi, bytes, 1),
        Some(info) => allocate_with_hints(mpi, bytes, info),
    });
    block.ok_or_else(|| make_allocation_error(size))
}

fn allocate_with_hints(mpi: &Mpi, size: usize, info: &Rc<Info>) -> Option<*mut u8> {
    let alignment = get_requested_alignment(Some(info));
    let is_shared = info.parse_value(ALLOC_SHARED_KEY).unwrap_or(false);
    let shared = is_shared.then(|| node_memory::allocate(mpi, size, alignment)).flatten();
    shared.or_else(|| allocate_on_heap(mpi, size, alignment))
}

#[inline(always)]
fn allocate_on_heap(mpi: &Mpi, size: usize, alignment: usize) -> Option<*mut u8> {
    match size {
        ..retained_blocks::MIN_BLOCK_BYTES => mpi.allocations.allocate(size, alignment),
        _ => retained_blocks::allocate(mpi, size, alignment),
    }
}

#[cold]
fn make_allocation_error(size: isize) -> Error {
    match size {
        ..0 => Error::argument(Class::Arg, "size", size, "a size cannot be negative"),
        _ => Error::argument(
            Class::NoMem,
            "size",
            size,
            "the system cannot allocate that many bytes",
        ),
    }
}

#[inline(always)]
pub fn free_mem(mpi: &Mpi, base: Address) -> Result<()> {
    if let Address::At(block) = base
        && block.addr().is_multiple_of(retained_blocks::MIN_BLOCK_ALIGNMENT)
    {
        retained_blocks::release(mpi, block);
    }
    match base {
        Address::At(block) if block.is_null() || mpi.allocations.free(block) => Ok(()),
        _ => free_shared_block(mpi, base),
    }
}

#[cold]
fn free_shared_block(mpi: &Mpi, base: Address) -> Result<()> {
    let value = match base {
        Address::At(block) if NodeMemory::get_global(mpi).free(block) => return Ok(()),
        Address::At(block) => format!("{block:p}"),
        Address::InPlace => "MPI_IN_PLACE".to_owned(),
    };
    let rule = "it must come from MPI_Alloc_mem, and be freed only once";
    Err(Error::argument(Class::Base, "base", value, rule))
}

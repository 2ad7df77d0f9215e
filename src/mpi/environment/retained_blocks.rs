//! Blocks from `MPI_Alloc_mem` that stay registered where no registration cache can run.

use crate::Mpi;
use ferry_sys::mapping::page_size;

/// Shorter messages are copied, so a smaller block is never registered.
pub const MIN_BLOCK_BYTES: usize = 32 << 10;

/// Every page size is a multiple of it.
pub const MIN_BLOCK_ALIGNMENT: usize = 4096;

/// Such a block has its pages to itself, since a forked child may lack registered pages.
#[inline(never)]
pub fn allocate(mpi: &Mpi, size: usize, alignment: usize) -> Option<*mut u8> {
    let mut engine = mpi.engine.get().map(|engine| engine.borrow_mut());
    let mut links = engine.iter_mut().flat_map(|engine| engine.transport.links());
    let Some(link) = links.find(|link| link.needs_block_retention()) else {
        return mpi.allocations.allocate(size, alignment);
    };
    let size = size.checked_next_multiple_of(page_size())?;
    let block = mpi.allocations.allocate(size, alignment.max(page_size()))?;
    link.retain_block(block.addr()..block.addr() + size);
    Some(block)
}

/// Does nothing unless `block` is retained.
#[cold]
pub fn release(mpi: &Mpi, block: *mut u8) {
    if let Some(engine) = mpi.engine.get() {
        engine.borrow_mut().transport.links().for_each(|link| link.release_block(block.addr()));
    }
}

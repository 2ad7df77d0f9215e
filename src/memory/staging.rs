//! Reusable staging buffers for system calls.

use super::allocation::Allocation;
use super::layout::{Shape, StridedBlock};
use super::{Buffer, Layout, SendBuffer};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::slice;

/// Idle staging buffers. New memory would cost a page fault for every 4 kB of every access.
#[derive(Default)]
pub struct StagingPool(RefCell<Vec<Allocation>>);

/// Dereferences to its bytes, which panics while a buffer from [`Self::select_blocks`] exists.
pub struct StagingBuffer<'a> {
    allocation: Allocation,
    len: usize,
    pool: &'a StagingPool,
}

impl StagingPool {
    /// The bytes are stale data from an earlier use.
    pub fn allocate(&self, len: usize) -> StagingBuffer<'_> {
        let idle = self.0.borrow_mut().pop().filter(|idle| idle.len() >= len);
        let allocation = idle.unwrap_or_else(|| Allocation::zeroed(len));
        StagingBuffer { allocation, len, pool: self }
    }

    pub fn free_idle_buffers(&self) {
        self.0.take();
    }

    /// Passes the packed bytes of `source` to `visit`, and copies them only if they are scattered.
    ///
    /// # Safety
    /// Nothing writes the memory of `source` while `visit` runs.
    pub unsafe fn with_packed_bytes<T>(
        &self,
        source: &SendBuffer,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> T {
        if let Some(address) = source.as_contiguous().filter(|_| !source.is_empty()) {
            // SAFETY: the range is exactly the buffer, which the caller does not write.
            return visit(unsafe { slice::from_raw_parts(address, source.len()) });
        }
        let mut staging_buffer = self.allocate(source.len());
        staging_buffer.select_blocks(&[StridedBlock::run(0, source.len())]).fill_from(source);
        visit(&staging_buffer)
    }

    /// The callback writes the packed bytes of `target`. It returns the number of bytes written.
    ///
    /// # Safety
    /// Nothing else accesses the memory of `target` while `fill` runs.
    pub unsafe fn fill_packed_bytes<E>(
        &self,
        target: &Buffer,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        if let Some(address) = target.as_contiguous().filter(|_| !target.is_empty()) {
            // SAFETY: these are the bytes of `target`, which only `fill` accesses.
            return fill(unsafe { slice::from_raw_parts_mut(address, target.len()) });
        }
        let mut staging_buffer = self.allocate(target.len());
        fill(&mut staging_buffer).inspect(|&len| target.write(0, &staging_buffer[..len]))
    }
}

impl StagingBuffer<'_> {
    /// A buffer over the concatenation of `blocks`.
    pub fn select_blocks(&mut self, blocks: &[StridedBlock]) -> Buffer {
        assert!(blocks.iter().all(|block| block.end() <= self.len));
        let allocation = self.allocation.clone();
        if let [StridedBlock { offset, len, count: 1, .. }] = *blocks {
            return Buffer::from_allocation(allocation).slice(offset..offset + len);
        }
        let shape = Shape::sequence(blocks.iter().map(|block| block.shape()));
        // SAFETY: each block ends inside the allocation, as asserted above.
        unsafe { Buffer::scattered_in(allocation, shape.size(), Layout::new(&shape, 0)) }
    }

    fn get_exclusive_address(&self) -> *mut u8 {
        assert!(self.allocation.is_unique(), "a buffer from select_blocks is still in use");
        self.allocation.address()
    }
}

impl Deref for StagingBuffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: no buffer shares the bytes, and `select_blocks` cannot run during the borrow.
        unsafe { slice::from_raw_parts(self.get_exclusive_address(), self.len) }
    }
}

impl DerefMut for StagingBuffer<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.get_exclusive_address(), self.len) }
    }
}

impl Drop for StagingBuffer<'_> {
    fn drop(&mut self) {
        if self.allocation.is_unique() {
            self.pool.0.borrow_mut().push(self.allocation.clone());
        }
    }
}

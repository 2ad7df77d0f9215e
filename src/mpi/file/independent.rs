//! Independent (noncollective) file access.

use super::batch::Batch;
use super::hints::HintSwitch;
use super::view::View;
use super::{Direction, File};
use crate::file::FileGlobals;
use crate::{Mpi, Result};
use ferry_memory::Buffer;
use std::ops::Range;
use std::rc::Rc;

/// A byte range of a view's data, and the memory that contains it in the file's representation.
pub struct Transfer {
    pub file: Rc<File>,
    pub view: Rc<View>,
    pub direction: Direction,
    pub data: Range<usize>,
    pub memory: Buffer,
}

impl Transfer {
    /// Returns the bytes transferred, which are fewer than requested only if a read reaches EOF.
    pub fn run_independent(&self, mpi: &Mpi) -> Result<usize> {
        let storage = &self.file.storage;
        if self.data.is_empty() {
            Ok(0)
        } else if self.file.is_atomic.get() || storage.needs_locks() {
            storage.with_range_lock(
                mpi,
                self.view.get_file_span(&self.data),
                self.direction,
                || self.transfer_batches(mpi),
            )
        } else {
            self.transfer_batches(mpi)
        }
    }

    fn transfer_batches(&self, mpi: &Mpi) -> Result<usize> {
        let hints = self.file.hints.get();
        let buffer_size = if self.direction == Direction::Read {
            hints.sieve_buffer_size
        } else {
            hints.collective_buffer_size
        };
        let max_extent_len =
            if self.memory.as_contiguous().is_some() { usize::MAX } else { buffer_size };
        let mut completed_bytes = 0;
        while let Some(block) =
            self.view.iter_blocks(self.data.start + completed_bytes..self.data.end).next()
        {
            let next_slice = |len| self.memory.slice(completed_bytes..completed_bytes + len);
            let is_single_extent =
                block.len >= buffer_size || completed_bytes + block.len == self.data.len();
            let (requested_bytes, transferred_bytes) = if is_single_extent {
                let len = block.len.min(max_extent_len);
                (len, self.transfer_extent(mpi, block.offset, &next_slice(len))?)
            } else {
                // If the view overlaps itself, a file range can contain an unbounded amount of
                // data.
                let start = self.data.start + completed_bytes;
                let data = start..self.data.end.min(start + buffer_size);
                let batch = Batch::from_window(
                    &self.view,
                    data.clone(),
                    block.offset..block.offset + buffer_size,
                );
                let memory = next_slice(batch.size());
                (memory.len(), self.transfer_batch(mpi, data, block.offset, &batch, &memory)?)
            };
            completed_bytes += transferred_bytes;
            if transferred_bytes < requested_bytes {
                break;
            }
        }
        Ok(completed_bytes)
    }

    fn transfer_extent(&self, mpi: &Mpi, offset: usize, memory: &Buffer) -> Result<usize> {
        let (storage, staging_pool) =
            (&self.file.storage, &FileGlobals::get_global(mpi).staging_pool);
        // SAFETY: only this transfer accesses `memory`, and `storage` only through `bytes`.
        unsafe {
            match self.direction {
                Direction::Read => {
                    staging_pool.fill_packed_bytes(memory, |bytes| storage.read(mpi, offset, bytes))
                }
                Direction::Write => staging_pool
                    .with_packed_bytes(memory, |bytes| storage.write(mpi, offset, bytes))
                    .map(|()| memory.len()),
            }
        }
    }

    /// `batch` is a prefix of `data`, with offsets relative to `base_offset`.
    fn transfer_batch(
        &self,
        mpi: &Mpi,
        data: Range<usize>,
        base_offset: usize,
        batch: &Batch,
        memory: &Buffer,
    ) -> Result<usize> {
        let (storage, staging_pool) =
            (&self.file.storage, &FileGlobals::get_global(mpi).staging_pool);
        if self.direction == Direction::Write {
            let write =
                |bytes: &[u8]| storage.write_extents(mpi, &batch.to_extents(base_offset), bytes);
            // SAFETY: nothing writes the source of a pending file write.
            unsafe { staging_pool.with_packed_bytes(memory, write) }?;
            return Ok(memory.len());
        }
        let is_sieved = match self.file.hints.get().sieving {
            HintSwitch::Automatic => {
                batch.end() - memory.len().min(batch.end())
                    < (batch.block_count() - 1) * storage.syscall_cost_bytes()
            }
            switch => switch == HintSwitch::Enable,
        };
        if is_sieved {
            let mut sieve = staging_pool.allocate(batch.end());
            let len = storage.read(mpi, base_offset, &mut sieve)?;
            let selected = match len == sieve.len() {
                true => sieve.select_blocks(&batch.blocks),
                false => sieve.select_blocks(
                    &Batch::from_window(&self.view, data, base_offset..base_offset + len).blocks,
                ),
            };
            memory.fill_from(&selected);
            return Ok(selected.len());
        }
        let read = |bytes: &mut [u8]| {
            let mut completed_bytes = 0;
            for extent in batch.to_extents(base_offset) {
                let len = storage.read(
                    mpi,
                    extent.start,
                    &mut bytes[completed_bytes..completed_bytes + extent.len()],
                )?;
                completed_bytes += len;
                if len < extent.len() {
                    break;
                }
            }
            Ok(completed_bytes)
        };
        // SAFETY: nothing else accesses the destination of a pending file read.
        unsafe { staging_pool.fill_packed_bytes(memory, read) }
    }
}

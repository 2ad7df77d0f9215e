//! Blocks of the file that the ranks of a node share, for windows and, on request, `MPI_Alloc_mem`.
//!
//! The file is a memfd, so it is never leaked, however the job ends.

use crate::Mpi;
use crate::process::define_global;
use ferry_sys::free_memory;
use ferry_sys::mapping::Mapping;
use ferry_sys::shared_file::SharedFile;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

/// Beyond this many blocks `MPI_Alloc_mem` uses the heap, since a process's mapping count is
/// limited.
const MAX_BLOCK_COUNT: usize = 1024;

#[derive(Default)]
pub struct NodeMemory {
    ranges: Rc<Ranges>,
    /// The blocks that `MPI_Alloc_mem` returned, by address.
    in_use: RefCell<BTreeMap<usize, SharedBlock>>,
}

define_global!(NodeMemory);

#[derive(Default)]
struct Ranges {
    file: OnceCell<SharedFile>,
    /// The offsets that this process has freed, by their length, which is a power of two.
    free_offsets: RefCell<FxHashMap<u64, Vec<u64>>>,
    /// The sum of [`FileRange::window_bytes`].
    window_bytes: Cell<usize>,
}

/// A range of the file that this process owns and frees on drop. It is zero-initialized.
pub struct FileRange {
    pub offset: u64,
    len: u64,
    /// The bytes that a window is expected to touch.
    window_bytes: usize,
    ranges: Rc<Ranges>,
}

impl Drop for FileRange {
    fn drop(&mut self) {
        self.ranges.window_bytes.update(|bytes| bytes - self.window_bytes);
        self.ranges.file.get().inspect(|file| file.discard(self.offset, self.len));
        self.ranges.free_offsets.borrow_mut().entry(self.len).or_default().push(self.offset);
    }
}

/// A block as mapped in one process.
pub struct SharedBlock {
    pub mapping: Mapping,
    pub range: Option<FileRange>,
}

pub fn file(mpi: &Mpi) -> io::Result<&SharedFile> {
    let file = &NodeMemory::get_global(mpi).ranges.file;
    if let Some(file) = file.get() {
        return Ok(file);
    }
    let job = mpi.job();
    let descriptor = job.shared_memory.try_clone()?;
    Ok(file.get_or_init(|| SharedFile::new(descriptor)))
}

/// `len` has passed [`free_memory::check_available`]. Pages are allocated on first use.
pub fn reserve_range(mpi: &Mpi, len: usize) -> io::Result<FileRange> {
    let (ranges, used_len, len) =
        (NodeMemory::get_global(mpi).ranges.clone(), len as u64, len.next_power_of_two() as u64);
    // A range that is past the limit would put all later ones, and messages too, past it.
    file(mpi)?.check_size_limit(len)?;
    let free_offsets = ranges.free_offsets.borrow_mut().get_mut(&len).and_then(Vec::pop);
    let offset = free_offsets.unwrap_or_else(|| mpi.engine().transport.reserve_node_memory(len));
    let range = FileRange { offset, len, window_bytes: 0, ranges };
    file(mpi)?.grow(offset + used_len)?;
    Ok(range)
}

/// [`reserve_range`] for a window, which counts towards [`estimate_untouched_bytes`].
pub fn reserve_window_range(mpi: &Mpi, len: usize) -> io::Result<FileRange> {
    let mut range = reserve_range(mpi, len)?;
    range.window_bytes = len;
    range.ranges.window_bytes.update(|bytes| bytes + len);
    Ok(range)
}

/// A lower bound on the bytes of this process's window ranges that have no pages yet.
pub fn estimate_untouched_bytes(mpi: &Mpi) -> usize {
    let ranges = &NodeMemory::get_global(mpi).ranges;
    let allocated_bytes = ranges.file.get().and_then(|file| file.get_allocated_bytes().ok());
    allocated_bytes.map_or(0, |bytes| ranges.window_bytes.get().saturating_sub(bytes))
}

/// A block that the other ranks can map if it becomes a window, in a job on one node. Like the
/// heap's, its pages are allocated on first use.
pub fn allocate(mpi: &Mpi, size: usize, alignment: usize) -> Option<*mut u8> {
    let is_one_node = mpi.job.get().is_some_and(|job| job.size > 1 && job.node_count() == 1);
    let in_use = &NodeMemory::get_global(mpi).in_use;
    if !is_one_node || size == 0 || in_use.borrow().len() >= MAX_BLOCK_COUNT {
        return None;
    }
    free_memory::check_available(size).ok()?;
    let file = file(mpi).ok()?;
    // Under `ulimit -f`, the file size is reserved for messages and windows.
    file.check_size_limit(u64::MAX).ok()?;
    let claim = reserve_range(mpi, size).ok()?;
    let mapping = file.map_owned(claim.offset, size, alignment).ok()?;
    let address = mapping.address();
    in_use.borrow_mut().insert(address as usize, SharedBlock { mapping, range: Some(claim) });
    Some(address)
}

impl NodeMemory {
    /// Whether `address` was from [`allocate`].
    pub fn free(&self, address: *mut u8) -> bool {
        self.in_use.borrow_mut().remove(&(address as usize)).is_some()
    }

    /// The file offset of `len` bytes at `address`, if they are within a block from [`allocate`].
    pub fn offset_of(&self, address: usize, len: usize) -> Option<u64> {
        let in_use = self.in_use.borrow();
        let (start, block) = in_use.range(..=address).next_back()?;
        let block_offset = address - start;
        let offset = block.range.as_ref()?.offset + block_offset as u64;
        (block_offset.checked_add(len)? <= block.mapping.len()).then_some(offset)
    }
}

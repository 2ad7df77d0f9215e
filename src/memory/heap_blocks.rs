//! Heap blocks from `MPI_Alloc_mem`.

use rustc_hash::FxHashMap;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::cell::{Cell, RefCell};
use std::ptr::null_mut;

/// What `malloc` guarantees for a block of at least this many bytes.
const MALLOC_ALIGNMENT: usize = 16;

/// The address range that one bitmap covers. A bitmap takes 1/128 of it, and is never freed.
const REGION_BYTES: usize = 1 << 20;
const BITMAPS_PER_MAPPING: usize = 64;
const WORD_BITS: usize = u64::BITS as usize;

/// One bit for each aligned address, set where a live block starts.
type Bitmap = [Cell<u64>; REGION_BYTES / MALLOC_ALIGNMENT / WORD_BITS];

/// The set of live blocks. A hash set of addresses would cost several times as much as `malloc`.
#[derive(Default)]
pub struct Allocations {
    /// By region index.
    bitmaps: RefCell<FxHashMap<usize, &'static Bitmap>>,
    last_used: Cell<Option<(usize, &'static Bitmap)>>,
    spare_bitmaps: Cell<&'static [Bitmap]>,
}

impl Allocations {
    /// `None` if the allocation fails. Even an empty block has a unique address.
    #[inline(always)]
    pub fn allocate(&self, size: usize, alignment: usize) -> Option<*mut u8> {
        let (size, mut block) = (size.max(MALLOC_ALIGNMENT), null_mut());
        // SAFETY: both functions accept any arguments, and report failure.
        unsafe {
            if alignment <= MALLOC_ALIGNMENT {
                block = libc::malloc(size);
            } else if libc::posix_memalign(&mut block, alignment, size) != 0 {
                return None;
            }
        }
        if block.is_null() {
            return None;
        }
        let Some((word, mask)) = self.locate_bit(block.addr()) else {
            // SAFETY: the block was just allocated, and nothing refers to it.
            unsafe { libc::free(block) };
            return None;
        };
        word.set(word.get() | mask);
        Some(block.cast())
    }

    /// Returns whether `address` was a live block.
    #[inline(always)]
    pub fn free(&self, address: *mut u8) -> bool {
        let Some((word, mask)) = self.locate_bit(address.addr()) else { return false };
        if !address.addr().is_multiple_of(MALLOC_ALIGNMENT) || word.get() & mask == 0 {
            return false;
        }
        word.set(word.get() & !mask);
        // SAFETY: the bit was set, so `allocate` returned this address and it was not yet freed.
        unsafe { libc::free(address.cast()) };
        true
    }

    /// Returns the word and the mask of the bit for `address`, or `None` if memory is exhausted.
    #[inline(always)]
    fn locate_bit(&self, address: usize) -> Option<(&Cell<u64>, u64)> {
        let bitmap = match self.last_used.get() {
            Some((region_index, bitmap)) if region_index == address / REGION_BYTES => bitmap,
            _ => self.load_bitmap(address / REGION_BYTES)?,
        };
        let bit_index = address % REGION_BYTES / MALLOC_ALIGNMENT;
        Some((&bitmap[bit_index / WORD_BITS], 1 << (bit_index % WORD_BITS)))
    }

    #[inline(never)]
    fn load_bitmap(&self, region_index: usize) -> Option<&'static Bitmap> {
        let existing = self.bitmaps.borrow().get(&region_index).copied();
        let bitmap = existing.or_else(|| self.add_bitmap(region_index))?;
        self.last_used.set(Some((region_index, bitmap)));
        Some(bitmap)
    }

    #[cold]
    fn add_bitmap(&self, region_index: usize) -> Option<&'static Bitmap> {
        let spare = self.spare_bitmaps.get().split_first();
        let (bitmap, remaining) = spare.or_else(|| map_bitmaps()?.split_first())?;
        self.spare_bitmaps.set(remaining);
        self.bitmaps.borrow_mut().insert(region_index, bitmap);
        Some(bitmap)
    }
}

/// Bitmaps on the heap would prevent `free` from returning the blocks below them to the system.
fn map_bitmaps() -> Option<&'static [Bitmap; BITMAPS_PER_MAPPING]> {
    let byte_count = size_of::<[Bitmap; BITMAPS_PER_MAPPING]>();
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, zero-filled and never unmapped.
    unsafe {
        let address = mmap_anonymous(null_mut(), byte_count, protection, MapFlags::PRIVATE).ok()?;
        Some(&*address.cast())
    }
}

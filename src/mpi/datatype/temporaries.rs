//! Temporary arrays in a datatype's own layout.

use super::Datatype;
use ferry_memory::Scratch;

/// The widest vector's alignment, since a user-defined function may use aligned loads.
const MAX_ALIGNMENT_BYTES: usize = 64;

impl Datatype {
    /// Allocates `array_count` disjoint arrays of `count` elements. Returns their memory, the first
    /// one's address, and the distance between them in bytes.
    pub(crate) fn allocate_arrays(
        &self,
        count: usize,
        array_count: usize,
    ) -> (Scratch, *mut u8, usize) {
        // A user-defined function may access an element's padding, and the extent may be negative.
        let (first, last) = (self.lb(), self.lb() + self.extent());
        let (true_first, true_last) = (self.true_lb(), self.true_lb() + self.true_extent());
        let is_near = first.abs_diff(true_first) <= self.extent().unsigned_abs();
        let (low, high) = if is_near {
            (first.min(true_first), last.max(true_last))
        } else {
            (true_first, true_last)
        };
        let last_offset = count.saturating_sub(1) as isize * self.extent();
        // Rounding down preserves the alignment that each field has in application memory.
        let alignment = 1 << (self.extent() as usize | MAX_ALIGNMENT_BYTES).trailing_zeros();
        let alignment = align_of::<u128>().max(alignment);
        let low = (low + last_offset.min(0)) & !(alignment as isize - 1);
        let len = ((high + last_offset.max(0) - low) as usize).next_multiple_of(alignment);
        let scratch = Scratch::new(len * array_count + alignment - align_of::<u128>());
        let start = scratch.address().map_addr(|address| address.next_multiple_of(alignment));
        (scratch, start.wrapping_offset(-low), len)
    }
}

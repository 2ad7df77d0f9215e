//! Reference-counted heap memory that buffers keep alive.

use ferry_sys::optimizer::clobber;
use std::alloc::{Layout, alloc, alloc_zeroed, dealloc, handle_alloc_error};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Precedes the bytes, and aligns them for any C type.
#[repr(C, align(16))]
struct Header {
    reference_count: Cell<usize>,
    len: usize,
}

/// Like `Rc<[Cell<u8>]>`, but one pointer wide and aligned.
pub(crate) struct Allocation(NonNull<Header>);

impl Allocation {
    /// The bytes are uninitialized, since zeroing them would cost a pass over the memory. Safe code
    /// sees only frozen copies of them: see `SendBuffer::read_frozen`.
    #[inline]
    pub fn new(len: usize) -> Self {
        let allocation = Self::allocate_with(alloc, len);
        // Otherwise the compiler could omit such a copy.
        clobber(allocation.address());
        allocation
    }

    pub fn zeroed(len: usize) -> Self {
        Self::allocate_with(alloc_zeroed, len)
    }

    #[inline(always)]
    fn allocate_with(allocate: unsafe fn(Layout) -> *mut u8, len: usize) -> Self {
        let layout = compute_layout(len);
        // SAFETY: the size is not zero, since it includes the header.
        let block = NonNull::new(unsafe { allocate(layout) });
        let header = block.unwrap_or_else(|| handle_alloc_error(layout)).cast();
        // SAFETY: the block is new, and has the size and alignment of a header.
        unsafe { header.write(Header { reference_count: Cell::new(1), len }) };
        Self(header)
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the header lives until the last reference is dropped.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.header().len
    }

    pub fn is_unique(&self) -> bool {
        self.header().reference_count.get() == 1
    }

    #[inline(always)]
    pub fn into_raw(self) -> *const () {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// # Safety
    /// `pointer` is from [`Self::into_raw`], whose reference this takes over.
    #[inline(always)]
    pub unsafe fn from_raw(pointer: *const ()) -> Self {
        // SAFETY: `into_raw` does not return null.
        Self(unsafe { NonNull::new_unchecked(pointer.cast_mut().cast()) })
    }
}

#[inline(always)]
fn compute_layout(len: usize) -> Layout {
    Layout::from_size_align(len.saturating_add(size_of::<Header>()), align_of::<Header>())
        .expect("len is less than isize::MAX")
}

impl Clone for Allocation {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.header().reference_count.update(|count| count + 1);
        Self(self.0)
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        self.header().reference_count.update(|count| count - 1);
        // A fatal error unwinds through operations whose transfers are still posted, and those may
        // hold only the address. The process is about to exit, so the memory is leaked.
        if self.header().reference_count.get() == 0 && !std::thread::panicking() {
            // SAFETY: this was the last reference, and the layout is that of `allocate_with`.
            unsafe { dealloc(self.0.as_ptr().cast(), compute_layout(self.len())) }
        }
    }
}

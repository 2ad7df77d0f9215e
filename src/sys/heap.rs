//! The library's allocator: `malloc`, with a clear error message when memory is exhausted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

pub struct CheckedAllocator;

// SAFETY: each call is forwarded unchanged to the system allocator.
unsafe impl GlobalAlloc for CheckedAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        exit_if_null(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        exit_if_null(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        exit_if_null(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: guaranteed by the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(always)]
fn exit_if_null(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { exit_out_of_memory(size) } else { block }
}

/// Allocates nothing. The launcher reports the rank.
#[cold]
fn exit_out_of_memory(size: usize) -> ! {
    let mut line = std::io::Cursor::new([0; 256]);
    let _ = writeln!(
        line,
        "ferry: out of memory: MPI cannot get {size} more bytes. Raise `ulimit -v`, run fewer \
         ranks on each host, or lower FERRY_EAGER_CAP"
    );
    let _ = std::io::stderr().write_all(&line.get_ref()[..line.position() as usize]);
    super::process::flush_and_exit(1, || {})
}

//! Short-lived buffers that take little stack, since a thread may have only 16 kB of it.

use parking_lot::Mutex;
use std::mem::MaybeUninit;

pub const MAX_TEMPORARY_BYTES: usize = 8192;
const MAX_STACK_BYTES: usize = 512;

/// Aligned, since a copy from an unaligned address can be slow.
#[repr(align(64))]
struct Block<const SIZE: usize>([MaybeUninit<u8>; SIZE]);

/// Grows to the peak number of blocks in use.
static FREE_BLOCKS: Mutex<Vec<Box<Block<MAX_TEMPORARY_BYTES>>>> = Mutex::new(Vec::new());

/// Calls `body` with a buffer of `len` bytes, which is at most [`MAX_TEMPORARY_BYTES`].
#[inline(always)]
pub fn with_temporary_buffer<R>(len: usize, body: impl FnOnce(&mut [MaybeUninit<u8>]) -> R) -> R {
    let mut on_stack = Block([MaybeUninit::uninit(); MAX_STACK_BYTES]);
    let mut on_heap = (len > MAX_STACK_BYTES).then(allocate_block);
    let bytes = on_heap.as_mut().map_or(&mut on_stack.0[..], |block| &mut block.0[..]);
    let result = body(&mut bytes[..len]);
    on_heap.into_iter().for_each(free_block);
    result
}

fn allocate_block() -> Box<Block<MAX_TEMPORARY_BYTES>> {
    let pooled_block = FREE_BLOCKS.lock().pop();
    // SAFETY: a block's bytes may be uninitialized.
    pooled_block.unwrap_or_else(|| unsafe { Box::new_uninit().assume_init() })
}

fn free_block(block: Box<Block<MAX_TEMPORARY_BYTES>>) {
    FREE_BLOCKS.lock().push(block);
}

//! Ownership and mutability of buffers.

use super::layout::{Shape, StridedBlock};
use super::{Buffer, Layout, Scratch, SendBuffer, Sink, StagingPool};
use std::rc::Rc;

/// Bytes 1, 2, 5 and 6.
const BLOCK: StridedBlock = StridedBlock { offset: 1, len: 2, count: 2, stride: 4 };

/// Takes the heap blocks that were just freed, and overwrites them.
fn overwrite_freed_memory(len: usize) -> Vec<Scratch> {
    (0..16).map(|_| Scratch::from_bytes(&vec![0xee; len])).collect()
}

/// # Safety
/// As for a [`super::Kernel`].
unsafe fn add_bytes(left: *const u8, right: *const u8, out: *mut u8, len: usize) {
    for index in 0..len {
        // SAFETY: all three have `len` bytes.
        unsafe { *out.add(index) = *left.add(index) + *right.add(index) };
    }
}

#[test]
fn buffer_is_four_words() {
    assert_eq!(size_of::<Buffer>(), 4 * size_of::<usize>());
}

#[test]
fn buffer_keeps_scratch_alive() {
    let buffer = Scratch::from_bytes(&[1, 2, 3, 4]).buffer().slice(1..3);
    let _others = overwrite_freed_memory(4);
    assert_eq!(buffer.to_vec(), [2, 3]);
    assert!(!buffer.is_on_device());
}

#[test]
fn last_clone_releases_layout() {
    let (layout, mut bytes) = (Rc::new(Layout::new(&Shape::run(1), 2)), [1u8, 2, 3]);
    // SAFETY: both elements are in `bytes`, which outlives the buffers.
    let buffer = unsafe { Buffer::scattered(bytes.as_mut_ptr(), 2, layout.clone()) };
    let clone = buffer.clone();
    drop(buffer);
    assert_eq!((clone.to_vec(), Rc::strong_count(&layout)), (vec![1, 3], 2));
    drop(clone);
    assert_eq!(Rc::strong_count(&layout), 1);
}

#[test]
fn reducing_sink_keeps_local_operand_alive() {
    let output = Scratch::new(2).buffer();
    let local = Scratch::from_bytes(&[1, 2]).buffer();
    let sink = Sink::with_reduction(add_bytes, &local, true, output.clone());
    drop(local);
    let _others = overwrite_freed_memory(2);
    sink.write_message(&[10, 20]);
    assert_eq!(output.to_vec(), [11, 22]);
}

#[test]
#[should_panic(expected = "the source of a send is not writable")]
fn sink_does_not_write_send_buffer() {
    Sink::from_source(SendBuffer::from_static(&[1])).write_message(&[2]);
}

#[test]
fn pool_does_not_reuse_selected_blocks() {
    let pool = StagingPool::default();
    let mut staging_buffer = pool.allocate(8);
    staging_buffer.copy_from_slice(&[0, 1, 2, 3, 4, 5, 6, 7]);
    let selected = staging_buffer.select_blocks(&[BLOCK]);
    drop(staging_buffer);
    pool.allocate(8).fill(0xee);
    pool.free_idle_buffers();
    assert_eq!(selected.to_vec(), [1, 2, 5, 6]);
}

#[test]
#[should_panic(expected = "a buffer from select_blocks is still in use")]
fn staging_bytes_are_not_borrowed_while_selected() {
    let pool = StagingPool::default();
    let mut staging_buffer = pool.allocate(8);
    let _selected = staging_buffer.select_blocks(&[BLOCK]);
    staging_buffer.fill(0);
}

#[test]
fn views_of_one_allocation_may_overlap() {
    let pool = StagingPool::default();
    let mut staging_buffer = pool.allocate(8);
    staging_buffer.copy_from_slice(&[0, 1, 2, 3, 4, 5, 6, 7]);
    let source = staging_buffer.select_blocks(&[BLOCK]);
    staging_buffer.select_blocks(&[StridedBlock::run(4, 4)]).fill_from(&source);
    drop(source);
    assert_eq!(*staging_buffer, [0, 1, 2, 3, 1, 2, 5, 6]);
}

#[test]
#[should_panic(expected = "assertion failed")]
fn offset_that_overflows_is_rejected() {
    Scratch::new(8).buffer().write(usize::MAX, &[1, 2]);
}

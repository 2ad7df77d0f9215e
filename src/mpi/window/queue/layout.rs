//! The shared memory of a window's queues: for each rank an inbox and a payload area, and for each
//! pair of ranks a ring. All-zero bytes are a valid initial state, and only used rings have pages.

use super::ring::{self, CacheAligned, INLINE_BYTES};
use crate::datatype::ElementKind;
use crate::node_memory::SharedBlock;
use crate::op::Predefined;
use crate::window::update::{AtomicOperation, Update};
use ferry_memory::Span;
use ferry_memory::copy::CACHE_LINE_BYTES;
use ferry_sys::float_mode::FloatMode;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

pub const MAX_RANK_COUNT: usize = 1024;
pub const PAYLOAD_LINE_COUNT: usize = 4096;

#[repr(C, align(128))]
pub struct Inbox {
    /// Set by the target when it polls, and cleared by an origin whose wait has timed out.
    pub is_polling: AtomicBool,
    /// One bit for each origin that has used its ring.
    pub origin_mask: [AtomicU64; MAX_RANK_COUNT / 64],
    /// The fences that the target has completed, if they defer writes. In a cache line of its own.
    pub fence_count: CacheAligned<AtomicU8>,
}

pub type Ring = ring::Ring<Command>;
pub type Entry = ring::Entry<Command>;

const _: () = assert!(size_of::<Entry>() == CACHE_LINE_BYTES);

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Action {
    Put,
    Get,
    Accumulate(Predefined, ElementKind),
    GetAccumulate(Predefined, ElementKind),
    /// The result's bytes initially contain the value to compare with.
    CompareAndSwap,
}

impl Action {
    #[inline(always)]
    pub fn from_accumulate(op: Predefined, kind: ElementKind, fetches: bool) -> Self {
        if fetches { Self::GetAccumulate(op, kind) } else { Self::Accumulate(op, kind) }
    }

    /// The offset of the result in the data of a `len`-byte operation, if there is a result. The
    /// origin's operand is at offset 0.
    #[inline(always)]
    pub fn get_result_offset(self, len: usize) -> Option<usize> {
        match self {
            Self::Put | Self::Accumulate(..) => None,
            Self::Get | Self::GetAccumulate(Predefined::NoOp, _) => Some(0),
            Self::GetAccumulate(..) | Self::CompareAndSwap => Some(len),
        }
    }

    #[inline(always)]
    pub fn get_data_len(self, len: usize) -> usize {
        self.get_result_offset(len).unwrap_or(0) + len
    }

    /// `None` for a put or a get.
    #[inline(always)]
    pub fn to_atomic_operation(self, result: Span) -> Option<AtomicOperation> {
        match self {
            Self::Put | Self::Get => None,
            Self::Accumulate(op, kind) | Self::GetAccumulate(op, kind) => {
                Some(AtomicOperation::Apply(op, kind))
            }
            Self::CompareAndSwap => Some(Update::new_compare_and_swap(result).operation),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Command {
    /// In the target's address space.
    pub address: usize,
    pub float_mode: FloatMode,
    pub len: u16,
    /// Where the data starts in the origin's payload area, unless it is inline.
    pub payload_line: u16,
    pub action: Action,
    /// The origin's [`Inbox::fence_count`].
    pub fence_count: u8,
}

#[repr(C, align(128))]
struct PayloadArea(UnsafeCell<[[u8; CACHE_LINE_BYTES]; PAYLOAD_LINE_COUNT]>);

pub struct Block {
    inboxes: *const [Inbox],
    payload_areas: *const [PayloadArea],
    /// By target, then by origin.
    rings: *const [Ring],
    _memory: SharedBlock,
}

pub fn compute_block_len(rank_count: usize) -> usize {
    rank_count * (size_of::<Inbox>() + size_of::<PayloadArea>() + rank_count * size_of::<Ring>())
}

impl Block {
    pub fn new(memory: SharedBlock, rank_count: usize) -> Self {
        use std::ptr::slice_from_raw_parts;
        assert!(memory.mapping.len() >= compute_block_len(rank_count));
        let inboxes = memory.mapping.address().cast::<Inbox>();
        let payload_areas = inboxes.wrapping_add(rank_count).cast::<PayloadArea>();
        let rings = payload_areas.wrapping_add(rank_count).cast::<Ring>();
        Self {
            inboxes: slice_from_raw_parts(inboxes, rank_count),
            payload_areas: slice_from_raw_parts(payload_areas, rank_count),
            rings: slice_from_raw_parts(rings, rank_count * rank_count),
            _memory: memory,
        }
    }

    #[inline(always)]
    pub fn rank_count(&self) -> usize {
        self.inboxes.len()
    }

    #[inline(always)]
    pub fn inbox(&self, rank: usize) -> &Inbox {
        // SAFETY: `_memory` keeps them mapped, and they contain only atomics.
        &(unsafe { &*self.inboxes })[rank]
    }

    #[inline(always)]
    pub fn ring(&self, origin: usize, target: usize) -> &Ring {
        // SAFETY: `_memory` keeps them mapped, and they contain only atomics and cells.
        &(unsafe { &*self.rings })[target * self.rank_count() + origin]
    }

    /// The operand and the result of `command`, each empty if it has none.
    ///
    /// # Safety
    /// `command` is for `entry` in a ring of `origin`. The spans are used only while the block is
    /// mapped and the caller owns the entry.
    #[inline(always)]
    pub unsafe fn get_data(&self, origin: usize, entry: &Entry, command: &Command) -> [Span; 2] {
        let len = usize::from(command.len);
        // SAFETY: the origin allocated `get_data_len` bytes, in the entry or in its payload area.
        unsafe {
            let start: *mut u8 = if command.action.get_data_len(len) <= INLINE_BYTES {
                entry.inline_data.get().cast()
            } else {
                let area = (&*self.payload_areas)[origin].0.get().cast::<u8>();
                area.add(usize::from(command.payload_line) * CACHE_LINE_BYTES)
            };
            match command.action.get_result_offset(len) {
                None => [Span::new(start, len), Span::EMPTY],
                Some(offset) => [Span::new(start, offset), Span::new(start.add(offset), len)],
            }
        }
    }
}

//! The application's memory: message buffers, their layouts and copy routines.

mod allocation;
mod backing;
mod buffer;
pub mod copy;
pub mod cuda;
mod heap_blocks;
pub mod layout;
pub mod pinned;
mod scratch;
mod sequential;
mod sink;
mod span;
mod staging;
mod temporary;
#[cfg(test)]
mod tests;

pub use buffer::{Buffer, SendBuffer};
pub use heap_blocks::Allocations;
pub use layout::Layout;
pub use scratch::Scratch;
pub use sequential::SequentialCopier;
pub use sink::Sink;
pub use span::{ReceiveSpan, SendSpan, Span};
pub use staging::{StagingBuffer, StagingPool};
pub use temporary::{MAX_TEMPORARY_BYTES, with_temporary_buffer};

/// Combines `bytes` bytes of elements: `out[i] = left[i] op right[i]`.
///
/// `out` may be the same address as either input. No pointer need be aligned.
pub type Kernel = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

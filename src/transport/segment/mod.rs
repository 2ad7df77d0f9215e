//! Segments of shared memory in which the ranks of one node run collectives without messages.

mod channel;
mod directory;

pub use channel::{Channel, Expectation, Mismatch, Publication};
pub use directory::{Directory, Lease};

/// The number of steps by which a member may be ahead of the slowest.
const SLOT_COUNT: usize = 32;

/// The staging areas of a member, by size class: the capacity of one step, and the number of steps
/// that can be unread. A short payload cycles through few pages, which stay in the cache and TLB.
const STAGING_CLASSES: [(usize, usize); 3] = [(1024, 32), (32 * 1024, 8), (MAX_STAGED_BYTES, 2)];

/// The largest payload of one step.
pub const MAX_STAGED_BYTES: usize = 256 * 1024;

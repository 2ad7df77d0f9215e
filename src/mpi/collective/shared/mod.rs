//! Collectives among the ranks of one node, through a segment of shared memory.
//!
//! An operation is a sequence of the segment's steps. All ranks must count the same steps even if
//! their lengths disagree, so that count depends only on values that all of them have read.

mod barrier;
mod blocks;
mod combiner;
mod diagnosis;
mod exchange;
mod fast_path;
mod levels;
mod reduce;
mod step;

pub use barrier::{barrier, fan_in};
pub use blocks::Blocks;
pub use combiner::Operation;
pub use diagnosis::{find_mismatched_step, find_unread_step};
pub use exchange::{Exchange, Outgoing, bcast};
pub use fast_path::SharedFastPath;
pub use reduce::{Operator, PackedReduction, can_apply_user_function, can_reduce, can_scan};
pub use step::Call;

/// Between two ranks, longer data is faster as messages.
const MAX_TWO_RANK_BYTES: usize = 4096;

//! Short operations on unmapped memory of a rank on the same node.
//!
//! The origin appends each to a ring in shared memory (`origin`), and the target executes it when
//! it is idle in an MPI call (`target`). If the target does not, the origin executes the ring
//! itself, by single copy. Where that is denied, a message makes the target's server execute it.
//!
//! A fence does not wait for queued writes: their target executes them after the barrier. So an
//! operation of the next epoch must not reach a target that has completed fewer fences.

mod layout;
mod origin;
mod ring;
mod selector;
mod target;

pub use layout::{Action, MAX_RANK_COUNT, compute_block_len};
pub use origin::{MAX_QUEUED_BYTES, QueuedOperation};
pub use target::{register_window, unregister_window};

use crate::node_memory::SharedBlock;

/// The capacity of a ring.
const ENTRY_COUNT: u32 = 64;

/// One rank's handle on the rings of a window.
pub struct Queues {
    block: layout::Block,
    own_rank: usize,
    /// Whether fences leave queued writes to their targets. The same on all ranks.
    defers_writes: bool,
    origin_state: origin::OriginState,
}

impl Queues {
    /// `memory` has [`compute_block_len`] bytes, which are zero.
    pub fn new(
        memory: SharedBlock,
        rank_count: usize,
        own_rank: usize,
        defers_writes: bool,
    ) -> Self {
        let block = layout::Block::new(memory, rank_count);
        Self { block, own_rank, defers_writes, origin_state: origin::OriginState::new(rank_count) }
    }

    #[inline(always)]
    fn local_inbox(&self) -> &layout::Inbox {
        self.block.inbox(self.own_rank)
    }
}

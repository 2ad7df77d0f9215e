//! An exchange of blocks with every peer, a bounded number of peers at a time.

use super::context::CollectiveContext;
use super::gather::Direction;
use ferry_memory::Buffer;

/// Across nodes, each peer in a transfer needs a connection, of which a rank may have few.
pub const MAX_ACTIVE_PEERS: usize = 32;

impl CollectiveContext<'_> {
    /// Sends `get_outgoing(rank)` to each other rank, and receives `incoming[rank]` from it. The
    /// last transfers are left pending.
    ///
    /// All ranks go by ascending distance, and post both directions of a distance together. So the
    /// shortest incomplete transfer is always posted on both sides, wherever each rank waits.
    pub(super) async fn start_windowed_exchange<'b>(
        &self,
        get_outgoing: impl Fn(usize) -> &'b Buffer,
        incoming: &[Buffer],
    ) {
        let max_active_count = if self.is_within_node() { usize::MAX } else { MAX_ACTIVE_PEERS };
        let mut pairs = self.other_ranks().zip(self.other_ranks().rev());
        loop {
            let is_active = |&(to, from): &(usize, usize)| {
                !get_outgoing(to).is_empty() || !incoming[from].is_empty()
            };
            // Sends go first, so that posting the receives overlaps with their transfer.
            for (to, _) in pairs.clone().filter(is_active).take(max_active_count / 2) {
                self.post_transfer(Direction::Send, self.local_process(to), get_outgoing(to));
            }
            for (_, from) in pairs.by_ref().filter(is_active).take(max_active_count / 2) {
                self.post_transfer(Direction::Receive, self.local_process(from), &incoming[from]);
            }
            if !pairs.clone().any(|pair| is_active(&pair)) {
                return;
            }
            self.flush().await;
        }
    }
}

//! The blocks of one size that this rank has read and now owns.

use super::arena::Offset;
use std::collections::VecDeque;

/// Returns the blocks of the last message first, since those are still in the cache. They keep
/// their order, so that the next reader's prefetching runs on from one to the next.
#[derive(Default)]
pub struct AdoptedBlocks {
    /// Adopted in one run, with no [`Self::take`] in between.
    recent: VecDeque<Offset>,
    older: Vec<Offset>,
    has_run_ended: bool,
}

impl AdoptedBlocks {
    #[inline(always)]
    pub fn add(&mut self, block: Offset) {
        if std::mem::take(&mut self.has_run_ended) && !self.recent.is_empty() {
            self.older.extend(self.recent.drain(..).rev());
        }
        self.recent.push_back(block);
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Offset> {
        self.has_run_ended = true;
        self.recent.pop_front().or_else(|| self.older.pop())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_run_is_taken_first_and_in_order() {
        let mut blocks = AdoptedBlocks::default();
        (1..=4).for_each(|block| blocks.add(block));
        assert_eq!(blocks.take(), Some(1));
        (5..=6).for_each(|block| blocks.add(block));
        assert!(std::iter::from_fn(|| blocks.take()).eq([5, 6, 2, 3, 4]));
    }
}

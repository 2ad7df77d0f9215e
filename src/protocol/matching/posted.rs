//! The posted queue: receives that no message has matched.

use super::chains::Chains;
use super::{Envelope, MAX_LINEAR_SEARCH_ENTRIES, SHAPE_COUNT};
use crate::TransferId;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Posted {
    /// All newer than any indexed receive.
    newest: VecDeque<(Envelope, TransferId)>,
    indexed: Chains,
    indexed_count: usize,
    indexed_by_shape: [usize; SHAPE_COUNT],
    /// The posting order of each indexed receive, which decides between patterns of different
    /// shapes.
    sequence_numbers: Vec<u64>,
    last_sequence_number: u64,
}

impl Posted {
    #[inline(always)]
    pub fn add(&mut self, pattern: Envelope, receive: TransferId) {
        self.newest.push_back((pattern, receive));
    }

    #[inline(always)]
    pub fn is_first(&self, receive: TransferId) -> bool {
        self.indexed_count == 0 && self.newest.front().is_some_and(|first| first.1 == receive)
    }

    #[inline(always)]
    pub fn remove_first(&mut self) {
        self.newest.pop_front();
    }

    /// Removes the oldest receive that matches `message`.
    #[inline(always)]
    pub fn take_match(&mut self, message: Envelope) -> Option<TransferId> {
        if self.indexed_count == 0 && self.newest.front()?.0.matches(message) {
            return self.newest.pop_front().map(|(_, receive)| receive);
        }
        self.search_match(message)
    }

    #[inline(never)]
    fn search_match(&mut self, message: Envelope) -> Option<TransferId> {
        if let Some(receive) = self.take_indexed(message) {
            return Some(receive);
        }
        let mut search_window = self.newest.iter().take(MAX_LINEAR_SEARCH_ENTRIES);
        if let Some(position) = search_window.position(|(pattern, _)| pattern.matches(message)) {
            return self.newest.remove(position).map(|(_, receive)| receive);
        }
        if self.newest.len() <= MAX_LINEAR_SEARCH_ENTRIES {
            return None;
        }
        self.index_all();
        self.take_indexed(message)
    }

    fn take_indexed(&mut self, message: Envelope) -> Option<TransferId> {
        let (pattern, receive) = (0..SHAPE_COUNT)
            .filter(|&shape| self.indexed_by_shape[shape] != 0)
            .map(|shape| message.to_pattern(shape))
            .filter_map(|pattern| Some((pattern, self.indexed.iter_items(pattern).next()?)))
            .min_by_key(|&(_, receive)| self.sequence_numbers[receive as usize])?;
        self.remove_indexed(pattern, TransferId(receive));
        Some(TransferId(receive))
    }

    pub fn remove(&mut self, pattern: Envelope, receive: TransferId) {
        self.index_all();
        self.remove_indexed(pattern, receive);
    }

    fn remove_indexed(&mut self, pattern: Envelope, receive: TransferId) {
        self.indexed.remove(pattern, receive.0);
        self.indexed_count -= 1;
        self.indexed_by_shape[pattern.shape()] -= 1;
    }

    fn index_all(&mut self) {
        for (pattern, TransferId(receive)) in self.newest.drain(..) {
            if self.sequence_numbers.len() <= receive as usize {
                self.sequence_numbers.resize(receive as usize + 1, 0);
            }
            self.last_sequence_number += 1;
            self.sequence_numbers[receive as usize] = self.last_sequence_number;
            self.indexed.push(pattern, receive);
            self.indexed_count += 1;
            self.indexed_by_shape[pattern.shape()] += 1;
        }
    }
}

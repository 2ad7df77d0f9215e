//! A doubly linked FIFO list of integer ids for each pattern.

use super::Envelope;
use rustc_hash::FxHashMap;

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

/// Each item is in at most one list, and can be removed in constant time.
#[derive(Default)]
pub struct Chains {
    /// The first and last item of each non-empty list.
    ends: FxHashMap<Envelope, (u32, u32)>,
    links: Vec<Link>,
}

impl Chains {
    #[inline]
    pub fn push(&mut self, pattern: Envelope, item: u32) {
        let mut link = Link { previous: END, next: END };
        if self.links.len() <= item as usize {
            self.links.resize(item as usize + 1, link);
        }
        let (_, last) = self.ends.entry(pattern).or_insert((item, END));
        link.previous = std::mem::replace(last, item);
        if link.previous != END {
            self.links[link.previous as usize].next = item;
        }
        self.links[item as usize] = link;
    }

    #[inline]
    pub fn remove(&mut self, pattern: Envelope, item: u32) {
        let Link { previous, next } = self.links[item as usize];
        if previous != END {
            self.links[previous as usize].next = next;
        }
        if next != END {
            self.links[next as usize].previous = previous;
        }
        let is_listed = "the item is in that list";
        match (previous, next) {
            (END, END) => drop(self.ends.remove(&pattern)),
            (END, _) => self.ends.get_mut(&pattern).expect(is_listed).0 = next,
            (_, END) => self.ends.get_mut(&pattern).expect(is_listed).1 = previous,
            _ => {}
        }
    }

    /// The items of one list, oldest first.
    #[inline]
    pub fn iter_items(&self, pattern: Envelope) -> impl Iterator<Item = u32> {
        let first = self.ends.get(&pattern).map(|ends| ends.0);
        std::iter::successors(first, |&item| {
            Some(self.links[item as usize].next).filter(|&next| next != END)
        })
    }

    /// The items of all lists, each list in its order.
    pub fn iter_all_items(&self) -> impl Iterator<Item = u32> {
        self.ends.keys().flat_map(|&pattern| self.iter_items(pattern))
    }
}

//! The origin's record of the large layouts that one target has cached.
//!
//! The origin chooses the slots. The target serves its requests in order, so both stay consistent.

use ferry_memory::Layout;
use std::rc::{Rc, Weak};

const SLOT_COUNT: usize = 16;

/// A shorter encoding is sent with each operation.
const MIN_CACHED_BYTES: usize = 256;

#[derive(Default)]
pub struct LayoutCache {
    /// A weak reference prevents the reuse of a freed layout's address.
    slots: Vec<Weak<Layout>>,
    next_eviction: usize,
}

impl LayoutCache {
    pub fn find_slot(&self, layout: &Rc<Layout>) -> Option<u8> {
        let index = self.slots.iter().position(|slot| slot.as_ptr() == Rc::as_ptr(layout))?;
        Some(index as u8)
    }

    /// Returns the target's slot for `layout`, if any, and the bytes to send: none on a cache hit.
    pub fn encode_layout(&mut self, layout: &Rc<Layout>) -> (Option<u8>, Vec<u8>) {
        if let Some(slot) = self.find_slot(layout) {
            return (Some(slot), Vec::new());
        }
        let bytes = layout.to_bytes();
        ((bytes.len() >= MIN_CACHED_BYTES).then(|| self.assign_slot(layout)), bytes)
    }

    /// Prefers the slot of a freed datatype, so that the target frees its copy too.
    fn assign_slot(&mut self, layout: &Rc<Layout>) -> u8 {
        let index = match self.slots.iter().position(|slot| slot.strong_count() == 0) {
            Some(index) => index,
            None if self.slots.len() < SLOT_COUNT => {
                self.slots.push(Weak::new());
                self.slots.len() - 1
            }
            None => {
                self.next_eviction = (self.next_eviction + 1) % SLOT_COUNT;
                self.next_eviction
            }
        };
        self.slots[index] = Rc::downgrade(layout);
        index as u8
    }
}

//! Context ids, which separate the messages of different communicators.
//!
//! A new context id is a hash of values that all members already share, so they agree on it without
//! communication. Each process registers its live ids in a map, so a collision (probability about
//! 10^-9 with 100,000 live ids) is an error and never a false match.

use super::Comm;
use crate::{Class, Error, Result};
use ferry_protocol::INTERNAL_BITS;
use siphasher::sip::SipHasher13;
use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};

/// The domain separator of a context id hash.
#[derive(Clone, Copy, Hash)]
pub enum ContextKind {
    World,
    CommSelf,
    /// The next id from a call that is collective over a parent communicator.
    Derived,
    /// One of several communicators that the same call creates.
    Subgroup,
    /// Generated locally by one process.
    Unique,
    /// Combines the unique ids of two leaders.
    Intercomm,
    /// For the setup messages of a communicator that has no parent.
    Bootstrap,
    /// Matches a partitioned send to its receive.
    Partitioned,
    /// For the final messages between members, when a communicator's session is finalized.
    Disconnect,
}

pub fn derive(origin: ContextKind, shared: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    (origin as u8, shared).hash(&mut hasher);
    hasher.finish() & !INTERNAL_BITS
}

/// The possible context ids of the communicator of a message with `context`. A collective
/// message has a signature in the low 32 bits, so its range contains another communicator's id with probability 2^-32.
pub fn get_comm_contexts(context: u64) -> RangeInclusive<u64> {
    let signature_bits = if context & INTERNAL_BITS == 0 { 0 } else { u64::from(u32::MAX) };
    context & !signature_bits..=context | signature_bits
}

#[derive(Default)]
pub struct ContextRegistry(Rc<RefCell<BTreeMap<u64, Weak<Comm>>>>);

/// A context id that is reserved until this is dropped.
pub struct Context {
    pub value: u64,
    registry: ContextRegistry,
}

impl ContextRegistry {
    pub fn reserve(&self, value: u64) -> Result<Context> {
        let mut live = self.0.borrow_mut();
        let Entry::Vacant(entry) = live.entry(value) else {
            let message = "the new communicator's context is that of a live one: \
                if all processes made the same calls in the same order, create it again";
            return Err(Error::new(Class::Intern, message));
        };
        entry.insert(Weak::new());
        Ok(Context { value, registry: Self(self.0.clone()) })
    }

    /// Makes `comm` the result of look-ups of its context.
    pub fn register(&self, comm: &Rc<Comm>) {
        self.0.borrow_mut().insert(comm.context(), Rc::downgrade(comm));
    }

    /// The first communicator with a context in `contexts` that satisfies `predicate`.
    pub fn find(
        &self,
        contexts: RangeInclusive<u64>,
        predicate: impl Fn(&Comm) -> bool,
    ) -> Option<Rc<Comm>> {
        let live = self.0.borrow();
        live.range(contexts).filter_map(|(_, comm)| comm.upgrade()).find(|comm| predicate(comm))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.registry.0.borrow_mut().remove(&self.value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_id_cannot_be_reserved_twice() {
        let live = ContextRegistry::default();
        let first = live.reserve(4).unwrap();
        assert!(live.reserve(4).is_err());
        drop(first);
        assert!(live.reserve(4).is_ok());
    }

    #[test]
    fn derived_ids_are_unique_and_have_clear_class_bits() {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut parent = derive(ContextKind::World, ());
        for _ in 0..300 {
            for serial in 0..300_u64 {
                let child = derive(ContextKind::Derived, (parent, serial));
                assert!(child & INTERNAL_BITS == 0 && seen.insert(child));
            }
            parent = derive(ContextKind::Derived, (parent, 0_u64));
        }
    }
}

//! Collectives of a single step on contiguous buffers, for a communicator that has a segment.
//!
//! Each publishes what the general algorithm would, so the ranks need not agree on using this
//! path. `None` means that it does not apply and had no side effect.

mod exchange;
mod reduction;

use super::step::{Call, Step};
use crate::collective::match_key::{CollectiveMatchKey, ContextClass, RecentMatchKeys, Signature};
use crate::collective::overrides::SelectionOverrides;
use crate::comm::Comm;
use crate::{Handle, Mpi};
use ferry_memory::Span;
use std::rc::Rc;

pub struct SharedFastPath {
    mpi: &'static Mpi,
    comm: Rc<Comm>,
}

impl SharedFastPath {
    #[inline(always)]
    pub fn try_new(mpi: &'static Mpi, comm: Handle<Comm>) -> Option<Self> {
        Self::from_comm(mpi, Comm::table(mpi).find(comm)?)
    }

    #[inline(always)]
    pub(crate) fn from_comm(mpi: &'static Mpi, comm: Rc<Comm>) -> Option<Self> {
        let is_forced = SelectionOverrides::get_global(mpi).has_forced_algorithm.get();
        (!is_forced).then_some(Self { mpi, comm })
    }

    /// Begins a step, in which it publishes a value with data, or nothing. `None` if that would wait.
    ///
    /// The time until the publication adds to every rank's, so all else comes after it.
    #[inline(always)]
    fn begin_step(
        &self,
        signature: Signature,
        may_block: bool,
        publication: Option<(u64, Span)>,
    ) -> Option<Step<'_>> {
        let (class, slot) = match may_block {
            true => (ContextClass::Blocking, &self.comm.segments.blocking),
            false => (ContextClass::Nonblocking, &self.comm.segments.nonblocking),
        };
        let segment = slot.get().filter(|segment| segment.is_idle())?;
        match publication {
            Some((value, data)) => {
                segment.channel.find_required_release(data.len()).is_none().then_some(())?;
                segment.channel.get_outbox(data.len()).fill_shared(*data);
                segment.channel.publish(signature.to_bits(), value, data.len());
            }
            None => segment.channel.begin_step(signature.to_bits()),
        }
        let match_key = CollectiveMatchKey::next(&self.comm, class).with_signature(signature);
        RecentMatchKeys::get_global(self.mpi).record(match_key);
        Some(Step { mpi: self.mpi, segment, call: Call { match_key, signature, may_block } })
    }

    #[inline(always)]
    fn check_root(&self, root: i32) -> Option<usize> {
        Some(root as usize).filter(|&root| root < self.comm.size())
    }
}

//! What the checks of `mpirun --check` need of a window.

use super::epoch::{AccessEpoch, Assertion, Assertions};
use super::{Flavor, Flush, Window};
use crate::Mpi;
use crate::comm::Comm;
use std::ops::Range;
use std::rc::Rc;

impl Window {
    /// The window's private communicator.
    pub(crate) fn get_comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    pub(crate) fn get_flavor(&self) -> Flavor {
        self.flavor
    }

    pub(crate) fn get_disp_unit(&self, rank: usize) -> usize {
        self.segments[rank].disp_unit
    }

    pub(crate) fn get_local_addresses(&self) -> Range<usize> {
        let segment = self.local_segment();
        segment.base.addr()..segment.base.addr().saturating_add(segment.size)
    }

    /// Whether `MPI_Win_free` would reach its barrier.
    pub(crate) fn can_free(&self) -> bool {
        self.require_no_access_epoch().and(self.require_no_exposure_epoch()).is_ok()
    }

    /// Whether `MPI_Win_fence` would reach its barrier.
    pub(crate) fn can_fence(&self, assertions: Assertions) -> bool {
        let is_fenced = self.epochs.access.get() == AccessEpoch::FencedAndUsed;
        !assertions.contains(Assertion::NoCheck)
            && (self.can_free() || is_fenced && self.require_no_exposure_epoch().is_ok())
    }

    /// Completes the operations on `rank` at the origin, before the application asks for that.
    /// Returns false for a dynamic window, whose errors the application's own call must report.
    pub(crate) fn try_complete_early(self: &Rc<Self>, mpi: &'static Mpi, rank: usize) -> bool {
        self.flavor != Flavor::Dynamic
            && self.complete_operations(mpi, Some(rank), Flush::AtOrigin).is_ok()
    }
}

//! The buffers of a one-sided operation at its origin, until it is complete there.

use crate::Mpi;
use crate::check::CallOrigin;
use crate::check::memory::{MODIFIED, PendingAccess, Region};
use std::rc::Rc;

pub struct OriginBuffers {
    access: PendingAccess,
    /// The buffer that receives the target's data, with its checksum once that has arrived.
    result: Option<(Rc<Region>, u64)>,
}

impl OriginBuffers {
    /// Before the call, which may overrun them.
    pub fn begin(mpi: &Mpi, regions: &[Rc<Region>]) -> Self {
        Self { access: PendingAccess::begin(mpi, regions), result: None }
    }

    /// After the call. `result` is given only if its data has arrived.
    pub fn record_checksums(&mut self, mpi: &Mpi, result: Option<Rc<Region>>) {
        self.access.record_checksums(mpi);
        self.result = result.map(|it| (it.clone(), it.compute_checksum(mpi, usize::MAX)));
    }

    /// Of the first buffer that the operation reads.
    pub fn get_first_checksum(&self) -> Option<u64> {
        self.access.checksums.first().copied()
    }

    /// From inside the call that completes the operation.
    pub fn finish(self, mpi: &Mpi) {
        self.access.verify_checksums(mpi, mpi.call());
        if let Some((region, checksum)) = &self.result
            && region.compute_checksum(mpi, usize::MAX) != *checksum
        {
            let completion = CallOrigin::capture(mpi, mpi.call())
                .describe("completes the operation, and finds other data than the target's");
            MODIFIED.report(mpi, [region.origin.describe(region), completion]);
        }
        self.discard(mpi);
    }

    /// Ends their use without reading them.
    pub fn discard(self, mpi: &Mpi) {
        self.access.release(mpi);
    }
}

//! The accesses that this process has made to a window since its last fence.
//!
//! An access is pending until it completes at its target, when it is compared with this process's
//! others. It is then kept for its target, unless a release makes it concurrent with almost nothing.

use super::access::{Access, Epoch, Time};
use super::conflicts::report_conflicts;
use super::origin_buffers::OriginBuffers;
use crate::Mpi;
use crate::check::{CallOrigin, Kind};
use crate::window::Window;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

const LIMIT: Kind = Kind::warning(
    "rma-check-limit",
    "too many one-sided accesses to record, so some are not checked for conflicts",
);

/// The runs that a window records: some tens of megabytes.
pub const MAX_RUN_COUNT: usize = 1 << 18;

/// What an origin sends to a target at a fence.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub accesses: Vec<Access>,
    /// Covers all writes that are not in `accesses`.
    pub unlisted_writes: Option<Range<usize>>,
}

impl Batch {
    fn add_unlisted(&mut self, access: &Access) {
        for run in access.runs.iter().filter(|_| access.effect.is_write()) {
            let bytes = self.unlisted_writes.get_or_insert_with(|| run.bytes.clone());
            *bytes = bytes.start.min(run.bytes.start)..bytes.end.max(run.bytes.end);
        }
    }
}

/// An operation that is not complete at the origin.
struct OpenOperation {
    /// Set if local completion also completes the access.
    access_index: Option<usize>,
    buffers: OriginBuffers,
}

#[derive(Default)]
struct PendingAccesses {
    accesses: Vec<Access>,
    /// By serial number.
    open_operations: BTreeMap<u64, OpenOperation>,
    /// Whether one of the accesses needs completion at the target.
    needs_flush: bool,
    /// Whether the last access can take more runs.
    is_last_extensible: bool,
}

#[derive(Default)]
pub struct OriginLog {
    pub now: Time,
    next_serial: u64,
    run_count: usize,
    /// By target, as are the batches.
    pending: FxHashMap<usize, PendingAccesses>,
    unreleased: Vec<(usize, Access)>,
    batches: FxHashMap<usize, Batch>,
}

impl OriginLog {
    /// `is_fetch` is true if the call returns the target's data. Returns its serial number.
    pub fn add(
        &mut self,
        mpi: &Mpi,
        target: usize,
        mut access: Access,
        buffers: OriginBuffers,
        (is_fetch, has_request): (bool, bool),
    ) -> u64 {
        self.next_serial += 1;
        if self.run_count + access.runs.len() > MAX_RUN_COUNT {
            let detail = format!("exceeds {MAX_RUN_COUNT} ranges since the window's last fence");
            LIMIT.report(mpi, [access.origin.describe(detail)]);
            self.batches.entry(target).or_default().add_unlisted(&access);
            buffers.discard(mpi);
            return self.next_serial;
        }
        self.run_count += access.runs.len();
        let pending = self.pending.entry(target).or_default();
        let is_extensible = std::mem::replace(&mut pending.is_last_extensible, !has_request);
        match pending.accesses.last_mut() {
            Some(last) if is_extensible && last.is_like(&access) && last.start == access.start => {
                last.runs.append(&mut access.runs)
            }
            _ => pending.accesses.push(access),
        }
        pending.needs_flush |= !is_fetch;
        let access_index = is_fetch.then(|| pending.accesses.len() - 1);
        pending.open_operations.insert(self.next_serial, OpenOperation { access_index, buffers });
        self.next_serial
    }

    pub fn find_pending_call(&self) -> Option<&CallOrigin> {
        self.pending.values().find_map(|it| it.accesses.first()).map(|access| &access.origin)
    }

    pub fn discard_pending(&mut self, mpi: &Mpi) {
        let operations = self.pending.drain().flat_map(|(_, it)| it.open_operations.into_values());
        operations.for_each(|operation| operation.buffers.discard(mpi));
    }

    pub fn has_unreleased(&self) -> bool {
        !self.unreleased.is_empty()
    }

    /// Completes the operations on `target`, or on all targets for `None`.
    pub fn complete(&mut self, mpi: &Mpi, window: &Window, target: Option<usize>, scope: Scope) {
        self.now.completion_count += 1;
        let targets = target.map_or_else(|| self.pending.keys().copied().collect(), |it| vec![it]);
        for target in targets {
            let Some(pending) = self.pending.get_mut(&target) else { continue };
            let operations = match scope {
                Scope::Request(serial) => Vec::from_iter(pending.open_operations.remove(&serial)),
                _ => std::mem::take(&mut pending.open_operations).into_values().collect(),
            };
            for OpenOperation { access_index, buffers } in operations {
                buffers.finish(mpi);
                access_index.inspect(|&index| pending.accesses[index].end = Some(self.now));
            }
            let is_done = pending.open_operations.is_empty() && !pending.needs_flush;
            if scope == Scope::Target || is_done {
                self.finish_accesses(mpi, window, target);
            }
        }
    }

    fn finish_accesses(&mut self, mpi: &Mpi, window: &Window, target: usize) {
        let accesses = self.pending.remove(&target).unwrap_or_default().accesses;
        report_conflicts(mpi, window, target, &accesses, |_, _| true);
        for mut access in accesses {
            // No release was recorded for a fetch that has been complete for longer.
            access.is_released = access.end.is_some_and(|end| end != self.now);
            access.end.get_or_insert(self.now);
            // A polling loop repeats one access.
            let is_repeated = self.unreleased.last().is_some_and(|(last_target, last)| {
                *last_target == target && last.is_like(&access) && last.runs == access.runs
            });
            match is_repeated {
                true => self.run_count -= access.runs.len(),
                false => self.unreleased.push((target, access)),
            }
        }
    }

    pub fn record_release(&mut self) {
        for (target, mut access) in self.unreleased.drain(..) {
            let batch = self.batches.entry(target).or_default();
            access.is_released = true;
            if matches!(access.epoch, Epoch::Start { .. })
                || access.start.interval < self.now.interval
            {
                batch.accesses.push(access);
            } else {
                batch.add_unlisted(&access);
                self.run_count -= access.runs.len();
            }
        }
    }

    pub fn end_interval(&mut self) {
        self.now.interval += 1;
        for (target, access) in self.unreleased.drain(..) {
            self.batches.entry(target).or_default().accesses.push(access);
        }
    }

    /// No access is pending.
    pub fn take_batches(&mut self) -> FxHashMap<usize, Batch> {
        self.end_interval();
        self.run_count = 0;
        std::mem::take(&mut self.batches)
    }
}

/// What a call completes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The operation with this serial number, at the origin.
    Request(u64),
    Origin,
    Target,
}

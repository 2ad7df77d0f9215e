//! Finding the conflicting pairs among the accesses to one target.

use super::access::{Access, Conflict, Effect, Run};
use crate::Mpi;
use crate::check::Kind;
use crate::window::Window;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

const RACE: Kind =
    Kind::error("rma-conflict", "one-sided accesses conflict, and no synchronization orders them");
const EQUAL_PUTS: Kind = Kind::warning(
    "rma-conflict",
    "puts of equal data conflict, and no synchronization orders them",
);
const MIXED_OPERATIONS: Kind = Kind::warning(
    "rma-mixed-operations",
    "concurrent atomics use different operations, which accumulate_ops does not allow",
);

/// A run is compared with this many earlier ones of each effect, so that time stays linear when
/// many ranks update one counter.
const MAX_CANDIDATE_COUNT: usize = 32;

/// The pairs that are reported at one time, since a loop can cause millions.
const MAX_REPORT_COUNT: usize = 64;

/// Reports the conflicts among `accesses` for whose origins `is_checked` is true.
pub fn report_conflicts(
    mpi: &Mpi,
    window: &Window,
    target: usize,
    accesses: &[Access],
    is_checked: fn(u32, u32) -> bool,
) {
    let iter_runs = accesses.iter().flat_map(|it| it.runs.iter().map(move |run| (run, it)));
    let mut runs: Vec<(&Run, &Access)> = iter_runs.collect();
    runs.sort_unstable_by_key(|(run, access)| (run.bytes.start, access.start.interval));
    let mut candidates: [VecDeque<(&Run, &Access)>; 3] = Default::default();
    let mut reported = FxHashSet::default();
    for (run, access) in runs {
        candidates.iter_mut().for_each(|list| list.retain(|it| it.0.bytes.end > run.bytes.start));
        for &(other_run, other) in candidates.iter().flatten() {
            let conflict = is_checked(access.origin.rank, other.origin.rank)
                .then(|| access.find_conflict(run, other, other_run));
            let Some(conflict) = conflict.flatten() else { continue };
            let sites = [other, access].map(|it| (it.origin.rank, &*it.origin.site));
            if reported.len() < MAX_REPORT_COUNT && reported.insert((conflict, sites)) {
                let mut pair = [(other_run, other), (run, access)];
                pair.sort_by_key(|(_, it)| it.origin.rank);
                let calls = pair.map(|(run, it)| {
                    it.origin.describe(format!("{} in {window}", it.describe(&run.bytes, target)))
                });
                let kind = match conflict {
                    Conflict::Race => RACE,
                    Conflict::MixedOperations => MIXED_OPERATIONS,
                    Conflict::EqualPuts => EQUAL_PUTS,
                };
                kind.report(mpi, calls);
            }
        }
        let list = &mut candidates[match access.effect {
            Effect::Get => 0,
            Effect::Put => 1,
            Effect::Atomic(_) => 2,
        }];
        if list.len() == MAX_CANDIDATE_COUNT {
            list.pop_front();
        }
        list.push_back((run, access));
    }
}

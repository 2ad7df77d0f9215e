//! The checks' state for one window, and the exchange of accesses at a fence.

use super::access::{Access, Epoch};
use super::conflicts::report_conflicts;
use super::origin_log::{Batch, MAX_RUN_COUNT, OriginLog, Scope};
use super::stores::StoreMonitor;
use crate::Mpi;
use crate::check::{CallOrigin, Kind};
use crate::collective::Team;
use crate::group::Group;
use crate::window::{Assertion, Assertions, Window};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::rc::Rc;

pub const SYNCHRONIZATION: Kind =
    Kind::error("rma-synchronization", "a window is synchronized incorrectly");

pub struct WindowState {
    pub window: Rc<Window>,
    /// Of the communicator that the window was created from.
    pub parent_context: u64,
    pub log: RefCell<OriginLog>,
    pub stores: RefCell<StoreMonitor>,
    pub epochs: RefCell<Epochs>,
}

/// The synchronization calls since the last fence.
#[derive(Default)]
pub struct Epochs {
    access_mode: AccessMode,
    exclusive_targets: FxHashSet<usize>,
    /// By target.
    start_counts: FxHashMap<usize, usize>,
    posts: Vec<(CallOrigin, Assertions)>,
    /// For each origin's process, the indices of the posts that included it.
    post_indices: FxHashMap<u32, Vec<usize>>,
    posted_origin_count: usize,
    last_fence: Option<(CallOrigin, Assertions)>,
    pub has_fetched: bool,
}

#[derive(Clone, Copy, Default)]
enum AccessMode {
    #[default]
    Fence,
    Start {
        is_nocheck: bool,
    },
    Lock,
}

impl Epochs {
    pub fn get_epoch(&self, target: usize) -> Epoch {
        match self.access_mode {
            AccessMode::Fence => Epoch::Fence,
            AccessMode::Start { is_nocheck } => {
                let count = self.start_counts.get(&target);
                Epoch::Start { index: count.map_or(0, |count| count - 1), is_nocheck }
            }
            AccessMode::Lock if self.is_exclusive(target) => Epoch::ExclusiveLock,
            AccessMode::Lock => Epoch::SharedLock,
        }
    }

    pub fn is_exclusive(&self, target: usize) -> bool {
        self.exclusive_targets.contains(&target)
    }

    pub fn record_lock(&mut self, exclusive_target: Option<usize>) {
        self.access_mode = AccessMode::Lock;
        self.exclusive_targets.extend(exclusive_target);
    }

    pub fn record_unlock(&mut self, target: usize) {
        self.exclusive_targets.remove(&target);
    }

    pub fn record_start(&mut self, window: &Window, group: &Group, assertions: Assertions) {
        let is_nocheck = assertions.contains(Assertion::NoCheck);
        self.access_mode = AccessMode::Start { is_nocheck };
        for target in group.processes().filter_map(|it| window.get_comm().group().rank_of(it)) {
            *self.start_counts.entry(target).or_default() += 1;
        }
    }

    pub fn record_post(&mut self, origin: CallOrigin, group: &Group, assertions: Assertions) {
        // Bounds the memory of a program that never calls a fence.
        self.posted_origin_count += group.size().max(1);
        if self.posted_origin_count <= MAX_RUN_COUNT {
            for process in group.processes() {
                self.post_indices.entry(process).or_default().push(self.posts.len());
            }
            self.posts.push((origin, assertions));
        }
    }
}

/// A call that is collective over a window, as a rank describes it to the next.
#[derive(Clone, Serialize, Deserialize)]
struct CollectiveCall {
    origin: CallOrigin,
    /// The assertions that all ranks must agree on.
    assertions: String,
}

impl CollectiveCall {
    fn new(origin: CallOrigin, assertions: Assertions) -> Self {
        let names = [
            (Assertion::NoPrecede, "MPI_MODE_NOPRECEDE"),
            (Assertion::NoSucceed, "MPI_MODE_NOSUCCEED"),
        ];
        let given = names.iter().filter(|it| assertions.contains(it.0)).map(|it| it.1);
        Self { origin, assertions: Vec::from_iter(given).join(" and ") }
    }

    fn report_mismatch(&self, mpi: &Mpi, window: &Window, other: &Self) {
        let is_same_function = self.origin.function == other.origin.function;
        let describe = |call: &Self| match &*call.assertions {
            _ if !is_same_function => format!("meets a different call on {window}"),
            "" => format!("asserts neither MPI_MODE_NOPRECEDE nor MPI_MODE_NOSUCCEED on {window}"),
            names => format!("asserts {names} on {window}, so all ranks must"),
        };
        if !is_same_function || self.assertions != other.assertions {
            let mut calls = [self, other];
            calls.sort_by_key(|call| call.origin.rank);
            SYNCHRONIZATION.report(mpi, calls.map(|call| call.origin.describe(describe(call))));
        }
    }
}

impl WindowState {
    /// Sends each target the accesses to it, and checks those to this rank. It is collective: every
    /// rank runs it before a fence, and before the window ends.
    pub fn exchange_accesses(
        &self,
        mpi: &'static Mpi,
        origin: &CallOrigin,
        assertions: Assertions,
        release_count: u64,
    ) {
        let (window, comm) = (&*self.window, self.window.get_comm());
        let mut batches = {
            let mut log = self.log.borrow_mut();
            self.stores.borrow_mut().end_interval(log.now.interval, release_count, origin);
            log.complete(mpi, window, None, Scope::Target);
            log.take_batches()
        };
        let last_fence = Some((origin.clone(), assertions));
        let epochs = self.epochs.replace(Epochs { last_fence, ..Epochs::default() });
        // Another job numbers its ranks itself, and may not be checked.
        // With the barrier first, a deadlock report describes the wait as in an unchecked run.
        if comm.group().has_remote_job_members() || window.barrier(mpi).is_err() {
            return;
        }
        let own_call = CollectiveCall::new(origin.clone(), assertions);
        let next_rank = (comm.rank() + 1) % comm.size();
        batches.entry(next_rank).or_default();
        let outgoing = batches.into_iter().map(|(target, batch)| {
            let message = (batch, (target == next_rank).then_some(&own_call));
            (target, postcard::to_vec(&message).expect("a batch always serializes"))
        });
        let Ok(incoming) = Team::from_comm(comm).exchange_sparse(mpi, outgoing) else { return };
        let (mut accesses, mut unlisted_writes) = (Vec::new(), Vec::new());
        for (_, bytes) in incoming {
            let (mut batch, call): (Batch, Option<CollectiveCall>) =
                postcard::from_bytes(&bytes).expect("ranks run one version");
            call.inspect(|call| own_call.report_mismatch(mpi, window, call));
            accesses.append(&mut batch.accesses);
            unlisted_writes.extend(batch.unlisted_writes);
        }
        accesses.iter_mut().for_each(|access| self.check_exposure(mpi, &epochs, access));
        self.report_locks_in_fence_epoch(mpi, &accesses);
        report_conflicts(mpi, window, comm.rank(), &accesses, |first, second| first != second);
        self.stores.borrow_mut().report_stores(mpi, window, &accesses, &unlisted_writes);
    }

    /// Finds the call by which this rank allowed `access`, and compares it with that call's
    /// assertions.
    fn check_exposure(&self, mpi: &Mpi, epochs: &Epochs, access: &mut Access) {
        let (exposure, is_nocheck) = match access.epoch {
            Epoch::Fence => (epochs.last_fence.as_ref(), false),
            Epoch::Start { index, is_nocheck } => {
                let indices = epochs.post_indices.get(&access.origin.rank);
                access.exposure_index = indices.and_then(|indices| indices.get(index).copied());
                (access.exposure_index.map(|index| &epochs.posts[index]), is_nocheck)
            }
            Epoch::SharedLock | Epoch::ExclusiveLock => return,
        };
        let Some((call, assertions)) = exposure else { return };
        let detail = match (assertions.contains(Assertion::NoCheck), is_nocheck) {
            _ if assertions.contains(Assertion::NoPut) && access.effect.is_write() => {
                "asserts MPI_MODE_NOPUT for that epoch"
            }
            (true, false) => "asserts MPI_MODE_NOCHECK, but the origin's MPI_Win_start does not",
            (false, true) => "lacks MPI_MODE_NOCHECK, which the origin's MPI_Win_start asserts",
            _ => return,
        };
        let access = access.origin.describe(self.describe_access(access));
        SYNCHRONIZATION.report(mpi, [access, call.describe(detail)]);
    }

    fn report_locks_in_fence_epoch(&self, mpi: &Mpi, accesses: &[Access]) {
        let fenced = accesses.iter().find(|access| access.epoch == Epoch::Fence);
        let locked = accesses
            .iter()
            .find(|access| matches!(access.epoch, Epoch::SharedLock | Epoch::ExclusiveLock));
        if let (Some(fenced), Some(locked)) = (fenced, locked) {
            let calls = [(fenced, "in a fence epoch"), (locked, "under a lock, in the same epoch")];
            let describe = |(access, epoch): (&Access, _)| {
                access.origin.describe(format!("{} {epoch}", self.describe_access(access)))
            };
            SYNCHRONIZATION.report(mpi, calls.map(describe));
        }
    }

    fn describe_access(&self, access: &Access) -> String {
        let description = access.describe(&access.runs[0].bytes, self.window.get_comm().rank());
        format!("{description} in {}", self.window)
    }
}

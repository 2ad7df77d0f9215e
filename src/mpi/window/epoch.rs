//! Which epochs this process has open on a window, and which calls they allow.

use super::signals::ExpectedSignal;
use super::{LockType, Segment, Window};
use crate::{Class, Error, Result};
use std::cell::{Cell, RefCell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assertion {
    NoCheck,
    NoStore,
    NoPut,
    NoPrecede,
    NoSucceed,
}

#[derive(Clone, Copy, Default)]
pub struct Assertions(u8);

impl Assertions {
    pub const fn with(self, assertion: Assertion) -> Self {
        Self(self.0 | 1 << assertion as u8)
    }

    pub(crate) fn contains(self, assertion: Assertion) -> bool {
        self.0 & 1 << assertion as u8 != 0
    }

    pub(super) fn require_subset(self, allowed: &[Assertion]) -> Result<()> {
        let allowed_mask = allowed
            .iter()
            .fold(Self::default(), |allowed_mask, &assertion| allowed_mask.with(assertion));
        if self.0 & !allowed_mask.0 == 0 {
            return Ok(());
        }
        let name = |assertion| format!("MPI_MODE_{assertion:?}").to_uppercase();
        let names: Vec<_> = allowed.iter().map(name).collect();
        let rule = format_args!("this call accepts only {}", names.join(", "));
        Err(Error::argument(Class::Assert, "assert", "for another call", rule))
    }
}

/// The access epoch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum AccessEpoch {
    #[default]
    None,
    Started,
    /// One or more of `MPI_Win_lock`.
    Locks,
    LockAll,
    /// After a fence, which opens an epoch only if an operation follows.
    Fenced,
    FencedAndUsed,
}

/// This process's access state for one target rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockState {
    None,
    /// A thread is acquiring or releasing the lock.
    InTransition,
    /// `MPI_Win_lock_all` has left the lock to the first operation.
    Deferred,
    /// By `MPI_Win_start`, or by a lock with `MPI_MODE_NOCHECK`.
    Granted,
    Locked(LockType),
    LockedByRdma(LockType),
}

impl LockState {
    #[inline(always)]
    pub fn allows_access(self) -> bool {
        !matches!(self, Self::None | Self::InTransition | Self::Deferred)
    }
}

#[derive(Default)]
pub struct Epochs {
    pub access: Cell<AccessEpoch>,
    /// How many ranks are locked under [`AccessEpoch::Locks`].
    pub lock_count: Cell<usize>,
    /// The ranks of the group of `MPI_Win_start`.
    pub start_targets: Cell<Vec<usize>>,
    /// After `MPI_Win_post`: the signal of each origin that has not completed.
    pub exposure: RefCell<Option<Vec<ExpectedSignal>>>,
    /// Counts the calls that an application may repeat while it polls for another rank's update.
    pub poll_count: Cell<u8>,
}

impl Window {
    /// Whether an epoch allows an operation on `segment`. If so, a fence epoch is marked as used.
    #[inline(always)]
    pub(super) fn try_begin_access(&self, segment: &Segment) -> bool {
        segment.lock_state.get().allows_access() || {
            let is_fenced = matches!(
                self.epochs.access.get(),
                AccessEpoch::Fenced | AccessEpoch::FencedAndUsed
            );
            if is_fenced {
                self.epochs.access.set(AccessEpoch::FencedAndUsed);
            }
            is_fenced
        }
    }

    #[cold]
    pub(super) fn make_no_access_error(&self, rank: usize) -> Error {
        let hint = match self.epochs.access.get() {
            AccessEpoch::Started => "it is not in the group passed to MPI_Win_start",
            AccessEpoch::Locks | AccessEpoch::LockAll => "it is not locked",
            _ => "call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all first",
        };
        self.make_sync_error(format_args!("no epoch grants access to rank {rank}: {hint}"))
    }

    pub(super) fn require_no_access_epoch(&self) -> Result<()> {
        let (opening_call, closing_call) = match self.epochs.access.get() {
            AccessEpoch::None | AccessEpoch::Fenced => return Ok(()),
            AccessEpoch::FencedAndUsed => ("fence", "fence"),
            AccessEpoch::Started => ("start", "complete"),
            AccessEpoch::Locks => ("lock", "unlock"),
            AccessEpoch::LockAll => ("lock_all", "unlock_all"),
        };
        Err(self.make_epoch_open_error(opening_call, closing_call))
    }

    pub(super) fn require_no_exposure_epoch(&self) -> Result<()> {
        match *self.epochs.exposure.borrow() {
            None => Ok(()),
            Some(_) => Err(self.make_epoch_open_error("post", "wait")),
        }
    }

    #[cold]
    fn make_epoch_open_error(&self, opening_call: &str, closing_call: &str) -> Error {
        self.make_sync_error(format_args!(
            "the epoch of MPI_Win_{opening_call} is still open: call MPI_Win_{closing_call} first"
        ))
    }

    #[cold]
    pub(super) fn make_no_epoch_error(&self, opening_call: &str) -> Error {
        self.make_sync_error(format_args!("it has no epoch from MPI_Win_{opening_call}"))
    }
}

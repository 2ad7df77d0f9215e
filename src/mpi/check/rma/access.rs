//! The record of one-sided accesses to a target, and when two of them conflict.
//!
//! No clock travels with messages, so the order of two ranks' accesses is only bounded. The
//! blocking collectives on the communicator that a window was created from divide time into
//! intervals, which all ranks number alike. Within an interval, an access can precede another
//! rank's only if its origin makes a *release* after completing it: a call that another rank could
//! observe. Accesses conflict only if neither can precede the other.

use crate::check::CallOrigin;
use crate::datatype::ElementKind;
use crate::op::Predefined as Operation;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Get,
    Put,
    Atomic(Atomic),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Atomic {
    /// `None` for a compare-and-swap.
    pub operation: Option<Operation>,
    pub element_kind: Option<ElementKind>,
}

impl Effect {
    pub fn is_write(self) -> bool {
        match self {
            Self::Get => false,
            Self::Put => true,
            Self::Atomic(atomic) => atomic.operation != Some(Operation::NoOp),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Epoch {
    Fence,
    /// `index` counts the origin's earlier calls of `MPI_Win_start` that included the target.
    Start {
        index: usize,
        is_nocheck: bool,
    },
    SharedLock,
    ExclusiveLock,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub interval: u64,
    /// The origin's calls so far that complete operations.
    pub completion_count: u64,
}

/// Consecutive bytes of the target's memory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub bytes: Range<usize>,
    /// Some of the first bytes that a put writes there.
    pub data_prefix: Box<[u8]>,
    /// Of all the data of a put.
    pub checksum: Option<u64>,
}

/// One call, or consecutive calls that differ only in their bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub origin: CallOrigin,
    pub effect: Effect,
    /// The datatype of an atomic, for reports.
    pub element_name: Option<String>,
    pub epoch: Epoch,
    pub runs: Vec<Run>,
    pub start: Time,
    /// `None` while it is incomplete.
    pub end: Option<Time>,
    /// Whether the origin made a release in the interval of `end`, after the completion.
    pub is_released: bool,
    /// Whether the origin had fetched a value atomically, and so may have seen another's atomic.
    pub follows_fetch: bool,
    /// The target's number for its exposure epoch, which the target fills in.
    pub exposure_index: Option<usize>,
}

/// Why two overlapping accesses must not be concurrent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Conflict {
    Race,
    /// Their operations differ, and one is a swap. Many programs do that, and every MPI runs them.
    MixedOperations,
    /// Two ranks put the same data, which gives the same result in any order.
    EqualPuts,
}

impl Access {
    /// Whether they come from one line, and differ at most in their bytes and times.
    pub fn is_like(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.origin.site, &other.origin.site)
            && (self.effect, self.epoch, self.start.interval, self.follows_fetch)
                == (other.effect, other.epoch, other.start.interval, other.follows_fetch)
    }

    /// Whether it may be complete before another rank's event in `interval`.
    pub fn may_end_before(&self, interval: u64) -> bool {
        self.end.is_some_and(|end| end.interval + u64::from(!self.is_released) <= interval)
    }

    fn may_precede(&self, other: &Self) -> bool {
        if self.origin.rank == other.origin.rank {
            return self.end.is_some_and(|it| it.completion_count <= other.start.completion_count);
        }
        let may_be_fetched = matches!(self.effect, Effect::Atomic(_))
            && self.effect.is_write()
            && self.epoch == Epoch::SharedLock
            && other.follows_fetch
            && self.start.interval <= other.start.interval;
        self.epoch == Epoch::ExclusiveLock
            || may_be_fetched
            || self.may_end_before(other.start.interval)
    }

    fn is_concurrent_with(&self, other: &Self) -> bool {
        match (self.exposure_index, other.exposure_index) {
            (Some(index), Some(other_index)) => index == other_index,
            _ => !self.may_precede(other) && !other.may_precede(self),
        }
    }

    /// For overlapping runs of the two accesses.
    pub fn find_conflict(&self, run: &Run, other: &Self, other_run: &Run) -> Option<Conflict> {
        let distance = run.bytes.start.abs_diff(other_run.bytes.start);
        let is_same_origin = self.origin.rank == other.origin.rank;
        let conflict = match (self.effect, other.effect) {
            _ if !self.effect.is_write() && !other.effect.is_write() => None,
            (Effect::Atomic(first), Effect::Atomic(second)) => {
                first.find_conflict(second, distance, is_same_origin)
            }
            (Effect::Put, Effect::Put) if !is_same_origin && run == other_run => {
                Some(Conflict::EqualPuts)
            }
            _ => Some(Conflict::Race),
        };
        conflict.filter(|_| self.is_concurrent_with(other))
    }

    /// Such as "writes bytes 0 to 3 of rank 1".
    pub fn describe(&self, bytes: &Range<usize>, target: usize) -> String {
        let location = format!("bytes {} to {} of rank {target}", bytes.start, bytes.end - 1);
        let element = self.element_name.as_deref().unwrap_or_default();
        match self.effect {
            Effect::Get => format!("reads {location}"),
            Effect::Put => format!("writes {location}"),
            Effect::Atomic(Atomic { operation: Some(operation), .. }) => {
                format!("applies {} on {element} to {location}", operation.name())
            }
            Effect::Atomic(_) => format!("compares and swaps {element} in {location}"),
        }
    }
}

impl Atomic {
    fn find_conflict(self, other: Self, distance: usize, is_same_origin: bool) -> Option<Conflict> {
        let is_aligned = match self.element_kind {
            // The members of a pair can be separate runs.
            None | Some(ElementKind::Pair(..)) => true,
            Some(kind) => distance.is_multiple_of(kind.size().max(1)),
        };
        if self.element_kind != other.element_kind || !is_aligned {
            return Some(Conflict::Race);
        }
        let operations = [self.operation, other.operation];
        if self.operation == other.operation || operations.contains(&Some(Operation::NoOp)) {
            return None;
        }
        // One origin's accumulates are applied in order.
        let has_swap = operations.contains(&None) || operations.contains(&Some(Operation::Replace));
        Some(if has_swap || is_same_origin { Conflict::MixedOperations } else { Conflict::Race })
    }
}

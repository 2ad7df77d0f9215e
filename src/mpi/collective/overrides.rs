//! The settings that override algorithm selection. They must be equal on all ranks of a job.

use crate::process::define_global;
use crate::{Class, Error, Result};
use ferry_bootstrap::job::Job;
use ferry_config::{ForcedAlgorithms, Settings, Value};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const PUBLISHED_KEY: &str = "collective-overrides";

pub struct SelectionOverrides {
    pub(super) forced: Cell<ForcedAlgorithms>,
    pub(super) has_forced_algorithm: Cell<bool>,
    /// Whether any node of the job is oversubscribed, or `FERRY_OVERSUBSCRIBED` says so.
    pub(super) is_oversubscribed: Cell<bool>,
    /// The settings as text. Unset if all have their defaults.
    description: OnceCell<String>,
    /// How often each algorithm was selected for a collective that has a forced one.
    selection_counts: RefCell<BTreeMap<&'static str, u64>>,
}

define_global!(
    SelectionOverrides = SelectionOverrides {
        forced: Cell::new(ForcedAlgorithms::NONE),
        has_forced_algorithm: Cell::new(false),
        is_oversubscribed: Cell::new(false),
        description: OnceCell::new(),
        selection_counts: RefCell::new(BTreeMap::new()),
    }
);

impl SelectionOverrides {
    /// Call it before the job's fence.
    pub fn initialize(&self, job: &Job, settings: &Settings) -> Result<()> {
        let (forced, oversubscribed) = (settings.collective_algorithms, settings.oversubscribed);
        self.forced.set(forced);
        self.has_forced_algorithm.set(forced != ForcedAlgorithms::NONE);
        self.is_oversubscribed.set(oversubscribed.unwrap_or(job.any_oversubscribed));
        if forced == ForcedAlgorithms::default() && oversubscribed.is_none() && !settings.check {
            return Ok(());
        }
        // A checked collective has additional messages.
        let check = if settings.check { " and FERRY_CHECK=1" } else { "" };
        let description = self.description.get_or_init(|| describe(forced, oversubscribed) + check);
        job.publish(PUBLISHED_KEY, description.as_bytes()).map_err(make_error)
    }

    /// Compares with the next rank, if the job's fence is complete. If any two ranks differ, then
    /// one with overrides differs from its successor, so ranks with the defaults need no lookup.
    pub fn check_consistency(&self, job: &Job) -> Result<()> {
        let table = job.address_table();
        let Some(local) = self.description.get().filter(|_| table.has_fenced()) else {
            return Ok(());
        };
        let next_rank = (job.rank + 1) % job.size;
        let published = table.lookup(next_rank, PUBLISHED_KEY).map_err(make_error)?;
        let remote = published.map_or_else(
            || describe(ForcedAlgorithms::default(), None),
            |bytes| String::from_utf8_lossy(&bytes).into_owned(),
        );
        if remote == *local {
            return Ok(());
        }
        let message = format_args!(
            "this rank has {local}, but rank {next_rank} has {remote}: give all ranks the same values"
        );
        Err(Error::new(Class::Other, message))
    }

    /// A hash of the settings, which is 0 for the defaults.
    pub(super) fn fingerprint(&self) -> i32 {
        self.description.get().map_or(0, |text| rustc_hash::FxBuildHasher.hash_one(text) as i32 | 1)
    }

    #[cold]
    pub(super) fn count_selection(&self, algorithm_name: &'static str) {
        *self.selection_counts.borrow_mut().entry(algorithm_name).or_default() += 1;
    }

    pub fn list_selection_counts(&self) -> BTreeMap<&'static str, u64> {
        self.selection_counts.borrow().clone()
    }
}

fn make_error(error: impl std::fmt::Display) -> Error {
    Error::new(Class::Other, error.to_string())
}

fn describe(forced: ForcedAlgorithms, oversubscribed: Option<bool>) -> String {
    let (forced, oversubscribed) = (forced.to_text(), oversubscribed.to_text());
    format!("FERRY_COLLECTIVE_ALGORITHMS={forced} and FERRY_OVERSUBSCRIBED={oversubscribed}")
}

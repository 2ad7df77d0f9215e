//! Reporting a finding: to `mpirun`, which folds those of all ranks, or else on stderr.

use crate::Mpi;
use crate::process::define_global;
use ferry_bootstrap::launcher_protocol::{Finding, Notice};
use ferry_report::findings::{CallReport, FindingGroup, Severity};
use ferry_sys::recorded_site::RecordedSite;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;

/// With a bound on the number of calls, this keeps a finding within one packet.
const MAX_DETAIL_BYTES: usize = 1000;
pub const MAX_CALL_COUNT: usize = 12;

#[derive(Default)]
struct Findings {
    /// Hashes of the kinds, calls and ranks that this process has reported.
    reported: RefCell<FxHashSet<u64>>,
    resolved_sites: RefCell<FxHashMap<RecordedSite, Option<String>>>,
    must_fail_at_exit: Cell<bool>,
}

define_global!(Findings);

/// A kind of finding. `docs/check.md` lists them.
#[derive(Clone, Copy)]
pub struct Kind {
    severity: Severity,
    name: &'static str,
    summary: &'static str,
}

impl Kind {
    pub const fn error(name: &'static str, summary: &'static str) -> Self {
        Self { severity: Severity::Error, name, summary }
    }

    pub const fn warning(name: &'static str, summary: &'static str) -> Self {
        Self { severity: Severity::Warning, name, summary }
    }

    /// Does nothing if this process has reported this kind for the same calls, sites and ranks.
    pub fn report(self, mpi: &Mpi, calls: impl IntoIterator<Item = CallReport<RecordedSite>>) {
        let mut calls = Vec::from_iter(calls.into_iter().take(MAX_CALL_COUNT));
        let key = Vec::from_iter(calls.iter().map(|call| (call.rank, &call.function, &call.site)));
        let hash = FxBuildHasher.hash_one((self.name, self.severity, key));
        let findings = Findings::get_global(mpi);
        if !findings.reported.borrow_mut().insert(hash) {
            return;
        }
        for CallReport { detail, .. } in &mut calls {
            detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        }
        let Self { severity, name, summary } = self;
        let finding = Finding { severity, kind: name.into(), summary: summary.into(), calls };
        if !mpi.job().report_finding(&finding) {
            findings.must_fail_at_exit.update(|must_fail| must_fail || severity == Severity::Error);
            mpi.job().print_notice(findings.make_notice(finding));
        }
    }
}

impl Findings {
    /// Its topic is equal for findings that are alike, so that a node prints one of them.
    fn make_notice(&self, finding: Finding) -> Notice {
        let mut sites = self.resolved_sites.borrow_mut();
        let group = FindingGroup::from(finding)
            .map_sites(|site| sites.entry(site).or_insert_with_key(RecordedSite::resolve).clone());
        let topic = FxBuildHasher.hash_one(group.example.get_fold_key());
        Notice::with_hidden_topic(topic.to_string(), group.to_string())
    }
}

/// Whether this process has found an error, and its launcher does not set the job's exit status.
pub fn must_fail_at_exit(mpi: &Mpi) -> bool {
    Findings::get_global(mpi).must_fail_at_exit.get()
}

//! The findings of `mpirun --check`, and the folding of those that are alike.

use crate::wait_report::fold::format_ranks;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    /// Makes the job's exit status 1.
    Error,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding<Site> {
    pub severity: Severity,
    /// A stable identifier, such as "datatype-mismatch".
    pub kind: String,
    pub summary: String,
    pub calls: Vec<CallReport<Site>>,
}

/// One of the calls that a finding is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallReport<Site> {
    /// In `MPI_COMM_WORLD`.
    pub rank: u32,
    pub function: String,
    pub site: Site,
    /// The values that matter, as a clause such as "sends 4 x MPI_INT".
    pub detail: String,
}

/// Equal for findings that differ only in ranks and values.
type FoldKey<Site> = (Severity, String, Vec<(String, Site)>);

impl<Site: Clone> Finding<Site> {
    pub fn get_fold_key(&self) -> FoldKey<Site> {
        let calls = self.calls.iter().map(|call| (call.function.clone(), call.site.clone()));
        (self.severity, self.kind.clone(), calls.collect())
    }

    fn iter_ranks(&self) -> impl Iterator<Item = u32> {
        self.calls.iter().map(|call| call.rank)
    }
}

/// Findings that are alike.
#[derive(Clone)]
pub struct FindingGroup<Site> {
    /// The one with the lowest ranks.
    pub example: Finding<Site>,
    /// For each call of `example`, the ranks that made it in any of the findings.
    pub ranks: Vec<BTreeSet<u32>>,
}

impl<Site> From<Finding<Site>> for FindingGroup<Site> {
    fn from(example: Finding<Site>) -> Self {
        let ranks = example.calls.iter().map(|call| [call.rank].into()).collect();
        Self { example, ranks }
    }
}

impl<Site> FindingGroup<Site> {
    pub fn map_sites<T>(self, mut convert: impl FnMut(Site) -> T) -> FindingGroup<T> {
        let Finding { severity, kind, summary, calls } = self.example;
        let calls = calls.into_iter().map(|CallReport { rank, function, site, detail }| {
            CallReport { rank, function, site: convert(site), detail }
        });
        let example = Finding { severity, kind, summary, calls: calls.collect() };
        FindingGroup { example, ranks: self.ranks }
    }
}

/// A headline, and a line for each call. The sites are "file:line", where that is known.
impl fmt::Display for FindingGroup<Option<String>> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Finding { severity, kind, summary, calls } = &self.example;
        write!(formatter, "{severity}: {summary} [{kind}]")?;
        for (call, ranks) in calls.iter().zip(&self.ranks) {
            let all_ranks = format_ranks(&Vec::from_iter(ranks.iter().copied()));
            write!(formatter, "\n  {all_ranks}, {}", call.function)?;
            call.site.iter().try_for_each(|site| write!(formatter, " at {site}"))?;
            if !call.detail.is_empty() {
                let example = (ranks.len() > 1).then(|| format!(" (rank {})", call.rank));
                write!(formatter, "{}: {}", example.unwrap_or_default(), call.detail)?;
            }
        }
        Ok(())
    }
}

/// Groups in the order of their first findings.
pub struct FoldedFindings<Site>(IndexMap<FoldKey<Site>, FindingGroup<Site>>);

impl<Site> Default for FoldedFindings<Site> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<Site: Clone + Eq + Hash> FoldedFindings<Site> {
    pub fn add(&mut self, added: FindingGroup<Site>) {
        let group = self.0.entry(added.example.get_fold_key()).or_insert_with(|| added.clone());
        group.ranks.iter_mut().zip(added.ranks).for_each(|(ranks, added)| ranks.extend(added));
        if added.example.iter_ranks().lt(group.example.iter_ranks()) {
            group.example = added.example;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &FindingGroup<Site>> {
        self.0.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_finding(sender: u32, line: u32) -> FindingGroup<Option<String>> {
        let make_call = |rank, function: &str, site, detail| CallReport {
            rank,
            function: function.into(),
            site,
            detail,
        };
        let calls = vec![
            make_call(sender, "MPI_Send", Some(format!("a.c:{line}")), format!("tag {sender}")),
            make_call(0, "MPI_Recv", None, String::new()),
        ];
        Finding { severity: Severity::Error, kind: "k".into(), summary: "s".into(), calls }.into()
    }

    #[test]
    fn findings_with_equal_calls_and_sites_are_folded() {
        let mut folded = FoldedFindings::default();
        for (sender, line) in [(3, 7), (1, 7), (4, 9), (2, 7), (5, 7)] {
            folded.add(make_finding(sender, line));
        }
        let expected = [
            "error: s [k]\n  ranks 1-3, 5, MPI_Send at a.c:7 (rank 1): tag 1\n  rank 0, MPI_Recv",
            "error: s [k]\n  rank 4, MPI_Send at a.c:9: tag 4\n  rank 0, MPI_Recv",
        ];
        assert_eq!(Vec::from_iter(folded.iter().map(ToString::to_string)), expected);
    }
}

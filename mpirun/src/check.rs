//! `mpirun --check`: folds the ranks' findings, and reports them as text and as JSON.

use crate::failure::Failure;
use crate::report_file::{Destination, ReportFile, print_report};
use ferry_bootstrap::launcher_protocol::Finding;
use ferry_report::findings::{FindingGroup, FoldedFindings, Severity};
use ferry_sys::recorded_site::RecordedSite;
use serde_json::json;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// How long a running job's finding waits for those of other ranks, before it is printed.
const FOLDING_DELAY: Duration = Duration::from_secs(10);

type ResolvedGroup = FindingGroup<Option<String>>;

pub struct Findings {
    is_requested: bool,
    file: Option<ReportFile>,
    groups: FoldedFindings<RecordedSite>,
    resolved_sites: HashMap<RecordedSite, Option<String>>,
    printed_texts: HashSet<String>,
    pub print_deadline: Option<Instant>,
}

impl Findings {
    pub fn new(to: Option<&Destination>) -> Result<Self, Failure> {
        Ok(Self {
            is_requested: to.is_some(),
            file: ReportFile::create(to, "the findings")?,
            groups: FoldedFindings::default(),
            resolved_sites: HashMap::new(),
            printed_texts: HashSet::new(),
            print_deadline: None,
        })
    }

    pub fn add(&mut self, finding: Finding) {
        self.groups.add(finding.into());
        self.print_deadline.get_or_insert_with(|| Instant::now() + FOLDING_DELAY);
    }

    pub fn has_error(&self) -> bool {
        self.groups.iter().any(|group| group.example.severity == Severity::Error)
    }

    /// The warnings come first, so that the errors end the output.
    fn resolve_groups(&mut self) -> Vec<ResolvedGroup> {
        let mut resolve = |site| {
            self.resolved_sites.entry(site).or_insert_with_key(RecordedSite::resolve).clone()
        };
        // One line of source may have been compiled to several calls.
        let mut folded = FoldedFindings::default();
        self.groups.iter().for_each(|group| folded.add(group.clone().map_sites(&mut resolve)));
        let mut groups = Vec::from_iter(folded.iter().cloned());
        groups.sort_by_key(|group| group.example.severity == Severity::Error);
        groups
    }

    /// The text of the groups that have not been printed with their current ranks.
    fn format_new_groups(&mut self, groups: &[ResolvedGroup]) -> String {
        let texts = groups.iter().map(|group| format!("ferry: {group}\n"));
        texts.filter(|text| self.printed_texts.insert(text.clone())).collect()
    }

    /// Prints the findings so far of a job that is still running.
    pub fn on_timer(&mut self, now: Instant) {
        if self.print_deadline.take_if(|deadline| *deadline <= now).is_some() {
            let groups = self.resolve_groups();
            print_report(&self.format_new_groups(&groups), false, None);
        }
    }

    /// Returns whether there was anything to show. `FERRY_CHECK` alone also makes ranks report.
    pub fn write_report(
        &mut self,
        stderr_mid_line: bool,
        flush_deadline: Option<Instant>,
    ) -> Result<bool, Failure> {
        let groups = self.resolve_groups();
        if groups.is_empty() && !self.is_requested {
            return Ok(false);
        }
        let [error_count, warning_count] = [Severity::Error, Severity::Warning]
            .map(|severity| groups.iter().filter(|it| it.example.severity == severity).count());
        let format_count =
            |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let text = format!(
            "{}mpirun: --check found {} and {}\n",
            self.format_new_groups(&groups),
            format_count(error_count, "error"),
            format_count(warning_count, "warning"),
        );
        print_report(&text, stderr_mid_line, flush_deadline);
        if let Some(file) = &mut self.file {
            let findings = Vec::from_iter(groups.iter().map(to_json));
            let report =
                json!({"errors": error_count, "warnings": warning_count, "findings": findings});
            file.write_text(&format!("{report:#}\n"))?;
        }
        Ok(true)
    }
}

fn to_json(FindingGroup { example, ranks }: &ResolvedGroup) -> serde_json::Value {
    let calls = example.calls.iter().zip(ranks).map(|(call, ranks)| {
        let file_and_line = call.site.as_ref().and_then(|site| {
            let (file, line) = site.rsplit_once(':')?;
            Some((file, line.parse::<u32>().ok()?))
        });
        let (file, line) = file_and_line.unzip();
        json!({
            "function": call.function,
            "location": call.site,
            "file": file,
            "line": line,
            "ranks": ranks,
            "rank": call.rank,
            "detail": call.detail,
        })
    });
    json!({
        "severity": example.severity.to_string(),
        "kind": example.kind,
        "summary": example.summary,
        "calls": Vec::from_iter(calls),
    })
}

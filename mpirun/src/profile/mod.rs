//! `mpirun --profile`: aggregates the ranks' reports, and renders them as [`text`] or a [`page`].

mod page;
mod tables;
mod text;
mod units;

use crate::failure::Failure;
use crate::node_plan::NodePlan;
use crate::report_file::{Destination, ReportFile, print_report};
use ferry_bootstrap::layout::Layout;
use ferry_report::profile::{CallTotals, Entry};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::{Duration, Instant};

/// Beyond this many ranks, neighbours share a row and a column of the heat map.
const MAX_HEAT_MAP_ROW_COUNT: u32 = 128;

pub struct Profile {
    is_requested: bool,
    page: Option<ReportFile>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    command: String,
    size: u32,
    spans: BTreeMap<u32, Span>,
    /// By function and then by rank.
    calls: BTreeMap<String, BTreeMap<u32, CallTotals>>,
    sizes: BTreeMap<u8, CallTotals>,
    /// Messages and bytes, by the row and column of the heat map.
    traffic: BTreeMap<(u32, u32), (u64, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Span {
    total: Duration,
    in_calls: Duration,
}

impl Profile {
    pub fn new(to: Option<&Destination>, plan: &NodePlan) -> Result<Self, Failure> {
        let page = ReportFile::create(to, "the profile")?;
        let programs: Vec<_> = plan.apps.iter().map(|app| app.argv.join(OsStr::new(" "))).collect();
        let command = programs.join(OsStr::new(" : ")).to_string_lossy().into_owned();
        let totals = Totals { command, size: plan.layout.size(), ..Totals::default() };
        Ok(Self { is_requested: to.is_some(), page, totals })
    }

    pub fn add(&mut self, rank: u32, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.totals.add(rank, entry));
    }

    /// Returns whether there was anything to show. `FERRY_PROFILE` alone also makes ranks report.
    pub fn write_report(
        self,
        layout: &Layout,
        stderr_mid_line: bool,
        flush_deadline: Option<Instant>,
    ) -> Result<bool, Failure> {
        let text = match self.page {
            Some(mut file) => {
                file.write_text(&page::render_page(&self.totals, layout))?;
                format!("mpirun: {}. See {}\n", self.totals.format_summary(), file.path.display())
            }
            None if self.is_requested || !self.totals.spans.is_empty() => {
                text::render_report(&self.totals, layout)
            }
            None => return Ok(false),
        };
        print_report(&text, stderr_mid_line, flush_deadline);
        Ok(true)
    }
}

impl Totals {
    fn add(&mut self, rank: u32, entry: Entry) {
        match entry {
            Entry::Span { whole, in_calls } => {
                let span = self.spans.entry(rank).or_default();
                span.total += whole;
                span.in_calls += in_calls;
            }
            Entry::Calls { function, size_class, sum } => {
                *self.calls.entry(function).or_default().entry(rank).or_default() += sum;
                if let Some(class) = size_class {
                    *self.sizes.entry(class).or_default() += sum;
                }
            }
            Entry::Sent { to, messages, bytes } if to < self.size => {
                let cell_index = (rank / self.get_ranks_per_row(), to / self.get_ranks_per_row());
                let cell = self.traffic.entry(cell_index).or_default();
                *cell = (cell.0 + messages, cell.1 + bytes);
            }
            Entry::Sent { .. } => {}
        }
    }

    fn get_ranks_per_row(&self) -> u32 {
        self.size.div_ceil(MAX_HEAT_MAP_ROW_COUNT)
    }

    fn sum_rank_times(&self) -> Duration {
        self.spans.values().map(|span| span.total).sum()
    }

    fn format_summary(&self) -> String {
        let Some(max_time) = self.spans.values().map(|span| span.total).max() else {
            return "no profile, since no rank got to the end of MPI_Finalize".into();
        };
        let ranks = match (self.spans.len() as u32, self.size) {
            (1, 1) => "1 rank".into(),
            (reported_count, size) if reported_count == size => format!("{size} ranks"),
            (reported_count, size) => {
                format!("the {reported_count} of {size} ranks that finalized")
            }
        };
        let in_calls = self.spans.values().map(|span| span.in_calls).sum();
        let percentage = units::format_percentage(in_calls, self.sum_rank_times());
        format!(
            "{ranks} ran for {}, and spent {percentage} of it in MPI",
            units::format_time(max_time)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_of_a_large_job_is_bounded_and_escapes_user_text() {
        let mut totals = Totals { command: "<script>".into(), size: 1000, ..Totals::default() };
        for rank in 0..1000 {
            let whole = Duration::from_secs(4);
            totals.add(rank, Entry::Span { whole, in_calls: whole / 4 });
            (0..1000).for_each(|to| totals.add(rank, Entry::Sent { to, messages: 1, bytes: 16 }));
        }
        let page = page::render_page(&totals, &Layout::one_node(1000, "a&b".into()));
        assert!(page.contains("1000 ranks ran for 4.00 s, and spent 25.0% of it in MPI"));
        assert!(page.contains("992-999 to 0-7: 1.00 kB in 64 messages"));
        assert!(page.contains("a&amp;b") && !page.contains("<script>") && page.len() < 3 << 20);
    }
}

//! The tables that both forms of the profile show.

use super::{Totals, units};
use ferry_bootstrap::layout::Layout;
use ferry_report::profile::{CallTotals, get_size_class_limit};
use std::cmp::Reverse;
use std::time::Duration;

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
    /// How many rows did not fit.
    pub omitted_count: usize,
}

pub struct Row {
    pub cells: Vec<String>,
    /// What the rows are compared by.
    pub time: Duration,
}

impl Table {
    fn sort_and_truncate(mut self, max_row_count: usize) -> Self {
        self.rows.sort_by_key(|row| Reverse(row.time));
        self.omitted_count = self.rows.len().saturating_sub(max_row_count);
        self.rows.truncate(max_row_count);
        self
    }
}

pub fn build_tables(
    totals: &Totals,
    layout: &Layout,
    max_function_count: usize,
    max_rank_count: usize,
) -> Vec<Table> {
    let all = [
        build_call_table(totals).sort_and_truncate(max_function_count),
        build_size_table(totals),
        build_rank_table(totals, layout).sort_and_truncate(max_rank_count),
    ];
    all.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn build_row(totals: &Totals, name: String, sum: CallTotals) -> Row {
    let cells = vec![
        name,
        units::format_time(sum.time),
        units::format_percentage(sum.time, totals.sum_rank_times()),
        sum.calls.to_string(),
        units::format_time(sum.time.div_f64(sum.calls.max(1) as f64)),
        if sum.bytes == 0 { "-".into() } else { units::format_bytes(sum.bytes) },
    ];
    Row { cells, time: sum.time }
}

fn build_call_table(totals: &Totals) -> Table {
    let rows = totals.calls.iter().filter_map(|(function, ranks)| {
        let mut total = CallTotals::default();
        ranks.values().for_each(|&sum| total += sum);
        let (rank, max_sum) = ranks.iter().max_by_key(|(_, sum)| sum.time)?;
        let mut row = build_row(totals, function.clone(), total);
        row.cells.extend([units::format_time(max_sum.time), rank.to_string()]);
        Some(row)
    });
    Table {
        title: "By call, summed over the ranks",
        columns: &["Function", "Time", "Of run", "Calls", "Mean", "Data", "Max", "On rank"],
        rows: rows.collect(),
        omitted_count: 0,
    }
}

fn build_size_table(totals: &Totals) -> Table {
    let name = |class| match get_size_class_limit(class) {
        0 => "empty".into(),
        largest => {
            format!("up to {}", units::format_bytes(largest).replace(".00", "").replace(".0", ""))
        }
    };
    Table {
        title: "By message size",
        columns: &["Buffer", "Time", "Of run", "Calls", "Mean", "Data"],
        rows: totals
            .sizes
            .iter()
            .map(|(&class, &sum)| build_row(totals, name(class), sum))
            .collect(),
        omitted_count: 0,
    }
}

fn build_rank_table(totals: &Totals, layout: &Layout) -> Table {
    let rows = totals.spans.iter().map(|(&rank, span)| {
        let outside = span.total.saturating_sub(span.in_calls);
        let cells = vec![
            format!("{rank} on {}", layout.host_of(rank)),
            units::format_time(outside),
            units::format_time(span.in_calls),
            units::format_percentage(span.in_calls, span.total),
        ];
        Row { cells, time: outside }
    });
    Table {
        title: "The slowest ranks, which the others wait for",
        columns: &["Rank", "Outside MPI", "In MPI", "Of run"],
        rows: rows.collect(),
        omitted_count: 0,
    }
}

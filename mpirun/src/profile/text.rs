//! The profile for a terminal.

use super::Totals;
use super::tables::{Table, build_tables};
use ferry_bootstrap::layout::Layout;

const MAX_FUNCTION_COUNT: usize = 12;
const MAX_RANK_COUNT: usize = 5;

pub fn render_report(totals: &Totals, layout: &Layout) -> String {
    let tables = build_tables(totals, layout, MAX_FUNCTION_COUNT, MAX_RANK_COUNT);
    format!("mpirun: {}\n", totals.format_summary())
        + &tables.iter().map(render_table).collect::<String>()
}

fn render_table(table: &Table) -> String {
    let heading = table.columns.iter().map(|name| name.to_string()).collect();
    let lines: Vec<&Vec<String>> =
        [&heading].into_iter().chain(table.rows.iter().map(|row| &row.cells)).collect();
    let mut text = format!("\n{}\n", table.title);
    for cells in &lines {
        for (column, cell) in cells.iter().enumerate() {
            let width = lines.iter().map(|cells| cells[column].len()).max().unwrap_or(0);
            text +=
                &if column == 0 { format!("  {cell:width$}") } else { format!("  {cell:>width$}") };
        }
        text.push('\n');
    }
    if table.omitted_count > 0 {
        text += &format!("  and {} more\n", table.omitted_count);
    }
    text
}

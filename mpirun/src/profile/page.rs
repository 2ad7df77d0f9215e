//! The profile as one HTML page, which loads nothing and has no script.

use super::tables::{Table, build_tables};
use super::{Totals, units};
use ferry_bootstrap::layout::Layout;
use html_escape::encode_text;

const MAX_RANK_COUNT: usize = 32;
const MAX_TICK_COUNT: u32 = 16;
/// The heat map's side, and the margin for labels above and beside it.
const HEAT_MAP_PIXELS: f64 = 512.0;
const MARGIN_PIXELS: f64 = 64.0;
const SHADES: [&str; 7] =
    ["#dbe9f6", "#b4d2ec", "#84b6df", "#5397cf", "#2c75b8", "#14549a", "#08306b"];

pub fn render_page(totals: &Totals, layout: &Layout) -> String {
    let tables = build_tables(totals, layout, usize::MAX, MAX_RANK_COUNT);
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>MPI profile of {command}</title>\n<style>\n{}</style>\n\
         <h1>MPI profile of <code>{command}</code></h1>\n<p class=\"headline\">{}.</p>\n\
         <main>\n<div>{}</div>\n<div>{}</div>\n</main>\n<footer>{}</footer>\n</html>\n",
        include_str!("page.css"),
        totals.format_summary(),
        tables.iter().map(render_table).collect::<String>(),
        render_heat_map(totals).unwrap_or_default(),
        crate::VERSION,
        command = encode_text(&totals.command),
    )
}

fn render_table(table: &Table) -> String {
    let heading: String = table.columns.iter().map(|name| format!("<th>{name}")).collect();
    let mut html =
        format!("<h2>{}</h2>\n<div class=\"wide\"><table>\n<tr>{heading}\n", table.title);
    let max_time = table.rows.iter().map(|row| row.time).max().unwrap_or_default();
    for row in &table.rows {
        html += &format!("<tr style=\"--bar:{}\">", units::format_percentage(row.time, max_time));
        html.extend(row.cells.iter().map(|cell| format!("<td>{}", encode_text(cell))));
        html.push('\n');
    }
    html += "</table></div>\n";
    if table.omitted_count > 0 {
        html += &format!("<p class=\"note\">And {} more.</p>\n", table.omitted_count);
    }
    html
}

/// `None` if nothing was sent.
fn render_heat_map(totals: &Totals) -> Option<String> {
    let byte_counts = || totals.traffic.values().map(|&(_, bytes)| bytes);
    let (min_bytes, max_bytes) = (byte_counts().min()?, byte_counts().max()?);
    // On a logarithmic scale, since a halo outweighs a reduction many times over.
    let logarithm = |bytes: u64| (bytes.max(1) as f64 / min_bytes.max(1) as f64).ln();
    let shade = |bytes| match bytes == max_bytes {
        true => SHADES[SHADES.len() - 1],
        false => {
            SHADES[((logarithm(bytes) / logarithm(max_bytes) * 7.0) as usize).min(SHADES.len() - 1)]
        }
    };
    let (ranks_per_row, rows) =
        (totals.get_ranks_per_row(), totals.size.div_ceil(totals.get_ranks_per_row()));
    let ranks =
        |row: u32| match (row * ranks_per_row, ((row + 1) * ranks_per_row).min(totals.size) - 1) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
    let (step, total_size, middle) = (
        HEAT_MAP_PIXELS / f64::from(rows),
        HEAT_MAP_PIXELS + MARGIN_PIXELS,
        MARGIN_PIXELS + HEAT_MAP_PIXELS / 2.0,
    );
    let mut html = format!(
        "<h2>Bytes sent from rank to rank</h2>\n\
         <svg viewBox=\"0 0 {total_size} {total_size}\" role=\"img\" aria-label=\"Heat map of bytes sent\">\n\
         <text x=\"{middle}\" y=\"24\" text-anchor=\"middle\">Receiver</text>\n\
         <text transform=\"rotate(-90)\" x=\"-{middle}\" y=\"10\" text-anchor=\"middle\">Sender</text>\n"
    );
    let edge = MARGIN_PIXELS - 10.0;
    for row in (0..rows).step_by(rows.div_ceil(MAX_TICK_COUNT) as usize) {
        let (position, rank) = (MARGIN_PIXELS + step * (f64::from(row) + 0.5), row * ranks_per_row);
        html += &format!(
            "<text class=\"tick\" x=\"{position:.1}\" y=\"{edge}\" text-anchor=\"middle\">{rank}</text>\
             <text class=\"tick\" x=\"{edge}\" y=\"{position:.1}\" text-anchor=\"end\">{rank}</text>\n"
        );
    }
    html += &format!(
        "<g transform=\"translate({MARGIN_PIXELS} {MARGIN_PIXELS}) scale({step})\" shape-rendering=\"crispEdges\">\n\
         <rect class=\"ground\" width=\"{rows}\" height=\"{rows}\"/>\n"
    );
    for (&(from, to), &(messages, bytes)) in &totals.traffic {
        html += &format!(
            "<rect x=\"{to}\" y=\"{from}\" width=\"1\" height=\"1\" fill=\"{}\">\
             <title>{} to {}: {} in {messages} messages</title></rect>\n",
            shade(bytes),
            ranks(from),
            ranks(to),
            units::format_bytes(bytes)
        );
    }
    let swatches: String =
        SHADES.iter().map(|shade| format!("<i style=\"background:{shade}\"></i>")).collect();
    Some(format!(
        "{html}</g></svg>\n<p class=\"legend\">{} <span>{swatches}</span> {}</p>\n\
         <p class=\"note\">The scale is logarithmic, and white means no message. The messages of \
         collectives count too. Point at a square for its figures.</p>\n",
        units::format_bytes(min_bytes),
        units::format_bytes(max_bytes)
    ))
}

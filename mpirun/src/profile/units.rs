//! Formats values with human-readable units.

use std::time::Duration;

pub fn format_time(time: Duration) -> String {
    format_scaled(time.as_nanos() as f64, 1000.0, &["ns", "us", "ms", "s"])
}

pub fn format_bytes(bytes: u64) -> String {
    format_scaled(bytes as f64, 1024.0, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

pub fn format_percentage(part: Duration, total: Duration) -> String {
    format!("{:.1}%", if total.is_zero() { 0.0 } else { 100.0 * part.div_duration_f64(total) })
}

/// To three digits or more. The first unit has no fractions.
fn format_scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = [10.0, 100.0].iter().filter(|&&bound| unit > 0 && value < bound).count();
    format!("{value:.decimals$} {}", units[unit])
}

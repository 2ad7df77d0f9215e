//! The output of `FERRY_STATS`.

use crate::Mpi;
use crate::collective::SelectionOverrides;
use crate::window::MethodCounts;
use ferry_protocol::{NamedTrafficCounter, TrafficCounter};
use std::io::Write;

pub fn print(mpi: &Mpi, rank: usize) {
    let mut engine = mpi.engine();
    let traffic_counters =
        engine.stats.list_counters().into_iter().filter(|row| row.value.messages > 0);
    let mut rows: Vec<_> = traffic_counters
        .map(|NamedTrafficCounter { label, value: TrafficCounter { messages, bytes }, .. }| {
            format!("{label}: {messages} messages, {bytes} bytes")
        })
        .collect();
    let counters = engine.transport.links().flat_map(|link| link.counters());
    rows.extend(counters.map(|(label, value)| format!("{label}: {value}")));
    let cuda_counters = ferry_memory::cuda::list_counters();
    rows.extend(cuda_counters.map(|(label, bytes)| format!("{label}: {bytes} bytes")));
    rows.extend(MethodCounts::format_rows(mpi));
    let selections = SelectionOverrides::get_global(mpi).list_selection_counts();
    rows.extend(selections.iter().map(|(name, count)| format!("algorithm {name}: {count} calls")));
    let rows: Vec<_> = rows.iter().map(|row| format!("ferry: rank {rank}: {row}\n")).collect();
    // A closed stderr must not fail the job.
    let _ = std::io::stderr().write_all(rows.concat().as_bytes());
}

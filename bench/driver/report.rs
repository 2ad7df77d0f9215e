//! Prints the results as Markdown tables.

use crate::benchmark::{Benchmark, Configuration};
use crate::full_node;
use crate::implementation::Implementation;
use crate::samples::{Comparison, Distance};

/// Caps each ratio in a mean, so that no single benchmark dominates it.
const MAX_RATIO: f64 = 4.0;

type BenchmarkFilter = fn(&Benchmark) -> bool;

const MEAN_GROUPS: [(&str, BenchmarkFilter); 7] = [
    ("latency and streaming", |benchmark| {
        benchmark.is_sweep() && benchmark.configuration == Configuration::SharedMemory
    }),
    ("all two-rank times", |benchmark| {
        benchmark.is_two_rank_timing() && benchmark.configuration == Configuration::SharedMemory
    }),
    ("two-rank times with a baseline", |benchmark| {
        benchmark.is_two_rank_timing()
            && benchmark.configuration == Configuration::SharedMemory
            && benchmark.has_baseline()
    }),
    ("TCP on loopback", |benchmark| benchmark.configuration == Configuration::Tcp),
    ("threads, Fortran and mpi4py", |benchmark| {
        use Configuration::{Fortran, Python, Threads};
        matches!(benchmark.configuration, Threads | Fortran | Python)
    }),
    ("more ranks than cores", |benchmark| {
        benchmark.rank_count > 2
            && benchmark.configuration == Configuration::SharedMemory
            && !benchmark.is_start()
            && !benchmark.is_memory()
    }),
    ("full node", Benchmark::is_full_node),
];

pub fn print_report(implementations: &[Implementation], comparisons: &[Comparison]) {
    let rated: Vec<_> =
        implementations.iter().copied().filter(|item| !item.is_reference()).collect();
    let ratio_headers = rated.iter().map(|implementation| format!("{} x", implementation.name()));

    let names =
        ["row", "line/target"].into_iter().chain(implementations.iter().map(|item| item.name()));
    let mut table = vec![names.map(String::from).chain(ratio_headers.clone()).collect::<Vec<_>>()];
    for comparison @ Comparison { benchmark, distance, cache_line_seconds, medians } in comparisons
    {
        let note = if benchmark.is_two_rank_timing() {
            format!("{} {}", format_distance(*distance), format_seconds(*cache_line_seconds))
        } else {
            full_node::get_target(benchmark).map_or(String::new(), |target| format!("{target}x"))
        };
        let mut cells = vec![benchmark.name(), note];
        cells.extend(implementations.iter().map(
            |implementation| match medians.get(implementation) {
                None if !implementation.is_mpi() => String::new(),
                None => "failed".to_owned(),
                Some(bytes) if benchmark.is_memory() => format!("{:.1} MB", bytes / 1e6),
                Some(time) => format_seconds(*time),
            },
        ));
        cells.extend(
            rated.iter().map(|implementation| format_ratio(comparison.ratio(*implementation))),
        );
        table.push(cells);
    }
    println!(
        "Medians; lower is better. x is the best reference MPI's result over that implementation's.\n"
    );
    print_table(&table);

    let names = ["rows", "cores", "figures"].map(String::from);
    let mut table = vec![names.into_iter().chain(ratio_headers).collect::<Vec<_>>()];
    for (name, is_in_group) in MEAN_GROUPS {
        for distance in [Distance::Near, Distance::Far, Distance::Any] {
            let at_distance =
                |item: &Comparison| [Distance::Any, item.distance].contains(&distance);
            let counted: Vec<_> = comparisons
                .iter()
                .filter(|item| is_in_group(&item.benchmark) && at_distance(item))
                .collect();
            let means: Vec<_> = rated
                .iter()
                .map(|implementation| compute_geometric_mean(&counted, *implementation))
                .collect();
            if means.iter().any(Option::is_some) {
                let cells = [
                    name.to_owned(),
                    format_distance(distance).to_owned(),
                    counted.len().to_string(),
                ];
                table.push(cells.into_iter().chain(means.into_iter().map(format_ratio)).collect());
            }
        }
    }
    if table.len() > 1 {
        println!("\nGeometric means, in which no figure counts for more than {MAX_RATIO}x.\n");
        print_table(&table);
    }
    for &implementation in rated.iter().filter(|implementation| implementation.is_ferry()) {
        print_target_summary(comparisons, implementation);
    }
}

fn print_target_summary(comparisons: &[Comparison], implementation: Implementation) {
    let ratios_and_targets: Vec<_> = comparisons
        .iter()
        .filter_map(|item| item.ratio(implementation).zip(full_node::get_target(&item.benchmark)))
        .collect();
    if !ratios_and_targets.is_empty() {
        println!(
            "\n{}: {} of {} full-node rows meet their target, and {} are under 1x. \
             The mean's target is {}x.",
            implementation.name(),
            ratios_and_targets.iter().filter(|(ratio, target)| ratio >= target).count(),
            ratios_and_targets.len(),
            ratios_and_targets.iter().filter(|(ratio, _)| *ratio < 1.0).count(),
            full_node::MEAN_TARGET,
        );
    }
}

fn compute_geometric_mean(
    comparisons: &[&Comparison],
    implementation: Implementation,
) -> Option<f64> {
    // A mean covers all of its rows, so a baseline that lacks one has no mean.
    let logarithms =
        comparisons.iter().map(|item| Some(item.ratio(implementation)?.min(MAX_RATIO).ln()));
    let sum: f64 = logarithms.sum::<Option<_>>()?;
    (!comparisons.is_empty()).then(|| (sum / comparisons.len() as f64).exp())
}

fn format_distance(distance: Distance) -> &'static str {
    match distance {
        Distance::Near => "near",
        Distance::Far => "far",
        Distance::Any => "",
    }
}

fn format_ratio(ratio: Option<f64>) -> String {
    ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"))
}

/// To three digits.
fn format_seconds(time: f64) -> String {
    let (value, unit) = match time {
        ..1e-6 => (time * 1e9, "ns"),
        ..1e-3 => (time * 1e6, "µs"),
        ..1.0 => (time * 1e3, "ms"),
        _ => (time, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

fn print_table(table: &[Vec<String>]) {
    let width = |column: usize| table.iter().map(|cells| cells[column].chars().count()).max();
    let widths: Vec<_> = (0..table[0].len()).filter_map(width).collect();
    for (index, cells) in table.iter().enumerate() {
        print!("| {:1$} |", cells[0], widths[0]);
        cells.iter().zip(&widths).skip(1).for_each(|(cell, width)| print!(" {cell:>width$} |"));
        println!();
        if index == 0 {
            print!("|-{}-|", "-".repeat(widths[0]));
            widths[1..].iter().for_each(|width| print!("-{}:|", "-".repeat(*width)));
            println!();
        }
    }
}

//! The hosts of a Slurm allocation.

use super::{Host, HostListError, MAX_HOST_NAME_BYTES};
use ferry_config::Environment;

const MAX_NODE_COUNT: usize = 16384;
const NODELIST_VARIABLE: &str = "SLURM_JOB_NODELIST";

pub fn is_in_allocation(environment: &Environment) -> bool {
    environment.get("SLURM_JOB_ID").is_some() && !list_component_suffixes(environment).is_empty()
}

/// The hosts of each component of a heterogeneous job. Other jobs have one component.
pub fn read_components(environment: &Environment) -> Result<Vec<Vec<Host>>, HostListError> {
    let suffixes = list_component_suffixes(environment);
    suffixes.iter().map(|suffix| read_component(environment, suffix)).collect()
}

/// The suffix of each component's variables.
fn list_component_suffixes(environment: &Environment) -> Vec<String> {
    let is_set =
        |suffix: &String| environment.get(&format!("{NODELIST_VARIABLE}{suffix}")).is_some();
    let suffixes: Vec<_> =
        (0..).map(|index| format!("_HET_GROUP_{index}")).take_while(is_set).collect();
    if suffixes.is_empty() {
        Some(String::new()).into_iter().filter(is_set).collect()
    } else {
        suffixes
    }
}

fn read_component(environment: &Environment, suffix: &str) -> Result<Vec<Host>, HostListError> {
    let variable = format!("{NODELIST_VARIABLE}{suffix}");
    let list = environment.get(&variable).unwrap_or_default();
    let names = expand_list(list)
        .ok_or_else(|| HostListError::InvalidSlurmList { variable, value: list.into() })?;
    let mut hosts = names.iter().map(|name| Host::parse(name)).collect::<Result<Vec<_>, _>>()?;
    // In a job step, the first describes the step and may leave nodes out.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].into_iter().find_map(|name| {
        let counts = expand_counts(environment.get(&format!("{name}{suffix}"))?);
        counts.filter(|counts| counts.len() == hosts.len())
    });
    hosts.iter_mut().zip(counts.unwrap_or_default()).for_each(|(host, n)| host.slots = Some(n));
    Ok(hosts)
}

/// `a[01-03,7],r[1-2]n[1-2]`.
fn expand_list(list: &str) -> Option<Vec<String>> {
    let mut in_brackets = false;
    let patterns = list.split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    });
    let mut names = Vec::new();
    for pattern in patterns {
        expand_pattern("", pattern, &mut names)?;
    }
    Some(names)
}

fn expand_pattern(expanded: &str, pattern: &str, names: &mut Vec<String>) -> Option<()> {
    let Some((prefix, rest)) = pattern.split_once('[') else {
        names.push(format!("{expanded}{pattern}"));
        let fits =
            names.len() <= MAX_NODE_COUNT && expanded.len() + pattern.len() <= MAX_HOST_NAME_BYTES;
        return fits.then_some(());
    };
    let (ranges, rest) = rest.split_once(']').filter(|_| expanded.len() < MAX_HOST_NAME_BYTES)?;
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let numbers = first.parse::<u64>().ok()?..=last.parse().ok()?;
        let width = first.len().min(MAX_HOST_NAME_BYTES);
        for number in Some(numbers).filter(|numbers| !numbers.is_empty())? {
            expand_pattern(&format!("{expanded}{prefix}{number:0width$}"), rest, names)?;
        }
    }
    Some(())
}

/// `2(x3),1`.
fn expand_counts(list: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (count, repeat_count) =
            item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        let length = counts.len() + usize::from(repeat_count.parse::<u16>().ok()?);
        counts.resize(Some(length).filter(|&n| n <= MAX_NODE_COUNT)?, count.parse().ok()?);
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_lists_are_expanded() {
        let names = expand_list("a[08-10,7],b,r[1-2]n[3,5]").unwrap();
        assert_eq!(names.join(" "), "a08 a09 a10 a7 b r1n3 r1n5 r2n3 r2n5");
        assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
        for list in ["a[1", "a[2-1]", "a[x]", "a[0-99999999999]"] {
            assert_eq!(expand_list(list), None, "{list}");
        }
    }

    #[test]
    fn fuzzed_lists_are_rejected_clearly() {
        let read = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let (nodes, counts) = text.split_once(' ').unwrap_or((&text, ""));
            let variables = [(NODELIST_VARIABLE, nodes), ("SLURM_TASKS_PER_NODE", counts)];
            read_components(&variables.into_iter().collect())
                .map(drop)
                .map_err(|error| error.to_string())
        };
        ferry_fuzz::fuzz(&["a[08-10,7],b 2(x4),1", "r[1-2]n[3,5] 16(x4)"], 128 << 10, read);
        let long_names = "a".repeat(100_000) + "[1-16384]";
        assert!(ferry_fuzz::check_input(long_names.as_bytes(), read).is_err());
    }
}

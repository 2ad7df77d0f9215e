//! hwloc's synthetic descriptions, such as `package:2 [numa] l3:2 core:4 pu:2`.

use super::{CpuList, Resource, Topology};
use rustix::thread::CpuSet;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntheticError {
    #[error("level {0} is not TYPE:COUNT, with a type such as package, numa, l3, l2, core or pu")]
    InvalidLevel(usize),
    #[error("the last level must be pu:COUNT")]
    MissingThreads,
    #[error("it has more than {} CPUs", CpuSet::MAX_CPU)]
    TooManyCpus,
    #[error("indexes= must number each CPU once, as a list or as STEP*COUNT:STEP*COUNT")]
    InvalidIndexes,
}

impl Topology {
    /// Also accepts the output of `lstopo --of synthetic`.
    pub fn parse_synthetic(description: &str) -> Result<Self, SyntheticError> {
        let description = description.to_ascii_lowercase();
        let (mut instance_counts, mut cpu_count) = ([None; Resource::ALL.len()], 1_usize);
        let mut last_level = None;
        for (level_number, level) in (1..).zip(split_levels(&description)) {
            let (level, attributes) = level.split_once('(').unwrap_or((level, ""));
            let (resource, count) =
                parse_level(level).ok_or(SyntheticError::InvalidLevel(level_number))?;
            cpu_count = cpu_count.saturating_mul(count);
            if cpu_count > CpuSet::MAX_CPU {
                return Err(SyntheticError::TooManyCpus);
            }
            if let Some(resource) = resource {
                instance_counts[resource as usize] = Some(cpu_count);
            }
            last_level = Some((resource, attributes));
        }
        let Some((Some(Resource::HardwareThread), attributes)) = last_level else {
            return Err(SyntheticError::MissingThreads);
        };
        let cpus = match attributes.split([' ', ')']).find_map(|it| it.strip_prefix("indexes=")) {
            Some(text) => parse_indexes(text, cpu_count).ok_or(SyntheticError::InvalidIndexes)?,
            None => (0..cpu_count).collect(),
        };
        let list_ids = |count| (0..cpu_count).map(|index| index / (cpu_count / count)).collect();
        Ok(Self::new(&cpus, instance_counts.map(|count| count.map(list_ids))))
    }
}

/// Splits at spaces outside parentheses, and omits the attributes of the machine itself.
fn split_levels(description: &str) -> impl Iterator<Item = &str> {
    let mut in_parentheses = false;
    let is_separator = move |character: char| {
        in_parentheses = character == '(' || (in_parentheses && character != ')');
        character.is_whitespace() && !in_parentheses
    };
    description.split(is_separator).filter(|level| !level.is_empty() && !level.starts_with('('))
}

/// The resource is `None` for a level that the model omits.
fn parse_level(level: &str) -> Option<(Option<Resource>, usize)> {
    // `[numa]` attaches a NUMA node to each instance of the previous level.
    let (name, count) = match level.strip_prefix('[') {
        Some(name) => (name.trim_end_matches(']'), "1"),
        None => level.split_once(':')?,
    };
    let resource = match name.trim_end_matches("cache") {
        "package" | "pack" | "socket" => Some(Resource::Package),
        "numa" | "numanode" | "node" => Some(Resource::NumaNode),
        "l3" | "l3u" => Some(Resource::L3Cache),
        "l2" | "l2u" | "l2d" => Some(Resource::L2Cache),
        "core" => Some(Resource::Core),
        "pu" => Some(Resource::HardwareThread),
        "die" | "l4" | "l2i" | "l1" | "l1d" | "l1i" | "l1u" => None,
        _ if name.starts_with("group") => None,
        _ => return None,
    };
    Some((resource, count.parse().ok().filter(|&count| count > 0)?))
}

/// Returns the operating system's number of each CPU, in the description's order.
fn parse_indexes(text: &str, cpu_count: usize) -> Option<Vec<usize>> {
    let cpus: Vec<usize> = match CpuList::parse(text) {
        Some(list) => list.iter().take(cpu_count + 1).collect(),
        None => {
            // Each STEP*COUNT is a digit of the number, least significant first.
            let (mut cpus, mut weight) = (vec![0; cpu_count], 1_usize);
            for digit in text.split(':') {
                let (step, count) = digit.split_once('*')?;
                let (step, count): (usize, usize) = (step.parse().ok()?, count.parse().ok()?);
                for (index, cpu) in cpus.iter_mut().enumerate() {
                    *cpu += index.checked_div(step)?.checked_rem(count)? * weight;
                }
                weight = weight.checked_mul(count).filter(|&weight| weight <= cpu_count)?;
            }
            cpus
        }
    };
    let distinct_count = CpuList::from_iter(cpus.iter().copied()).iter().count();
    let is_in_range = cpus.iter().all(|&cpu| cpu < CpuSet::MAX_CPU);
    (is_in_range && [cpus.len(), distinct_count] == [cpu_count; 2]).then_some(cpus)
}

#[cfg(test)]
mod tests {
    use super::{Resource::*, SyntheticError::*, *};

    fn format_instances(description: &str, resource: Resource) -> String {
        let instances = Topology::parse_synthetic(description).unwrap().list_instances(resource);
        let format = |cpus| CpuList::from_iter(cpus).to_string();
        instances.into_iter().map(format).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn omitted_levels_have_defaults() {
        let expected = ["0-3 4-7", "0-7", "", "", "0-1 2-3 4-5 6-7", "0 1 2 3 4 5 6 7"];
        assert_eq!(Resource::ALL.map(|it| format_instances("package:2 core:2 pu:2", it)), expected);
    }

    #[test]
    fn lstopo_output_is_accepted() {
        let description = "Package:2 L3Cache:1(size=9) Group:2 [NUMANode(memory=1 a=2)] \
                           L1dCache:2(size=1) Core:1 PU:2(indexes=2*8:1*2)";
        assert_eq!(format_instances(description, L3Cache), "0-3,8-11 4-7,12-15");
        assert!(format_instances(description, NumaNode).starts_with("0-1,8-9 2-3,10-11 4"));
        let levels = Topology::parse_synthetic(description).unwrap().list_levels();
        assert_eq!(levels, [Package, L3Cache, NumaNode, Core, HardwareThread]);
    }

    #[test]
    fn instances_are_ordered_by_their_lowest_cpu() {
        assert_eq!(format_instances("package:2 core:2 pu:1(indexes=3,1,2,0)", Core), "0 2 1 3");
    }

    #[test]
    fn invalid_descriptions_are_rejected() {
        for (description, expected) in [
            ("", MissingThreads),
            ("package:2 core:4", MissingThreads),
            ("package:2 moon:4 pu:1", InvalidLevel(2)),
            ("core:0 pu:1", InvalidLevel(1)),
            ("core:99999999999 pu:99999999999", TooManyCpus),
            ("pu:2(indexes=1,1)", InvalidIndexes),
            ("pu:2(indexes=0*2)", InvalidIndexes),
        ] {
            assert_eq!(Topology::parse_synthetic(description), Err(expected), "{description}");
        }
    }
}

//! Lists of CPU numbers in Linux's notation, such as `0-3,8`.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Inclusive ranges. Parsing keeps their order, and collecting sorts and merges them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuList(Vec<(u16, u16)>);

impl CpuList {
    pub fn parse(text: &str) -> Option<Self> {
        let parse_range = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last).then_some((first, last))
        };
        text.split(',').map(parse_range).collect::<Option<_>>().map(Self)
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.iter().any(|&(first, last)| (usize::from(first)..=usize::from(last)).contains(&cpu))
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().flat_map(|&(first, last)| usize::from(first)..=usize::from(last))
    }
}

impl FromIterator<usize> for CpuList {
    /// Panics if a number exceeds `u16::MAX`, which no CPU's does.
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        let narrow = |cpu| u16::try_from(cpu).expect("a CPU number fits in 16 bits");
        let mut cpus: Vec<u16> = cpus.into_iter().map(narrow).collect();
        cpus.sort_unstable();
        let runs = cpus.chunk_by(|previous, next| next - previous <= 1);
        Self(runs.map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (index, (first, last)) in self.0.iter().enumerate() {
            write!(formatter, "{}{first}", if index > 0 { "," } else { "" })?;
            if first != last {
                write!(formatter, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_keeps_the_order() {
        assert_eq!(Vec::from_iter(CpuList::parse("4-6,1\n").unwrap().iter()), [4, 5, 6, 1]);
        for text in ["\n", "3-1", "1,", "0-99999999999"] {
            assert_eq!(CpuList::parse(text), None);
        }
    }

    #[test]
    fn collecting_sorts_and_merges() {
        assert_eq!(CpuList::from_iter([8, 1, 0, 2, 1]).to_string(), "0-2,8");
    }
}

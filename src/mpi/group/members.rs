//! The ordered list of a group's processes.

use super::ProcessId;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

/// The representation is canonical, so equal sequences compare equal.
#[derive(PartialEq)]
pub enum Members {
    /// `step` uses wrapping arithmetic, so it can represent a negative stride.
    Strided {
        first: ProcessId,
        step: u32,
        len: u32,
    },
    List(Box<List>),
}

pub struct List {
    processes: Vec<ProcessId>,
    /// Built on first use: most groups are never searched.
    ranks: OnceCell<FxHashMap<ProcessId, u32>>,
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.processes == other.processes
    }
}

impl Members {
    pub fn consecutive(first: ProcessId, len: u32) -> Self {
        Self::Strided { first, step: 1, len }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Strided { len, .. } => *len as usize,
            Self::List(list) => list.processes.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, rank: usize) -> ProcessId {
        match self {
            Self::Strided { first, step, .. } => first.wrapping_add(step.wrapping_mul(rank as u32)),
            Self::List(list) => list.processes[rank],
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ProcessId> {
        (0..self.len()).map(|rank| self.get(rank))
    }

    pub fn max_process(&self) -> Option<ProcessId> {
        match self {
            Self::Strided { first, .. } => Some(self.get(self.len().checked_sub(1)?).max(*first)),
            Self::List(list) => list.processes.iter().copied().max(),
        }
    }

    /// Constant time, after an index that a list builds once.
    pub fn rank_of(&self, process: ProcessId) -> Option<usize> {
        match self {
            Self::Strided { first, step, len } => {
                let distance = i64::from(process) - i64::from(*first);
                let step = i64::from(*step as i32);
                let rank = distance / step;
                (distance % step == 0 && (0..i64::from(*len)).contains(&rank))
                    .then_some(rank as usize)
            }
            Self::List(list) => {
                let ranks = list.ranks.get_or_init(|| self.iter().zip(0..).collect());
                ranks.get(&process).map(|&rank| rank as usize)
            }
        }
    }

    /// [`Self::rank_of`] for a single lookup, without building the index.
    pub fn find_rank_linear(&self, process: ProcessId) -> Option<usize> {
        match self {
            Self::Strided { .. } => self.rank_of(process),
            Self::List(list) => list.processes.iter().position(|&member| member == process),
        }
    }
}

/// The processes must be distinct. Nothing is allocated while their stride is constant.
impl FromIterator<ProcessId> for Members {
    fn from_iter<I: IntoIterator<Item = ProcessId>>(processes: I) -> Self {
        let mut rest = processes.into_iter();
        let Some(first) = rest.next() else { return Self::consecutive(0, 0) };
        let Some(second) = rest.next() else { return Self::consecutive(first, 1) };
        let step = second.wrapping_sub(first);
        let (mut last, mut len) = (second, 2);
        while let Some(next) = rest.next() {
            if next != last.wrapping_add(step) {
                let prefix = Self::Strided { first, step, len };
                let processes = prefix.iter().chain([next]).chain(rest).collect();
                return Self::List(Box::new(List { processes, ranks: OnceCell::new() }));
            }
            (last, len) = (next, len + 1);
        }
        Self::Strided { first, step, len }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strided_members_allocate_no_list() {
        let descending: Members = [9, 6, 3, 0].into_iter().collect();
        assert!(matches!(descending, Members::Strided { len: 4, .. }));
        assert!((0..1000).collect::<Members>() == Members::consecutive(0, 1000));
    }

    #[test]
    fn members_match_vec_model() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut model: Vec<u32> = (0..12).collect();
            random.shuffle(&mut model);
            model.truncate(random.usize(0..6));
            let members: Members = model.iter().copied().collect();
            assert_eq!(members.iter().collect::<Vec<_>>(), model);
            for process in 0..14 {
                let rank = model.iter().position(|&member| member == process);
                assert_eq!(
                    (members.rank_of(process), members.find_rank_linear(process)),
                    (rank, rank)
                );
            }
        }
    }
}

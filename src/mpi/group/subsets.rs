//! Subgroups selected by rank or by rank range.

use super::{Group, check_rank};
use crate::{Class, Error, Mpi, Result};
use rustc_hash::FxBuildHasher;
use std::fmt::Display;
use std::rc::Rc;

/// Distinct ranks of a group, in the order that the application listed them.
struct Selection<'a> {
    group: &'a Group,
    ranks: indexmap::IndexSet<usize, FxBuildHasher>,
}

impl<'a> Selection<'a> {
    fn from_ranks(group: &'a Group, ranks: &[i32]) -> Result<Self> {
        let mut selection = Self { group, ranks: Default::default() };
        for (index, &rank) in ranks.iter().enumerate() {
            selection.add(rank, format_args!("ranks[{index}]"))?;
        }
        Ok(selection)
    }

    fn from_ranges(group: &'a Group, ranges: &[[i32; 3]]) -> Result<Self> {
        let mut selection = Self { group, ranks: Default::default() };
        for (index, range) in ranges.iter().enumerate() {
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first) * stride.signum() < 0 {
                let rule = "the stride must lead from the first rank towards the last";
                let name = format!("ranges[{index}]");
                return Err(Error::argument(Class::Arg, &name, format_args!("{range:?}"), rule));
            }
            for step in 0..=(last - first) / stride {
                let name = format_args!("ranges[{index}] is {range:?}, whose member {step}");
                selection.add((first + step * stride) as i32, name)?;
            }
        }
        Ok(selection)
    }

    fn add(&mut self, rank: i32, name: impl Display) -> Result<()> {
        if self.ranks.insert(check_rank(rank, self.group.size(), &name)?) {
            return Ok(());
        }
        Err(Error::argument(Class::Rank, &name.to_string(), rank, "a rank may be named only once"))
    }

    fn to_included_group(&self, mpi: &Mpi) -> Rc<Group> {
        Group::from_processes(mpi, self.ranks.iter().map(|&rank| self.group.process(rank)))
            .with_session(self.group.session())
    }

    fn to_excluded_group(&self, mpi: &Mpi) -> Rc<Group> {
        let others = (0..self.group.size()).filter(|rank| !self.ranks.contains(rank));
        Group::from_processes(mpi, others.map(|rank| self.group.process(rank)))
            .with_session(self.group.session())
    }
}

pub fn incl(mpi: &Mpi, group: &Rc<Group>, ranks: &[i32]) -> Result<Rc<Group>> {
    Ok(Selection::from_ranks(group, ranks)?.to_included_group(mpi))
}

pub fn excl(mpi: &Mpi, group: &Rc<Group>, ranks: &[i32]) -> Result<Rc<Group>> {
    Ok(Selection::from_ranks(group, ranks)?.to_excluded_group(mpi))
}

pub fn range_incl(mpi: &Mpi, group: &Rc<Group>, ranges: &[[i32; 3]]) -> Result<Rc<Group>> {
    Ok(Selection::from_ranges(group, ranges)?.to_included_group(mpi))
}

pub fn range_excl(mpi: &Mpi, group: &Rc<Group>, ranges: &[[i32; 3]]) -> Result<Rc<Group>> {
    Ok(Selection::from_ranges(group, ranges)?.to_excluded_group(mpi))
}

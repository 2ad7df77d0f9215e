//! Ordered sets of processes.

mod members;
mod nodes;
mod subsets;

pub use nodes::{NodeMap, Subtrees};
pub use subsets::{excl, incl, range_excl, range_incl};

use crate::handle::define_table;
use crate::handle::{Kind, Object};
use crate::{Class, Error, Handle, Mpi, PROC_NULL, Result, UNDEFINED};
use ferry_bootstrap::remote_jobs::GlobalId;
use members::Members;
use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::rc::{Rc, Weak};

pub type ProcessId = ferry_transport::Peer;

pub const EMPTY: Handle<Group> = Handle::new(1);

pub struct Group {
    handle: Cell<Handle<Self>>,
    members: Members,
    own_rank: Option<usize>,
    has_remote_job_members: bool,
    nodes: OnceCell<Option<Box<NodeMap>>>,
    /// A `Session`, which is in a higher layer.
    session: OnceCell<Weak<dyn Any>>,
}

/// The result of comparing groups or communicators, in descending order of similarity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Ident,
    Congruent,
    Similar,
    Unequal,
}

impl Kind for Group {
    const NOUN: &str = "group";
    const NULL_NAME: &str = "MPI_GROUP_NULL";
    const CLASS: Class = Class::Group;
}

define_table!(Group);

impl Object for Group {
    const PREDEFINED: usize = 1;

    fn handle(&self) -> &Cell<Handle<Self>> {
        &self.handle
    }
}

impl Group {
    /// The group of these distinct processes: `MPI_GROUP_EMPTY` if there are none.
    pub fn from_processes(mpi: &Mpi, processes: impl IntoIterator<Item = ProcessId>) -> Rc<Self> {
        let members: Members = processes.into_iter().collect();
        if members.len() == 0 {
            return Group::table(mpi).find(EMPTY).expect("the empty group is predefined");
        }
        Self::new(mpi, members)
    }

    pub fn consecutive(mpi: &Mpi, first: ProcessId, size: u32) -> Rc<Self> {
        Self::new(mpi, Members::consecutive(first, size))
    }

    fn new(mpi: &Mpi, members: Members) -> Rc<Self> {
        let own_rank = members.find_rank_linear(mpi.own_process());
        let has_foreigners =
            mpi.job.get().is_some_and(|job| members.max_process() >= Some(job.size));
        Rc::new(Self {
            handle: Cell::default(),
            members,
            own_rank,
            has_remote_job_members: has_foreigners,
            nodes: OnceCell::new(),
            session: OnceCell::new(),
        })
    }

    /// The session that the group derives from, unless it has been freed.
    pub fn session(&self) -> Option<Rc<dyn Any>> {
        self.session.get()?.upgrade()
    }

    /// Records the session of a new group. `MPI_GROUP_EMPTY` belongs to all sessions.
    pub fn with_session(self: Rc<Self>, session: Option<Rc<dyn Any>>) -> Rc<Self> {
        if let Some(session) = session.filter(|_| self.size() > 0) {
            self.session.get_or_init(|| Rc::downgrade(&session));
        }
        self
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// `rank` is below [`Self::size`].
    #[inline(always)]
    pub fn process(&self, rank: usize) -> ProcessId {
        self.members.get(rank)
    }

    /// `None` if this process is not a member.
    #[inline(always)]
    pub fn own_rank(&self) -> Option<usize> {
        self.own_rank
    }

    /// Whether any member is of another job.
    #[inline(always)]
    pub fn has_remote_job_members(&self) -> bool {
        self.has_remote_job_members
    }

    /// The globally unique names of the members.
    pub fn names(&self, mpi: &Mpi) -> Vec<GlobalId> {
        self.processes().map(|process| mpi.job().global_id_of(process)).collect()
    }

    /// A sort key that orders disjoint groups identically in every process.
    pub fn first_name(&self, mpi: &Mpi) -> GlobalId {
        mpi.job().global_id_of(self.process(0))
    }

    pub fn rank_of(&self, process: ProcessId) -> Option<usize> {
        self.members.rank_of(process)
    }

    pub fn contains(&self, process: ProcessId) -> bool {
        self.rank_of(process).is_some()
    }

    pub fn processes(&self) -> impl ExactSizeIterator<Item = ProcessId> {
        self.members.iter()
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> impl Iterator<Item = ProcessId> {
        self.processes().filter(|&process| !other.contains(process))
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        if self.members == other.members {
            Comparison::Ident
        } else if self.size() == other.size() && self.difference(other).next().is_none() {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }
}

pub(super) fn predefine(mpi: &Mpi) {
    Group::table(mpi).predefine(EMPTY, Some(Group::new(mpi, Members::consecutive(0, 0))));
}

/// Checks that the argument `name` is one of `size` ranks.
pub fn check_rank(rank: i32, size: usize, name: impl std::fmt::Display) -> Result<usize> {
    usize::try_from(rank).ok().filter(|&rank| rank < size).ok_or_else(|| {
        let rule = format_args!("a rank must be at least 0 and below the size, {size}");
        Error::argument(Class::Rank, &name.to_string(), rank, rule)
    })
}

/// Converts `None` to `MPI_UNDEFINED`.
pub fn rank_or_undefined(rank: Option<usize>) -> i32 {
    rank.map_or(UNDEFINED, |rank| rank as i32)
}

pub fn size(_: &Mpi, group: &Rc<Group>) -> Result<usize> {
    Ok(group.size())
}

pub fn rank(_: &Mpi, group: &Rc<Group>) -> Result<i32> {
    Ok(rank_or_undefined(group.own_rank))
}

pub fn translate_ranks(
    _: &Mpi,
    group1: &Rc<Group>,
    ranks1: &[i32],
    group2: &Rc<Group>,
) -> Result<Vec<i32>> {
    let translate = |(index, &rank)| {
        if rank == PROC_NULL {
            return Ok(PROC_NULL);
        }
        let rank = check_rank(rank, group1.size(), format_args!("ranks1[{index}]"))?;
        Ok(rank_or_undefined(group2.rank_of(group1.process(rank))))
    };
    ranks1.iter().enumerate().map(translate).collect()
}

pub fn compare(_: &Mpi, group1: &Rc<Group>, group2: &Rc<Group>) -> Result<Comparison> {
    Ok(group1.compare(group2))
}

pub fn union(mpi: &Mpi, group1: &Rc<Group>, group2: &Rc<Group>) -> Result<Rc<Group>> {
    Ok(Group::from_processes(mpi, group1.processes().chain(group2.difference(group1)))
        .with_session(group1.session().or(group2.session())))
}

pub fn intersection(mpi: &Mpi, group1: &Rc<Group>, group2: &Rc<Group>) -> Result<Rc<Group>> {
    Ok(Group::from_processes(mpi, group1.processes().filter(|&process| group2.contains(process)))
        .with_session(group1.session()))
}

pub fn difference(mpi: &Mpi, group1: &Rc<Group>, group2: &Rc<Group>) -> Result<Rc<Group>> {
    Ok(Group::from_processes(mpi, group1.difference(group2)).with_session(group1.session()))
}

/// `MPI_GROUP_EMPTY` may be freed too, since the constructors return it.
pub fn free(mpi: &Mpi, group: &Rc<Group>) -> Result<()> {
    Group::table(mpi).release(group);
    Ok(())
}

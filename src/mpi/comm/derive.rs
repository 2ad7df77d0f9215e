//! The local steps of creating a communicator from another. None of them communicates.

use super::context::{self, ContextKind};
use super::{Comm, VirtualTopology};
use crate::group::Group;
use crate::info::Info;
use crate::{Class, Error, Mpi, Result, attribute};
use std::rc::Rc;

impl Comm {
    /// The context id for the communicator that this call creates. Every member must call this
    /// before anything can fail or block, so that their counters stay equal.
    pub(crate) fn next_context(&self) -> u64 {
        let serial = self.child_count.replace(self.child_count.get() + 1);
        context::derive(ContextKind::Derived, (self.context(), serial))
    }

    /// A new communicator that inherits this one's error handler.
    pub(crate) fn create_child(
        &self,
        mpi: &Mpi,
        context: u64,
        group: Rc<Group>,
        remote: Option<Rc<Group>>,
    ) -> Result<Rc<Self>> {
        let child = Self::new(mpi, context, group.with_session(self.group.session()), remote)?;
        child.errhandler.replace(self.errhandler());
        Ok(child)
    }

    /// An intracommunicator of the same group, for a window or a file. It runs no attribute
    /// callback.
    pub(crate) fn dup_internal(&self, mpi: &Mpi) -> Result<Rc<Self>> {
        Self::new(mpi, self.next_context(), self.group.clone(), None)
    }

    /// The intracommunicator of `group`, one of the disjoint groups passed to a collective call.
    pub(crate) fn create_subgroup_comm(
        &self,
        mpi: &Mpi,
        context: u64,
        group: Rc<Group>,
    ) -> Result<Rc<Self>> {
        self.create_child(
            mpi,
            context::derive(ContextKind::Subgroup, (context, group.first_name(mpi))),
            group,
            None,
        )
    }

    /// As [`Self::create_subgroup_comm`], with a topology. `context` is from
    /// [`Self::agree_on_context`].
    pub(crate) fn create_with_topology(
        &self,
        mpi: &Mpi,
        context: u64,
        group: Rc<Group>,
        topology: impl VirtualTopology,
    ) -> Result<Rc<Self>> {
        let child = self.create_subgroup_comm(mpi, context, group)?;
        child.topology.get_or_init(|| Rc::new(topology));
        Ok(child)
    }

    pub(crate) fn check_subgroup(&self, group: &Rc<Group>) -> Result<()> {
        let Some(non_member) = group.difference(&self.group).next() else { return Ok(()) };
        let value = format_args!("a group that contains rank {non_member} of MPI_COMM_WORLD");
        let rule = format_args!("all its members must be in {self}");
        Err(Error::argument(Class::Group, "group", value, rule))
    }

    /// The intercommunicator between this one's group and `remote`.
    pub(crate) fn create_intercomm(
        &self,
        mpi: &Mpi,
        context: u64,
        remote: Rc<Group>,
    ) -> Result<Rc<Self>> {
        check_disjoint(&self.group, &remote)?;
        self.create_child(mpi, context, self.group.clone(), Some(remote))
    }

    /// A copy with the topology and attributes of `self`, and the hints in `info`.
    pub fn duplicate(
        self: &Rc<Self>,
        mpi: &Mpi,
        context: u64,
        info: Option<&Rc<Info>>,
    ) -> Result<Rc<Comm>> {
        let remote = self.is_inter.then(|| self.peers.clone());
        let copy = self.create_child(mpi, context, self.group.clone(), remote)?;
        self.topology.get().inspect(|&topology| _ = copy.topology.set(topology.clone()));
        copy.hints.update(info);
        attribute::copy_all(mpi, Comm::table(mpi), self, &copy)?;
        Ok(copy)
    }

    /// Whether a context id has been derived from this communicator's.
    pub(crate) fn has_children(&self) -> bool {
        self.child_count.get() > 0
    }
}

/// Symmetric in its arguments, so both groups derive the same id.
pub fn derive_intercomm_context(local: u64, remote: u64) -> u64 {
    context::derive(ContextKind::Intercomm, (local.min(remote), local.max(remote)))
}

pub fn check_disjoint(local: &Group, remote: &Group) -> Result<()> {
    let Some(shared_process) = remote.processes().find(|&process| local.contains(process)) else {
        return Ok(());
    };
    let message = format_args!(
        "rank {shared_process} of MPI_COMM_WORLD is in both groups: they must be disjoint"
    );
    Err(Error::new(Class::Group, message))
}

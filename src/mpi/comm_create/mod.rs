//! Duplicating communicators, creating them from groups, and freeing them.
//!
//! Context ids are derived without communication. Every constructor still synchronizes its callers,
//! as in all other MPIs, because applications rely on that to separate communication phases.

mod inter;
mod split;

pub use inter::{intercomm_create, intercomm_create_from_groups, intercomm_merge};
pub use split::{SplitType, split, split_type};

use crate::collective;
use crate::collective::Team;
use crate::comm::Communicators;
use crate::comm::context::{self, ContextKind};
use crate::comm::{Comm, SELF, WORLD, wire};
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::handle::{Kind, Object};
use crate::info::Info;
use crate::point_to_point::buffered;
use crate::request;
use crate::request::Request;
use crate::session::Session;
use crate::{Class, Error, Handle, Mpi, Result, attribute, drain, dynamic};
use ferry_bootstrap::launcher_protocol::encode;
use std::rc::Rc;

pub fn dup(mpi: &Mpi, comm: &Rc<Comm>) -> Result<Rc<Comm>> {
    dup_with_info(mpi, comm, None)
}

pub fn dup_with_info(mpi: &Mpi, comm: &Rc<Comm>, info: Option<&Rc<Info>>) -> Result<Rc<Comm>> {
    comm.duplicate(mpi, comm.agree_on_context(mpi)?, info)
}

pub fn idup(mpi: &'static Mpi, comm: &Rc<Comm>) -> Result<(Rc<Comm>, Handle<Request>)> {
    idup_with_info(mpi, comm, None)
}

/// The request completes after all members have made the call.
pub fn idup_with_info(
    mpi: &'static Mpi,
    comm: &Rc<Comm>,
    info: Option<&Rc<Info>>,
) -> Result<(Rc<Comm>, Handle<Request>)> {
    let context = comm.next_context();
    let mut request = collective::start(mpi, collective::barrier(mpi, comm)?)?;
    match comm.duplicate(mpi, context, info) {
        Ok(copy) => Ok((copy, request)),
        Err(error) => request::free(mpi, &mut request).and(Err(error)),
    }
}

pub fn create(mpi: &Mpi, comm: &Rc<Comm>, group: &Rc<Group>) -> Result<Option<Rc<Comm>>> {
    let context = comm.next_context();
    comm.check_subgroup(group)?;
    collective::synchronize(mpi, comm)?;
    if comm.is_inter() {
        return inter::create_from_subgroups(mpi, comm, context, group);
    }
    if group.own_rank().is_none() {
        return Ok(None);
    }
    comm.create_subgroup_comm(mpi, context, group.clone()).map(Some)
}

pub fn create_group(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    group: &Rc<Group>,
    tag: i32,
) -> Result<Option<Rc<Comm>>> {
    comm.require_intra("comm")?;
    comm.check_subgroup(group)?;
    if group.own_rank().is_none() {
        return Ok(None);
    }
    let context = broadcast_unique_context(mpi, group, (comm.context(), tag))?;
    let child = comm.create_child(mpi, context, group.clone(), None)?;
    collective::synchronize_new_comm(mpi, &child).map(|()| Some(child))
}

pub fn create_from_group(
    mpi: &Mpi,
    group: &Rc<Group>,
    stringtag: &str,
    info: Option<&Rc<Info>>,
    errhandler: &Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    create_without_parent(mpi, info, errhandler, || {
        if group.size() == 0 {
            return Ok(None);
        }
        require_member(group, "group")?;
        let context = broadcast_unique_context(mpi, group, stringtag)?;
        Comm::new(mpi, context, group.clone(), None).map(Some)
    })
}

/// Sets `errhandler` and `info` on the communicator that `create` returns, and synchronizes it.
fn create_without_parent(
    mpi: &Mpi,
    info: Option<&Rc<Info>>,
    errhandler: &Rc<Errhandler>,
    create: impl FnOnce() -> Result<Option<Rc<Comm>>>,
) -> Result<Option<Rc<Comm>>> {
    errhandler.check_object_kind(Comm::NOUN)?;
    let Some(comm) = create()? else { return Ok(None) };
    comm.set_errhandler(errhandler);
    Session::from_group(comm.group()).inspect(|session| session.connect(mpi, &comm));
    comm.update_hints(info);
    collective::synchronize_new_comm(mpi, &comm).map(|()| Some(comm))
}

fn require_member(group: &Group, argument: &str) -> Result<usize> {
    group.own_rank().ok_or_else(|| {
        let rule = "only its members may make this call";
        Error::argument(Class::Group, argument, "a group without this process", rule)
    })
}

/// The team of `group` for one creation. `label` distinguishes concurrent creations.
fn create_bootstrap_team(mpi: &Mpi, group: &Rc<Group>, label: impl std::hash::Hash) -> Team {
    Team::from_group(group, context::derive(ContextKind::Bootstrap, (label, group.names(mpi))), 0)
}

/// A group without a communicator has no shared creation counter, so rank 0 generates the id.
fn broadcast_unique_context(
    mpi: &Mpi,
    group: &Rc<Group>,
    label: impl std::hash::Hash,
) -> Result<u64> {
    let mut bytes = encode(&Communicators::get_global(mpi).next_unique_context());
    create_bootstrap_team(mpi, group, label).broadcast(mpi, &mut bytes, 0)?;
    wire::decode(&bytes)
}

/// Operations that are still pending keep the communicator alive.
pub fn free(mpi: &Mpi, comm: &Rc<Comm>) -> Result<()> {
    check_freeable(comm)?;
    attribute::delete_all(mpi, comm)?;
    // The application may reuse its attached buffer as soon as this returns.
    buffered::detach(mpi, Some(comm))?;
    dynamic::release_if_parent(mpi, comm);
    Comm::table(mpi).release(comm);
    Ok(())
}

pub fn disconnect(mpi: &Mpi, comm: &Rc<Comm>) -> Result<()> {
    check_freeable(comm)?;
    comm.is_disconnecting.set(true);
    let reduce_or = async |flag: bool| {
        let mut flags = Team::from_comm(comm).allgather(mpi, &[flag.into()])?;
        if comm.is_inter() {
            flags.extend(inter::exchange_with_remote_group(mpi, comm, &flags)?);
        }
        Ok(flags.contains(&1))
    };
    let is_on_comm = |context| context == comm.context();
    request::block_on(mpi, drain::match_transfers(mpi, comm.peers(), is_on_comm, reduce_or))?;
    drain::complete_matched_transfers(mpi, is_on_comm);
    dynamic::record_disconnect(mpi, comm);
    // Derived communicators may outlive it, and rely on the session synchronizing on it.
    if let (Some(session), false) = (Session::from_group(comm.group()), comm.has_children()) {
        session.disconnect(comm);
    }
    free(mpi, comm)
}

fn check_freeable(comm: &Comm) -> Result<()> {
    if [WORLD, SELF].contains(&comm.handle().get()) {
        let rule = "a predefined communicator cannot be freed";
        return Err(comm.make_argument_error(Class::Comm, "comm", rule));
    }
    Ok(())
}

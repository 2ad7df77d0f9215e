//! Creating and merging intercommunicators. Only the leaders of the two groups communicate.

use super::{
    broadcast_unique_context, create_bootstrap_team, create_without_parent, require_member,
};
use crate::collective;
use crate::collective::{Team, broadcast_from_leader};
use crate::comm::Communicators;
use crate::comm::{Comm, check_disjoint, derive_intercomm_context, wire};
use crate::errhandler::Errhandler;
use crate::group::{Group, check_rank};
use crate::info::Info;
use crate::{Class, Error, Handle, Mpi, Result, dynamic};
use ferry_bootstrap::launcher_protocol::encode;
use ferry_bootstrap::remote_jobs::GlobalId;
use std::rc::Rc;

/// The tag for messages between the leaders of an existing intercommunicator.
const LEADERS_TAG: i32 = i32::MAX;

/// Exchanges rank 0's `local` with the remote group, and returns the remote bytes on every rank.
pub(super) fn exchange_with_remote_group(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    local: &[u8],
) -> Result<Vec<u8>> {
    let sendrecv = || collective::sendrecv_with_peer(mpi, comm, 0, LEADERS_TAG, local);
    broadcast_from_leader(mpi, Team::from_comm(comm), 0, sendrecv)
}

/// `peer_comm`, `remote_leader` and `tag` are significant only at the leader.
pub fn intercomm_create(
    mpi: &Mpi,
    local_comm: &Rc<Comm>,
    local_leader: i32,
    peer_comm: Handle<Comm>,
    remote_leader: i32,
    tag: i32,
) -> Result<Rc<Comm>> {
    local_comm.require_intra("local_comm")?;
    let leader = check_rank(local_leader, local_comm.size(), "local_leader")?;
    let mut remote_leader_address = None;
    let leader_result = broadcast_from_leader(mpi, Team::from_comm(local_comm), leader, || {
        let peer_comm = Comm::table(mpi).get(peer_comm, "peer_comm")?;
        let peer = check_rank(remote_leader, peer_comm.peer_count(), "remote_leader")?;
        if local_comm.group().contains(peer_comm.peer(peer)) {
            let rule = "that process is in local_comm, and the two groups must be disjoint";
            return Err(Error::argument(Class::Rank, "remote_leader", remote_leader, rule));
        }
        if tag < 0 {
            return Err(Error::argument(Class::Tag, "tag", tag, "a tag must be at least 0"));
        }
        let local_id = Communicators::get_global(mpi).next_unique_context();
        let local = encode(&(local_id, local_comm.group().names(mpi)));
        let remote_data = collective::sendrecv_with_peer(mpi, &peer_comm, peer, tag, &local)?;
        let (remote_id, names): (u64, Vec<GlobalId>) = wire::decode(&remote_data)?;
        remote_leader_address = Some((peer_comm, peer));
        Ok(encode(&(derive_intercomm_context(local_id, remote_id), names)))
    })?;
    let (context, names): (u64, Vec<GlobalId>) = wire::decode(&leader_result)?;
    match resolve_group(mpi, &names) {
        Some(remote)
            if !remote.has_remote_job_members() && !local_comm.group().has_remote_job_members() =>
        {
            let comm = local_comm.create_intercomm(mpi, context, remote)?;
            collective::synchronize_new_comm(mpi, &comm).map(|()| comm)
        }
        _ => dynamic::connect_groups(mpi, local_comm, leader, &|local| {
            let (peer_comm, peer) =
                remote_leader_address.as_ref().expect("the leader has set remote_leader_address");
            collective::sendrecv_with_peer(mpi, peer_comm, *peer, tag, local)
        }),
    }
}

fn resolve_group(mpi: &Mpi, names: &[GlobalId]) -> Option<Rc<Group>> {
    let directory = mpi.job().address_table();
    let processes = names.iter().map(|&name| directory.find_process(name));
    Some(Group::from_processes(mpi, processes.collect::<Option<Vec<_>>>()?))
}

#[expect(clippy::too_many_arguments, reason = "the MPI standard defines the arguments")]
pub fn intercomm_create_from_groups(
    mpi: &Mpi,
    local_group: &Rc<Group>,
    local_leader: i32,
    remote_group: &Rc<Group>,
    remote_leader: i32,
    stringtag: &str,
    info: Option<&Rc<Info>>,
    errhandler: &Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    create_without_parent(mpi, info, errhandler, || {
        if local_group.size() == 0 || remote_group.size() == 0 {
            return Ok(None);
        }
        require_member(local_group, "local_group")?;
        let leader = check_rank(local_leader, local_group.size(), "local_leader")?;
        let remote_leader_rank = check_rank(remote_leader, remote_group.size(), "remote_leader")?;
        check_disjoint(local_group, remote_group)?;
        let leader_result = broadcast_from_leader(
            mpi,
            create_bootstrap_team(mpi, local_group, stringtag),
            leader,
            || {
                let mut leaders =
                    [local_group.process(leader), remote_group.process(remote_leader_rank)];
                leaders.sort_by_key(|&process| mpi.job().global_id_of(process));
                Ok(encode(&broadcast_unique_context(
                    mpi,
                    &Group::from_processes(mpi, leaders),
                    stringtag,
                )?))
            },
        )?;
        Comm::new(
            mpi,
            wire::decode(&leader_result)?,
            local_group.clone(),
            Some(remote_group.clone()),
        )
        .map(Some)
    })
}

/// `MPI_Comm_create` on an intercommunicator.
pub(super) fn create_from_subgroups(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    context: u64,
    group: &Rc<Group>,
) -> Result<Option<Rc<Comm>>> {
    let remote_data = wire::decode::<Vec<GlobalId>>(&exchange_with_remote_group(
        mpi,
        comm,
        &encode(&group.names(mpi)),
    )?)?;
    if group.own_rank().is_none() || remote_data.is_empty() {
        return Ok(None);
    }
    let remote = resolve_group(mpi, &remote_data).expect("members of the remote group are known");
    comm.create_child(mpi, context, group.clone(), Some(remote)).map(Some)
}

pub fn intercomm_merge(mpi: &Mpi, intercomm: &Rc<Comm>, high: bool) -> Result<Rc<Comm>> {
    intercomm.require_inter("intercomm")?;
    let context = intercomm.agree_on_context(mpi)?;
    let is_remote_high = exchange_with_remote_group(mpi, intercomm, &[high.into()])? == [1];
    let mut sides = [(high, intercomm.group()), (is_remote_high, intercomm.peers())];
    sides.sort_by_key(|&(high, group)| (high, group.first_name(mpi)));
    let group = Group::from_processes(mpi, sides.iter().flat_map(|(_, group)| group.processes()));
    intercomm.create_child(mpi, context, group, None)
}

//! Splitting a communicator by color or by hardware.

use super::inter;
use crate::collective::Team;
use crate::comm::context::{self, ContextKind};
use crate::comm::{Comm, wire};
use crate::environment::hardware;
use crate::group::{Group, ProcessId};
use crate::info::Info;
use crate::session::Session;
use crate::{Class, Error, Mpi, Result, UNDEFINED, session};
use ferry_bootstrap::remote_jobs::GlobalId;
use ferry_sys::cpu_topology::Resource;
use smallvec::SmallVec;
use std::rc::Rc;

const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// The color of all ranks of a node, in a split that already separates nodes.
const NODE_COLOR: i32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Undefined,
    Shared,
    HwUnguided,
    HwGuided,
    ResourceGuided,
}

pub fn split(mpi: &Mpi, comm: &Rc<Comm>, color: i32, key: i32) -> Result<Option<Rc<Comm>>> {
    if color < 0 && color != UNDEFINED {
        let rule = "a color must be at least 0, or MPI_UNDEFINED";
        return Err(Error::argument(Class::Arg, "color", color, rule));
    }
    split_by_color(mpi, comm, color, key, None)
}

/// If `node` is set, only the members on that node are included.
fn split_by_color(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    color: i32,
    key: i32,
    node: Option<GlobalId>,
) -> Result<Option<Rc<Comm>>> {
    let context = context::derive(ContextKind::Subgroup, (comm.next_context(), color, node));
    let color_and_key = [color, key].map(i32::to_le_bytes);
    let local = Team::from_comm(comm).allgather(mpi, color_and_key.as_flattened())?;
    let remote = comm
        .is_inter()
        .then(|| inter::exchange_with_remote_group(mpi, comm, &local))
        .transpose()?;
    if color == UNDEFINED {
        return Ok(None);
    }
    let remote = remote
        .map(|colors_and_keys| select_by_color(mpi, comm.peers(), &colors_and_keys, color, node));
    if remote.as_ref().is_some_and(|remote| remote.size() == 0) {
        return Ok(None);
    }
    let group = select_by_color(mpi, comm.group(), &local, color, node);
    comm.create_child(mpi, context, group, remote).map(Some)
}

/// The members of `group` that passed `color`, sorted by key and then by rank.
fn select_by_color(
    mpi: &Mpi,
    group: &Group,
    colors_and_keys: &[u8],
    color: i32,
    node: Option<GlobalId>,
) -> Rc<Group> {
    let mut selected: SmallVec<(i32, u32), 16> = wire::decode_records(colors_and_keys)
        .zip(0..)
        .filter_map(|([member_color, key], rank)| (member_color == color).then_some((key, rank)))
        .filter(|&(_, rank)| node.is_none() || node == node_of(mpi, group.process(rank as usize)))
        .collect();
    selected.sort_unstable();
    Group::from_processes(mpi, selected.iter().map(|&(_, rank)| group.process(rank as usize)))
}

fn node_of(mpi: &Mpi, process: ProcessId) -> Option<GlobalId> {
    mpi.job.get().map(|job| job.node_of(process))
}

pub fn split_type(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    split_type: SplitType,
    key: i32,
    info: Option<&Rc<Info>>,
) -> Result<Option<Rc<Comm>>> {
    // Members that pass MPI_UNDEFINED cannot know the others' type, so all take this step.
    let dividing = find_largest_dividing_resource(mpi, comm, split_type == SplitType::HwUnguided)?;
    let set_name = info.filter(|_| split_type == SplitType::ResourceGuided);
    if let Some(name) = set_name.and_then(|info| info.get_value("mpi_pset_name")) {
        return split_by_color(
            mpi,
            comm,
            get_pset_color(mpi, comm, &name).unwrap_or(UNDEFINED),
            key,
            None,
        );
    }
    let spans_nodes = comm.group().nodes(mpi).is_some();
    let color = match split_type {
        SplitType::Undefined => UNDEFINED,
        SplitType::Shared => NODE_COLOR,
        SplitType::HwUnguided if spans_nodes => NODE_COLOR,
        SplitType::HwUnguided => dividing.map_or(UNDEFINED, get_resource_color),
        SplitType::HwGuided | SplitType::ResourceGuided => {
            info.map_or(UNDEFINED, |info| get_guided_color(info))
        }
    };
    let new_comm = split_by_color(mpi, comm, color, key, node_of(mpi, mpi.own_process()))?;
    if let (Some(new_comm), Some(hints)) = (&new_comm, info) {
        new_comm.update_hints(info);
        if split_type == SplitType::HwUnguided && spans_nodes {
            hints.insert(RESOURCE_KEY, "mpi_shared_memory");
        } else if let (SplitType::HwUnguided, Some(resource)) = (split_type, dividing) {
            hints.insert(RESOURCE_KEY, hardware::format_uri(resource));
        }
    }
    Ok(new_comm)
}

/// The first rank of `comm` that is in the process set, if its session has one of that name.
fn get_pset_color(mpi: &Mpi, comm: &Comm, name: &str) -> Option<i32> {
    let set = session::group(mpi, &Session::from_group(comm.group())?, name).ok()?;
    let first = comm.group().processes().position(|process| set.contains(process))?;
    Some(first as i32)
}

fn get_resource_color(resource: Resource) -> i32 {
    resource.get_bound_instance().map_or(UNDEFINED, |instance| instance as i32)
}

fn get_guided_color(info: &Info) -> i32 {
    match info.get_value(RESOURCE_KEY) {
        Some(name) if hardware::is_node_uri(&name) => NODE_COLOR,
        Some(name) => hardware::parse_resource(&name).map_or(UNDEFINED, get_resource_color),
        None => UNDEFINED,
    }
}

/// The largest resource type of which the members with `is_unguided` use several instances.
fn find_largest_dividing_resource(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    is_unguided: bool,
) -> Result<Option<Resource>> {
    let local_colors = Resource::ALL
        .map(|resource| if is_unguided { get_resource_color(resource) } else { UNDEFINED });
    let all =
        Team::from_comm(comm).allgather(mpi, local_colors.map(i32::to_le_bytes).as_flattened())?;
    let divides = |level: usize| {
        let records = wire::decode_records::<{ Resource::ALL.len() }>(&all);
        let mut colors = records.map(|record| record[level]).filter(|&color| color != UNDEFINED);
        colors.next().is_some_and(|first| colors.any(|color| color != first))
    };
    Ok((0..local_colors.len()).find(|&level| divides(level)).map(|level| Resource::ALL[level]))
}

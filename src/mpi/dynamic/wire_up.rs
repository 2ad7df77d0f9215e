//! Wire-up between two groups whose members are not all in one job.

use crate::collective::{Team, broadcast_from_leader};
use crate::comm;
use crate::comm::Comm;
use crate::comm::Communicators;
use crate::dynamic::DynamicProcessState;
use crate::group::Group;
use crate::{Class, Error, Mpi, Result, lifecycle, progress_thread};
use ferry_bootstrap::launcher_protocol::{decode, encode};
use ferry_bootstrap::remote_jobs::PeerDescriptor;
use ferry_sys::standard_streams;
use ferry_transport as transport;
use std::rc::Rc;

/// A process's peer descriptor, or the error that prevented its creation.
type DescriptorResult = std::result::Result<PeerDescriptor, String>;

/// Collective over `local` and the remote group. `sendrecv` runs only on the leader, and exchanges
/// bytes with the remote leader. Returns the intercommunicator.
pub fn connect_groups(
    mpi: &Mpi,
    local: &Rc<Comm>,
    leader: usize,
    sendrecv: &dyn Fn(&[u8]) -> Result<Vec<u8>>,
) -> Result<Rc<Comm>> {
    let make_decode_error = || Error::new(Class::Other, "the remote leader made a different call");
    let entries = Team::from_comm(local).allgatherv(mpi, &encode(&get_local_descriptor(mpi)))?;
    let local_descriptors: Vec<DescriptorResult> =
        entries.iter().filter_map(|entry| decode(entry)).collect();
    let leader_result = broadcast_from_leader(mpi, Team::from_comm(local), leader, || {
        let local_id = Communicators::get_global(mpi).next_unique_context();
        let (remote_id, remote_descriptors): (u64, Vec<DescriptorResult>) =
            decode(&sendrecv(&encode(&(local_id, &local_descriptors)))?)
                .ok_or_else(make_decode_error)?;
        Ok(encode(&(comm::derive_intercomm_context(local_id, remote_id), remote_descriptors)))
    })?;
    let (context, remote_descriptors): (u64, Vec<DescriptorResult>) =
        decode(&leader_result).ok_or_else(make_decode_error)?;
    if let Some(reason) =
        local_descriptors.iter().chain(&remote_descriptors).find_map(|entry| entry.as_ref().err())
    {
        return Err(Error::new(Class::Other, reason));
    }
    let address_table = mpi.job().address_table();
    let remote: Vec<_> = remote_descriptors
        .into_iter()
        .flatten()
        .map(|it| address_table.register_peer(it))
        .collect();
    mpi.engine().resize_peer_table(address_table.process_count() as usize);
    let remote = Group::from_processes(mpi, remote);
    // Barrier over both groups: a connection from a process not yet registered would be rejected.
    Team::from_comm(local).allgather(mpi, &[0])?;
    broadcast_from_leader(mpi, Team::from_comm(local), leader, || sendrecv(&[]))?;
    local.create_intercomm(mpi, context, remote)
}

/// Opens the inter-job transport on the first call.
fn get_local_descriptor(mpi: &Mpi) -> DescriptorResult {
    if let Some(descriptor) = DynamicProcessState::get_global(mpi).local_descriptor.get() {
        return Ok(descriptor.clone());
    }
    let (job, settings) = (mpi.job(), lifecycle::settings(mpi));
    standard_streams::reserve_descriptors();
    let descriptor = transport::open_inter_job_link(&mut mpi.engine().transport, job, settings)
        .map_err(|error| error.to_string())?;
    if job.size == 1 {
        progress_thread::start(mpi).map_err(|error| error.message.clone())?;
    }
    Ok(DynamicProcessState::get_global(mpi).local_descriptor.get_or_init(|| descriptor).clone())
}

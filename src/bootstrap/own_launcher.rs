//! A rank's connection to the agent of Ferry's `mpirun`.

use super::address_table::{AddressFile, AddressSource};
use super::launcher::{JobInfo, Launcher};
use super::launcher_protocol::*;
use super::layout::Layout;
use crate::error::BootstrapError;
use ferry_config::Environment;
use ferry_report::profile;
use ferry_sys::packet_socket::PacketSocket;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

/// Closing it before [`Launcher::finalized`] fails the job.
struct Agent(PacketSocket);

/// `None` if this process is a singleton job.
pub fn join(
    socket_name: &str,
    environment: &Environment,
) -> Result<Option<JobInfo>, BootstrapError> {
    let rank = environment.get(RANK_VARIABLE).and_then(|text| text.parse().ok());
    let rank = rank.ok_or(BootstrapError::RankVariableInvalid)?;
    let to_unreachable = |source| BootstrapError::AgentUnreachable { rank, source };
    let socket = PacketSocket::connect(socket_name).map_err(to_unreachable)?;
    let launcher_pid = socket.get_peer_credentials().map_err(to_unreachable)?.pid;
    Ok(request_join(&socket, rank)?.map(|(join_reply, layout, shared_memory)| JobInfo {
        rank,
        join_reply,
        layout,
        shared_memory,
        launcher_pid,
        launcher: Box::new(Agent(socket)),
    }))
}

/// Sends a join request, and receives the layout and the node's shared memory.
pub fn request_join(
    socket: &PacketSocket,
    rank: u32,
) -> Result<Option<(JoinReply, Layout, OwnedFd)>, BootstrapError> {
    let peer = socket.get_peer_credentials().map_err(BootstrapError::ConnectionLost)?;
    if !peer.is_own_user_or_root() {
        return Err(BootstrapError::ForeignSocket { uid: peer.uid });
    }
    socket
        .send(&encode(&FromRank::Join { version: VERSION, rank }), None)
        .map_err(BootstrapError::ConnectionLost)?;
    let (reply, memory) = socket.receive().map_err(BootstrapError::ConnectionLost)?;
    let join_reply = match decode(&reply) {
        Some(FromAgent::JoinReply(join_reply)) => join_reply,
        Some(FromAgent::Singleton) => return Ok(None),
        Some(FromAgent::Refused(reason)) => return Err(BootstrapError::AgentRefused(reason)),
        _ => return Err(BootstrapError::UnknownReply),
    };
    let layout = read_file(receive_descriptor(socket, FromAgent::Layout)?.into())
        .map_err(BootstrapError::ConnectionLost)?;
    Ok(Some((
        join_reply,
        decode(&layout).ok_or(BootstrapError::UnknownReply)?,
        memory.ok_or(BootstrapError::DescriptorLimit)?,
    )))
}

fn receive_descriptor(
    socket: &PacketSocket,
    expected: FromAgent,
) -> Result<OwnedFd, BootstrapError> {
    let (reply, descriptor) = socket.receive().map_err(BootstrapError::ConnectionLost)?;
    match decode(&reply) {
        Some(FromAgent::Refused(reason)) => Err(BootstrapError::AgentRefused(reason)),
        Some(reply) if reply == expected => descriptor.ok_or(BootstrapError::DescriptorLimit),
        _ => Err(BootstrapError::UnknownReply),
    }
}

/// Does not move the file offset, since all ranks share it.
fn read_file(file: File) -> io::Result<Vec<u8>> {
    let mut contents = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut contents, 0).map(|()| contents)
}

impl Agent {
    fn send_message(&self, message: FromRank) {
        // A send fails only if the agent has exited, which ends the job.
        let _ = self.0.send(&encode(&message), None);
    }
}

impl Launcher for Agent {
    fn fence(&self, addresses: Vec<u8>) -> Result<Box<dyn AddressSource>, BootstrapError> {
        self.send_message(FromRank::Fence(addresses));
        Ok(Box::new(AddressFile::open(receive_descriptor(&self.0, FromAgent::Addresses)?)))
    }

    fn print_notice(&self, notice: Notice) {
        self.send_message(FromRank::Notice(notice));
    }

    fn report_profile(&self, entries: &[profile::Entry]) {
        for batch in entries.chunks(profile::MAX_ENTRIES_PER_PACKET) {
            self.send_message(FromRank::Profile(batch.to_vec()));
        }
    }

    fn report_finding(&self, finding: &Finding) -> bool {
        self.send_message(FromRank::Finding(finding.clone()));
        true
    }

    fn report_finalized(&self) {
        self.send_message(FromRank::Finalized);
    }

    fn report_paused(&self) {
        self.send_message(FromRank::Paused);
    }

    fn resume(&self, _: bool) -> Result<(), BootstrapError> {
        self.send_message(FromRank::Resumed);
        Ok(())
    }

    fn abort(&self, code: i32) {
        self.send_message(FromRank::Abort(code));
    }
}

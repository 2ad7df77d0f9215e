//! What a job needs from the operating system: a host name, secrets and shared memory.

use crate::error::BootstrapError;
use crate::launcher_protocol::Secret;
use rustix::fs::{MemfdFlags, memfd_create};
use std::io;
use std::os::fd::OwnedFd;

pub fn get_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn generate_secret() -> Result<Secret, BootstrapError> {
    let mut secret = Secret::default();
    getrandom::fill(&mut secret).map_err(BootstrapError::Random)?;
    Ok(secret)
}

/// For an abstract socket.
pub fn generate_socket_name() -> Result<String, BootstrapError> {
    Ok(format!("ferry-{}", hex::encode(&generate_secret()?[..8])))
}

pub fn create_shared_memory() -> io::Result<OwnedFd> {
    Ok(memfd_create(c"ferry", MemfdFlags::CLOEXEC)?)
}

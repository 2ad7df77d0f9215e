//! Detects another MPI's library in a rank, where it would initialize as a singleton.
//!
//! A binary may link that library statically, or under a soname that Ferry lacks. MPICH derivatives
//! send a request on `PMI_FD` and wait for the reply, so all ranks inherit one such socket.

use crate::failure::{Context, Failure};
use crate::install_prefix::InstallPrefix;
use ferry_bootstrap::foreign_launcher::OPEN_MPI_SENTINEL;
use rustix::io::{FdFlags, fcntl_setfd};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

pub struct ForeignMpiDetector {
    agent_socket: UnixStream,
    inherited_socket: UnixStream,
    /// `None` once it is reported.
    failure: Option<Failure>,
}

impl ForeignMpiDetector {
    pub fn new(prefix: &InstallPrefix) -> Result<Self, Failure> {
        let (agent_socket, inherited_socket) = UnixStream::pair().cannot("create a socket")?;
        fcntl_setfd(&inherited_socket, FdFlags::empty()).cannot("clear FD_CLOEXEC on a socket")?;
        let message = format!(
            "a rank runs another MPI's library instead of Ferry's: it is linked statically, or \
             under a name that is not in {:?}, or found through DT_RPATH. Name its ABI with \
             --abi, or rebuild it with Ferry's mpicc",
            prefix.compat_directory()
        );
        Ok(Self {
            agent_socket,
            inherited_socket,
            failure: Some(Failure::with_status(126, message)),
        })
    }

    pub fn build_variables(&self) -> [(&'static str, String); 2] {
        let (name, value) = OPEN_MPI_SENTINEL;
        [("PMI_FD", self.inherited_socket.as_raw_fd().to_string()), (name, value.into())]
    }

    /// Becomes readable when a rank sends a PMI request.
    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.failure.as_ref().map(|_| self.agent_socket.as_fd())
    }

    pub fn take_failure(&mut self) -> Option<Failure> {
        self.failure.take()
    }
}

//! The socket that connects two leaders before they share a communicator.

use crate::progress::Awaited;
use crate::{Class, Error, Mpi, Result, progress};
use ferry_bootstrap::launcher_protocol::VERSION;
use ferry_sys::tcp_socket::TcpSocket;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Far larger than the peer descriptors of the largest job.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Drives progress until `attempt` returns `Some`. It is retried when `descriptor` is readable.
pub fn wait_for_input<T>(
    mpi: &Mpi,
    descriptor: BorrowedFd,
    description: &'static str,
    mut attempt: impl FnMut() -> Option<T>,
) -> T {
    let mut result = None;
    progress::wait_on(mpi, &|| vec![Awaited::External(description)], || {
        result = attempt();
        if result.is_none() {
            mpi.engine().transport.wake_on_input(descriptor);
        }
        result.is_some()
    });
    result.expect("the wait has ended")
}

pub struct BootstrapSocket {
    pub socket: TcpSocket,
    /// Orders the two sends, which could otherwise deadlock on full socket buffers.
    pub sends_first: bool,
}

impl BootstrapSocket {
    pub fn sendrecv(&self, mpi: &Mpi, outgoing: &[u8]) -> Result<Vec<u8>> {
        let result = match self.sends_first {
            true => self.send(mpi, outgoing).and_then(|()| self.receive(mpi)),
            false => {
                self.receive(mpi).and_then(|received| self.send(mpi, outgoing).map(|()| received))
            }
        };
        result.map_err(|error| {
            Error::new(
                Class::Other,
                format_args!("lost the connection to the remote leader: {error}"),
            )
        })
    }

    fn send(&self, mpi: &Mpi, bytes: &[u8]) -> io::Result<()> {
        let message = [&VERSION.to_le_bytes(), &(bytes.len() as u32).to_le_bytes(), bytes].concat();
        mpi.with_lock_released(|| self.socket.write_all(&message))
    }

    /// Never reads past the end of the message, since the socket may belong to the application.
    fn receive(&self, mpi: &Mpi) -> io::Result<Vec<u8>> {
        let header = self.read_exact(mpi, 2 * size_of::<u32>())?;
        let [version, len] = [0, 1].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
        if version != VERSION || len as usize > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("it does not run this version of Ferry"));
        }
        self.read_exact(mpi, len as usize)
    }

    fn read_exact(&self, mpi: &Mpi, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        wait_for_input(mpi, self.socket.as_fd(), "the remote leader", || {
            self.socket.read_up_to(&mut bytes, len).map(|is_full| is_full.then_some(())).transpose()
        })?;
        Ok(bytes)
    }
}

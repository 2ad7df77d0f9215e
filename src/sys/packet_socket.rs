//! Unix sockets in the abstract namespace that carry packets, each with at most one descriptor.

use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

/// A longer packet is truncated.
const MAX_PACKET_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub struct PacketSocket(OwnedFd);

/// The peer's credentials, from `SO_PEERCRED`.
pub struct PeerCredentials {
    /// `None` if it is outside this PID namespace.
    pub pid: Option<u32>,
    pub uid: u32,
}

impl PeerCredentials {
    pub fn from_socket(socket: impl AsFd) -> io::Result<Self> {
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
        let mut length = size_of_val(&peer) as libc::socklen_t;
        let (socket, out) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `out` points to `length` writable bytes.
        match unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut length)
        } {
            0 => Ok(Self { pid: (peer.pid > 0).then_some(peer.pid as u32), uid: peer.uid }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Whether the peer has this process's uid, or this process is root. Any user can listen on an
    /// abstract name, so other replies are not trusted.
    pub fn may_be_queried(&self) -> bool {
        [0, self.uid].contains(&rustix::process::geteuid().as_raw())
    }

    pub fn is_own_user_or_root(&self) -> bool {
        self.uid == 0 || self.uid == rustix::process::geteuid().as_raw()
    }
}

impl PacketSocket {
    /// Neither this socket nor those that it accepts ever block.
    pub fn listen(name: &str) -> io::Result<Self> {
        let socket = Self::new(SocketFlags::NONBLOCK)?;
        net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        Ok(socket)
    }

    pub fn accept(&self) -> io::Result<Self> {
        super::standard_streams::reserve_descriptors();
        Ok(Self(net::accept_with(self, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)?))
    }

    pub fn connect(name: &str) -> io::Result<Self> {
        let socket = Self::new(SocketFlags::empty())?;
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
        retry_on_intr(|| net::connect(&socket, &address))?;
        Ok(socket)
    }

    fn new(flags: SocketFlags) -> io::Result<Self> {
        let flags = flags | SocketFlags::CLOEXEC;
        Ok(Self(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?))
    }

    // Not through rustix, whose `Pid` cannot represent the zero that denotes another namespace.
    pub fn get_peer_credentials(&self) -> io::Result<PeerCredentials> {
        PeerCredentials::from_socket(self)
    }

    pub fn send(&self, packet: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let mut control_buffer = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut control_buffer);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let packet = [IoSlice::new(packet)];
        retry_on_intr(|| net::sendmsg(self, &packet, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Both ends then find the connection closed.
    pub fn shut_down(&self) {
        let _ = net::shutdown(self, net::Shutdown::Both);
    }

    /// A connection that the peer has closed is an error.
    pub fn receive(&self) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
        let mut packet = vec![0; MAX_PACKET_BYTES];
        let mut control_buffer = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut control_buffer);
        let received = retry_on_intr(|| {
            let buffers = &mut [IoSliceMut::new(&mut packet)];
            net::recvmsg(self, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        if received.bytes == 0 {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok((packet[..received.bytes].to_vec(), descriptor))
    }
}

impl AsFd for PacketSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

//! A TCP socket that never blocks and never raises `SIGPIPE`.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType,
    sockopt,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io::{self, IoSlice};
use std::mem::{MaybeUninit, offset_of};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub struct TcpSocket(OwnedFd);

#[derive(Debug, thiserror::Error)]
#[error("no descriptor is free: raise `ulimit -n`")]
pub struct DescriptorLimitError;

/// Whether opening a socket failed at the hard limit on descriptors.
pub fn is_descriptor_limit(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|source| source.is::<DescriptorLimitError>())
}

fn raise_descriptor_limit() -> Result<(), Errno> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
}

/// For a library that opens sockets itself: raises the soft limit on descriptors if `socket_count`
/// is more than half of it.
pub fn raise_descriptor_limit_for(socket_count: u64) {
    if getrlimit(Resource::Nofile).current.is_some_and(|limit| socket_count > limit / 2) {
        // The library reports the descriptors that it cannot open.
        let _ = raise_descriptor_limit();
    }
}

/// Many peers need more descriptors than the usual soft limit, which is raised only then.
fn open_descriptor(open: impl Fn() -> Result<OwnedFd, Errno>) -> io::Result<OwnedFd> {
    super::standard_streams::reserve_descriptors();
    let opened = open().or_else(|error| {
        if error != Errno::MFILE {
            return Err(error);
        }
        raise_descriptor_limit().and_then(|()| open())
    });
    opened.map_err(|error| match error {
        Errno::MFILE => io::Error::other(DescriptorLimitError),
        _ => error.into(),
    })
}

/// Zero if the call would have blocked.
#[inline]
fn to_byte_count(result: Result<usize, Errno>) -> io::Result<usize> {
    match result {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        _ => Ok(result?),
    }
}

impl TcpSocket {
    /// Accepted sockets inherit these options from their listener.
    fn new(address: IpAddr) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = open_descriptor(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        if address.is_loopback() {
            // Nothing is congested here, and a default such as BBR would pace the sender.
            let _ = sockopt::set_tcp_congestion(&socket, "reno");
        }
        Ok(Self(socket))
    }

    /// Listens on the first free port in `ports`. The unspecified IPv6 address also accepts IPv4.
    pub fn listen(address: IpAddr, ports: RangeInclusive<u16>) -> io::Result<Self> {
        for port in ports {
            let socket = Self::new(address)?;
            sockopt::set_socket_reuseaddr(&socket, true)?;
            if address.is_ipv6() {
                sockopt::set_ipv6_v6only(&socket, false)?;
            }
            let bound = net::bind(&socket, &SocketAddr::new(address, port));
            match bound.and_then(|()| net::listen(&socket, i32::MAX)) {
                Err(Errno::ADDRINUSE) => {}
                result => return Ok(result.map(|()| socket)?),
            }
        }
        Err(Errno::ADDRINUSE.into())
    }

    /// Starts to connect. The socket becomes writable when that has succeeded or failed.
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::new(address.ip())?;
        match net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(error) => Err(error.into()),
        }
    }

    /// Fails only on resource exhaustion. An aborted connection returns `None`.
    pub fn accept(&self) -> io::Result<Option<Self>> {
        let is_resource_error = |code| [libc::ENFILE, libc::ENOBUFS, libc::ENOMEM].contains(&code);
        match open_descriptor(|| net::accept_with(self, FLAGS)) {
            Err(error) if error.raw_os_error().is_none_or(is_resource_error) => Err(error),
            accepted => Ok(accepted.ok().map(Self)),
        }
    }

    /// Duplicates the application's connected socket, and leaves its options unchanged.
    pub fn duplicate(descriptor: RawFd) -> io::Result<Self> {
        if descriptor < 0 {
            return Err(Errno::BADF.into());
        }
        // SAFETY: the kernel checks the descriptor, which is only copied.
        let duplicate = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?;
        net::getpeername(&duplicate)?;
        Ok(Self(duplicate))
    }

    /// IPv4-mapped addresses are returned as IPv4.
    pub fn get_local_address(&self) -> io::Result<SocketAddr> {
        let address = SocketAddr::try_from(net::getsockname(self)?)?;
        Ok(SocketAddr::new(address.ip().to_canonical(), address.port()))
    }

    /// Returns the number of bytes read into `buffer`, which is not empty. End of stream is an
    /// error.
    #[inline]
    pub fn read(&self, buffer: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
        match net::recv(self, buffer, RecvFlags::DONTWAIT).map(|(_, count)| count) {
            Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the other end")),
            result => to_byte_count(result),
        }
    }

    /// Appends what has arrived, and returns whether `bytes` now has `len`.
    pub fn read_up_to(&self, bytes: &mut Vec<u8>, len: usize) -> io::Result<bool> {
        let missing_bytes = len - bytes.len();
        bytes.reserve(missing_bytes);
        let count = if missing_bytes > 0 {
            self.read(&mut bytes.spare_capacity_mut()[..missing_bytes])?
        } else {
            0
        };
        // SAFETY: the kernel has just filled that many more bytes.
        unsafe { bytes.set_len(bytes.len() + count) };
        Ok(count == missing_bytes)
    }

    /// Also true at end of stream.
    pub fn has_input(&self) -> bool {
        net::recv(self, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT) != Err(Errno::AGAIN)
    }

    /// Unlike the other calls, this one blocks.
    pub fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            to_byte_count(poll(&mut [PollFd::new(self, PollFlags::OUT)], None))?;
            bytes = &bytes[self.write(bytes)?..];
        }
        Ok(())
    }

    /// Whether any sent bytes are unacknowledged.
    pub fn has_bytes_in_flight(&self) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the kernel writes one integer there.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes > 0
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        to_byte_count(net::send(self, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT))
    }

    #[inline]
    pub fn write_vectored<const N: usize>(&self, parts: [&[u8]; N]) -> io::Result<usize> {
        let mut control = SendAncillaryBuffer::default();
        to_byte_count(net::sendmsg(
            self,
            &parts.map(IoSlice::new),
            &mut control,
            SendFlags::NOSIGNAL,
        ))
    }

    /// Nagle's algorithm delays short writes until earlier ones are acknowledged. Disabling it
    /// flushes them.
    pub fn set_nagle(&self, is_enabled: bool) {
        let _ = sockopt::set_tcp_nodelay(self, !is_enabled);
    }

    /// Sends any acknowledgement that the kernel is delaying.
    pub fn acknowledge_now(&self) {
        let _ = sockopt::set_tcp_quickack(self, true);
    }

    pub fn enable_keepalive(
        &self,
        idle_time: Duration,
        probe_interval: Duration,
        probe_count: u32,
    ) -> io::Result<()> {
        sockopt::set_tcp_keepidle(self, idle_time)?;
        sockopt::set_tcp_keepintvl(self, probe_interval)?;
        sockopt::set_tcp_keepcnt(self, probe_count)?;
        Ok(sockopt::set_socket_keepalive(self, true)?)
    }

    /// Includes keepalive probes. `None` if the kernel does not count segments.
    pub fn get_received_segment_count(&self) -> Option<u32> {
        const WORD_COUNT: usize = offset_of!(libc::tcp_info, tcpi_segs_in) / size_of::<u32>() + 1;
        let mut info = [0u32; WORD_COUNT];
        let mut len = size_of_val(&info) as libc::socklen_t;
        let (socket, info_pointer) = (self.0.as_raw_fd(), info.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `len` bytes there.
        unsafe {
            libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, info_pointer, &mut len)
        };
        Some(info[WORD_COUNT - 1]).filter(|&segments| segments > 0)
    }
}

impl AsFd for TcpSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

//! Ports, and connecting through a port or through the application's socket.

use super::bootstrap_socket::{BootstrapSocket, wait_for_input};
use super::connect_groups;
use crate::collective::{Team, broadcast_from_leader};
use crate::comm;
use crate::comm::Comm;
use crate::dynamic::DynamicProcessState;
use crate::group::check_rank;
use crate::info::Info;
use crate::{Class, Error, Mpi, Result, lifecycle};
use ferry_sys::tcp_socket::TcpSocket;
use ferry_transport::Port;
use std::cell::RefCell;
use std::fmt::Display;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// The arguments that are significant only at the root.
type PortAndInfo = (String, Option<Rc<Info>>);

pub(super) fn create_port(mpi: &Mpi) -> Result<(Port, String)> {
    Port::open(lifecycle::settings(mpi)).map_err(|reason| Error::new(Class::Other, reason))
}

pub fn open_port(mpi: &Mpi) -> Result<String> {
    let (port, name) = create_port(mpi)?;
    DynamicProcessState::get_global(mpi)
        .ports
        .borrow_mut()
        .insert(name.clone(), Rc::new(RefCell::new(port)));
    Ok(name)
}

pub fn close_port(mpi: &Mpi, port_name: &str) -> Result<()> {
    DynamicProcessState::get_global(mpi)
        .ports
        .borrow_mut()
        .remove(port_name)
        .map(drop)
        .ok_or_else(make_unknown_port_error)
}

fn make_unknown_port_error() -> Error {
    make_port_error("this process has no open port of that name")
}

/// The port name is omitted, since it contains a secret.
fn make_port_error(reason: impl Display) -> Error {
    Error::new(Class::Port, format_args!("cannot use port_name: {reason}"))
}

/// Collective over `comm`. `open_socket` runs on the root, and connects it to the remote root.
pub(super) fn connect_through_root(
    mpi: &Mpi,
    comm: &Rc<Comm>,
    root: i32,
    open_socket: impl FnOnce() -> Result<BootstrapSocket>,
) -> Result<Rc<Comm>> {
    comm.require_intra("comm")?;
    let (root, mut bootstrap) = (check_rank(root, comm.size(), "root")?, None);
    broadcast_from_leader(mpi, Team::from_comm(comm), root, || {
        bootstrap = Some(open_socket()?);
        Ok(Vec::new())
    })?;
    connect_groups(mpi, comm, root, &|outgoing| {
        bootstrap.as_ref().expect("the root has opened the socket").sendrecv(mpi, outgoing)
    })
}

pub fn accept(
    mpi: &Mpi,
    get_root_arguments: impl FnOnce() -> Result<PortAndInfo>,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    connect_through_root(mpi, comm, root, || {
        let (name, info) = get_root_arguments()?;
        let port = DynamicProcessState::get_global(mpi)
            .ports
            .borrow()
            .get(&name)
            .cloned()
            .ok_or_else(make_unknown_port_error)?;
        let deadline = Deadline::from_info(info, None)?;
        accept_connection(mpi, &port, "a job to call MPI_Comm_connect", || deadline.check())
    })
}

pub fn connect(
    mpi: &Mpi,
    get_root_arguments: impl FnOnce() -> Result<PortAndInfo>,
    root: i32,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    connect_through_root(mpi, comm, root, || {
        let (name, info) = get_root_arguments()?;
        let default_timeout =
            Some(lifecycle::settings(mpi).connect_timeout).filter(|timeout| !timeout.is_zero());
        let deadline = Deadline::from_info(info, default_timeout)?;
        let port =
            RefCell::new(Port::connect(&name, lifecycle::settings(mpi)).map_err(make_port_error)?);
        let description = "the port's owner to call MPI_Comm_accept";
        let socket = wait_for_socket(mpi, &port, description, || deadline.check())?;
        // The server may have completed this handshake while it was accepting another client.
        wait_for_input(mpi, socket.as_fd(), description, || match socket.has_input() {
            true => Some(Ok(())),
            false => deadline.check().err().map(Err),
        })?;
        let bootstrap = BootstrapSocket { socket, sends_first: false };
        bootstrap.sendrecv(mpi, &[]).map_err(|error| make_port_error(&error.message))?;
        Ok(bootstrap)
    })
}

/// Returns the socket of the first client that is still connected, unless `check_abort` fails.
pub(super) fn accept_connection(
    mpi: &Mpi,
    port: &RefCell<Port>,
    description: &'static str,
    check_abort: impl Fn() -> Result<()> + Copy,
) -> Result<BootstrapSocket> {
    loop {
        let bootstrap = BootstrapSocket {
            socket: wait_for_socket(mpi, port, description, check_abort)?,
            sends_first: true,
        };
        if bootstrap.sendrecv(mpi, &[]).is_ok() {
            return Ok(bootstrap);
        }
    }
}

fn wait_for_socket(
    mpi: &Mpi,
    port: &RefCell<Port>,
    description: &'static str,
    check_abort: impl Fn() -> Result<()>,
) -> Result<TcpSocket> {
    // Duplicated, since another thread may use the port while this one blocks.
    let descriptor: OwnedFd =
        port.borrow().as_fd().try_clone_to_owned().map_err(make_port_error)?;
    wait_for_input(mpi, descriptor.as_fd(), description, || match port.borrow_mut().poll() {
        Some(result) => Some(result.map_err(make_port_error)),
        None => check_abort().err().map(Err),
    })
}

/// From the info key `timeout`, in seconds.
struct Deadline(Option<Instant>);

impl Deadline {
    fn from_info(info: Option<Rc<Info>>, default_timeout: Option<Duration>) -> Result<Self> {
        let Some(text) = info.and_then(|info| info.get_value("timeout")) else {
            return Ok(Self(
                default_timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            ));
        };
        let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
        let value = format_args!("an info object with timeout={text:?}");
        let make_error = || {
            Error::argument(Class::InfoValue, "info", value, "timeout must be a number of seconds")
        };
        Ok(Self(Instant::now().checked_add(seconds.ok_or_else(make_error)?)))
    }

    fn check(&self) -> Result<()> {
        match self.0 {
            Some(deadline) if deadline <= Instant::now() => Err(make_port_error(
                "no peer connected within the timeout: raise the info key `timeout`, or \
                 FERRY_CONNECT_TIMEOUT for MPI_Comm_connect",
            )),
            _ => Ok(()),
        }
    }
}

pub fn join(mpi: &Mpi, fd: i32) -> Result<Rc<Comm>> {
    let socket = TcpSocket::duplicate(fd).map_err(|error| {
        Error::argument(Class::Arg, "fd", fd, format_args!("a connected socket is needed: {error}"))
    })?;
    // With one process on each side, every message fits in the socket buffer.
    let comm_self = Comm::table(mpi).get(comm::SELF, "MPI_COMM_SELF")?;
    connect_through_root(mpi, &comm_self, 0, || Ok(BootstrapSocket { socket, sends_first: true }))
}

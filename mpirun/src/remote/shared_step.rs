//! One Slurm step for the relays of several nodes, since each step is a request to the controller.
//!
//! The tasks of a step share one stdin and stdout, so each relay opens a TCP connection to its
//! parent instead. Both ends authenticate with single-use tokens, which travel on `srun`'s stdin.

use super::launcher::Launcher;
use super::process::LauncherProcess;
use super::{CALLBACK_OPTION, LaunchConfig};
use crate::failure::{Context, Failure};
use crate::{link, sys};
use ferry_bootstrap::job::generate_secret;
use ferry_bootstrap::launcher_protocol::Secret;
use rustix::stdio::{dup2_stdin, dup2_stdout};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// For a new connection to send its token.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(2);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct CallbackRequest {
    port: u16,
    relay_token: Secret,
    parent_token: Secret,
}

pub struct SharedStep {
    pub process: LauncherProcess,
    /// In the order of the hosts.
    pub connections: Vec<TcpStream>,
}

/// Returns when every relay has connected. `None` if the relays need a command each, or once
/// `interrupt` is readable.
pub fn start(
    launch_config: &LaunchConfig,
    hosts: &[&str],
    interrupt: BorrowedFd,
) -> Result<Option<SharedStep>, Failure> {
    let mut srun = match &launch_config.launcher {
        Launcher::Srun(srun) if srun.shares_steps && hosts.len() > 1 => srun.build_command(hosts),
        _ => return Ok(None),
    };
    let (listener, port) = listen(launch_config).cannot("listen on FERRY_TCP_PORTS")?;
    let generate_token = || generate_secret().map_err(Failure::new);
    let request =
        CallbackRequest { port, relay_token: generate_token()?, parent_token: generate_token()? };
    let mut command = launch_config.command.clone();
    command.push(format!(" {CALLBACK_OPTION}"));
    let (mut process, stdin, _stdout) =
        LauncherProcess::spawn(srun.arg(command)).cannot("run srun")?;
    // If this fails, srun has exited, which the loop reports.
    let _ = link::send(stdin, &request);

    let deadline = Instant::now() + launch_config.launch_timeout;
    let mut connections: Vec<_> = hosts.iter().map(|_| None).collect();
    while let Some(missing_index) = connections.iter().position(Option::is_none) {
        let poll_deadline = Some(Instant::now() + EXIT_POLL_INTERVAL);
        let ready = sys::poll_readable([listener.as_fd(), interrupt], poll_deadline);
        if ready[1] {
            process.terminate(Instant::now());
            return Ok(None);
        } else if process.has_exited() || Instant::now() > deadline {
            let reason = format!("host {} did not connect", hosts[missing_index]);
            return Err(Failure::new(process.describe_exit(Some(&reason))));
        } else if ready[0]
            && let Ok((name, stream)) = accept_relay(&listener, &request)
            && let Some(index) = hosts.iter().position(|host| host.eq_ignore_ascii_case(&name))
        {
            connections[index] = Some(stream);
        }
    }
    Ok(Some(SharedStep { process, connections: connections.into_iter().flatten().collect() }))
}

fn listen(launch_config: &LaunchConfig) -> io::Result<(TcpListener, u16)> {
    let (first_port, last_port) = launch_config.port_range;
    let bind = |address: IpAddr| {
        let addresses: Vec<_> =
            (first_port..=last_port).map(|port| SocketAddr::new(address, port)).collect();
        TcpListener::bind(&addresses[..])
    };
    let listener =
        bind(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| bind(Ipv4Addr::UNSPECIFIED.into()))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

/// Returns the relay's node name and its connection.
fn accept_relay(
    listener: &TcpListener,
    request: &CallbackRequest,
) -> io::Result<(String, TcpStream)> {
    let (mut stream, _) = listener.accept()?;
    stream.set_read_timeout(Some(TOKEN_TIMEOUT))?;
    verify_token(&stream, &request.relay_token)?;
    let node_name = link::receive(&stream)?;
    stream.set_read_timeout(None)?;
    stream.set_nodelay(true)?;
    stream.write_all(&request.parent_token)?;
    Ok((node_name, stream))
}

fn verify_token(mut stream: &TcpStream, expected: &Secret) -> io::Result<()> {
    let mut token = Secret::default();
    stream.read_exact(&mut token)?;
    // Compares every byte, so that the time taken reveals nothing.
    let difference =
        token.iter().zip(expected).fold(0, |bits, (left, right)| bits | (left ^ right));
    if difference == 0 { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
}

/// Replaces the relay's stdin and stdout with a connection to its parent.
pub fn connect_to_parent() -> Result<(), Failure> {
    let stdin = io::stdin().as_fd().try_clone_to_owned().map(std::fs::File::from);
    let request: CallbackRequest = stdin.and_then(link::receive).cannot("read srun's stdin")?;
    let get_variable =
        |name| std::env::var(name).map_err(|error| Failure::new(format!("{name}: {error}")));
    let address = get_variable("SLURM_LAUNCH_NODE_IPADDR")?.parse().map_err(Failure::new)?;
    let (address, node_name) =
        (SocketAddr::new(address, request.port), get_variable("SLURMD_NODENAME")?);
    let connect = || {
        let mut stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.write_all(&request.relay_token)?;
        link::send(&stream, &node_name)?;
        verify_token(&stream, &request.parent_token)?;
        io::Result::Ok(dup2_stdin(&stream).and(dup2_stdout(&stream))?)
    };
    connect().cannot(&format!("connect to {address}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_relay_token_is_accepted() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let request = CallbackRequest { port: 0, relay_token: [1; 32], parent_token: [2; 32] };
        for (token, is_valid) in [(request.parent_token, false), (request.relay_token, true)] {
            let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            stream.write_all(&token).unwrap();
            link::send(&stream, &"n1").unwrap();
            let node_name = accept_relay(&listener, &request).ok().map(|(name, _)| name);
            assert_eq!(node_name.as_deref(), is_valid.then_some("n1"));
            assert_eq!(verify_token(&stream, &request.parent_token).is_ok(), is_valid);
        }
    }
}

//! The connection to one relay, and why it failed if it does.

use super::process::LauncherProcess;
use super::tunnel::{HEARTBEAT_TIMEOUT_SECONDS, Stream, Tunnel};
use super::{HANDSHAKE_PREFIX, LaunchConfig, RelayConfig, format_version};
use crate::failure::{Context, Failure};
use crate::link::{self, AgentStreams};
use crate::node_plan::NodePlan;
use crate::sys;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

/// The relays of one Slurm step share their process.
pub type SharedProcess = Rc<RefCell<LauncherProcess>>;

pub struct RemoteShell {
    host: String,
    process: SharedProcess,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_connected: bool,
    /// Set where the shell's exit status does not explain the failure.
    failure_reason: Option<String>,
}

fn lock_state(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("no holder panics")
}

impl RemoteShell {
    /// Starts the relay of `plan.node`, unless it has a `connection` from a shared step already. It
    /// takes `ends` as if it were a child of ours.
    pub fn start(
        plan: NodePlan,
        launch_config: &LaunchConfig,
        connection: Option<(SharedProcess, TcpStream)>,
        descendant_nodes: &[u32],
        ends: AgentStreams,
    ) -> Result<Self, Failure> {
        let host = plan.host().to_owned();
        let (process, to_relay, from_relay) = match connection {
            Some((process, stream)) => {
                let socket = File::from(OwnedFd::from(stream));
                (process, socket.try_clone().cannot("duplicate a socket")?, socket)
            }
            None => {
                let mut command =
                    launch_config.launcher.build_command(&host, launch_config.list_variables());
                let action = format!("run {:?} (FERRY_RSH) for host {host}", command.get_program());
                let (process, stdin, stdout) =
                    LauncherProcess::spawn(command.arg(&launch_config.command)).cannot(&action)?;
                (Rc::new(process.into()), stdin, stdout)
            }
        };
        let state = Arc::<Mutex<State>>::default();
        let relay_config = RelayConfig {
            plan,
            launch_config: launch_config.clone(),
            descendant_nodes: descendant_nodes.into(),
        };
        let shared_state = state.clone();
        thread::spawn(move || {
            run_connection(&relay_config, to_relay, from_relay, ends, &shared_state)
        });
        Ok(Self { host, process, state })
    }

    pub fn is_connected(&self) -> bool {
        lock_state(&self.state).is_connected
    }

    /// Call when the link has closed too early. Ends the shell.
    pub fn describe_failure(&mut self) -> String {
        let (host, state) = (&self.host, lock_state(&self.state));
        let cause = self.process.borrow_mut().describe_exit(state.failure_reason.as_deref());
        match (state.is_connected, &state.failure_reason) {
            (true, _) => format!("lost host {host}, and its ranks with it: {cause}"),
            (false, Some(_)) => format!("cannot start ranks on host {host}: {cause}"),
            (false, None) => format!(
                "cannot start ranks on host {host}: {cause}. The host must allow login without a \
                 prompt, and have Ferry at the same path"
            ),
        }
    }

    /// Gives the shell until `deadline` to end by itself.
    pub fn terminate(&mut self, deadline: Instant) {
        self.process.borrow_mut().terminate(deadline);
    }
}

/// Runs the handshake and the tunnel. The failure reason is stored before `ends` close.
fn run_connection(
    relay_config: &RelayConfig,
    to_relay: File,
    from_relay: File,
    ends: AgentStreams,
    state: &Mutex<State>,
) {
    let launch_timeout = relay_config.launch_config.launch_timeout;
    let failure_reason = match read_handshake(&from_relay, Instant::now() + launch_timeout) {
        Ok(remote_version) if remote_version == format_version() => None,
        Ok(remote_version) => Some(format!(
            "it has {}, and this host has {}. Install the same version on both",
            remote_version.escape_debug(),
            format_version()
        )),
        Err(error) if error.kind() == ErrorKind::TimedOut => Some(format!(
            "no answer within {} s. If logins are that slow, raise FERRY_LAUNCH_TIMEOUT",
            launch_timeout.as_secs()
        )),
        Err(_) => return,
    };
    lock_state(state).failure_reason = failure_reason.clone();
    if failure_reason.is_some() || link::send(&to_relay, relay_config).is_err() {
        return;
    }
    lock_state(state).is_connected = true;
    let Ok(command_stream) = ends.link.try_clone() else { return };
    let mut tunnel = Tunnel::new(to_relay);
    tunnel.add_outgoing_stream(Stream::Link, command_stream.into());
    tunnel.add_incoming_stream(Stream::Link, ends.link.into());
    ends.stdin.map(|stdin| tunnel.add_outgoing_stream(Stream::Stdin, stdin));
    for (stream, sink) in
        [Stream::Stdout, Stream::Stderr].into_iter().zip(ends.output.into_iter().flatten())
    {
        tunnel.add_incoming_stream(stream, sink);
    }
    let error = tunnel.run(&from_relay);
    // A relay that is connected by TCP waits for this before it exits.
    let _ = rustix::net::shutdown(&from_relay, rustix::net::Shutdown::Write);
    lock_state(state).failure_reason = match error.kind() {
        ErrorKind::TimedOut => {
            Some(format!("it has been silent for {HEARTBEAT_TIMEOUT_SECONDS} s"))
        }
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => None,
        _ => Some("something else wrote to the remote shell's stdout".into()),
    };
}

/// The relay's version. Reads no byte past its line.
fn read_handshake(mut from_relay: &File, deadline: Instant) -> io::Result<String> {
    let mut line = Vec::new();
    while sys::poll_readable([from_relay.as_fd()], Some(deadline))[0] && Instant::now() < deadline {
        let mut byte = [0];
        from_relay.read_exact(&mut byte)?;
        if byte != *b"\n" && line.len() < 200 {
            line.extend(byte);
        } else if let Some(version) =
            std::mem::take(&mut line).strip_prefix(HANDSHAKE_PREFIX.as_bytes())
        {
            return Ok(String::from_utf8_lossy(version).into_owned());
        }
    }
    Err(ErrorKind::TimedOut.into())
}

//! The process that a remote shell starts. It only forwards commands down and events up.

use super::tunnel::{Stream, Tunnel};
use super::{HANDSHAKE_PREFIX, LaunchConfig, RelayConfig, format_version};
use crate::agent::output::OutputMerger;
use crate::failure::{Context, Failure};
use crate::link::{self, AgentCommand, Event};
use crate::node_plan::NodePlan;
use crate::pbs::PbsJob;
use crate::remote::child_daemons::{ChildDaemons, LocalAgent};
use crate::sys;
use rustix::fs::Mode;
use rustix::process::umask;
use std::fs::File;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// With `uses_callback`, the relay is one of several tasks of a Slurm step.
pub fn run(uses_callback: bool) -> Result<(), Failure> {
    if uses_callback {
        super::shared_step::connect_to_parent()?;
    }
    let duplicate = |descriptor: BorrowedFd| descriptor.try_clone_to_owned().map(File::from);
    let handshake = || {
        duplicate(io::stdout().as_fd())?
            .write_all(format!("\n{HANDSHAKE_PREFIX}{}\n", format_version()).as_bytes())?;
        link::receive(duplicate(io::stdin().as_fd())?)
    };
    let RelayConfig { mut plan, launch_config, descendant_nodes } =
        handshake().cannot("receive the job description from mpirun")?;
    apply_environment(&mut plan, &launch_config)?;
    // PBS then suspends this process with `mpirun`, so it does not miss heartbeats. The agent
    // attaches its own session, and reports a failure.
    let _ = plan.pbs_job.as_ref().map(PbsJob::attach_session);
    // First, so that the agent inherits neither a thread nor an end of the tunnel.
    let agent = LocalAgent::fork_with_pipes(&plan, true)?;

    let connect = || {
        let mut tunnel = Tunnel::new(duplicate(io::stdout().as_fd())?);
        let (link, tunnel_end) = UnixStream::pair()?;
        let ((stdout_source, stdout), (stderr_source, stderr)) = (io::pipe()?, io::pipe()?);
        tunnel.add_incoming_stream(Stream::Link, tunnel_end.try_clone()?.into());
        let (stdin, stdin_sink) = io::pipe()?;
        tunnel.add_incoming_stream(Stream::Stdin, stdin_sink.into());
        let senders = [
            tunnel.add_outgoing_stream(Stream::Link, tunnel_end.into()),
            tunnel.add_outgoing_stream(Stream::Stdout, stdout_source.into()),
            tunnel.add_outgoing_stream(Stream::Stderr, stderr_source.into()),
        ];
        let (is_suspended, from_parent) =
            (tunnel.peer_is_suspended.clone(), duplicate(io::stdin().as_fd())?);
        let receiver_thread = thread::spawn(move || tunnel.run(&from_parent));
        io::Result::Ok((
            link,
            stdin.into(),
            [stdout.into(), stderr.into()],
            senders,
            is_suspended,
            receiver_thread,
        ))
    };
    let (link, stdin, sinks, senders, is_suspended, receiver_thread) =
        connect().cannot("create a pipe")?;
    // A debugger may stop `mpirun` for any time.
    is_suspended.store(plan.waits_for_debugger, Ordering::Relaxed);
    let output = OutputMerger::new(sinks, plan.terminal.is_some())?;
    let mut daemons = ChildDaemons::start(
        &plan,
        Some(agent),
        stdin,
        output,
        &launch_config,
        &descendant_nodes,
        link.as_fd(),
    )?;
    let is_complete = forward_messages(&link, &mut daemons, &is_suspended);
    daemons.close();
    let _ = link.shutdown(Shutdown::Both);
    while is_complete && !receiver_thread.is_finished() && !senders.iter().all(|s| s.is_finished())
    {
        thread::sleep(std::time::Duration::from_millis(1));
    }
    // Closing a TCP socket on which heartbeats still arrive would discard its unsent output.
    if uses_callback && is_complete {
        let _ = rustix::net::shutdown(io::stdout(), rustix::net::Shutdown::Write);
        let _ = receiver_thread.join();
    }
    Ok(())
}

/// Gives ranks what they would have inherited from `mpirun`.
fn apply_environment(plan: &mut NodePlan, launch_config: &LaunchConfig) -> Result<(), Failure> {
    umask(Mode::from_bits_truncate(launch_config.umask_bits));
    for app in &mut plan.apps {
        let variables = launch_config.list_variables();
        app.variables.splice(..0, variables.map(|(name, value)| (name.into(), value.into())));
    }
    let chdir_result = std::env::set_current_dir(&launch_config.directory);
    let has_absolute_directory = |rank| {
        plan.get_app_context(rank)
            .1
            .directory
            .as_ref()
            .is_some_and(|path| Path::new(path).is_absolute())
    };
    match chdir_result {
        Err(error) if !plan.ranks().into_iter().all(has_absolute_directory) => {
            Err(Failure::new(format!(
                "cannot enter the working directory {:?}: {error}. Choose another with -wdir",
                launch_config.directory
            )))
        }
        _ => Ok(()),
    }
}

/// Returns false if `mpirun` has disconnected.
fn forward_messages(
    link: &UnixStream,
    daemons: &mut ChildDaemons,
    is_suspended: &AtomicBool,
) -> bool {
    loop {
        let ready = sys::poll_readable([link.as_fd()].into_iter().chain(daemons.links()), None);
        for event in daemons.receive(&ready[1..]) {
            // A lost `mpirun` is noticed when its link is read.
            let _ = link::send(link, &event);
            if matches!(event, Event::Done { .. }) {
                return true;
            }
        }
        if ready[0] {
            let Ok(command) = link::receive(link) else { return false };
            if let AgentCommand::Signal {
                signal: signal @ (libc::SIGSTOP | libc::SIGCONT), ..
            } = command
            {
                is_suspended.store(signal == libc::SIGSTOP, Ordering::Relaxed);
            }
            daemons.send(&command);
        }
    }
}

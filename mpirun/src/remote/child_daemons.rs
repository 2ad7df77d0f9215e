//! The daemons that one process has started: its own node's agent, and relays on other nodes.
//!
//! Together they behave as one agent: commands go to all, their events and output are merged,
//! and one [`Event::Done`] comes last.

use crate::agent::{self, output::OutputMerger};
use crate::failure::{Context, Failure};
use crate::link::{self, AgentCommand, AgentStreams, Event, EventSender};
use crate::node_plan::NodePlan;
use crate::remote::shell::{RemoteShell, SharedProcess};
use crate::remote::{LaunchConfig, shared_step};
use crate::streams::stdin::StdinBroadcast;
use crate::sys;
use ferry_bootstrap::launcher_protocol::Notice;
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use std::fs::File;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// How long remote shells may take to end once their links are closed.
const SHELL_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct LocalAgent {
    pid: Pid,
    link: UnixStream,
    /// Its stdout and stderr, unless it writes to ours.
    output: Option<[OwnedFd; 2]>,
    /// The write end of its stdin, if that is a pipe from us.
    stdin_writer: Option<OwnedFd>,
}

impl LocalAgent {
    /// The agent shares our stdin, stdout and stderr. Call this before starting a thread.
    pub fn fork(plan: &NodePlan) -> Result<Self, Failure> {
        let (link, child_link) = UnixStream::pair().cannot("create a socket")?;
        let ends = AgentStreams { link: child_link, stdin: None, output: None };
        Self::fork_with(plan, ends, (link, None, None))
    }

    /// With `has_separate_stdin` the agent does not inherit stdin.
    pub fn fork_with_pipes(plan: &NodePlan, has_separate_stdin: bool) -> Result<Self, Failure> {
        let connect = || {
            let (link, child_link) = UnixStream::pair()?;
            let ((out, child_stdout), (err, child_stderr)) = (io::pipe()?, io::pipe()?);
            let (stdin, stdin_writer) = match has_separate_stdin {
                true if plan.streams.list_stdin_nodes(&plan.layout)[plan.node as usize] => {
                    io::pipe().map(|(r, w)| (Some(r.into()), Some(w.into())))?
                }
                true => (Some(File::open("/dev/null")?.into()), None),
                false => (None, None),
            };
            let ends = AgentStreams {
                link: child_link,
                stdin,
                output: Some([child_stdout.into(), child_stderr.into()]),
            };
            io::Result::Ok((ends, (link, Some([out.into(), err.into()]), stdin_writer)))
        };
        let (ends, parent_ends) = connect().cannot("create a pipe")?;
        Self::fork_with(plan, ends, parent_ends)
    }

    fn fork_with(
        plan: &NodePlan,
        ends: AgentStreams,
        (link, output, stdin_writer): (UnixStream, Option<[OwnedFd; 2]>, Option<OwnedFd>),
    ) -> Result<Self, Failure> {
        if let Some(pid) = sys::fork().cannot("start a process")? {
            return Ok(Self { pid, link, output, stdin_writer });
        }
        drop((link, output, stdin_writer));
        let redirected = ends.stdin.map_or(Ok(()), dup2_stdin).and_then(|()| {
            ends.output.map_or(Ok(()), |[out, err]| dup2_stdout(out).and(dup2_stderr(err)))
        });
        match redirected {
            Ok(()) => agent::run(plan, ends.link),
            Err(_) => std::process::exit(1),
        }
    }
}

enum DaemonKind {
    Agent {
        pid: Pid,
        host: String,
    },
    Relay(RemoteShell),
    /// The threads that merge the output of the others.
    Merger,
}

struct ChildDaemon {
    kind: DaemonKind,
    link: UnixStream,
    is_done: bool,
}

#[derive(Default)]
pub struct ChildDaemons {
    daemons: Vec<ChildDaemon>,
    stderr_mid_line: bool,
}

impl ChildDaemons {
    /// For a job that has no other node.
    pub fn from_agent(agent: LocalAgent, plan: &NodePlan) -> Self {
        let mut children = Self::default();
        children
            .add_daemon(DaemonKind::Agent { pid: agent.pid, host: plan.host().into() }, agent.link);
        children
    }

    /// Starts `nodes` as a tree, and forwards `stdin` to those that read it. It may
    /// block until `interrupt` is readable.
    pub fn start(
        plan: &NodePlan,
        agent: Option<LocalAgent>,
        stdin: OwnedFd,
        mut output: OutputMerger,
        launch_config: &LaunchConfig,
        nodes: &[u32],
        interrupt: BorrowedFd,
    ) -> Result<Self, Failure> {
        let mut children = Self::default();
        let stdin_nodes = plan.streams.list_stdin_nodes(&plan.layout);
        let mut broadcast = StdinBroadcast::default();
        if let Some(mut agent) = agent {
            if let Some(ends) = agent.output.take() {
                output.add_sources(ends, stdin_nodes[plan.node as usize])?;
            }
            broadcast.0.extend(agent.stdin_writer.take());
            children = Self::from_agent(agent, plan);
        }
        let (merger_link, child_link) = UnixStream::pair().cannot("create a socket")?;
        let reporter = EventSender::new(child_link);
        let subtrees = launch_config.split_into_subtrees(nodes);
        let hosts: Vec<_> = subtrees.iter().map(|subtree| plan.layout.host(subtree[0])).collect();
        let step = shared_step::start(launch_config, &hosts, interrupt).unwrap_or_else(|failure| {
            let topic = "one Slurm step for several nodes failed, so each gets its own, as with FERRY_SLURM_SHARED_STEP=0";
            reporter.report(Event::Notice(Notice::with_detail(topic, failure.to_string())));
            None
        });
        let mut connections = step.into_iter().flat_map(|step| {
            std::iter::repeat(SharedProcess::new(step.process.into())).zip(step.connections)
        });
        for subtree in subtrees {
            let plan = NodePlan { node: subtree[0], ..plan.clone() };
            let (link, child_link) = UnixStream::pair().cannot("create a socket")?;
            let reads_stdin = subtree.iter().any(|&node| stdin_nodes[node as usize]);
            let stdin = reads_stdin.then(|| broadcast.add_reader());
            let ends = AgentStreams {
                link: child_link,
                stdin: stdin.transpose().cannot("create a pipe")?,
                output: Some(output.connect_relay(reads_stdin)?),
            };
            match RemoteShell::start(plan, launch_config, connections.next(), &subtree[1..], ends) {
                Ok(shell) => children.add_daemon(DaemonKind::Relay(shell), link),
                Err(failure) => {
                    reporter.report(Event::Failed(failure));
                    break;
                }
            }
        }
        broadcast.start(stdin).cannot("forward stdin")?;
        let output_threads = output.start(&reporter)?;
        std::thread::spawn(move || {
            reporter.report(Event::Done { stderr_mid_line: output_threads.wait() })
        });
        children.add_daemon(DaemonKind::Merger, merger_link);
        Ok(children)
    }

    fn add_daemon(&mut self, kind: DaemonKind, link: UnixStream) {
        self.daemons.push(ChildDaemon { kind, link, is_done: false });
    }

    pub fn has_relays(&self) -> bool {
        self.daemons.iter().any(|daemon| matches!(daemon.kind, DaemonKind::Relay(_)))
    }

    pub fn links(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.daemons.iter().filter(|daemon| !daemon.is_done).map(|daemon| daemon.link.as_fd())
    }

    /// `ready` indicates which of [`Self::links`] can be read.
    pub fn receive(&mut self, ready: &[bool]) -> Vec<Event> {
        let mut events = Vec::new();
        let live = self.daemons.iter_mut().filter(|daemon| !daemon.is_done);
        for (daemon, _) in live.zip(ready).filter(|(_, ready)| **ready) {
            match link::receive(&daemon.link) {
                Ok(Event::Done { stderr_mid_line }) => {
                    daemon.is_done = true;
                    if !matches!(daemon.kind, DaemonKind::Relay(_)) {
                        self.stderr_mid_line |= stderr_mid_line;
                    }
                }
                Ok(event) => events.push(event),
                Err(_) => {
                    daemon.is_done = true;
                    events.push(Event::Failed(Failure::new(daemon.describe_disconnect())));
                }
            }
        }
        if self.daemons.iter().all(|daemon| daemon.is_done) {
            events.push(Event::Done { stderr_mid_line: self.stderr_mid_line });
        }
        events
    }

    pub fn send(&mut self, command: &AgentCommand) {
        let frame = link::encode_frame(command).expect("every command can be encoded");
        for daemon in self.daemons.iter_mut().filter(|daemon| !daemon.is_done) {
            match &mut daemon.kind {
                DaemonKind::Merger => {}
                DaemonKind::Relay(shell)
                    if matches!(command, AgentCommand::Kill) && !shell.is_connected() =>
                {
                    shell.terminate(Instant::now());
                }
                // A disconnected daemon is detected when its link is read.
                _ => drop(daemon.link.write_all(&frame)),
            }
        }
    }

    /// Terminates the remaining daemons and waits for them.
    pub fn close(self) {
        self.daemons.iter().for_each(|daemon| drop(daemon.link.shutdown(Shutdown::Write)));
        let deadline = Instant::now() + SHELL_EXIT_TIMEOUT;
        for ChildDaemon { kind, link, .. } in self.daemons {
            drop(link);
            match kind {
                // Waiting adds the ranks' CPU time to ours, for `time mpirun`.
                DaemonKind::Agent { pid, .. } => drop(waitpid(Some(pid), WaitOptions::empty())),
                DaemonKind::Relay(mut shell) => shell.terminate(deadline),
                DaemonKind::Merger => {}
            }
        }
    }
}

impl ChildDaemon {
    fn describe_disconnect(&mut self) -> String {
        match &mut self.kind {
            DaemonKind::Agent { host, .. } => {
                format!("the agent on host {host} died, and its ranks with it")
            }
            DaemonKind::Relay(shell) => shell.describe_failure(),
            DaemonKind::Merger => "the job's output can no longer be delivered".into(),
        }
    }
}

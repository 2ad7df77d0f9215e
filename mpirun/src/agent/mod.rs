//! The process that starts and monitors the ranks of one node. It reports events and executes
//! commands; `job` decides what an event means for the job.
//!
//! It is a session leader and a child subreaper, so it outlives a killed `mpirun` and can find
//! every process of the job.

mod descendants;
mod elf_dependencies;
mod foreign_mpi_detector;
pub mod libraries;
pub mod output;
mod program;
mod spawn;
mod wire_up;

use crate::failure::{Context, Failure};
use crate::install_prefix::InstallPrefix;
use crate::link::{self, AgentCommand, CpuShare, Event, EventSender, NodeInfo, RankEvent};
use crate::node_plan::NodePlan;
use crate::pbs::PbsJob;
use crate::signals::SignalFd;
use crate::{cpus, sys};
use ferry_bootstrap::launcher_protocol::{AGENT_NAME, JOB_VARIABLE, Notice, SLOT_TABLE_VARIABLE};
use ferry_bootstrap::status;
use foreign_mpi_detector::ForeignMpiDetector;
use output::OutputMerger;
use rustix::process::{Pid, Signal, getpid, kill_process_group, set_child_subreaper, setsid};
use spawn::Spawner;
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use wire_up::WireUp;

/// How long the ranks' own children, such as a `tee`, may run on after the last rank.
const DESCENDANT_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Timeout for flushing output after the link to `mpirun` has closed.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

struct Agent<'a> {
    plan: &'a NodePlan,
    commands: &'a UnixStream,
    reporter: &'a EventSender,
    child_signals: SignalFd,
    wire_up: WireUp<'a>,
    foreign_mpi_detector: ForeignMpiDetector,
    /// The rank of each process that is not yet reaped, whose id also names its process group.
    running_ranks: HashMap<Pid, u32>,
}

pub fn run(plan: &NodePlan, link: UnixStream) -> ! {
    let Ok(events) = link.try_clone() else { std::process::exit(1) };
    let reporter = EventSender::new(events);
    let stderr_mid_line = run_node(plan, &link, &reporter).unwrap_or_else(|mut failure| {
        if plan.has_remote_nodes {
            failure =
                Failure::with_status(failure.status, format!("on host {}: {failure}", plan.host()));
        }
        descendants::kill_descendants();
        reporter.report(Event::Failed(failure));
        false
    });
    reporter.report(Event::Done { stderr_mid_line });
    std::process::exit(0)
}

/// Returns whether stderr ends in a partial line.
fn run_node(
    plan: &NodePlan,
    commands: &UnixStream,
    reporter: &EventSender,
) -> Result<bool, Failure> {
    setsid().cannot("start a session")?;
    rustix::thread::set_name(AGENT_NAME).cannot("name the agent")?;
    set_child_subreaper(Some(getpid())).cannot("become a child subreaper")?;
    if let Some(Err(reason)) = plan.pbs_job.as_ref().map(PbsJob::attach_session) {
        let topic = "pbs_attach failed, so PBS does not track some ranks";
        let detail = format!("on host {}: {reason}", plan.host());
        reporter.report(Event::Notice(Notice::with_detail(topic, detail)));
    }
    let prefix = InstallPrefix::find()?;
    let mut agent = Agent {
        plan,
        commands,
        reporter,
        child_signals: SignalFd::open(&[Signal::CHILD]).cannot("catch signals")?,
        wire_up: WireUp::listen(plan, reporter)?,
        foreign_mpi_detector: ForeignMpiDetector::new(&prefix)?,
        running_ranks: HashMap::new(),
    };
    let mut variables = vec![(JOB_VARIABLE, agent.wire_up.socket_name().into())];
    let slot_table = plan.slot_table.as_ref().map(|table| table.publish(plan.host()));
    let (_slot_table_file, slot_table_path) =
        slot_table.transpose().cannot("share the slot table")?.unzip();
    // An empty value hides the table of an enclosing job.
    variables.push((SLOT_TABLE_VARIABLE, slot_table_path.unwrap_or_default()));
    variables.extend(agent.foreign_mpi_detector.build_variables());
    let spawner = Spawner::new(plan, &prefix, variables)?;
    let mut output = OutputMerger::for_stdio([None, None], plan.terminal.is_some())?;
    let mut rank_cpus = plan.rank_cpus.clone();
    if plan.has_remote_nodes {
        let Some(shares) = wait_for_start(plan, commands, reporter)? else { return Ok(false) };
        agent.wire_up.set_oversubscription(&shares);
        rank_cpus.clone_from(&shares[plan.node as usize].rank_cpus);
    }
    if cpus::unbind_from_missing_cpus(&mut rank_cpus) {
        let text = "FERRY_TOPOLOGY has CPUs that the job lacks, so their ranks stay unbound";
        reporter.report(Event::Notice(text.to_owned().into()));
    }
    spawner.spawn_all(&rank_cpus, &mut output, |pid, rank| {
        _ = agent.running_ranks.insert(pid, rank)
    })?;
    // Started after the ranks, since forking is faster and safer without threads.
    let mut output_threads = output.start(reporter)?;
    reporter.report(Event::Started(spawner.list_started_programs(&agent.running_ranks)));
    if plan.waits_for_debugger {
        sys::poll_readable([commands.as_fd()], None);
    }

    agent.supervise_ranks();
    agent.signal_ranks(Signal::KILL, None);
    descendants::kill_descendants();

    output_threads.finish();
    while !sys::poll_readable([output_threads.as_fd(), commands.as_fd()], None)[0] {
        if link::receive::<AgentCommand>(commands).is_err() {
            sys::poll_readable([output_threads.as_fd()], Some(Instant::now() + FLUSH_TIMEOUT));
            return Ok(false);
        }
    }
    // With remote nodes, this agent is not the last writer to stderr.
    Ok(output_threads.wait() && !plan.has_remote_nodes)
}

/// Waits for the other nodes, so that no rank starts unless all can. `None` if the job is
/// cancelled.
fn wait_for_start(
    plan: &NodePlan,
    commands: &UnixStream,
    reporter: &EventSender,
) -> Result<Option<Vec<CpuShare>>, Failure> {
    reporter.report(Event::Ready(NodeInfo {
        node: plan.node,
        rank_count: plan.ranks().len() as u32,
        cpuset_id: cpus::get_cpuset_id()?,
        usable_cpu_count: cpus::count_usable_cpus() as u32,
        topology: cpus::read_topology()?,
    }));
    loop {
        match link::receive(commands) {
            Ok(AgentCommand::Start(shares)) => return Ok(Some(shares)),
            Ok(AgentCommand::Kill) | Err(_) => return Ok(None),
            Ok(_) => {}
        }
    }
}

impl Agent<'_> {
    /// Returns when no process is left, or when those that are left must be killed.
    fn supervise_ranks(&mut self) {
        let mut deadline = None;
        loop {
            // A job that a rank spawned runs to its end, even if that rank did not wait for it.
            if deadline.take_if(|time| *time <= Instant::now()).is_some()
                && !descendants::has_child_named(ferry_bootstrap::spawn::LAUNCHER_NAME)
            {
                return;
            }
            if self.running_ranks.is_empty() {
                deadline.get_or_insert(Instant::now() + DESCENDANT_GRACE_PERIOD);
            }
            let mut agent_fds = vec![self.commands.as_fd(), self.child_signals.as_fd()];
            agent_fds.extend(self.foreign_mpi_detector.socket());
            let ready = sys::poll_readable(
                agent_fds.iter().copied().chain(self.wire_up.sockets()),
                deadline,
            );
            let (ready, ranks_ready) = ready.split_at(agent_fds.len());
            self.wire_up.handle_ready_sockets(ranks_ready);
            if ready.get(2) == Some(&true)
                && let Some(failure) = self.foreign_mpi_detector.take_failure()
            {
                self.reporter.report(Event::Failed(failure));
            }
            if ready[1] && !self.reap_children() {
                return;
            }
            if ready[0] {
                match link::receive(self.commands) {
                    Ok(AgentCommand::Signal { signal, except }) => Signal::from_named_raw(signal)
                        .into_iter()
                        .for_each(|s| self.signal_ranks(s, except)),
                    Ok(AgentCommand::Addresses(cards)) => self.wire_up.complete_fence(&cards),
                    Ok(AgentCommand::Status) => self.query_rank_status(),
                    Ok(AgentCommand::Start(_) | AgentCommand::Resume) => {}
                    Ok(AgentCommand::Kill) | Err(_) => return,
                }
            }
        }
    }

    /// Runs in a thread, since a stopped rank blocks the query.
    fn query_rank_status(&self) {
        let (job, ranks, reporter) =
            (status::derive_job_name(&self.plan.secret), self.plan.ranks(), self.reporter.clone());
        let query = move || reporter.report(Event::Status(status::query_ranks(&job, &ranks)));
        // If `ulimit -u` prevents the thread, the query gets no reply and the job continues.
        let _ = std::thread::Builder::new().spawn(query);
    }

    /// Returns false when no child process remains.
    fn reap_children(&mut self) -> bool {
        let _ = self.child_signals.read_signal();
        loop {
            let (pid, status) = match sys::reap_child() {
                Ok(Some(exit)) => exit,
                other => return other.is_ok(),
            };
            if let Some(rank) = self.running_ranks.remove(&pid) {
                self.wire_up.mark_exited(rank);
                let exited = RankEvent::Exited(status.code().unwrap_or_default() as u8);
                let change = status.signal().map_or(exited, RankEvent::Killed);
                self.reporter.report(Event::Rank(rank, change));
            }
        }
    }

    fn signal_ranks(&self, signal: Signal, except: Option<u32>) {
        for (&group, _) in self.running_ranks.iter().filter(|&(_, &rank)| Some(rank) != except) {
            let _ = kill_process_group(group, signal);
        }
    }
}

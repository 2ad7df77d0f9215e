//! The job as a whole: signals, the timeout, and termination on failure.

mod cause;
mod cpu_shares;
mod rank_table;

use crate::agent::output::OutputMerger;
use crate::check::Findings;
use crate::container;
use crate::debugger::ProcessTable;
use crate::failure::{Context, Failure};
use crate::link::{AgentCommand, Event, NodeInfo};
use crate::node_plan::NodePlan;
use crate::placement::Placement;
use crate::plan::{Plan, RemotePlan};
use crate::profile::Profile;
use crate::remote::child_daemons::{ChildDaemons, LocalAgent};
use crate::signals::{self, SignalFd};
use crate::status::{server::StatusServer, view};
use crate::sys;
use cause::Cause;
use cpu_shares::compute_cpu_shares;
use ferry_bootstrap::address_table::AddressFile;
use ferry_bootstrap::layout::Layout;
use ferry_bootstrap::notices::PrintedNotices;
use ferry_bootstrap::status::derive_job_name;
use rank_table::RankTable;
use rustix::process::Signal;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// Ranks often fail together, and the one with the explanation may not be the first.
const FAILURE_GRACE_PERIOD: Duration = Duration::from_millis(200);
/// If all ranks exit with 0 this close together, a missing `MPI_Finalize` is no failure.
/// Any longer, and their peers would report the lost connections first.
const UNFINALIZED_EXIT_WINDOW: Duration = Duration::from_millis(1500);
const SIGTERM_GRACE_PERIOD: Duration = Duration::from_secs(1);
const SIGNAL_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// How long a terminated job waits for a stalled reader of its output.
const OUTPUT_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// Tools such as `timeout` signal both a process and its group; that counts as one signal.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(250);
/// Time for a command to reach other nodes before `mpirun` suspends itself.
const SUSPEND_DELAY: Duration = Duration::from_millis(200);

const TERMINATING_SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
const FORWARDED_SIGNALS: [Signal; 5] =
    [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::TSTP, Signal::CONT];

struct Job<'a> {
    layout: &'a Layout,
    placement: &'a Placement,
    daemons: ChildDaemons,
    ready_nodes: Vec<NodeInfo>,
    /// Ranks may be running.
    has_started: bool,
    rank_table: RankTable,
    process_table: ProcessTable,
    waits_for_debugger: bool,
    /// `None` under `--quiet`.
    notices: Option<PrintedNotices>,
    addresses: BTreeMap<u32, Vec<u8>>,
    /// The pending commands that terminate the job, earliest first.
    scheduled_commands: VecDeque<(Instant, AgentCommand)>,
    timeout: Option<(Instant, Duration)>,
    interrupted_at: Option<Instant>,
    flush_deadline: Option<Instant>,
    status_server: StatusServer,
    profile: Profile,
    findings: Findings,
    /// The timeout, once it has expired and the ranks' status is being queried.
    expired_timeout: Option<Duration>,
}

/// Returns the output of `--dry-run`.
pub fn format_dry_run(plan: &Plan) -> Result<String, Failure> {
    let mut notices = print_plan_notices(plan);
    if plan.remote.is_some() && !plan.placement.has_substitute_topology() {
        let text = "--dry-run assumes that each host has this machine's CPUs; see FERRY_TOPOLOGY";
        notices.iter_mut().for_each(|all| all.print_once(&text.to_owned().into()));
    }
    plan.placement.format_dry_run(&plan.node.layout)
}

/// `None` under `--quiet`.
fn print_plan_notices(plan: &Plan) -> Option<PrintedNotices> {
    let mut notices = (!plan.is_quiet).then(PrintedNotices::default)?;
    plan.notices.iter().for_each(|text| notices.print_once(&text.clone().into()));
    Some(notices)
}

/// A spawned job ends if its `parent` socket closes before a byte comes from it.
pub fn run(mut plan: Plan, mut parent: Option<File>) -> Result<(), Failure> {
    let notices = print_plan_notices(&plan);
    if plan.remote.is_none() {
        plan.node.rank_cpus = plan.placement.bind_local_ranks(&plan.node.layout)?;
    }
    let profile = Profile::new(plan.profile.as_ref(), &plan.node)?;
    let findings = Findings::new(plan.check.as_ref())?;
    if plan.node.waits_for_debugger {
        // Although it is ignored, a debugger would stop at it when a link closes.
        signals::block(&[Signal::PIPE]).cannot("block a signal")?;
    }
    let under_nohup = signals::is_ignored(Signal::HUP);
    let caught = TERMINATING_SIGNALS.into_iter().chain(FORWARDED_SIGNALS);
    let caught: Vec<_> = caught.filter(|&signal| !(signal == Signal::HUP && under_nohup)).collect();
    let signal_fd = SignalFd::open(&caught).cannot("catch signals")?;
    let mut job = Job {
        layout: &plan.node.layout,
        placement: &plan.placement,
        daemons: start_daemons(&plan, &signal_fd)?,
        ready_nodes: Vec::new(),
        has_started: plan.remote.is_none(),
        rank_table: RankTable::new(plan.node.layout.size()),
        notices,
        process_table: ProcessTable::default(),
        waits_for_debugger: plan.node.waits_for_debugger,
        addresses: BTreeMap::new(),
        scheduled_commands: VecDeque::new(),
        timeout: plan.timeout.map(|timeout| (Instant::now() + timeout, timeout)),
        interrupted_at: None,
        flush_deadline: None,
        status_server: StatusServer::bind(
            &derive_job_name(&plan.node.secret),
            plan.node.layout.size(),
        )
        .cannot("listen for ferry status")?,
        profile,
        findings,
        expired_timeout: None,
    };
    let stderr_mid_line = 'job: loop {
        let descriptors =
            [signal_fd.as_fd(), job.status_server.as_fd()].into_iter().chain(job.daemons.links());
        let descriptors = descriptors.chain(parent.as_ref().map(File::as_fd));
        let mut ready = sys::poll_readable(descriptors, job.next_deadline());
        if let Some(mut parent) = parent.take_if(|_| ready.pop() == Some(true))
            && parent.read_exact(&mut [0]).is_err()
        {
            // The agents end their ranks when this process is gone.
            std::process::exit(1);
        }
        while ready[0]
            && let Some(signal) = signal_fd.read_signal()
        {
            job.on_signal(signal);
        }
        if ready[1] && job.status_server.accept_client() {
            job.request_status();
        }
        for event in job.daemons.receive(&ready[2..]) {
            match event {
                Event::Done { stderr_mid_line } => break 'job stderr_mid_line,
                event => job.on_event(event),
            }
        }
        if job.flush_deadline.is_some_and(|time| time <= Instant::now()) {
            break false;
        }
        job.on_timer();
    };
    let Job { layout, daemons, rank_table, flush_deadline, profile, mut findings, .. } = job;
    daemons.close();
    let shown = profile.write_report(layout, stderr_mid_line, flush_deadline);
    let stderr_mid_line = stderr_mid_line && shown != Ok(true);
    let checked = findings.write_report(stderr_mid_line, flush_deadline);
    report_result(&rank_table, &plan.node, stderr_mid_line && checked == Ok(false), flush_deadline)
        .and(shown.and(checked))?;
    if findings.has_error() { Err(Failure::silent(1)) } else { Ok(()) }
}

fn start_daemons(plan: &Plan, signal_fd: &SignalFd) -> Result<ChildDaemons, Failure> {
    let Plan { node, remote, .. } = plan;
    let Some(RemotePlan { launch_config, nodes }) = remote else {
        return Ok(ChildDaemons::from_agent(LocalAgent::fork(node)?, node));
    };
    let has_local_ranks = nodes.len() < node.layout.node_count() as usize;
    // A local rank inherits stdin, unless it must share it with remote ranks.
    let stdin_nodes = node.streams.list_stdin_nodes(&node.layout);
    let has_remote_reader = nodes.iter().any(|&node| stdin_nodes[node as usize]);
    let agent = has_local_ranks.then(|| LocalAgent::fork_with_pipes(node, has_remote_reader));
    let agent = agent.transpose()?;
    // In the background, reading the terminal for a remote rank then fails instead of stopping us.
    signals::block(&[Signal::TTIN]).cannot("block a signal")?;
    let stdin = io::stdin().as_fd().try_clone_to_owned().cannot("use stdin")?;
    let output = OutputMerger::for_stdio(node.streams.create_shared_files()?, false)?;
    ChildDaemons::start(node, agent, stdin, output, launch_config, nodes, signal_fd.as_fd())
}

fn report_result(
    rank_table: &RankTable,
    plan: &NodePlan,
    stderr_mid_line: bool,
    flush_deadline: Option<Instant>,
) -> Result<(), Failure> {
    let Some(mut failure) = rank_table.get_failure(&plan.layout) else { return Ok(()) };
    if rank_table.has_failed_before_init()
        && let Some(advice) = container::describe_missing_mount(&plan.apps)
    {
        failure.append_clause(advice);
    }
    // From here on a signal may simply kill us, should stderr block.
    let _ = signals::unblock(&TERMINATING_SIGNALS);
    if !sys::poll_writable(io::stderr().as_fd(), flush_deadline) {
        failure = Failure::silent(failure.status);
    }
    if stderr_mid_line && !failure.is_silent() {
        let _ = io::stderr().write_all(b"\n");
    }
    if rank_table.first_cause() == Some(&Cause::Interrupted(Signal::INT)) {
        // A shell stops its script only if the command died of the signal.
        let _ = failure.report("mpirun");
        signals::raise(Signal::INT);
        failure = Failure::silent(failure.status);
    }
    Err(failure)
}

impl Job<'_> {
    fn next_deadline(&self) -> Option<Instant> {
        let command = self.scheduled_commands.front().map(|(time, _)| *time);
        [
            command,
            self.timeout.map(|(time, _)| time),
            self.flush_deadline,
            self.status_server.deadline(),
            self.findings.print_deadline,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn on_event(&mut self, event: Event) {
        let was_terminating = self.rank_table.is_terminating();
        let lacked_finalize = self.rank_table.lacks_only_finalize();
        match event {
            Event::Ready(node) => {
                self.ready_nodes.push(node);
                if self.ready_nodes.len() == self.layout.node_count() as usize && !was_terminating {
                    match compute_cpu_shares(&mut self.ready_nodes, self.layout, self.placement) {
                        Ok(shares) => {
                            self.has_started = true;
                            self.daemons.send(&AgentCommand::Start(shares));
                        }
                        Err(failure) => self.rank_table.begin_termination(Cause::Launcher(failure)),
                    }
                }
            }
            Event::Started(programs) => {
                if self.process_table.add_node(self.layout, programs) && self.waits_for_debugger {
                    self.daemons.send(&AgentCommand::Resume);
                }
            }
            Event::Rank(rank, change) => self.rank_table.record(rank, change),
            Event::Notice(notice) => {
                self.notices.iter_mut().for_each(|all| all.print_once(&notice))
            }
            Event::Address(rank, address) => {
                self.addresses.insert(rank, address);
                if self.addresses.len() == self.layout.size() as usize {
                    let addresses = std::mem::take(&mut self.addresses).into_values();
                    let contents = AddressFile::encode(&Vec::from_iter(addresses));
                    self.daemons.send(&AgentCommand::Addresses(contents));
                }
            }
            Event::Status(replies) => self.status_server.record_replies(replies),
            Event::Profile(rank, entries) => self.profile.add(rank, entries),
            Event::Finding(finding) => self.findings.add(finding),
            Event::Failed(failure) => self.rank_table.begin_termination(Cause::Launcher(failure)),
            Event::OutputClosed => self.rank_table.output_closed(),
            Event::Done { .. } => unreachable!("ends the loop"),
        }
        if self.rank_table.lacks_only_finalize() && !lacked_finalize {
            self.schedule_termination(UNFINALIZED_EXIT_WINDOW, Signal::TERM, SIGTERM_GRACE_PERIOD);
        } else if self.rank_table.is_terminating() && !was_terminating {
            self.schedule_termination(FAILURE_GRACE_PERIOD, Signal::TERM, SIGTERM_GRACE_PERIOD);
        }
    }

    fn request_status(&mut self) {
        if self.status_server.begin_query() {
            self.daemons.send(&AgentCommand::Status);
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        let now = Instant::now();
        if signal == Signal::TSTP {
            self.daemons
                .send(&AgentCommand::Signal { signal: Signal::STOP.as_raw(), except: None });
            if self.daemons.has_relays() {
                std::thread::sleep(SUSPEND_DELAY);
            }
            signals::raise(Signal::STOP);
        } else if FORWARDED_SIGNALS.contains(&signal) {
            self.daemons.send(&AgentCommand::Signal { signal: signal.as_raw(), except: None });
        } else if self.interrupted_at.is_none() {
            self.interrupted_at = Some(now);
            self.terminate(Cause::Interrupted(signal), signal, SIGNAL_GRACE_PERIOD);
        } else if self.interrupted_at.is_some_and(|first| now > first + DUPLICATE_SIGNAL_WINDOW) {
            self.terminate(Cause::Interrupted(signal), Signal::KILL, Duration::ZERO);
        }
    }

    fn on_timer(&mut self) {
        let now = Instant::now();
        self.findings.on_timer(now);
        if let Some((_, timeout)) = self.timeout.take_if(|(time, _)| *time <= now) {
            self.expired_timeout = Some(timeout);
            self.request_status();
        }
        if let Some(replies) = self.status_server.finish_query()
            && let Some(timeout) = self.expired_timeout.take()
        {
            if replies.iter().any(|reply| reply.1.is_some())
                && sys::poll_writable(io::stderr().as_fd(), Some(now))
            {
                let _ = io::stderr().write_all(view::format_table(replies).as_bytes());
            }
            self.terminate(Cause::TimedOut(timeout), Signal::TERM, SIGTERM_GRACE_PERIOD);
        }
        while let Some((_, command)) =
            self.scheduled_commands.pop_front_if(|(time, _)| *time <= now)
        {
            self.rank_table.close();
            self.daemons.send(&command);
        }
    }

    /// Terminates the job at the user's request, within a bounded time.
    fn terminate(&mut self, cause: Cause, signal: Signal, grace_period: Duration) {
        self.rank_table.begin_termination(cause);
        self.schedule_termination(Duration::ZERO, signal, grace_period);
        self.flush_deadline = Some(Instant::now() + grace_period + OUTPUT_FLUSH_TIMEOUT);
    }

    fn schedule_termination(&mut self, delay: Duration, signal: Signal, grace_period: Duration) {
        if !self.has_started {
            self.scheduled_commands = [(Instant::now(), AgentCommand::Kill)].into();
            return;
        }
        let start = Instant::now() + delay;
        // A rank that aborts is busy writing out its streams.
        let except = self.rank_table.aborting_rank();
        let first = AgentCommand::Signal { signal: signal.as_raw(), except };
        self.scheduled_commands =
            [(start, first), (start + grace_period, AgentCommand::Kill)].into();
    }
}

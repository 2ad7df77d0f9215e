//! Starting the link on a real adapter, and checking that its port reaches the other nodes.

use super::adapter::{InitializedDevice, JobShape, StartError};
use super::connection_manager::{ConnectionEvent, ConnectionManager};
use super::datagram::{ConnectionStatus, DatagramCodec};
use super::manager_thread::ProcessServices;
use super::plugin::Plugin;
use super::port_selection::{self, Candidate, NumaDistances, format_port};
use super::reachability::{self, Reachability};
use super::report::{format_memlock_warning, format_striping_warning};
use super::striping::{self, MIN_MEMLOCK_BYTES_PER_RAIL, StartedRail};
use super::{RuntimeServices, Verbs};
use crate::{ErrorKind, Peer, TransportError};
use ferry_bootstrap::BootstrapError;
use ferry_bootstrap::job::Job;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_config::{Settings, TransportKind, Value};
use ferry_memory::pinned::{MemoryMonitor, UnmapMonitor};
use ferry_sys::{cpu_topology, memlock};
use ferry_verbs_interface::{Device, ForkProtection, PortInfo};
use std::collections::VecDeque;
use std::rc::Rc;

/// Published by each rank after its probe: why that failed, or nothing.
const PROBE_FAILURE_KEY: &str = "verbs probe";
/// Published with it: one byte if the rank has a further port to try.
const NEXT_PORT_KEY: &str = "verbs next";
/// A failed round takes about three seconds.
const MAX_PROBE_ROUNDS: usize = 6;
const NOT_STARTED_TOPIC: &str = "warning: RDMA did not start, so TCP is used";

type ReachabilityQuery = Box<dyn Fn(Peer) -> Result<Reachability, TransportError>>;

type StartedPort = StartedRail<ProcessServices>;

/// The link between its start, which precedes the job's fence, and its check, which follows it.
#[derive(Default)]
pub struct Startup {
    plugin: Option<Plugin>,
    memlock_limit: Option<usize>,
    candidates: VecDeque<Candidate>,
    /// Empty unless a candidate has started.
    rails: Vec<StartedPort>,
    /// Present if the memlock limit allows fewer rails than the candidate has.
    memlock_notice: Option<Notice>,
    /// Whether the node has a usable port, even if it did not start.
    pub has_adapter: bool,
    /// Why the devices that the node has are unusable.
    unusable_reason: Option<String>,
}

impl Startup {
    /// Starts the preferred port, and publishes its address. Loads nothing on a machine that has no
    /// device.
    pub fn begin(job: &Job, settings: &Settings) -> Result<Self, TransportError> {
        let mut startup = Self::default();
        let device_names = list_kernel_devices();
        if device_names.is_empty() {
            return Ok(startup);
        }
        // This comes first, since libibverbs complains of a low soft limit as it starts.
        startup.memlock_limit = memlock::raise_limit();
        let plugin = match Plugin::load() {
            Ok(plugin) => startup.plugin.insert(plugin),
            Err(error) => {
                let detail = format!(
                    "{error}. Ferry needs libibverbs for it, \
                     and to have been built where libibverbs-dev was installed"
                );
                job.print_notice(Notice::with_detail(
                    "warning: an RDMA adapter is not used",
                    detail,
                ));
                return Ok(startup);
            }
        };
        let (all_ports, requested) = (plugin.list_ports(), &settings.verbs_device);
        let mut ports = all_ports.clone();
        ports.retain(|port| requested.includes(port.get_device_name(), port.number));
        let distances = NumaDistances::read(&cpu_topology::get_allowed_cpus());
        let local_rank = list_local_ranks(job).take_while(|&rank| rank != job.rank).count();
        let get_distance = |port: &_| distances.get_distance(port);
        startup.candidates =
            port_selection::list_candidates(&ports, local_rank, get_distance).into();
        startup.has_adapter = !startup.candidates.is_empty();
        if startup.has_adapter {
            return startup.start_next_port(job, settings).map(|()| startup);
        }
        let reason = port_selection::explain_unusable_devices(&device_names, &all_ports);
        if !requested.0.is_empty() {
            let (list, host) = (requested.to_text(), job.host_of(job.rank));
            let message = format!("cannot use FERRY_VERBS_DEVICE={list} on {host}, where {reason}");
            return Err(TransportError::new(ErrorKind::Configuration, message));
        }
        startup.unusable_reason = Some(reason);
        Ok(startup)
    }

    pub fn has_started(&self) -> bool {
        !self.rails.is_empty()
    }

    /// Collective, after the fence. Returns the link, and the reachability of any peer.
    pub fn finish(
        &mut self,
        job: &Job,
        settings: &Settings,
    ) -> Result<(Option<Box<Verbs>>, ReachabilityQuery), TransportError> {
        let is_working = self.find_working_port(job, settings)?;
        let rails = Some(std::mem::take(&mut self.rails)).filter(|it| is_working && !it.is_empty());
        let link = rails.map(|rails| self.create_link(rails, job, settings));
        let get_reachability =
            reachability::query_reachability(job).map_err(TransportError::from_bootstrap)?;
        let query = move |peer| match get_reachability(peer) {
            Ok(Reachability::Reachable) if !is_working => Ok(Reachability::StartFailed),
            result => result.map_err(TransportError::from_bootstrap),
        };
        Ok((link, Box::new(query)))
    }

    /// For a `peer` that is reached by TCP since it is [`Reachability::Unreachable`].
    pub fn explain_tcp_route(&self, job: &Job, peer: Peer) {
        let (host, peer_host) = (job.host_of(job.rank), job.host_of(peer));
        let detail = match &self.unusable_reason {
            Some(reason) => format!("on {host}, {reason}"),
            None if self.has_adapter => format!(
                "{peer_host} has no usable port in the same subnet and partition as that of {host}"
            ),
            None => return,
        };
        let detail = detail + ". If that is intended, set FERRY_TRANSPORTS=shm,tcp";
        job.print_notice(Notice::with_detail("warning: TCP is used instead of RDMA", detail));
    }

    /// Replaces the port with the next candidate that starts, and publishes its address.
    fn start_next_port(&mut self, job: &Job, settings: &Settings) -> Result<(), TransportError> {
        self.rails.clear();
        let mut failures = Vec::new();
        while let Some(candidate) = self.candidates.pop_front() {
            match self.start_rails(&candidate, job, settings) {
                Ok(()) => break,
                Err(error @ StartError::MemlockTooLow { .. }) => {
                    let detail = format!("{error}, so TCP is used");
                    job.print_notice(format_memlock_warning(self.memlock_limit, &detail));
                    self.candidates.clear();
                    failures.clear();
                }
                Err(error) => {
                    failures.push(format!("{}: {error}", format_port(&candidate.ports[0])))
                }
            }
        }
        if let Some(failure) = failures.first() {
            let detail = format!("on {}, port {failure}", job.host_of(job.rank));
            job.print_notice(make_fallback_notice(self.rails.first(), detail));
        }
        reachability::publish_addresses(job, self.rails.iter().map(|rail| &rail.device))
    }

    /// Fails only if the candidate's first port does not start.
    fn start_rails(
        &mut self,
        Candidate { ports, spread_count }: &Candidate,
        job: &Job,
        settings: &Settings,
    ) -> Result<(), StartError> {
        let (allowed_count, rail_count) =
            striping::count_rails(ports.len(), self.memlock_limit, settings);
        self.memlock_notice = (rail_count < allowed_count).then(|| {
            let required_kilobytes = (allowed_count * MIN_MEMLOCK_BYTES_PER_RAIL) >> 10;
            let detail =
                format!("striping over {allowed_count} ports needs {required_kilobytes} kB");
            format_memlock_warning(self.memlock_limit, &detail)
        });
        let local_count = list_local_ranks(job).count();
        let is_shm_preferred = settings.transports.0.first() == Some(&TransportKind::Shm);
        let loopback_peer_count = if is_shm_preferred { local_count } else { 1 };
        let shape = JobShape {
            peer_count: job.size as usize - loopback_peer_count,
            loopback_peer_count,
            adapter_rank_count: local_count.div_ceil(*spread_count),
            rail_index: 0,
            rail_count,
        };
        self.rails.push(self.start_port(&ports[0], shape, job, settings)?);
        for (port, rail_index) in ports[1..rail_count].iter().zip(1..) {
            let started = self.start_port(port, JobShape { rail_index, ..shape }, job, settings);
            let watched = started.and_then(|rail| {
                self.rails[0].services.watch_rail(&rail.services).map_err(StartError::Queues)?;
                Ok(rail)
            });
            match watched {
                Ok(rail) => self.rails.push(rail),
                Err(error) => {
                    let (host, name) = (job.host_of(job.rank), format_port(port));
                    let detail = format!("on {host}, port {name}: {error}");
                    job.print_notice(format_striping_warning(&detail));
                    // Peers pair their rails by index, so the later ones cannot move up.
                    break;
                }
            }
        }
        Ok(())
    }

    fn start_port(
        &self,
        port: &PortInfo,
        shape: JobShape,
        job: &Job,
        settings: &Settings,
    ) -> Result<StartedPort, StartError> {
        let plugin = self.plugin.as_ref().expect("the plugin has listed the port");
        let vtable = plugin.open_port(port, settings)?;
        let (limit, secret) = (self.memlock_limit, job.secret());
        let started = InitializedDevice::new(Rc::new(vtable), limit, shape, settings, secret);
        let started = started.and_then(|device| {
            let codec = DatagramCodec::new(job.rank, device.address, secret);
            let (manager, events) = ConnectionManager::new(codec);
            let services = ProcessServices::start(job, shape.rail_index, vtable, manager)
                .map_err(StartError::Queues)?;
            Ok(StartedPort { name: format_port(port), device, events, services })
        });
        // SAFETY: initialization failed, so nothing else refers to the device.
        started.inspect_err(|_| unsafe { vtable.close() })
    }

    /// Collective. Moves all ranks to their next port until every rank's probe is acknowledged.
    fn find_working_port(
        &mut self,
        job: &Job,
        settings: &Settings,
    ) -> Result<bool, TransportError> {
        let to_error = TransportError::from_bootstrap;
        let mut first_failure = None;
        let mut is_working = false;
        for round in 1..=MAX_PROBE_ROUNDS {
            // Whether to probe depends on rank 0 alone, so jobs without RDMA need no further fence.
            if !reachability::has_address(job, 0).map_err(to_error)? {
                is_working = round == 1;
                break;
            }
            let failure = self.rails.first().map(|port| probe_port(port, job)).transpose()?;
            let has_next_port = !self.candidates.is_empty() && round < MAX_PROBE_ROUNDS;
            let (failure, has_next_port) =
                share_probe_result(job, failure.flatten(), has_next_port).map_err(to_error)?;
            is_working = failure.is_none();
            first_failure = first_failure.or(failure);
            if is_working || !has_next_port {
                break;
            }
            if !self.candidates.is_empty() {
                self.start_next_port(job, settings)?;
            }
            job.fence().map_err(to_error)?;
        }
        if let Some(failure) = first_failure.filter(|_| job.rank == 0) {
            let advice =
                "FERRY_VERBS_DEVICE, FERRY_VERBS_GID_INDEX and FERRY_VERBS_PKEY select a port";
            let port = self.rails.first().filter(|_| is_working);
            job.print_notice(make_fallback_notice(port, format!("{failure}. {advice}")));
        }
        Ok(is_working)
    }

    fn create_link(
        &mut self,
        rails: Vec<StartedPort>,
        job: &Job,
        settings: &Settings,
    ) -> Box<Verbs> {
        let fork_protection = self.plugin.as_ref().map(|plugin| &plugin.fork_protection);
        if let Some(Err(error)) = fork_protection {
            job.print_notice(format!(
                "warning: fork can corrupt RDMA transfers, since ibv_fork_init failed: {error}. \
                 If another library uses verbs before MPI_Init, set RDMAV_FORK_SAFE=1"
            ));
        }
        let start_monitor = || match fork_protection {
            Some(Ok(ForkProtection::Kernel)) => MemoryMonitor::start().map_err(|error| {
                format!("userfaultfd in write-protect mode is unavailable: {error}")
            }),
            // A child would lack the pages of idle registrations, which the application has reused.
            _ => {
                Err("libibverbs does not report that the kernel copies pinned pages at fork".into())
            }
        };
        let (monitor, cache_notice) = match settings.leave_pinned.0.then(start_monitor) {
            None => (None, None),
            Some(Ok(monitor)) => (Some(Box::new(monitor) as Box<dyn UnmapMonitor>), None),
            Some(Err(reason)) => {
                let topic =
                    "warning: RDMA registrations are not cached, which slows large messages";
                let detail = format!("{reason}. FERRY_LEAVE_PINNED=0 disables this warning");
                (None, Some(Notice::with_detail(topic, detail)))
            }
        };
        let mut link = Verbs::from_rails(job.rank, rails, settings, monitor);
        link.striping.memlock_notice = self.memlock_notice.take();
        link.cache_notice = cache_notice;
        Box::new(link)
    }
}

fn list_kernel_devices() -> Vec<String> {
    let entries = std::fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

fn list_local_ranks(job: &Job) -> impl Iterator<Item = Peer> {
    job.layout().ranks_on(job.layout().node_of(job.rank))
}

fn make_fallback_notice(replacement: Option<&StartedPort>, detail: String) -> Notice {
    match replacement {
        Some(StartedPort { name, .. }) => Notice::with_detail(
            "warning: the preferred RDMA port is not used",
            format!("{name} replaces it, because {detail}"),
        ),
        None => Notice::with_detail(NOT_STARTED_TOPIC, detail),
    }
}

/// The first rank of the parent node in a binary tree, so that the probes connect all ports.
fn select_probe_target(job: &Job) -> Peer {
    let layout = job.layout();
    let node = match layout.node_of(job.rank) {
        0 if layout.node_count() == 1 => return (job.rank == 0).into(),
        0 => 1,
        node => (node - 1) / 2,
    };
    layout.ranks_on(node).next().expect("no node is empty")
}

/// Returns why the port is unusable, if it is.
fn probe_port(port: &StartedPort, job: &Job) -> Result<Option<String>, TransportError> {
    let (StartedPort { name, device, events, services }, target) = (port, select_probe_target(job));
    if !reachability::shares_fabric(job, target).map_err(TransportError::from_bootstrap)? {
        return Ok(None);
    }
    let (address, now) = (services.lookup_address(target)?, services.get_time());
    let probe = ConnectionStatus::default();
    services.lock_connection_manager().send_status(&*device.device, (target, address), probe, now);
    services.wake_connection_manager();
    let (host, target_host) = (job.host_of(job.rank), job.host_of(target));
    let failure = events.iter().find_map(|event| match event {
        ConnectionEvent::ProbeAcknowledged => Some(None),
        ConnectionEvent::TimedOut(..) => Some(Some(format!("got no reply from {target_host}"))),
        ConnectionEvent::DeviceFailed(reason) => Some(Some(format!("failed: {reason}"))),
        ConnectionEvent::PortChanged(_) | ConnectionEvent::StatusReceived(..) => None,
    });
    Ok(failure.flatten().map(|reason| format!("port {name} of {host} {reason}")))
}

/// Collective. If any rank's probe failed, returns a reason, which is empty except on rank 0, and
/// whether any rank has a further port.
fn share_probe_result(
    job: &Job,
    failure: Option<String>,
    has_next_port: bool,
) -> Result<(Option<String>, bool), BootstrapError> {
    job.publish(PROBE_FAILURE_KEY, failure.unwrap_or_default().as_bytes())?;
    job.publish(NEXT_PORT_KEY, if has_next_port { &[1] } else { &[] })?;
    job.fence()?;
    let address_table = job.address_table();
    let find_value = |key| {
        let mut values = (0..job.size).map(|rank| address_table.lookup(rank, key).transpose());
        let is_relevant = |value: &Result<Vec<u8>, _>| !value.as_ref().is_ok_and(Vec::is_empty);
        values.find_map(|value| value.filter(is_relevant)).transpose()
    };
    let has_value = |key| job.evaluate_once(&|| Ok(find_value(key)?.is_some()));
    if !has_value(PROBE_FAILURE_KEY)? {
        return Ok((None, false));
    }
    let reason = if job.rank == 0 { find_value(PROBE_FAILURE_KEY)? } else { None };
    let reason = String::from_utf8_lossy(&reason.unwrap_or_default()).into_owned();
    Ok((Some(reason), has_value(NEXT_PORT_KEY)?))
}

//! The topology of each host, as far as it is known before the job's agents start.

use super::error::PlacementError;
use crate::cpus;
use crate::failure::{Context, Failure};
use crate::hosts::Host;
use crate::node_plan::Variables;
use ferry_config::{Environment, placement_variables};
use ferry_sys::cpu_topology::Topology;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

/// Makes `ferry` print its rank and the topology of its host.
pub const PROBE_OPTION: &str = "--ferry-topology";

pub struct Topologies {
    /// From `FERRY_TOPOLOGY`, for every host.
    pub substitute: Option<Topology>,
    local: OnceCell<Topology>,
    /// By `Host::key`.
    remote: HashMap<String, Topology>,
    /// Those of the command line, which may select the remote shell. `None` in a dry run.
    probe_variables: Option<Variables>,
}

impl Topologies {
    pub fn new(
        environment: &Environment,
        probe_variables: Option<Variables>,
    ) -> Result<Self, Failure> {
        let substitute = cpus::read_substitute_topology(environment)?;
        Ok(Self { substitute, local: OnceCell::new(), remote: HashMap::new(), probe_variables })
    }

    pub fn get_local(&self) -> &Topology {
        self.substitute.as_ref().unwrap_or_else(|| self.local.get_or_init(Topology::read))
    }

    /// That of this machine, unless `host` has been probed.
    pub fn get(&self, host: &Host) -> &Topology {
        self.remote.get(&host.key()).unwrap_or_else(|| self.get_local())
    }

    /// Runs a job of one rank on each of the distinct `hosts`, for a layout that depends on them.
    pub fn probe(&mut self, hosts: &[Host]) -> Result<(), PlacementError> {
        let (None, Some(variables)) = (&self.substitute, &self.probe_variables) else {
            return Ok(());
        };
        let local_key = Host::local().key();
        let is_unknown =
            |host: &&Host| host.key() != local_key && !self.remote.contains_key(&host.key());
        let hosts: Vec<_> = hosts.iter().filter(is_unknown).collect();
        if !hosts.is_empty() {
            let topologies = run_probe_job(&hosts, variables).map_err(PlacementError::Other)?;
            self.remote.extend(hosts.iter().map(|host| host.key()).zip(topologies));
        }
        Ok(())
    }
}

pub fn format_probe_reply() -> Result<String, Failure> {
    let environment = Environment::from_process();
    let rank = environment.get(ferry_bootstrap::launcher_protocol::RANK_VARIABLE).unwrap_or("0");
    let topology = serde_json::to_string(&cpus::read_topology()?).expect("it has only numbers");
    Ok(format!("{PROBE_OPTION} {rank} {topology}\n"))
}

fn run_probe_job(hosts: &[&Host], variables: &Variables) -> Result<Vec<Topology>, Failure> {
    let ferry = std::env::current_exe().cannot("find Ferry's own path in /proc")?;
    let mut command = Command::new(&ferry);
    command.envs(variables.iter().cloned());
    placement_variables::list_all().for_each(|name| _ = command.env_remove(name));
    command.args(["mpirun", "--quiet", "--hostfile", "/dev/stdin", "-ppn", "1", "-wdir", "/"]);
    command.args(["--bind-to", "none"]).arg(&ferry).arg(PROBE_OPTION);
    let format_line = |host: &&Host| match host.port {
        Some(port) => format!("[{}] port={port}\n", host.name),
        None => format!("[{}]\n", host.name),
    };
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().cannot("run mpirun")?;
    let host_file: String = hosts.iter().map(format_line).collect();
    // If the child has failed, its own message says why.
    let _ = child.stdin.take().expect("stdin is piped").write_all(host_file.as_bytes());
    let output = child.wait_with_output().cannot("wait for mpirun")?;
    if !output.status.success() {
        return Err(Failure::silent(output.status.code().map_or(1, |code| code as u8)));
    }
    let parse_reply = |line: &str| {
        let (rank, topology) = line.split_once(PROBE_OPTION)?.1.trim().split_once(' ')?;
        Some((rank.parse().ok()?, serde_json::from_str(topology).ok()?))
    };
    let mut replies: HashMap<usize, Topology> =
        String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_reply).collect();
    let take_reply = |(rank, host): (usize, &&Host)| {
        let message = || format!("host {} did not report its topology", host.name);
        replies.remove(&rank).ok_or_else(|| Failure::new(message()))
    };
    hosts.iter().enumerate().map(take_reply).collect()
}

//! Launching on remote nodes.
//!
//! A remote [`shell`] starts a [`relay`] on a node. The relay starts that node's agent and the
//! relays below it, and a [`tunnel`] makes them all look like one agent on this side. Everything
//! travels on the shell's stdin and stdout, and nothing is on a command line. Only a
//! [`shared_step`] under Slurm opens a port.

pub mod child_daemons;
mod launcher;
mod process;
pub mod relay;
#[cfg(test)]
mod scale_tests;
mod shared_step;
pub mod shell;
mod srun;
mod tunnel;

use crate::failure::{Context, Failure};
use crate::hosts::{Host, allocation};
use crate::link;
use crate::node_plan::NodePlan;
use crate::node_plan::Variables;
use ferry_config::{Environment, Settings};
use launcher::Launcher;
use rustix::fs::Mode;
use rustix::process::umask;
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

/// Makes `ferry`, under any of its names, a relay.
pub const RELAY_OPTION: &str = "--ferry-relay";
/// Follows [`RELAY_OPTION`] in a [`shared_step`].
pub const CALLBACK_OPTION: &str = "--callback";
/// Starts the relay's first line. A login script may print anything before it.
const HANDSHAKE_PREFIX: &str = "ferry-relay ";

/// Each relay takes about nine descriptors of its parent, whose limit is often 1,024.
const SHARED_STEP_FAN_OUT: usize = 96;

fn format_version() -> String {
    format!("{}, protocol {}", crate::VERSION, link::VERSION)
}

/// How to start a relay, and the environment that it passes to ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaunchConfig {
    launcher: Launcher,
    /// Starts a relay, when a shell reads it.
    command: OsString,
    launch_timeout: Duration,
    pub fan_out: usize,
    /// The first and last port for a shared step.
    port_range: (u16, u16),
    environment: Variables,
    directory: OsString,
    umask_bits: u32,
}

/// The first message to a relay.
#[derive(Serialize, Deserialize)]
struct RelayConfig {
    plan: NodePlan,
    launch_config: LaunchConfig,
    /// The nodes that it must start.
    descendant_nodes: Vec<u32>,
}

impl LaunchConfig {
    pub fn uses_srun(&self) -> bool {
        matches!(self.launcher, Launcher::Srun(_))
    }

    /// `environment` is where the settings are read from. `named_hosts` may have ports.
    pub fn new<'a>(
        environment: &Environment,
        named_hosts: impl Iterator<Item = &'a Host>,
        notices: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        let settings = Settings::read(environment).map_err(Failure::usage)?;
        let default_hosts = allocation::read_allocated_hosts(environment).unwrap_or_default();
        let hosts = default_hosts.into_iter().chain(named_hosts.cloned());
        let launcher = Launcher::select(environment, &settings, hosts, notices)?;
        let executable_path = std::env::current_exe().cannot("find Ferry's own path in /proc")?;
        let executable_path = shlex::bytes::try_quote(executable_path.as_os_str().as_bytes());
        let command =
            [&executable_path.expect("a path contains no NUL"), &b" "[..], RELAY_OPTION.as_bytes()];
        let umask_bits = umask(Mode::empty());
        umask(umask_bits);
        Ok(Self {
            command: OsString::from_vec(command.concat()),
            launch_timeout: Duration::from_secs(settings.launch_timeout.get().into())
                * if launcher.is_slow() { 6 } else { 1 },
            fan_out: match Settings::find_source("FERRY_LAUNCH_FAN_OUT", environment) {
                None if launcher.shares_steps() => SHARED_STEP_FAN_OUT,
                _ => settings.launch_fan_out.get() as usize,
            },
            port_range: settings.tcp_ports.0.into_inner(),
            environment: std::env::vars_os()
                .filter(|(name, value)| launcher.is_forwarded(name, value))
                .collect(),
            directory: std::env::current_dir().cannot("find the working directory")?.into(),
            umask_bits: umask_bits.bits(),
            launcher,
        })
    }

    /// Divides `nodes` among the relays that one process starts. The first of each starts the rest.
    fn split_into_subtrees<'a>(&self, nodes: &'a [u32]) -> Vec<&'a [u32]> {
        // Each subtree of several nodes costs another step, so those are few and large.
        let min_size = if self.launcher.shares_steps() && nodes.len() > self.fan_out {
            self.fan_out
        } else {
            1
        };
        nodes.chunks(nodes.len().div_ceil(self.fan_out).max(min_size)).collect()
    }

    /// The variables of `mpirun` that apply on this host.
    fn list_variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let variables = self.environment.iter().map(|(name, value)| (&**name, &**value));
        variables.filter(|(name, _)| !self.launcher.has_host_specific_value(name))
    }
}

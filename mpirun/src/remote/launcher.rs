//! Selects the program that starts a relay on another host: the scheduler's, or a remote shell.

use super::srun::Srun;
use crate::failure::Failure;
use crate::hosts::Host;
use crate::hosts::allocation::{self, Scheduler};
use crate::sys::find_program;
use ferry_config::{Environment, LauncherChoice, Settings};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// These describe one login on one host, so the remote login's own values are kept.
const LOGIN_VARIABLES: [&str; 8] = [
    "HOST",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "KRB5CCNAME",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_ID",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// The prefixes of the variables that `blaunch` and `qrsh` set for each host.
const SCHEDULER_VARIABLE_PREFIXES: [&str; 8] = [
    "LSB_",
    "LSF_",
    "SGE_",
    "QRSH_",
    "TMP",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

#[derive(Clone, Serialize, Deserialize)]
pub enum Launcher {
    /// Run as `ARGV HOST COMMAND`.
    RemoteShell {
        argv: Vec<String>,
        /// By host key, from the host file.
        ports: BTreeMap<String, u16>,
    },
    /// LSF's `blaunch` or Grid Engine's `qrsh`, which are run like a remote shell.
    SchedulerShell {
        argv: Vec<String>,
    },
    Srun(Srun),
}

impl Launcher {
    pub fn select(
        environment: &Environment,
        settings: &Settings,
        hosts: impl Iterator<Item = Host>,
        notices: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        let mut argv = split_words("FERRY_RSH", &settings.remote_shell)?;
        // Open MPI accepts alternatives, as in "ssh : rsh".
        argv.truncate(argv.iter().skip(1).take_while(|word| *word != ":").count() + 1);
        let is_explicit = Settings::find_source("FERRY_RSH", environment).is_some();
        let scheduler = allocation::detect_scheduler(environment);
        let scheduler_shell = match (argv[0].rsplit('/').next(), scheduler) {
            _ if settings.launcher == LauncherChoice::Fork => {
                let argv = ["/bin/sh", "-c", "eval \"exec $1\""].map(Into::into).into();
                return Ok(Self::RemoteShell { argv, ports: BTreeMap::new() });
            }
            (Some("srun"), Some(Scheduler::Slurm)) if argv.len() == 1 => {
                return Srun::new(environment, settings).map(Self::Srun);
            }
            (Some("blaunch" | "qrsh"), _) => Some(argv.clone()),
            (Some("pbs_tmrsh"), _) => {
                notices.push("pbs_tmrsh does not forward stdin, so ssh is used instead".into());
                argv = vec!["ssh".into()];
                None
            }
            _ if is_explicit || settings.launcher == LauncherChoice::Ssh => None,
            (_, Some(Scheduler::Slurm)) => return Srun::new(environment, settings).map(Self::Srun),
            (_, Some(scheduler)) => find_scheduler_shell(scheduler, environment, notices),
            (_, None) => None,
        };
        if let Some(mut argv) = scheduler_shell {
            if argv.len() == 1 && argv[0].ends_with("qrsh") {
                argv.push("-inherit".into());
            }
            return Ok(Self::SchedulerShell { argv });
        }
        if let Some(arguments) = &settings.remote_shell_arguments.0 {
            argv.extend(split_words("FERRY_RSH_ARGS", arguments)?);
        }
        let ports = hosts.filter_map(|host| Some((host.key(), host.port?))).collect();
        Ok(Self::RemoteShell { argv, ports })
    }

    /// Whether one command can start the relays of several hosts.
    pub fn shares_steps(&self) -> bool {
        matches!(self, Self::Srun(srun) if srun.shares_steps)
    }

    /// A busy scheduler responds slowly, and ssh retries for a pod that is still starting.
    pub fn is_slow(&self) -> bool {
        match self {
            Self::RemoteShell { argv, .. } => {
                argv.iter().any(|word| word.contains("ConnectionAttempts"))
            }
            Self::SchedulerShell { .. } | Self::Srun(_) => true,
        }
    }

    /// Whether a variable of `mpirun`'s environment is sent to the other hosts.
    pub fn is_forwarded(&self, name: &OsStr, value: &OsStr) -> bool {
        // PBS identifies the GPUs that it assigned on this host by their UUIDs.
        let names_local_gpus = name == "CUDA_VISIBLE_DEVICES"
            && ["GPU-", "MIG-"]
                .iter()
                .any(|prefix| value.as_bytes().starts_with(prefix.as_bytes()));
        let is_login_variable = name.as_bytes().starts_with(b"SSH_")
            || LOGIN_VARIABLES.iter().any(|login_name| name == *login_name);
        match self {
            Self::Srun(_) => Srun::is_restored(name),
            _ => !names_local_gpus && !is_login_variable,
        }
    }

    /// Whether this process's own value of `name` takes precedence over a forwarded one.
    pub fn has_host_specific_value(&self, name: &OsStr) -> bool {
        let has_prefix = |prefix: &&str| name.as_bytes().starts_with(prefix.as_bytes());
        matches!(self, Self::SchedulerShell { .. })
            && SCHEDULER_VARIABLE_PREFIXES.iter().any(has_prefix)
            && std::env::var_os(name).is_some()
    }

    /// The caller appends one argument, which a shell on `host` reads.
    pub fn build_command<'a>(
        &self,
        host: &str,
        variables: impl Iterator<Item = (&'a OsStr, &'a OsStr)>,
    ) -> Command {
        let (argv, port) = match self {
            Self::Srun(srun) => return srun.build_command(&[host]),
            Self::SchedulerShell { argv } => (argv, None),
            Self::RemoteShell { argv, ports } => (argv, ports.get(&host.to_ascii_lowercase())),
        };
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).envs(variables);
        command.args(port.iter().flat_map(|port| ["-p".into(), port.to_string()])).arg(host);
        command
    }
}

fn split_words(setting: &str, text: &str) -> Result<Vec<String>, Failure> {
    let words = shlex::split(text).filter(|words| !words.is_empty());
    words.ok_or_else(|| Failure::usage(format!("{setting}={text:?} is not a valid command")))
}

fn find_scheduler_shell(
    scheduler: Scheduler,
    environment: &Environment,
    notices: &mut Vec<String>,
) -> Option<Vec<String>> {
    let (name, directory) = match scheduler {
        Scheduler::Lsf => ("blaunch", environment.get("LSF_BINDIR").map(PathBuf::from)),
        Scheduler::GridEngine => {
            let root = environment.get("SGE_ROOT").zip(environment.get("ARC"));
            (
                "qrsh",
                root.map(|(root, architecture)| Path::new(root).join("bin").join(architecture)),
            )
        }
        _ => return None,
    };
    let path = find_program(name, directory, environment);
    if path.is_none() {
        notices.push(format!("{name} is not in PATH, so ssh starts the ranks of other hosts"));
    }
    Some(vec![path?.to_string_lossy().into_owned()])
}

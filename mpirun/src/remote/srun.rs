//! Starts relays as Slurm steps that have all of the job's resources on their nodes.

use crate::failure::Failure;
use crate::hosts::slurm;
use ferry_config::{Environment, Settings};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// `srun` reads these as options. They describe one rank, or the application's streams, so they
/// would confine a node's ranks to one task's resources, or corrupt the relay's output. They are
/// prefixes, which also covers the variants with `_HET_GROUP_n`.
const STEP_OPTION_PREFIXES: [&str; 25] = [
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_MEM_PER_",
    "SLURM_MEM_BIND",
    "SLURM_CPU_BIND",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_OVERCOMMIT",
    "SLURM_WAIT",
    "SLURM_BCAST",
    "SLURM_SRUN_MULTI",
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

/// Slurm sets these for each node, whatever `srun` inherits.
const NODE_VARIABLE_PREFIXES: [&str; 2] = ["SLURM_GPUS_ON_NODE", "SLURM_CPU_BIND"];

/// `srun` replaces the allocation's values of these with those of the relay's step.
const JOB_SHAPE_VARIABLES: [&str; 4] =
    ["SLURM_TASKS_PER_NODE", "SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_JOB_NODELIST"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Srun {
    pub shares_steps: bool,
    /// By host key: the component of a heterogeneous job. Empty in other jobs.
    component_indices: BTreeMap<String, usize>,
}

fn has_any_prefix(name: &OsStr, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

impl Srun {
    pub fn new(environment: &Environment, settings: &Settings) -> Result<Self, Failure> {
        let components = slurm::read_components(environment).map_err(Failure::usage)?;
        let mut component_indices = BTreeMap::new();
        for (index, hosts) in components.iter().enumerate().filter(|_| components.len() > 1) {
            hosts.iter().for_each(|host| _ = component_indices.entry(host.key()).or_insert(index));
        }
        Ok(Self {
            shares_steps: settings.slurm_shared_step && components.len() == 1,
            component_indices,
        })
    }

    /// Whether remote ranks get `mpirun`'s value of `name`. `srun` carries all other variables.
    pub fn is_restored(name: &OsStr) -> bool {
        has_any_prefix(name, &STEP_OPTION_PREFIXES)
            && !has_any_prefix(name, &NODE_VARIABLE_PREFIXES)
            || JOB_SHAPE_VARIABLES.iter().any(|variable| name == *variable)
    }

    /// Several `hosts` require `shares_steps`.
    pub fn build_command(&self, hosts: &[&str]) -> Command {
        let mut command = Command::new("srun");
        for (name, _) in std::env::vars_os() {
            if has_any_prefix(&name, &STEP_OPTION_PREFIXES) {
                command.env_remove(name);
            }
        }
        // As a variable, since Slurm before 23.02.5 rejects the option.
        command.env("SLURM_EXTERNAL_LAUNCHER", "1");
        command.args(["--nodes", "--ntasks"].map(|option| format!("{option}={}", hosts.len())));
        command.args(["--ntasks-per-node=1", "--overlap", "--whole", "--kill-on-bad-exit=1"]);
        command.args(["--unbuffered", "--input=all", "--quiet", "--mpi=none", "--cpu-bind=none"]);
        let component_index = self.component_indices.get(&hosts[0].to_ascii_lowercase());
        command.args(component_index.map(|index| format!("--het-group={index}")));
        command.args(["--export=ALL", &format!("--nodelist={}", hosts.join(",")), "/bin/sh", "-c"]);
        command
    }
}

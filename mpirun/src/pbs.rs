//! Attaches sessions to a PBS job, which then confines, accounts for and suspends their processes.

use crate::hosts::allocation::{self, Scheduler};
use crate::sys::find_program;
use ferry_config::{Environment, quoted};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

const DEFAULT_PREFIX: &str = "/opt/pbs";

#[derive(Clone, Serialize, Deserialize)]
pub struct PbsJob {
    job_id: String,
    attach_program: OsString,
}

impl PbsJob {
    pub fn detect(environment: &Environment, notices: &mut Vec<String>) -> Option<Self> {
        let is_pbs = allocation::detect_scheduler(environment) == Some(Scheduler::Pbs);
        let job_id = environment.get("PBS_JOBID").filter(|_| is_pbs)?.into();
        let directory =
            Path::new(environment.get("PBS_EXEC").unwrap_or(DEFAULT_PREFIX)).join("bin");
        let program = find_program("pbs_attach", Some(directory), environment);
        if program.is_none() {
            notices.push(
                "pbs_attach is not in PATH, so PBS does not track the ranks of other hosts".into(),
            );
        }
        Some(Self { job_id, attach_program: program?.into() })
    }

    /// Attaches this process's session. Returns the reason if that fails.
    pub fn attach_session(&self) -> Result<(), String> {
        let mut command = Command::new(&self.attach_program);
        command.args(["-j", &self.job_id, "-p", &std::process::id().to_string()]);
        match command.stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(quoted(String::from_utf8_lossy(&output.stderr).trim()).to_string()),
            Err(error) => Err(error.to_string()),
        }
    }
}

//! Detects a launcher and library mismatch, which would silently run many single-rank jobs.

use super::launcher_protocol::AGENT_NAME;
use crate::error::BootstrapError;
use ferry_config::Environment;

/// Variables of other launchers, each with its value in a job of one rank.
const LAUNCHER_VARIABLES: [(&str, u64); 7] = [
    ("PMI_SIZE", 1),
    ("OMPI_COMM_WORLD_SIZE", 1),
    ("MV2_COMM_WORLD_SIZE", 1),
    ("SLURM_STEP_NUM_TASKS", 1),
    ("PMI_ID", 0),
    ("PMIX_RANK", 0),
    ("PALS_RANKID", 0),
];

/// Set by our launcher. If a rank loads Open MPI instead of Ferry, its `MPI_Init` rejects the value
/// and prints it.
pub const OPEN_MPI_SENTINEL: (&str, &str) =
    ("OMPI_MCA_pml", "Open_MPI_was_loaded_in_place_of_Ferry__see_docs_migrating");

/// Whether `PMI_FD` connects to a launcher, and not to the foreign-MPI detector that Ferry's
/// launcher sets together with the sentinel.
pub(crate) fn is_pmi_available(environment: &Environment) -> bool {
    let (name, value) = OPEN_MPI_SENTINEL;
    environment.get("PMI_FD").is_some() && environment.get(name) != Some(value)
}

/// Fails if Ferry's launcher started this process but its job variable was removed.
pub(crate) fn check_outside_mpirun() -> Result<(), BootstrapError> {
    if is_in_agent_session() {
        return Err(BootstrapError::JobVariableRemoved);
    }
    Ok(())
}

/// Fails if a process without a supported launcher is one of several ranks.
pub(crate) fn check_singleton(environment: &Environment) -> Result<(), BootstrapError> {
    for (name, singleton_value) in LAUNCHER_VARIABLES {
        let value = environment.get(name).and_then(|text| text.parse::<u64>().ok());
        if let Some(value) = value.filter(|&value| value > singleton_value) {
            return Err(BootstrapError::UnsupportedLauncher { variable: name, value });
        }
    }
    Ok(())
}

fn is_in_agent_session() -> bool {
    let session = ferry_sys::process::get_session_id();
    let leader = procfs::process::Process::new(session as i32).and_then(|leader| leader.stat());
    leader.is_ok_and(|stat| stat.comm.as_bytes() == AGENT_NAME.to_bytes())
}
